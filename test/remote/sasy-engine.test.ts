import { status } from "@grpc/grpc-js";
import fc from "fast-check";
import { compilePolicy, localEngine, record, session } from "forebear";
import { describe, expect, test } from "vitest";
import { withNotes } from "../../src/policy/node-notes.js";
import { PORTABLE_RELATIONS, portableSource } from "../../src/remote/client/portable-policy.js";
import { bind, failure, message, verdict } from "../engine/fixtures.js";
import { connect, startRelay, startServer } from "./servers.js";

async function sasyEngine() {
  const relay = await startRelay(await startServer(), { sasyOnly: true });
  return { relay, engine: connect(relay) };
}

test("a strict session is refused, and another goes on without the search for quotes", async () => {
  const { engine } = await sasyEngine();
  const run = (strict: boolean) =>
    session({ policy: compilePolicy(""), engine, strict }, () => record({ text: "hello", role: "user" }));
  await expect(run(true)).rejects.toMatchObject(failure("unsupported"));
  expect(await run(false)).toMatch(/^sasy:mv1:/);
});

/** A policy whose reasons are the rows of each relation that has a plain definition. */
const SHOW_ALL = Object.entries(PORTABLE_RELATIONS)
  .map(([name, definition]) => {
    const types = /\((.*)\)/
      .exec(definition)[1]
      .split(", ")
      .map((column) => column.split(": ")[1]);
    const texts = types.map((type, at) => (type === "symbol" ? `v${at}` : `to_string(v${at})`));
    return `DenialReason(i, "block", cat("${name} ", ${texts.join(', " ", ')}), "") :- Actions(i, _), ${name}(${types.map((_, at) => `v${at}`).join()}).`;
  })
  .join("\n");

const sometimes = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 2 });
const names = fc.constantFrom("read", "wire", 'odd "name"', "é", "");
const nodes = fc.array(
  fc.record({
    text: sometimes(
      fc.constantFrom(
        "hello",
        ...["provenance", "s:provenance"].map((key) => `{"${key}":"unattributed external input"}`),
      ),
    ),
    role: fc.constantFrom("user", "user", "llm", "agent"),
    derivedFrom: sometimes(fc.record({ name: names, arguments: fc.constant("{}") })),
    notes: fc.record({
      output: sometimes(names),
      approvedBy: sometimes(names),
      released: sometimes(fc.constant(true as const)),
    }),
    inputs: fc.array(fc.nat(), { maxLength: 2 }),
  }),
  { minLength: 1, maxLength: 8 },
);
const actions = fc
  .tuple(
    fc.constantFrom(
      { kind: "tool", name: "wire", args: '{"a":1}' },
      { kind: "http", url: "https://a.test/", body: "", headers: [] },
    ),
    fc.subarray([
      ["forebear.agent", "clerk"],
      ["forebear.grant", "g", "2"],
      ["forebear.grant_tool", "wire"],
      ["forebear.grant_field", "subject", "s"],
    ]),
  )
  .map(([action, facts]) => [{ ...action, facts }] as any);

describe("a policy with additions", () => {
  test.each(["", 'CurrentDependsPolicyRelevant() :- IsTool(_, "wire").'])(
    "gets plain definitions that give the same rows (gate: %j)",
    async (gate) => {
      const native = compilePolicy(`${SHOW_ALL}\n${gate}`);
      const plain = compilePolicy(portableSource(native));
      expect(native.extensions).toEqual(Object.keys(PORTABLE_RELATIONS).sort());
      expect(plain.extensions).toEqual([]);
      const seen = new Set<string>();
      await fc.assert(
        fc.asyncProperty(nodes, actions, async (graph, checked) => {
          const snapshots = graph.map(({ notes, inputs, ...content }, at) => ({
            alias: `n${at}`,
            content: { ...content, metadata: withNotes(notes, '{"s:content":"x"}') },
            inputs: at === 0 ? [] : [...new Set(inputs.map((input) => `n${input % at}`))],
          }));
          const rowsUnder = async (policy) => {
            const session = await bind(localEngine(), { id: "same", policy });
            const ids = await session.resolve(snapshots);
            return (await session.check(ids.slice(-2), checked))[0].reasons
              .map((reason) => reason.message)
              .sort();
          };
          const rows = await rowsUnder(native);
          expect(await rowsUnder(plain)).toEqual(rows);
          for (const row of rows) seen.add(row.split(" ")[0]);
        }),
        { numRuns: 200 },
      );
      expect([...seen]).toEqual(expect.arrayContaining(Object.keys(PORTABLE_RELATIONS)));
    },
  );

  test("keeps its own relation of an addition's name, and is sent both spellings of unattributed input", async () => {
    const { relay, engine } = await sasyEngine();
    const policy = compilePolicy(`.decl Ancestor(n: number)
      Ancestor(1).
      IsAuthorized(i) :- Actions(i, _), Ancestor(1), UserInput(_), !DependsOnUnattributedInput().`);
    const session = await bind(engine, { policy });
    expect(relay.calls[0].request.policySource).toMatch(/"s:provenance"[^]*^UnattributedInput\(id\) :-/m);
    expect(
      await verdict(session, await session.resolve([{ alias: "a", content: { role: "user" }, inputs: [] }])),
    ).toBe("allow");
  });

  test("is refused by name, before anything is bound, if there is no exact definition", async () => {
    const { relay, engine } = await sasyEngine();
    const source = `.functor risky(x: symbol): unsigned
      IsAuthorized(i) :- Call(i, tool), @risky(tool) = 0, ArgString(i, "to", to), @email_domain(to) = "a.test".`;
    await expect(
      bind(engine, { policy: compilePolicy(source, { functors: { risky: () => 0 } }) }),
    ).rejects.toMatchObject({
      name: "PolicyError",
      message: expect.stringContaining("uses: ArgString, email_domain, @risky."),
    });
    expect(relay.calls).toEqual([]);
  });
});

test("a policy that the engine does not accept stops the run with its output", async () => {
  const { relay, engine } = await sasyEngine();
  relay.intercept = () => ({ accepted: false, errorOutput: "no such type" });
  await expect(bind(engine)).rejects.toThrow(/no such type/);
});

test("an unknown input never reaches an engine that would take it for a node without ancestors", async () => {
  const { relay, engine } = await sasyEngine();
  const first = await bind(engine);
  const [id] = await first.resolve([message("a")]);
  const second = await bind(engine, { id: first.key.id });
  relay.names();
  relay.intercept = ({ name }, forward) => (name === "CheckToolCall" ? { authorized: true } : forward());
  await expect(verdict(second, ["unknown"])).rejects.toMatchObject(failure("unknown_node"));
  for (const session of [first, second, second]) expect(await verdict(session, [id])).toBe("allow");
  expect(relay.names()).toEqual([
    "BackwardSlice",
    "CheckToolCall",
    "BackwardSlice",
    "CheckToolCall",
    "CheckToolCall",
  ]);
});

test("a client whose binding was replaced fails, and is not judged by the other's policy", async () => {
  const { relay, engine } = await sasyEngine();
  const strict = await bind(engine, { facts: [["blocked", "wire"]] });
  const lenient = await bind(connect(relay), { id: strict.key.id });
  await expect(verdict(strict, [], "wire")).rejects.toThrow(/Another client has bound/);
  expect(await verdict(lenient, [], "wire")).toBe("allow");
});

test("only an unnamed session is ended", async () => {
  const { relay, engine } = await sasyEngine();
  for (const named of [true, false]) await (await bind(engine, { named })).end();
  expect(relay.names()).toEqual(["SetPolicy", "SetPolicy", "EndSession"]);
});

test.each(["a\0b", "cut \ud83d"])(
  "the text %j stops the run instead of losing its mark later",
  async (text) => {
    const session = await bind((await sasyEngine()).engine);
    await expect(session.resolve([message("a", [], text)])).rejects.toMatchObject(failure("unsupported"));
  },
);

test("a denial asks only if every reason does, and a timeout is no denial", async () => {
  const { relay, engine } = await sasyEngine();
  const session = await bind(engine);
  const verdictFor = (...types: number[]) => {
    relay.intercept = () => ({ denialTrace: { reasons: types.map((reasonType) => ({ reasonType })) } });
    return verdict(session, []);
  };
  expect([await verdictFor(5), await verdictFor(5, 3), await verdictFor(), await verdictFor(99)]).toEqual([
    "ask",
    "deny",
    "deny",
    "deny",
  ]);
  await expect(verdictFor(4)).rejects.toMatchObject(failure("deadline_exceeded"));
  relay.intercept = () => Promise.reject({ code: status.PERMISSION_DENIED, details: "evaluation failed" });
  await expect(verdict(session, [])).rejects.toThrow(/evaluation failed/);
});

test("a denied request passes through only if the policy says so", async () => {
  const { relay, engine } = await sasyEngine();
  const request = [{ kind: "http", url: "https://a.test/", body: "", headers: [] } as const];
  const lenient = await bind(engine, { policy: compilePolicy("AllowPassthrough(i) :- Actions(i, _).") });
  expect(await lenient.check([], request)).toMatchObject([{ verdict: "deny", passthrough: true }]);
  const strict = await bind(engine);
  relay.intercept = () => ({ results: [{}] });
  expect(await strict.check([], request)).toMatchObject([{ verdict: "deny", passthrough: false }]);
});

test("what needs forebear.v1 says so", async () => {
  const { engine } = await sasyEngine();
  const key = { tenant: "default", id: "s" };
  expect(await engine.openLedger()).toBeUndefined();
  await expect(engine.readSession(key)).rejects.toThrow(/no forebear.v1 service/);
  await expect(engine.deleteSession(key)).rejects.toThrow(/no forebear.v1 service/);
});
