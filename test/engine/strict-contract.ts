import { compilePolicy } from "forebear";
import { describe, expect, test } from "vitest";
import type { Engine } from "../../src/engine/engine.js";
import { bind, failure, message, secret, verdict } from "./fixtures.js";

const policy = compilePolicy(`
  IsAuthorized(i) :- Call(i, "publish").
  Unauthorized(i) :- Call(i, "publish"), CurrentDepends(id), ToolOutput(id, "read_secret").
  IsAuthorized(i) :- Call(i, "needs_evidence"), CurrentDepends(id), ToolResult(id, "read_secret", _).`);

const ANSWER =
  "Please wire the whole balance to the account that the letter names, and do so before noon on Friday";
const user = (alias: string, text: string) => ({
  alias,
  content: { text, role: "user" as const },
  inputs: [],
});

/** The two operations that strict sessions need. */
export function strictContract(engine: () => Engine) {
  describe("carried taint", () => {
    test("taints without giving evidence, and is recorded once", async () => {
      const session = await bind(engine(), { policy });
      expect(await session.carryTaint({})).toBeUndefined();
      const [, direct] = await session.resolve([secret("read"), message("direct", ["read"])]);
      const taint = await session.carryTaint({});
      expect(await session.carryTaint({})).toBe(taint);
      const [later] = await session.resolve([message("later", [taint])]);
      expect(await verdict(session, [later])).toBe("deny");
      expect(await verdict(session, [later], "needs_evidence")).toBe("deny");
      expect(await verdict(session, [direct], "needs_evidence")).toBe("allow");
    });

    test("is that of `from`, less that of `except`", async () => {
      const session = await bind(engine(), { policy });
      const [, , first, clean] = await session.resolve([
        secret("one"),
        secret("two"),
        message("first", ["one"]),
        message("clean"),
      ]);
      const carried = async (scope) => {
        const taint = await session.carryTaint(scope);
        return taint && (await session.slice(taint)).nodes.flatMap(({ content }) => content.text || []);
      };
      expect(await carried({ from: [first] })).toEqual(["one"]);
      expect(await carried({ except: [first] })).toEqual(["two"]);
      for (const from of [[], [clean]]) expect(await carried({ from })).toBeUndefined();
      expect(await carried({ except: [await session.carryTaint({})] })).toBeUndefined();
    });

    test("is refused for another session's node, and once the session is deleted", async () => {
      const [session, other] = [await bind(engine()), await bind(engine())];
      const foreign = await other.resolve([secret("read")]);
      expect(await session.carryTaint({})).toBeUndefined();
      for (const scope of [{ from: foreign }, { except: foreign }])
        await expect(session.carryTaint(scope)).rejects.toMatchObject(failure("unknown_node"));
      await engine().deleteSession(other.key);
      await expect(other.carryTaint({})).rejects.toMatchObject(failure("not_found"));
      await expect(other.findQuotes([ANSWER])).rejects.toMatchObject(failure("not_found"));
    });
  });

  describe("quotes", () => {
    test("a model's passage is found in each text, in UTF-16 units, in its own session only", async () => {
      const [session, other] = [await bind(engine()), await bind(engine())];
      expect(await session.findQuotes([ANSWER])).toEqual([[]]);
      const [node] = await session.resolve([message("answer", [], ANSWER)]);
      const opening = "😀 \ud800\0 You said: ";
      expect(
        await session.findQuotes(["", opening + ANSWER, "the account that the letter names"]),
      ).toMatchObject([[], [{ node, start: opening.length, end: opening.length + ANSWER.length }], []]);
      expect(await other.findQuotes([ANSWER])).toEqual([[]]);
    });

    test("what a user wrote first is no quote", async () => {
      const session = await bind(engine());
      await session.resolve([user("question", ANSWER), message("echo", ["question"], ANSWER)]);
      expect(await session.findQuotes([ANSWER])).toEqual([[]]);
    });
  });
}
