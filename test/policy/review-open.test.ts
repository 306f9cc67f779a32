import { expect, test } from "vitest";
import { ALLOW_ALL, call, Harness } from "./harness.js";

test("a guard that converts text protects a division wherever it is written", () => {
  const [division, guard] = ["10 / to_number(text) > 1", "to_number(text) != 0"];
  for (const conditions of [`${guard}, ${division}`, `${division}, ${guard}`]) {
    const session = new Harness(`${ALLOW_ALL} Unauthorized(i) :- ArgString(i, "n", text), ${conditions}.`);
    expect(session.check(call("split", { n: "0" })).verdict).toBe("allow");
  }
});

test("a built-in functor does not fail a check over a node that is no ancestor", () => {
  const session = new Harness(`${ALLOW_ALL}
    Unauthorized(i) :-
      Call(i, "send"), Ancestor(id), ToolResult(id, "link", _), Contents(id, text), @url_host(text) = "evil.test".`);
  session.result("link", "a".repeat(9000));
  const request = session.request(session.result("link", "https://good.test/"));
  expect(session.check(call("send"), request).verdict).toBe("allow");
});
