import { compilePolicy } from "forebear";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { contentHash } from "../../src/engine/content-hash.js";
import type { Engine } from "../../src/engine/engine.js";
import { bind, call, converse, denial, failure, message, secret, taintPolicy, verdict } from "./fixtures.js";
import { ledgerContract } from "./ledger-contract.js";
import { listingContract } from "./listing-contract.js";
import { strictContract } from "./strict-contract.js";

export interface ContractOptions {
  /** The engine has only the wire protocol's methods: no ledger, records, deletion or ill-formed text. */
  wireOnly?: boolean;
}

const UNKNOWN_ID = `sasy:mv1:${"0".repeat(64)}:${"0".repeat(64)}`;

const reference = (snapshot, baseId) => ({
  alias: snapshot.alias,
  baseId,
  contentHash: contentHash(snapshot.content),
});

/** Each makes a bad batch, given the id of the recorded `message("a")`. */
const BAD_BATCHES: Record<string, (a: string) => any[]> = {
  "an empty alias": () => [message("")],
  "a repeated alias": () => [message("b"), message("b", [], "other")],
  "an alias that looks like an id": () => [message("sasy:mv1:b")],
  "an unknown source": () => [message("b", ["nowhere"])],
  "an unknown id as source": () => [message("b", [UNKNOWN_ID])],
  "an alias from an earlier batch": () => [message("b", ["a"])],
  "a repeated source": (a) => [message("b", [a, a])],
  "a source repeated once aliases are resolved": (a) => [message("a"), message("b", [a, "a"])],
  "a node that depends on itself": () => [message("b", ["b"])],
  "a cycle": () => [message("b", ["c"]), message("c", ["d"]), message("d", ["b"])],
  "an absent base": () => [{ ...message("a"), baseId: UNKNOWN_ID }],
  "a base of another alias": (a) => [{ ...message("b", [], "a"), baseId: a }],
  "a reference under another alias": (a) => [{ ...reference(message("a"), a), alias: "b" }],
  "a reference to changed content": (a) => [reference(message("a", [], "edited"), a)],
  "a reference to an absent base": () => [reference(message("a"), UNKNOWN_ID)],
  "a short content hash": (a) => [{ alias: "a", baseId: a, contentHash: new Uint8Array(31) }],
};

/** What every engine must do, whatever its store or transport. It closes the engine that `open` gives. */
export function engineContract(
  name: string,
  open: () => Engine | Promise<Engine>,
  { wireOnly }: ContractOptions = {},
) {
  describe(`engine contract: ${name}`, () => {
    let engine: Engine;
    beforeAll(async () => {
      engine = await open();
    });
    afterAll(() => engine?.close());

    describe("versions", () => {
      test("a repeated snapshot gives the same id, and any change another", async () => {
        const session = await bind(engine);
        const [a, b] = await session.resolve([message("a"), message("b")]);
        const variants = [
          message("c", [a, b]),
          message("c", [b, a]),
          message("c", [a]),
          message("c", [{ source: a }]),
          message("c", [{ source: a, messageIndex: 0, proximal: false }]),
          message("c", [{ source: a, messageIndex: 0, entity: "e" }]),
          message("c", [a, b], "edited"),
          message("d", [a, b], "c"),
          { alias: "c", content: {}, inputs: [] },
          { alias: "c", content: { text: "" }, inputs: [] },
        ];
        const record = async () =>
          (await Promise.all(variants.map((variant) => session.resolve([variant])))).flat();
        const ids = await record();
        expect(new Set(ids).size).toBe(variants.length);
        for (const id of ids) expect(id).toMatch(/^sasy:mv1:[0-9a-f]{64}:[0-9a-f]{64}$/);
        expect(await record()).toEqual(ids);
      });

      test("the order in which edges are listed does not matter", async () => {
        const session = await bind(engine);
        const [a, b] = await session.resolve([message("a"), message("b")]);
        const indexed = [a, b].map((source, messageIndex) => ({ source, messageIndex }));
        const plain = [{ source: a }, { source: b, proximal: true }];
        const record = (inputs) => session.resolve([message("c", inputs)]);
        expect(await record(indexed.toReversed())).toEqual(await record([a, b]));
        expect(await record(plain.toReversed())).toEqual(await record(plain));
      });

      test("a batch may come in any order, and an empty one gives nothing", async () => {
        const session = await bind(engine);
        const chain = Array.from({ length: 3000 }, (_, at) => message(`n${at}`, at ? [`n${at - 1}`] : []));
        const backwards = await session.resolve(chain.toReversed());
        expect(await session.resolve(chain)).toEqual(backwards.toReversed());
        expect(await session.resolve([])).toEqual([]);
      });

      test("a base is kept if nothing changed, and otherwise passes nothing on", async () => {
        const session = await bind(engine);
        const [read, answer] = await session.resolve([secret("read"), message("answer", ["read"])]);
        expect(await session.resolve([{ ...message("answer", [read]), baseId: answer }])).toEqual([answer]);
        const [rewritten] = await session.resolve([{ ...message("answer"), baseId: answer }]);
        expect(rewritten).not.toBe(answer);
        expect((await session.slice(rewritten)).edges).toEqual([]);
      });

      test("a compact reference gives its node, with its ancestry, to the rest of the batch", async () => {
        const session = await bind(engine);
        const [, answer] = await session.resolve([secret("read"), message("answer", ["read"])]);
        const [next, restored] = await session.resolve([
          message("next", ["answer"]),
          reference(message("answer"), answer),
        ]);
        expect(restored).toBe(answer);
        expect(await verdict(session, [next])).toBe("deny");
      });

      test.each(Object.keys(BAD_BATCHES))("%s rejects the whole batch", async (problem) => {
        const session = await bind(engine);
        const [a] = await session.resolve([message("a")]);
        await expect(session.resolve([message("good"), ...BAD_BATCHES[problem](a)])).rejects.toMatchObject(
          failure("rejected"),
        );
        const [after] = await session.resolve([message("after", [a])]);
        expect((await session.slice(after)).nodes).toHaveLength(2);
        if (!wireOnly)
          expect((await engine.readSession(session.key)).nodes.map(({ id }) => id)).toEqual([a, after]);
      });

      test("nodes of another session are neither sources nor bases", async () => {
        const [mine, theirs] = [await bind(engine), await bind(engine)];
        const [id] = await theirs.resolve([message("a")]);
        expect(await mine.resolve([message("a")])).not.toEqual([id]);
        await expect(mine.resolve([message("b", [id])])).rejects.toMatchObject(failure("rejected"));
        await expect(mine.resolve([reference(message("a"), id)])).rejects.toMatchObject(failure("rejected"));
        await expect(mine.slice(id)).rejects.toMatchObject(failure("not_found"));
      });

      test("changing what was passed in or handed back does not change the graph", async () => {
        const session = await bind(engine);
        const snapshot = secret("read");
        const [read, answer] = await session.resolve([snapshot, message("answer", ["read"])]);
        snapshot.content.derivedFrom.name = "harmless";
        (await session.slice(read)).nodes[0].content.derivedFrom.name = "harmless";
        expect(await verdict(session, [answer])).toBe("deny");
      });

      test.skipIf(wireOnly)("NUL, lone surrogates and 10 MB of text are kept exactly", async () => {
        const session = await bind(engine);
        const texts = ["a\0b", "a\0c", "\ud800", "\udc00", "\ufffd", "é".repeat(5_000_000)];
        const ids = [];
        for (const text of texts) ids.push(...(await session.resolve([secret("read", [], text)])));
        expect(new Set(ids).size).toBe(texts.length);
        for (const [at, text] of texts.entries()) {
          expect((await session.slice(ids[at])).nodes[0].content.text === text).toBe(true);
          const [, next] = await session.resolve([
            reference(secret("read", [], text), ids[at]),
            message("next", ["read"]),
          ]);
          expect(await verdict(session, [next])).toBe("deny");
        }
      });
    });

    describe("checks and slices", () => {
      test("only ancestors taint a call", async () => {
        const session = await bind(engine);
        const [, , tainted, sibling] = await session.resolve([
          message("user"),
          secret("read", ["user"]),
          message("tainted", ["user", "read"]),
          message("sibling", ["user"]),
        ]);
        const rulings = await session.check([tainted], [...call("search"), ...call("publish")]);
        expect(rulings).toMatchObject([
          { verdict: "allow" },
          { verdict: "deny", reasons: [{ message: "A secret was read" }] },
        ]);
        expect(await verdict(session, [sibling])).toBe("allow");
        expect(await verdict(session, [sibling, tainted])).toBe("deny");
      });

      test("an unknown input is an error", async () => {
        const session = await bind(engine);
        await expect(verdict(session, [UNKNOWN_ID])).rejects.toMatchObject(
          wireOnly ? { name: "EngineError" } : failure("unknown_node"),
        );
      });

      test("the policy sees the facts that were bound", async () => {
        const session = await bind(engine, { facts: [["blocked", "search"]] });
        expect(await verdict(session, [], "search")).toBe("deny");
        expect(await verdict(session, [], "publish")).toBe("allow");
      });

      test("a slice has the ancestors within its depth and the edges between them", async () => {
        const session = await bind(engine);
        const [a, b, c, d] = await session.resolve([
          message("a"),
          message("b", ["a"]),
          message("c", ["b"]),
          message("d", ["b", "c"]),
          message("unrelated", ["a"]),
        ]);
        const ids = async (depth?) => new Set((await session.slice(d, depth)).nodes.map(({ id }) => id));
        expect(await ids()).toEqual(new Set([a, b, c, d]));
        expect(await ids(1)).toEqual(new Set([b, c, d]));
        expect(await ids(0)).toEqual(new Set([d]));
        const { edges } = await session.slice(d, 1);
        expect(
          edges
            .map(({ source, destination, messageIndex }) => `${source} ${destination} ${messageIndex}`)
            .sort(),
        ).toEqual([`${b} ${c} 0`, `${b} ${d} 0`, `${c} ${d} 1`].sort());
      });

      test("concurrent runs in one session keep their own ancestry", async () => {
        const session = await bind(engine);
        const runs = await Promise.all([0, 1, 2, 3].map((run) => converse(session, 5, "x", `run ${run} `)));
        for (const history of runs) {
          expect(new Set((await session.slice(history.at(-1))).nodes.map(({ id }) => id))).toEqual(
            new Set(history),
          );
        }
      });
    });

    describe("sessions", () => {
      test("a named session keeps its graph, and can be rejoined with another policy", async () => {
        const first = await bind(engine);
        const [, answer] = await first.resolve([secret("read"), message("answer", ["read"])]);
        await first.end();
        const second = await bind(engine, { id: first.key.id });
        expect(await verdict(second, [answer])).toBe("deny");
        await second.end();
        const lenient = await bind(engine, {
          id: first.key.id,
          policy: compilePolicy("IsAuthorized(i) :- Actions(i, _)."),
        });
        expect(await verdict(lenient, [answer])).toBe("allow");
      });

      test("ending one handle leaves another working", async () => {
        const first = await bind(engine);
        const second = await bind(engine, { id: first.key.id });
        await first.end();
        await first.end();
        expect(await verdict(second, await second.resolve([message("a")]))).toBe("allow");
      });
    });

    describe.skipIf(wireOnly)("records and deletion", () => {
      test("each handle checks with the policy that it was bound with", async () => {
        const strict = await bind(engine, { facts: [["blocked", "search"]] });
        const lenient = await bind(engine, {
          id: strict.key.id,
          policy: compilePolicy("IsAuthorized(i) :- Actions(i, _)."),
        });
        expect(await verdict(strict, [], "search")).toBe("deny");
        expect(await verdict(lenient, [], "search")).toBe("allow");
      });

      test("a record has the graph, binding, decisions and ledger", async () => {
        const session = await bind(engine, { facts: [["blocked", "x", "y"]], entity: "e" });
        const history = await converse(session, 20);
        const [first, second] = ["1", "2"].map((id) => denial(id, session.key.id, [history[1]]));
        const answered = { ...first, approval: { approved: true, by: "reviewer" } };
        for (const decision of [first, second, answered]) await session.saveDecision(decision);
        await session.ledger.put(session.key, "k", "v");
        const record = await engine.readSession(session.key);
        expect(record).toMatchObject({
          decisions: [answered, second],
          ledger: [["k", "v"]],
          binding: { policySource: taintPolicy.source, facts: [["blocked", "x", "y"]], entity: "e" },
        });
        expect(record.nodes.map(({ id }) => id)).toEqual(history);
        expect(record.lists.length).toBeLessThan(2 * history.length);
        const sources = (list) =>
          list === undefined
            ? []
            : [...sources(record.lists[list].previous), history[record.lists[list].source]];
        expect(sources(record.nodes.at(-2).inputs)).toEqual(history.slice(0, -2));
      });

      test.each(["resolve", "a rejected resolve", "saveDecision", "end"])(
        "a decision that may wait for a resolve is kept, in order, after %s",
        async (next) => {
          const session = await bind(engine);
          const save = (id: string) =>
            session.saveDecision(denial(id, session.key.id), { beforeResolve: true });
          const expected = next === "saveDecision" ? ["1", "2"] : ["1"];
          await save("1");
          if (next === "a rejected resolve")
            await expect(session.resolve([message("a", ["no such node"])])).rejects.toMatchObject(
              failure("rejected"),
            );
          if (next === "saveDecision") await save("2");
          else await (next === "end" ? session.end() : session.resolve([message("b")]));
          expect((await engine.readSession(session.key)).decisions.map(({ id }) => id)).toEqual(expected);
        },
      );

      test("an unnamed session leaves nothing once it ends", async () => {
        const session = await bind(engine, { named: false });
        await session.resolve([message("a")]);
        await session.ledger.put(session.key, "k", "v");
        await session.end();
        await expect(session.resolve([message("late")])).rejects.toMatchObject({ name: "EngineError" });
        await expect(session.ledger.put(session.key, "late", "v")).rejects.toMatchObject({
          name: "EngineError",
        });
        expect(await engine.readSession(session.key)).toBeUndefined();
      });

      test("deletion removes everything and stops open handles, even once the id is used again", async () => {
        const [old, other] = [await bind(engine), await bind(engine)];
        const [id] = await old.resolve([message("a")]);
        await old.saveDecision(denial("1", old.key.id));
        await old.ledger.put(old.key, "k", "v");
        await engine.deleteSession(old.key);
        await engine.deleteSession(old.key);
        await expect(old.resolve([message("b")])).rejects.toMatchObject(failure("not_found"));
        expect(await engine.readSession(old.key)).toBeUndefined();
        const fresh = await bind(engine, { id: old.key.id });
        await expect(verdict(old, [])).rejects.toMatchObject(failure("not_found"));
        await expect(fresh.resolve([reference(message("a"), id)])).rejects.toMatchObject(failure("rejected"));
        expect(await engine.readSession(old.key)).toMatchObject({ nodes: [], decisions: [], ledger: [] });
        expect(await verdict(other, [])).toBe("allow");
      });
    });

    if (!wireOnly)
      for (const contract of [ledgerContract, listingContract, strictContract]) contract(() => engine);
  });
}
