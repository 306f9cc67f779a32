import { compilePolicy } from "forebear";
import { expect, test } from "vitest";
import { cases, Random } from "../datalog/random.js";
import { ALLOW_ALL, call, Harness } from "./harness.js";

const THROUGH_FILES = `Edge(a, b) :- ToolResult(a, "write", _), Contents(a, file), ToolResult(b, "read", _), Contents(b, file).`;

test("with rows added to Edge, ancestry is what a walk over all edges finds", () => {
  const policy = compilePolicy(`${ALLOW_ALL} ${THROUGH_FILES}
    Released(id) :- ToolResult(id, "review", _).
    .decl Path(a: symbol, b: symbol)  .decl Depends, Unreleased(id: symbol)
    Path(a, b) :- Edge(a, b).  Path(a, c) :- Path(a, b), Edge(b, c).
    Depends(id) :- Current(c), Path(id, c).
    Unreleased(id) :- (Current(next); Unreleased(next)), !Released(next), Edge(id, next).
    Unauthorized(i) :- Call(i, "compare"),
      (Depends(id), !CurrentDepends(id); CurrentDepends(id), !Depends(id);
       Unreleased(id), !UnreleasedDepends(id); UnreleasedDepends(id), !Unreleased(id);
       Depends(a), Depends(b), (Path(a, b), !ReachableFrom(a, b); ReachableFrom(a, b), !Path(a, b))).`);
  for (let seed = 1; seed <= cases(100); seed++) {
    const random = new Random(seed);
    const session = new Harness(policy);
    const ids: string[] = [];
    while (ids.length < 12) {
      const inputs = ids.filter(() => random.chance(15));
      ids.push(
        session.result(
          random.pick(["read", "write", "review", "other"]),
          random.pick(["a", "b", "c"]),
          inputs,
        ),
      );
    }
    for (const id of ids.slice(-4))
      expect(session.check(call("compare"), id).verdict, `seed ${seed}`).toBe("allow");
  }
});

test("such a policy's check takes steps in proportion to the nodes, not to the edges", () => {
  const source = `${ALLOW_ALL} ${THROUGH_FILES}
    Unauthorized(i) :- Call(i, "send"), CurrentDepends(id), ToolOutput(id, "secret").`;
  const session = new Harness(compilePolicy(source, { limits: { maxSteps: 30_000 } }));
  const history = [session.result("read", "notes")];
  while (history.length < 1000) history.push(session.request(...history));
  expect(session.check(call("send"), history.at(-1)!).verdict).toBe("allow");
  session.result("write", "notes", [session.result("secret")]);
  expect(session.check(call("send"), history.at(-1)!).verdict).toBe("deny");
});
