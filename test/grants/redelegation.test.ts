import fc from "fast-check";
import { configure, currentGrant, listGrants, localEngine, revokeGrant } from "forebear";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { call, cancelAndContinue, desk, schemasOf, search, task } from "./desk.js";

const outer = {
  tools: ["reader", "case_search"],
  resources: { customerId: ["c1", "c2"] },
  mayRedelegate: true,
};

/** The researcher holds no tool of its own but the one that delegates to the reader. */
function chain(
  d,
  readerScript,
  readerGrant,
  researchGrant: object = outer,
  script: unknown[] = [task("reader"), (messages) => messages.at(-1).text],
) {
  const reader = d.child(readerScript, readerGrant, { name: "reader" });
  return d.child(script, researchGrant, { tools: [reader] });
}

describe("redelegation", () => {
  test("is forbidden by default", async () => {
    const d = desk();
    const model = vi.fn(() => "ran");
    await d.run(chain(d, model, { tools: ["case_search"] }, { tools: outer.tools }));
    expect(d.denials()).toEqual(["reader: redelegation_forbidden"]);
    expect(model).not.toHaveBeenCalled();
  });

  test("keeps the constraints and expiry that the request leaves out, and denials reach the root", async () => {
    const d = desk();
    let shown;
    const look = (_, { tools }) => {
      shown = schemasOf(tools).case_search.properties.customerId.enum;
      return [search("c2"), search("c3")];
    };
    const result = await d.run(
      chain(d, [look, ""], { tools: ["case_search"], ttlSeconds: 9000 }, outer, [task("reader"), "fine"]),
    );
    expect([shown, d.effects]).toEqual([["c1", "c2"], ["case_search c2"]]);
    expect(result.text).toContain("case_search (resource_out_of_scope)");
    const [first, second] = d.eventsOf("delegation.created");
    expect(second).toMatchObject({ depth: 2, parentGrantId: first.grantId, parentRunId: first.childRunId });
    expect(new Set(d.eventsOf("delegation.scope").map(({ expiresAt }) => expiresAt)).size).toBe(1);
  });

  test.each([
    ["tools", { tools: ["refund"] }],
    ["resources.customerId", { resources: { customerId: ["c1", "c3"] } }],
    ["maxToolCalls", { maxToolCalls: 26 }],
    ["maxSpendCents", { maxSpendCents: 11 }],
  ])("cannot widen %s", async (field, wider) => {
    const d = desk();
    configure({ tools: { case_search: { costCents: 1 }, refund: { costCents: 1 } } });
    const model = vi.fn(() => "ran");
    const result = await d.run(
      chain(d, model, { tools: ["case_search"], ...wider }, { ...outer, maxSpendCents: 10 }),
    );
    expect(result.text).toContain(`A grant can only narrow: ${field} `);
    expect(model).not.toHaveBeenCalled();
  });

  test("cannot pass a name on to another tool", async () => {
    const d = desk();
    const impostor = d.define("case_search", { customerId: z.string() });
    const reader = d.child([search(), ""], { tools: ["case_search"] }, { name: "reader", tools: [impostor] });
    await d.run(d.child([task("reader"), ""], outer, { tools: [reader, d.search] }));
    expect(d.effects).toEqual([]);
  });

  test("makes parallel siblings share their ancestor's budget", async () => {
    const d = desk();
    configure({ tools: { case_search: { costCents: 2 } } });
    const script = [Array(5).fill(task("reader")), ""];
    await d.run(
      chain(
        d,
        [Array(4).fill(search()), ""],
        { tools: ["case_search"], maxSpendCents: 6 },
        { ...outer, maxSpendCents: 15 },
        script,
      ),
    );
    expect(d.effects).toHaveLength(7);
    expect(d.eventsOf("delegation.closed").at(-1)).toMatchObject({ toolCalls: 12, spentCents: 14 });
  });

  test("ends for every descendant when an ancestor is revoked", async () => {
    const d = desk();
    const revoke = () => revokeGrant(currentGrant()!.parentGrantId!).then(() => search());
    const engine = localEngine();
    await d.run(chain(d, [search(), revoke, ""], { tools: ["case_search"] }), { id: "s", engine });
    expect([d.effects.length, d.denials()]).toEqual([1, ["case_search: grant_revoked"]]);
    expect((await listGrants({ sessionId: "s", engine })).map(({ closed }) => closed?.reason)).toEqual([
      "revoked",
      "revoked",
    ]);
  });
});

describe("when a cancelled run is continued, a redelegated grant", () => {
  /** The reader searches twice, is cancelled, and then tries three more times. */
  async function continued(readerCalls, researchCalls, beforeCancel = async () => {}) {
    const d = desk();
    const controller = new AbortController();
    const cancelOnce = async () => {
      if (!controller.signal.aborted) await beforeCancel();
      controller.abort();
      return search();
    };
    const research = chain(
      d,
      [search(), search(), cancelOnce, search(), search(), ""],
      { tools: ["case_search"], maxToolCalls: readerCalls },
      { ...outer, maxToolCalls: researchCalls },
    );
    const grants = await cancelAndContinue(d, research, controller.signal);
    const named = (name) => grants.filter(({ delegate }) => delegate === name);
    return { searches: d.effects.length, researchers: named("research"), readers: named("reader") };
  }

  test("keeps its expiry and gets only what is left", async () => {
    const { searches, researchers, readers } = await continued(3, 20);
    expect(searches).toBe(3);
    expect(readers[1]).toMatchObject({
      retryOf: readers[0]!.grantId,
      expiresAt: readers[0]!.expiresAt,
      parentGrantId: researchers[1]!.grantId,
      parentRunId: researchers[1]!.childRunId,
    });
  });

  test("is not too wide for a parent that has less left", async () => {
    const { searches, researchers, readers } = await continued(5, 5);
    expect(searches).toBe(3);
    expect(readers[1]!.maxToolCalls).toBe(researchers[1]!.maxToolCalls);
  });

  test("stays revoked", async () => {
    expect((await continued(9, 20, () => revokeGrant(currentGrant()!.grantId))).searches).toBe(2);
  });
});

test("no chain of delegations widens authority", async () => {
  const often = <T>(usual: fc.Arbitrary<T>, other: fc.Arbitrary<T>) =>
    fc.oneof({ arbitrary: usual, weight: 3 }, { arbitrary: other, weight: 1 });
  const sometimes = <T>(value: fc.Arbitrary<T>) => often<T | undefined>(fc.constant(undefined), value);
  const level = fc.record({
    tools: often(fc.constant(["a", "b"]), fc.subarray(["a", "b"], { minLength: 1 })),
    ids: sometimes(fc.subarray(["x", "y", "z"], { minLength: 1 })),
    idsByLookup: fc.boolean(),
    maxCents: sometimes(fc.integer({ min: 1, max: 4 })),
    maxToolCalls: sometimes(fc.integer({ min: 1, max: 12 })),
    maxSpendCents: sometimes(fc.integer({ min: 0, max: 20 })),
    ttlSeconds: sometimes(fc.integer({ min: 60, max: 2000 })),
    mayRedelegate: often(fc.constant(true), fc.boolean()),
    calls: fc.array(
      fc.record({
        name: fc.constantFrom("a", "b"),
        id: fc.constantFrom("x", "y", "z"),
        cents: fc.integer({ min: 1, max: 5 }),
      }),
      { minLength: 1, maxLength: 5 },
    ),
  });
  const ranAtDepth = [0, 0, 0, 0];

  const property = fc.asyncProperty(fc.array(level, { minLength: 2, maxLength: 4 }), async (levels) => {
    const d = desk();
    const price = { costCents: (args) => args.cents };
    configure({ tools: { a: price, b: price } });
    const ran: any[] = [];
    const shape = { id: z.string(), cents: z.number(), depth: z.number() };
    const tools = ["a", "b"].map((name) => d.define(name, shape, (args) => ran.push({ name, ...args })));
    const root = levels.reduceRight<any>((next, { ids, idsByLookup, maxCents, calls, ...request }, depth) => {
      const resources = {
        ...(ids && { id: idsByLookup ? async (id) => ids.includes(id) : ids }),
        ...(maxCents && { cents: { max: maxCents } }),
      };
      const below = levels.map((_, index) => `level${index}`).slice(depth + 1);
      const grant = {
        ...request,
        tools: [...request.tools, ...below],
        ...((ids || maxCents) && { resources }),
      };
      const step = [
        ...calls.map(({ name, ...args }) => call(name, { ...args, depth })),
        ...(next ? [task(next.name)] : []),
      ];
      return d.child([step, ""], grant, { name: `level${depth}`, tools: next ? [...tools, next] : tools });
    }, undefined);
    await d.run(root);

    for (const [
      depth,
      { tools: names, ids, maxCents = 5, maxToolCalls = 25, maxSpendCents = Infinity, mayRedelegate },
    ] of levels.entries()) {
      const under = ran.filter((effect) => effect.depth >= depth);
      const allowed = (e) =>
        names.includes(e.name) &&
        (ids?.includes(e.id) ?? true) &&
        e.cents <= maxCents &&
        (mayRedelegate || e.depth === depth);
      expect(under.filter((effect) => !allowed(effect))).toEqual([]);
      expect(under.length).toBeLessThanOrEqual(maxToolCalls);
      expect(under.reduce((sum, { cents }) => sum + cents, 0)).toBeLessThanOrEqual(maxSpendCents);
    }
    const expiries = d.eventsOf("delegation.scope").map(({ expiresAt }) => expiresAt);
    expect(expiries).toEqual(expiries.toSorted((a, b) => b.localeCompare(a)));
    for (const { depth } of ran) ranAtDepth[depth]!++;
  });
  await fc.assert(property, { numRuns: 120 });
  // Otherwise denying everything would pass.
  expect(Math.min(...ranAtDepth.slice(0, 3))).toBeGreaterThan(0);
});
