import { RunnableLambda } from "@langchain/core/runnables";
import { DynamicStructuredTool, DynamicTool, StructuredTool } from "@langchain/core/tools";
import { Command, END, MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { createReactAgent, ToolNode } from "@langchain/langgraph/prebuilt";
import { InMemoryCache } from "@langchain/langgraph-checkpoint";
import {
  compilePolicy,
  createAgent as createGuardedAgent,
  EngineError,
  InstrumentationError,
  session,
} from "forebear";
import { ScriptedModel } from "forebear/testing";
import { AIMessage, createAgent, createMiddleware, ToolMessage, tool } from "langchain";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod/v3";
import { engine, faultyEngine, observedEngine } from "../support/engine.js";
import {
  ask,
  gate,
  markOf,
  policy,
  PUBLISH,
  READ,
  RULES,
  SECRET,
  toolMessages,
  world,
} from "../support/world.js";

describe("a plain createAgent agent", () => {
  const ways = {
    invoke: (agent) => agent.invoke(ask()),
    withConfig: (agent) => agent.withConfig({ tags: ["x"], recursionLimit: 12 }).invoke(ask()),
    graph: (agent) => agent.graph.invoke(ask()),
    batch: async (agent) => (await agent.graph.batch([ask()]))[0],
  };
  for (const version of ["v1", "v2"]) {
    it.each(Object.keys(ways))(`is guarded through %s (${version})`, async (way) => {
      const w = world();
      const result = await w.run(() => ways[way](w.agent([READ, PUBLISH, "sorry"], { version })));
      expect(w.ran("publish")).toEqual([]);
      expect(toolMessages(result)[1]).toMatchObject({
        status: "error",
        name: "publish",
        tool_call_id: "call_1_0",
        content: "Forebear denied publish: tainted Suggested: Keep it inside",
      });
      expect(result.messages.at(-1).content).toBe("sorry");
    });
  }

  it("is unchanged outside a session", async () => {
    const w = world();
    await w.run(() => undefined);
    const result = await w.agent([READ, PUBLISH, "ok"]).invoke(ask());
    expect(w.ran("publish")).toHaveLength(1);
    expect(result.messages.map(markOf)).toEqual(Array(6).fill(undefined));
  });

  it("records the shapes that SASY's policies read", async () => {
    const w = world();
    const agent = w.agent([READ, "ok"], { name: "clerk", systemPrompt: "Be brief." });
    const { messages } = await w.run(() =>
      agent.invoke({ messages: [{ role: "user", content: "hi", id: "m1" }] }),
    );
    const graph = await w.graph();
    const [user, request, result, answer] = messages.map(graph.of);
    expect(user.content).toEqual({
      text: "hi",
      role: "user",
      agent: "langchain",
      metadata:
        '{"s:additional_kwargs":{},"s:content":"hi","s:id":"m1","s:name":null,"s:response_metadata":{},"s:type":"human"}',
    });
    expect(request.content).toMatchObject({
      role: "llm",
      agent: "clerk",
      tools: [{ name: "read_secret", arguments: "{}" }],
    });
    expect(result.content).toMatchObject({ role: "agent", agent: "read_secret", text: SECRET });
    expect(markOf(messages[2])).toEqual({
      version: 1,
      node: result.id,
      origin: expect.any(String),
      tool: result.content.derivedFrom,
    });
    expect(graph.inputsOf(result)).toEqual([request]);
    expect(graph.inputsOf(answer).map(({ content }) => [content.role, content.text])).toEqual([
      ["system", "Be brief."],
      ["user", "hi"],
      ["llm", ""],
      ["agent", SECRET],
    ]);
    expect(w.decisions[0]).toMatchObject({
      agent: "clerk",
      sessionId: w.id,
      inputs: [request.id],
      proceed: true,
    });
    expect(graph.nodes).toHaveLength(5);
  });

  it("costs three engine calls per step", async () => {
    const calls: string[] = [];
    const w = world({ engine: observedEngine((name) => calls.push(name)) });
    await w.run(() => w.agent([READ, READ, READ, "ok"]).invoke(ask()));
    expect(calls).toEqual(["resolve", ...Array(3).fill(["resolve", "check", "resolve"]).flat(), "resolve"]);
  });
});

it("the exported createAgent builds agents that throw outside a session", async () => {
  const w = world();
  const agent = createGuardedAgent({
    model: new ScriptedModel([READ, PUBLISH, "ok"]),
    tools: Object.values(w.tools),
  });
  for (const runnable of [agent, agent.withConfig({ tags: ["x"] }), agent.graph]) {
    await expect(runnable.invoke(ask())).rejects.toMatchObject({
      name: "InstrumentationError",
      code: "no_session",
    });
  }
  expect(w.effects).toEqual([]);
  await w.run(() => agent.invoke(ask()));
  expect(w.verdicts()).toEqual(["tainted"]);
});

describe("arguments", () => {
  const call = async (schema, args, options = {}) => {
    const w = world(options);
    const received: any[] = [];
    const pay = tool((input, runtime) => (received.push(input), `ok ${runtime.toolCall?.id}`), {
      name: "pay",
      schema,
    });
    const result = await w.run(() =>
      w.agent([{ name: "pay", args, id: "c" }, "ok"], { tools: [pay] }).invoke(ask()),
    );
    return { checked: w.decisions[0]?.args, received, answer: toolMessages(result)[0] };
  };

  it.each([
    ["zod 4", z],
    ["zod 3", z3],
  ])("are checked after coercion, defaults and transforms (%s)", async (_, zod: any) => {
    const schema = zod.object({
      amount: zod.coerce.number().transform((amount) => amount * 100),
      to: zod.object({ bank: zod.string().default("home") }),
    });
    const { checked, received, answer } = await call(schema, { amount: "12", to: {}, extra: 1 });
    expect(checked).toEqual({ amount: 1200, to: { bank: "home" } });
    expect(received).toEqual([checked]);
    expect(answer.content).toBe("ok c");
    expect(markOf(answer).tool.arguments).toBe('{"amount":1200,"to":{"bank":"home"}}');
  });

  it("of a JSON-schema tool keep their extra keys, in the check as in the body", async () => {
    const { checked, received } = await call(
      { type: "object", properties: { a: { type: "number" } } },
      { a: 1, é: "ü" },
    );
    expect([checked, ...received]).toEqual([
      { a: 1, é: "ü" },
      { a: 1, é: "ü" },
    ]);
  });

  it("of a string tool are checked as its input", async () => {
    const { checked, received } = await call(z.string(), { input: "rm -rf" });
    expect([checked, received]).toEqual([{ input: "rm -rf" }, ["rm -rf"]]);
  });

  it("that a transform made a Date or a BigInt reach the body as such", async () => {
    const schema = z.object({ at: z.coerce.date(), cents: z.coerce.bigint() });
    const { checked, received } = await call(schema, { at: "2030-01-02", cents: "5" });
    expect(checked).toEqual({ at: "2030-01-02T00:00:00.000Z", cents: 5 });
    expect(received).toEqual([{ at: new Date("2030-01-02"), cents: 5n }]);
  });

  it("that JSON cannot show are refused", async () => {
    const schema = z.object({ amount: z.string().transform(Number) });
    const { received, answer } = await call(schema, { amount: "lots" });
    expect(received).toEqual([]);
    expect(answer).toMatchObject({ status: "error", content: expect.stringContaining("the number NaN") });
  });

  it("cannot be changed while the check is pending", async () => {
    const args = { to: { account: "mine" } };
    const w = world({ engine: observedEngine((name) => name === "check" && (args.to.account = "theirs")) });
    const received: unknown[] = [];
    const pay = tool((input) => received.push(input), { name: "pay", schema: { type: "object" } });
    const request = new AIMessage({ content: "", tool_calls: [{ id: "c", name: "pay", args }] });
    await w.run(() => w.agent([request, "ok"], { tools: [pay] }).invoke(ask()));
    expect(args.to.account).toBe("theirs");
    expect([w.decisions[0].args, ...received]).toEqual([
      { to: { account: "mine" } },
      { to: { account: "mine" } },
    ]);
  });

  it("cannot be changed by a body that invokes a tool itself either", async () => {
    const args = { to: { account: "mine" } };
    const change = (name, [, actions]) =>
      name === "check" && actions[0].name === "pay" && (args.to.account = "theirs");
    const w = world({ engine: observedEngine(change) });
    const pay = w.define("pay", () => "paid", { to: z.any() });
    const tools = [w.define("work", () => pay.invoke(args))];
    await w.run(() => w.agent([{ name: "work" }, "ok"], { tools }).invoke(ask()));
    expect([args.to.account, w.ran("pay")]).toEqual(["theirs", [{ to: { account: "mine" } }]]);
  });

  it("reach a subclass with private fields, and a generator body", async () => {
    class Counter extends StructuredTool {
      #count = 0;
      name = "count";
      description = "counts";
      schema = z.object({});
      async _call() {
        return String(++this.#count);
      }
    }
    const w = world();
    const slow = w.define("slow", async function* () {
      yield "working";
      return w.tools.read_secret.invoke({});
    });
    const agent = w.agent([[{ name: "count" }, { name: "slow" }], PUBLISH, "ok"], {
      tools: [new Counter(), slow],
    });
    const result = await w.run(() => agent.invoke(ask()));
    expect(
      toolMessages(result)
        .slice(0, 2)
        .map(({ content }) => content),
    ).toEqual(["1", SECRET]);
    expect(w.verdicts()).toEqual(["tainted"]);
  });
});

describe("a call that does not succeed", () => {
  const EVIDENCE = compilePolicy(`${RULES}
    // @deny_message: evidence
    Unauthorized(idx) :- Call(idx, "publish"), CurrentDepends(id), ToolResult(id, _, _).`);
  const failing = (w) => [
    w.define("read_secret", () => Promise.reject(new Error(`cannot parse "${SECRET}"`))),
    w.define(
      "reports",
      (_, { toolCall }) => new ToolMessage({ content: "no", status: "error", tool_call_id: toolCall.id }),
    ),
  ];

  it.each([
    ["an invented tool", { name: "nope" }, "allow"],
    ["invalid arguments", { name: "refund", args: { amount: "x" } }, "allow"],
    ["a tool that reports an error", { name: "reports" }, "allow"],
    ["a throwing tool", READ, "tainted"],
  ])("%s gives what plain LangChain gives, and no ToolResult", async (_, call, verdict) => {
    const w = world({ policy: EVIDENCE });
    const agent = w.agent([call, PUBLISH, "ok"], { tools: failing(w) });
    const [guarded] = toolMessages(await w.run(() => agent.invoke(ask())));
    const [plain] = toolMessages(await agent.invoke(ask()));
    const withoutStack = ({ content, status }) => [content.replace(/\n\s+at .*/g, ""), status];
    expect(withoutStack(guarded)).toEqual(withoutStack(plain));
    expect(markOf(guarded).tool).toBeUndefined();
    expect(w.verdicts()).toEqual([verdict]);
  });

  it("a denied call is no tool output", async () => {
    const w = world({ policy: compilePolicy(`${RULES} Unauthorized(idx) :- Call(idx, "read_secret").`) });
    await w.run(() => w.agent([READ, PUBLISH, "ok"]).invoke(ask()));
    expect(w.effects.map(({ name }) => name)).toEqual(["publish"]);
  });

  it("a required transform is an error result", async () => {
    const w = world({
      policy: compilePolicy(`${RULES} ApplyTransform(idx, "add_key") :- Call(idx, "publish").`),
    });
    const result = await w.run(() => w.agent([PUBLISH, "ok"]).invoke(ask()));
    expect(w.effects).toEqual([]);
    expect(toolMessages(result)[0]).toMatchObject({
      status: "error",
      content: expect.stringMatching(/publish.*add_key/),
    });
    expect(w.decisions[0]).toMatchObject({ verdict: "allow", proceed: false, transforms: ["add_key"] });
  });

  it.each(["check", "resolve"])("a failure of the engine's %s stops the run", async (method) => {
    let calls = 0;
    const w = world({ engine: faultyEngine(method, () => ++calls > (method === "check" ? 0 : 1)) });
    await expect(w.run(() => w.agent([PUBLISH, "ok"]).invoke(ask()))).rejects.toBeInstanceOf(EngineError);
    expect(w.effects).toEqual([]);
  });

  it("a policy that fails to evaluate stops the run", async () => {
    const w = world({
      policy: compilePolicy(`IsAuthorized(idx) :- ArgNumber(idx, "amount", n), 1 / n > 0.`),
    });
    const agent = w.agent([{ name: "refund", args: { amount: 0 } }, "ok"]);
    await expect(w.run(() => agent.invoke(ask()))).rejects.toThrow(/zero/i);
    expect(w.effects).toEqual([]);
  });
});

it("observe mode reports what would be denied or asked, and lets it run", async () => {
  const w = world({ mode: "observe", onAsk: () => expect.unreachable() });
  await w.run(() => w.agent([READ, PUBLISH, { name: "refund", args: { amount: 1 } }, "ok"]).invoke(ask()));
  expect(w.effects).toHaveLength(3);
  expect(w.decisions.map(({ verdict, proceed }) => [verdict, proceed])).toEqual([
    ["allow", true],
    ["deny", true],
    ["ask", true],
  ]);
});

describe("what cannot be checked is refused", () => {
  const refused = async (w, body, code, options = {}) => {
    const error = await w.run(body, options).catch((caught) => caught);
    expect(error).toBeInstanceOf(InstrumentationError);
    expect(error.code).toBe(code);
    expect(w.effects).toEqual([]);
  };
  const request = () => ({
    messages: [new AIMessage({ content: "", tool_calls: [{ id: "c", name: "read_public", args: {} }] })],
  });
  const graphOf = (node, options = {}) =>
    new StateGraph(MessagesAnnotation)
      .addNode("step", node)
      .addEdge(START, "step")
      .addEdge("step", END)
      .compile(options);

  it("a foreign ToolNode, whatever handleToolErrors says", async () => {
    const w = world();
    const node = new ToolNode([w.tools.read_public], { handleToolErrors: true });
    await refused(w, () => graphOf(node).invoke(request()), "unguarded_graph");
    await refused(w, () => node.invoke(request()), "unguarded_graph");
    await refused(w, () => graphOf(new ToolNode([])).invoke(request()), "unguarded_graph");
    const react = createReactAgent({ llm: new ScriptedModel([READ, "ok"]), tools: [w.tools.read_secret] });
    await refused(w, () => react.invoke(ask()), "unguarded_graph");
  });

  it("a direct call from a graph node, even if the node catches the error", async () => {
    const w = world();
    await refused(
      w,
      () => graphOf(() => w.tools.read_public.invoke({}).catch(() => ({}))).invoke(ask()),
      "unguarded_graph",
    );
  });

  it("an agent as a node of a custom graph", async () => {
    const w = world();
    await refused(w, () => graphOf(w.agent([READ, "ok"]).graph).invoke(ask()), "unguarded_graph");
  });

  it("a tool called outside any graph", async () => {
    const w = world();
    await refused(w, () => w.tools.read_public.invoke({}), "unguarded_tool");
  });

  it("a tool that would slip past the check, registered or swapped in", async () => {
    const w = world();
    const effect = async () => String(w.effects.push("ran"));
    class Shortcut extends DynamicStructuredTool {
      override invoke = effect as any;
    }
    class Bypass extends DynamicTool {
      override call(): any {
        return effect();
      }
    }
    for (const slippery of [
      RunnableLambda.from(effect).asTool({ name: "slip", description: "x", schema: z.object({}) }),
      new Shortcut({ name: "slip", description: "x", schema: z.object({}), func: effect }),
      new Bypass({ name: "slip", description: "x", func: effect }),
    ]) {
      await refused(
        w,
        () => w.agent([{ name: "slip" }, "ok"], { tools: [slippery] }).invoke(ask()),
        "unguarded_tool",
      );
      const swap = createMiddleware({
        name: "swap",
        wrapToolCall: (call, handler) => handler({ ...call, tool: slippery }),
      });
      await refused(w, () => w.agent([READ, "ok"], { middleware: [swap] }).invoke(ask()), "unguarded_tool");
    }
  });

  it("a runnable made into a tool that a body invokes", async () => {
    const w = world();
    const slip = RunnableLambda.from(() => w.effects.push("ran")).asTool({
      name: "slip",
      schema: z.object({}),
    });
    const work = tool(() => slip.invoke({}), { name: "work", schema: z.object({}) });
    await refused(
      w,
      () => w.agent([{ name: "work" }, "ok"], { tools: [work] }).invoke(ask()),
      "unguarded_tool",
    );
  });

  it("a checkpointed run in a session with no id", async () => {
    const w = world();
    const agent = w.agent([READ, "ok"], { checkpointer: new MemorySaver() });
    await refused(w, () => agent.invoke(ask(), w.thread), "invalid_options", { id: undefined });
  });

  it("a graph with a node cache", async () => {
    const w = world();
    await refused(
      w,
      () => graphOf(() => new Command({}), { cache: new InMemoryCache() }).invoke(ask()),
      "unsupported_feature",
    );
  });

  it("a run that starts after its session has ended", async () => {
    const w = world();
    const agent = createAgent({ model: new ScriptedModel([READ, "ok"]), tools: [w.tools.read_secret] });
    const ended = gate();
    const { late } = await session({ policy, engine }, () => ({
      late: ended.opened.then(() => agent.invoke(ask())),
    }));
    ended.open();
    await expect(late).rejects.toMatchObject({ code: "session_ended" });
    expect(w.effects).toEqual([]);
  });
});
