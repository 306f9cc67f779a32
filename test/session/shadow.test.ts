import fc from "fast-check";
import { expect, it } from "vitest";
import { castShadow, matchesShadow } from "../../src/lib/shadow.js";

it("tells values of different kinds apart, though they have the same enumerable keys", () => {
  const makers = [
    () => ({}),
    () => [],
    () => new Map([[1, 2]]),
    () => new Date(1),
    () => new Error("a"),
    () => new Uint8Array(0),
    () => undefined,
  ];
  for (const noted of makers)
    for (const seen of makers)
      expect(matchesShadow([seen()], castShadow([noted()])), [noted, seen].join()).toBe(noted === seen);
});

it("matches a value exactly while it is as it was noted", () => {
  const value = fc.jsonValue({ maxDepth: 2 });
  fc.assert(
    fc.property(value, value, (first, second) => {
      const held = { inner: [first] };
      const shadow = castShadow(held);
      expect(matchesShadow(structuredClone(held), shadow)).toBe(true);
      held.inner[0] = second;
      if (JSON.stringify(first) !== JSON.stringify(second)) expect(matchesShadow(held, shadow)).toBe(false);
    }),
    { seed: 1, numRuns: 500 },
  );
});
