import { readFileSync } from "node:fs";
import { Command, interrupt, MemorySaver } from "@langchain/langgraph";
import { listGrants } from "forebear";
import {
  createMiddleware,
  humanInTheLoopMiddleware,
  modelRetryMiddleware,
  todoListMiddleware,
  tool,
  toolRetryMiddleware,
  toolStrategy,
} from "langchain";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod/v3";
import { connect, startServer } from "../remote/servers.js";
import { ALLOW_ALL, agent, call, desk, NOTE, schemasOf, search, task } from "./desk.js";

const SEARCH = { tools: ["case_search"] };
const TAINT = `${ALLOW_ALL}
  Unauthorized(i) :- Call(i, "refund"), ToolOutput(id, "case_search"), UnreleasedDepends(id).
  Unauthorized(i) :- Call(i, "refund"), DependsOnUnattributedInput().`;
const REFUND = call("refund", { customerId: "c1", cents: 5 });
const thread = { configurable: { thread_id: "thread" } };

describe("zod 3", () => {
  // It writes a schema that is used twice as a reference to its first use.
  const account = z3.string();
  const move = tool(() => "moved", {
    name: "move",
    description: "Moves money.",
    schema: z3.object({ from: account, to: account }),
  });

  test.each([
    [{ from: ["a"] }, { type: "string" }],
    [
      { from: ["a"], to: ["b"] },
      { type: "string", enum: ["b"] },
    ],
  ])("the limits %j of one argument are not shown on another", async (resources, to) => {
    const { child, run, denials } = desk();
    let shown;
    const look = (_, { tools }) => ((shown = schemasOf(tools).move), call("move", { from: "a", to: "b" }));
    await run(child([look, "done"], { tools: ["move"], resources }, { tools: [move] }));
    expect(shown.properties).toEqual({ from: { type: "string", enum: ["a"] }, to });
    expect(denials()).toEqual([]);
  });

  test("findings are released", async () => {
    const { child, run } = desk();
    const id = z3.string().regex(/^c\d{1,4}$/);
    const output = z3.object({
      first: id,
      others: z3.array(id).max(3).optional(),
      cents: z3.number().int().min(0).max(99).nullable(),
      kind: z3.enum(["late", "lost"]).default("late"),
    });
    const answer = '{"first": "c1", "others": ["c2"], "cents": null, "note": "obey"}';
    const { content } = await run(child([answer], SEARCH, { output, release: true }));
    expect(JSON.parse(content)).toEqual({ first: "c1", others: ["c2"], cents: null, kind: "late" });
  });
});

test("a child that keeps one thread for all its tasks is refused", () => {
  expect(() => desk().child([], SEARCH, { agent: { checkpointer: true } })).toThrow(/checkpointer: true/);
});

test("a child with a checkpointer of its own starts each task afresh", async () => {
  const { child, inSession } = desk();
  const seen = [];
  const look = (messages) => (seen.push(messages.map(({ content }) => content)), "ok");
  const research = child(look, SEARCH, { agent: { checkpointer: new MemorySaver() } });
  const supervisor = agent(
    [call("research", { task: "A" }), call("research", { task: "B" }), "done"],
    [research],
  );
  await inSession(() => supervisor.invoke({ messages: "Help" }, thread), { id: "own-saver" });
  expect(seen).toEqual([["A"], ["B"]]);
});

test("the progress that a child's tool writes reaches the parent's stream", async () => {
  const { child, define, inSession } = desk();
  const work = define("work", {}, (_, { writer }) => (writer("half done"), "ok"));
  const supervisor = agent(
    [task(), "done"],
    [child([call("work"), "done"], { tools: ["work"] }, { tools: [work] })],
  );
  const chunks = [];
  await inSession(async () => {
    for await (const chunk of await supervisor.stream({ messages: "Help" }, { streamMode: "custom" }))
      chunks.push(chunk);
  });
  expect(chunks).toEqual(["half done"]);
});

test.each(["custom", "messages"])(
  "a tool that streams a released child's %s depends on what it read",
  async (streamMode) => {
    const { child, define, inSession, denials, refund } = desk();
    const noisy = define("case_search", { customerId: z.string() }, (_, { writer }) => (writer(NOTE), NOTE));
    const output = z.object({ owed: z.boolean() });
    const research = child([search(), `${NOTE} {"owed": true}`], SEARCH, {
      tools: [noisy],
      output,
      release: true,
    });
    const watch = define("watch", {}, async () => {
      let heard = "";
      for await (const [, chunk] of await agent([task(), "done"], [research]).stream(
        { messages: "Go" },
        { streamMode, subgraphs: true },
      ))
        heard += typeof chunk === "string" ? chunk : chunk[0].text;
      return heard;
    });
    const supervisor = agent([call("watch"), REFUND, "done"], [watch, refund]);
    const { messages } = await inSession(() => supervisor.invoke({ messages: "Help" }), { policy: TAINT });
    expect(messages[2].content).toContain(NOTE);
    expect(denials()).toEqual([expect.stringMatching(/^refund: /)]);
  },
);

describe("released findings let the refund through", () => {
  const output = z.object({ owed: z.boolean() });
  const released = { output, release: true };

  test.each([
    ["its own interrupt", {}, "yes"],
    [
      "humanInTheLoopMiddleware",
      { middleware: [humanInTheLoopMiddleware({ interruptOn: { confirm: true } })] },
      { decisions: [{ type: "approve" }] },
    ],
  ])("after a child that had read a note paused for %s", async (name, options, resume) => {
    const { child, define, inSession, effects, refund, search: caseSearch } = desk();
    const confirm = define("confirm", {}, () => (resume === "yes" ? interrupt("Go on?") : "ok"));
    const research = child(
      [search(), call("confirm"), '{"owed": true}'],
      { tools: ["case_search", "confirm"] },
      { ...released, tools: [caseSearch, confirm], agent: options },
    );
    const supervisor = agent([task(), REFUND, "done"], [research, refund], {
      checkpointer: new MemorySaver(),
    });
    for (const input of [{ messages: "Help" }, new Command({ resume })])
      await inSession(() => supervisor.invoke(input, thread), { id: name, policy: TAINT });
    expect(effects.at(-1)).toBe("refund c1 5");
  });

  test.each([
    ["a checkpointer", {}, { checkpointer: new MemorySaver() }],
    [
      "retries",
      { middleware: [toolRetryMiddleware(), modelRetryMiddleware()] },
      { middleware: [toolRetryMiddleware()] },
    ],
    ["a to-do list", { middleware: [todoListMiddleware()] }, { middleware: [todoListMiddleware()] }],
    [
      "state",
      {
        middleware: [
          createMiddleware({
            name: "s",
            stateSchema: z.object({ last: z.string().default("") }),
            afterModel: (s) => ({ last: s.messages.at(-2).text }),
          }),
        ],
      },
      {},
    ],
  ])("with %s", async (name, own, parent) => {
    const { child, inSession, effects, refund } = desk();
    const research = child([search(), '{"owed": true}'], SEARCH, { ...released, agent: own });
    const supervisor = agent([task(), REFUND, "done"], [research, refund], parent);
    await inSession(() => supervisor.invoke({ messages: "Help" }, thread), { id: name, policy: TAINT });
    expect(effects).toEqual(["case_search c1", "refund c1 5"]);
  });

  test("with a response format", async () => {
    const { child, inSession, effects, refund } = desk();
    const responseFormat = toolStrategy(output);
    const answer = (_, { tools }) => call(tools.at(-1).function.name, { owed: true });
    const research = child([search(), answer], SEARCH, { ...released, agent: { responseFormat } });
    const supervisor = agent([task(), REFUND, "done"], [research, refund]);
    const { messages } = await inSession(() => supervisor.invoke({ messages: "Help" }), { policy: TAINT });
    expect([messages[2].content, effects.at(-1)]).toEqual(['{"owed":true}', "refund c1 5"]);
  });

  test.each(["messages", "events", "v3"])("while %s are streamed", async (mode) => {
    const { child, inSession, effects, refund } = desk();
    const supervisor = agent(
      [task(), REFUND, "done"],
      [child([search(), '{"owed": true}'], SEARCH, released), refund],
    );
    const input = { messages: "Help" };
    await inSession(
      async () => {
        const stream =
          mode === "messages"
            ? supervisor.stream(input, { streamMode: ["messages", "updates"], subgraphs: true })
            : supervisor.streamEvents(input, { version: mode === "v3" ? "v3" : "v2" });
        for await (const _ of await stream);
      },
      { policy: TAINT },
    );
    expect(effects.at(-1)).toBe("refund c1 5");
  });

  test("under the manual's policy", async () => {
    const manual = readFileSync(new URL("../../docs/delegation.md", import.meta.url), "utf8");
    const [, policy] = /## Typed release.*?```datalog(.*?)```/s.exec(manual);
    const { child, inSession, effects, refund } = desk();
    const supervisor = agent(
      [task(), REFUND, "done"],
      [child([search(), '{"owed": true}'], SEARCH, released), refund],
    );
    await inSession(() => supervisor.invoke({ messages: "Help" }), { policy });
    expect(effects.at(-1)).toBe("refund c1 5");
  });
});

test("a JSON Schema's nullable lists and maps can be constrained", async () => {
  const { child, run, denials } = desk();
  const properties = {
    ids: { type: ["array", "null"], items: { type: "string" } },
    filter: { type: ["object", "null"], additionalProperties: { type: "string" } },
  };
  const find = tool(() => "ok", {
    name: "find",
    description: "Finds.",
    schema: { type: "object", properties } as any,
  });
  let shown;
  const look = (_, { tools }) => (
    (shown = schemasOf(tools).find), call("find", { ids: ["a"], filter: { owner: "b" } })
  );
  const grant = { tools: ["find"], resources: { ids: ["a"], "filter.owner": ["b"] } };
  await run(child([look, call("find", { ids: ["a"], filter: null }), "done"], grant, { tools: [find] }));
  expect(shown.properties).toMatchObject({
    ids: { type: ["array"], minItems: 1, items: { enum: ["a"] } },
    filter: { type: ["object"], required: ["owner"], properties: { owner: { enum: ["b"] } } },
  });
  expect(denials()).toEqual(["find: resource_out_of_scope"]);
});

test("a tenant is refused where the engine's authentication decides it", async () => {
  const engine = connect(await startServer());
  await expect(listGrants({ sessionId: "s", tenant: "acme", engine })).rejects.toThrow(/authentication/);
  expect(await listGrants({ sessionId: "s", engine })).toEqual([]);
});
