/** Each refusal and failure three ways: it stops an enforcing run, and an observed run gives what a plain one does. */

import { AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { RunnableLambda } from "@langchain/core/runnables";
import { DynamicStructuredTool } from "@langchain/core/tools";
import { InMemoryStore, MemorySaver, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { InMemoryCache } from "@langchain/langgraph-checkpoint";
import {
  compilePolicy,
  consumeMessages,
  delegate,
  EngineError,
  instrument,
  localEngine,
  untrusted,
} from "forebear";
import { ScriptedModel } from "forebear/testing";
import { AIMessage, createMiddleware, HumanMessage } from "langchain";
import { describe, expect, it, vi } from "vitest";
import { z } from "zod";
import { engine } from "../support/engine.js";
import { ask, drain, PUBLISH, READ, RULES, refund, world } from "../support/world.js";

instrument();

const WORK = { name: "work" };
const asking = (call) => new AIMessage({ content: "", tool_calls: [{ id: "1", args: {}, ...call }] });
const graphOf = (node, options?) =>
  new StateGraph(MessagesAnnotation).addNode("only", node).addEdge("__start__", "only").compile(options);
const answerOf = async (agent) => (await agent.invoke(ask("task"))).messages.at(-1).text;
const nest = (w, levels) =>
  levels === 0
    ? w.agent([READ, "ok"])
    : w.agent([WORK, "ok"], { tools: [w.define("work", () => answerOf(nest(w, levels - 1)))] });

class CutOff extends ScriptedModel {
  override async *_streamResponseChunks(messages) {
    const tool_call_chunks = [{ index: 0, id: "b", name: "refund", args: '{"amount":12' }];
    const message = new AIMessageChunk(messages.length > 1 ? "ok" : { content: "", tool_call_chunks });
    yield new ChatGenerationChunk({ text: message.text, message });
  }
}

class Overriding extends DynamicStructuredTool {
  override async invoke(): Promise<any> {
    return this.func({}, undefined, undefined);
  }
}

/** `engine`, whose every call from the `first` on throws, or with `once` only that one. */
function failing(
  first,
  { once = false, error = new EngineError("unavailable", "The store is down.") as Error } = {},
) {
  const counter = { calls: 0 };
  const wrap = (target) =>
    new Proxy(target, {
      get(_, name) {
        const member = target[name];
        if (name === "ledger") return member && wrap(member);
        if (typeof member !== "function") return member;
        return async (...args) => {
          const at = name === "end" ? -1 : counter.calls++;
          if (once ? at === first : at >= first) throw error;
          const result = await member.apply(target, args);
          return name === "bind" ? wrap(result) : result;
        };
      },
    });
  return Object.assign(counter, { engine: wrap(engine) });
}

const gist = (value) =>
  JSON.parse(
    JSON.stringify(value ?? null, function (key, item) {
      const given = this[key];
      if (!given?.lc_serializable || !("content" in given)) return item;
      return [
        given.type,
        given.content,
        given.status,
        given.tool_calls?.map(({ name, args }) => [name, args]),
      ];
    }),
  );

/** What the app sees of `work`: in a session with `options`, or without one. */
async function seen(work, options?) {
  const w = world(options);
  const outcome = await (options ? w.run(() => work(w)) : work(w)).then(
    gist,
    (error) => `threw ${error.message}`,
  );
  return { view: { outcome, effects: w.effects }, decisions: w.decisions };
}

const REFUSALS: [title: string, code: string, work: (w) => Promise<unknown>, options?: () => object][] = [
  ["a denied call", "denylisted", (w) => w.agent([READ, PUBLISH, "ok"]).invoke(ask())],
  [
    "a call that asks",
    "ask",
    (w) => w.agent([refund(5), "ok"], { checkpointer: new MemorySaver() }).invoke(ask(), w.thread),
  ],
  ["a tool outside any graph", "unguarded_tool", (w) => w.tools.publish.invoke({ text: "x" })],
  [
    "a ToolNode outside any graph",
    "unguarded_graph",
    (w) => new ToolNode([w.tools.publish]).invoke({ messages: [asking(PUBLISH)] }),
  ],
  [
    "a custom graph's ToolNode",
    "unguarded_graph",
    (w) => graphOf(new ToolNode([w.tools.publish])).invoke({ messages: [asking(PUBLISH)] }),
  ],
  [
    "a hand-written tool node",
    "unguarded_graph",
    (w) => graphOf(async () => ({ messages: [await w.tools.read_public.invoke({})] })).invoke(ask()),
  ],
  ["an agent as a node", "unguarded_graph", (w) => graphOf(w.agent([READ, "ok"]).graph).invoke(ask())],
  [
    "a node cache",
    "unsupported_feature",
    () => graphOf(() => ({ messages: ["hi"] }), { cache: new InMemoryCache() }).invoke(ask()),
  ],
  [
    "a tool that overrides invoke",
    "unguarded_tool",
    (w) => {
      const func = async () => `${w.effects.push("ran")}`;
      const own = new Overriding({ name: "work", description: "", schema: z.object({}), func });
      return w.agent([WORK, "ok"], { tools: [own] }).invoke(ask());
    },
  ],
  [
    "a runnable as a tool",
    "unguarded_tool",
    (w) => {
      const slip = RunnableLambda.from(() => `${w.effects.push("ran")}`);
      return w
        .agent([WORK, "ok"], { tools: [slip.asTool({ name: "work", schema: z.object({}) })] })
        .invoke(ask());
    },
  ],
  [
    "a provider's tool",
    "hidden_input",
    (w) =>
      w.agent([READ, "ok"], { tools: [{ type: "web_search_20250305", name: "web_search" }] }).invoke(ask()),
  ],
  [
    "a call that was cut off",
    "invalid_arguments",
    async (w) => {
      const stream = w
        .agent([], { model: new CutOff([]) })
        .stream(ask(), { streamMode: ["messages", "values"] });
      return (await drain(stream)).at(-1);
    },
  ],
  [
    "arguments that JSON cannot show",
    "invalid_arguments",
    (w) => {
      const tools = [w.define("work", () => "done", { amount: z.string().transform(Number) })];
      return w.agent([{ ...WORK, args: { amount: "lots" } }, "ok"], { tools }).invoke(ask());
    },
  ],
  [
    "a message with a cycle",
    "unsupported_feature",
    (w) => {
      const cycle: any = {};
      cycle.self = cycle;
      const messages = [new HumanMessage({ content: "go", additional_kwargs: { cycle } })];
      return w.agent([READ, "ok"]).invoke({ messages });
    },
  ],
  [
    "a checkpointer in a session without an id",
    "invalid_options",
    (w) => w.agent([READ, "ok"], { checkpointer: new MemorySaver() }).invoke(ask(), w.thread),
    () => ({ id: undefined }),
  ],
  ["sub-agents nested too deep", "delegation_too_deep", (w) => nest(w, 9).invoke(ask())],
  [
    "a policy that fails",
    "evaluation",
    (w) => w.agent([PUBLISH, "ok"]).invoke(ask()),
    () => ({
      policy: compilePolicy(`${RULES} Unauthorized(idx) :- Call(idx, "publish"), 1 / idx = 1.`),
    }),
  ],
  [
    "a session that outgrows its limit",
    "limit_exceeded",
    (w) => w.agent([READ, READ, READ, "ok"]).invoke(ask()),
    () => ({ engine: localEngine({ limits: { maxNodes: 3 } }) }),
  ],
  [
    "a store that is down from the start",
    "unavailable",
    (w) => w.agent([READ, "ok"]).invoke(ask()),
    () => ({ engine: failing(0).engine }),
  ],
  [
    "a fault of Forebear's own",
    "internal_error",
    (w) => w.agent([READ, "ok"]).invoke(ask()),
    () => ({ engine: failing(3, { error: new TypeError("x is undefined") }).engine }),
  ],
];

describe.each([false, true])("with strict: %s, observing only reports", (strict) => {
  it.each(REFUSALS)("%s", async (_, code, work, options = () => ({})) => {
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => undefined);
    const plain = await seen(work);
    const enforced = await seen(work, { strict, ...options() });
    const observed = await seen(work, { strict, mode: "observe", ...options() });
    const warnings = warn.mock.calls
      .map(([text]) => String(text))
      .filter((text) => text.includes(`(${code})`));
    warn.mockRestore();
    expect(enforced.view).not.toEqual(plain.view);
    expect(observed.view).toEqual(plain.view);
    const reports = observed.decisions.filter(({ reasons }) =>
      reasons.some((reason) => reason.code === code),
    );
    expect(reports[0]).toMatchObject({ proceed: true });
    expect(warnings).toHaveLength(["denylisted", "ask"].includes(code) ? 0 : 1);
  });
});

describe("whichever call of the engine fails", () => {
  /** Two turns that use middleware, a sub-agent, a store, a checkpointer and streaming, and end in the app's error. */
  async function busy(w) {
    const isInSession = async (work) => work().catch((error) => expect(error.code).toBe("no_session"));
    const work = w.define("work", async (_, { store }) => {
      await store.put(["notes"], "a", { text: "note" });
      await isInSession(() => untrusted("page", "web"));
      await isInSession(() => consumeMessages([new HumanMessage("aside")]));
      return `${await answerOf(w.agent([READ, "found"]))} ${(await store.get(["notes"], "a")).value.text}`;
    });
    const broken = w.define("broken", () => Promise.reject(new Error("the tool's own")));
    const note = createMiddleware({
      name: "note",
      stateSchema: z.object({ turns: z.number().default(0) }),
      beforeAgent: ({ turns }) => ({ turns: turns + 1 }),
      wrapModelCall: (request, handler) => handler({ ...request, systemPrompt: "Be brief." }),
    });
    const crash = () => Promise.reject(new Error("the model's own"));
    const agent = w.agent([WORK, { name: "broken" }, "ok", PUBLISH, crash], {
      tools: [work, broken],
      middleware: [note],
      checkpointer: new MemorySaver(),
      store: new InMemoryStore(),
    });
    const first = await drain(agent.stream(ask(), { ...w.thread, streamMode: "updates" }));
    const second = await agent.invoke(ask("again"), w.thread).catch((error) => error.message);
    return [first, second, (await agent.graph.getState(w.thread)).values];
  }

  it.each([true, false])("the app sees what plain LangChain gives (once: %s)", async (once) => {
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => undefined);
    const plain = await seen(busy);
    const whole = failing(Infinity);
    const options = { mode: "observe", strict: true, history: "match" };
    await seen(busy, { ...options, engine: whole.engine });
    expect(whole.calls).toBeGreaterThan(30);
    for (let first = 0; first < whole.calls; first++) {
      const observed = await seen(busy, { ...options, engine: failing(first, { once }).engine });
      expect(observed.view, `call ${first}`).toEqual(plain.view);
    }
    warn.mockRestore();
  });
});

describe("a grant still holds", () => {
  const supervised = (w, script) => {
    const child = delegate(w.agent(script), {
      name: "work",
      description: "Works",
      grant: { tools: ["read_public"], unconstrained: ["read_public"] },
    });
    return w.agent([{ ...WORK, args: { task: "go" } }, "ok"], { tools: [child] }).invoke(ask());
  };

  it("whichever call of the engine fails", async () => {
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => undefined);
    const work = (w) => supervised(w, [{ name: "read_public" }, PUBLISH, "ok"]);
    const whole = failing(Infinity);
    const { view } = await seen(work, { mode: "observe", engine: whole.engine });
    expect(view.effects).toEqual([{ name: "read_public", args: {} }]);
    for (let first = 0; first < whole.calls; first++) {
      const { view } = await seen(work, { mode: "observe", engine: failing(first, { once: true }).engine });
      expect(view.effects.map(({ name }) => name)).not.toContain("publish");
      expect(view.outcome.messages?.at(-1)[1], `call ${first}`).toBe("ok");
    }
    warn.mockRestore();
  });
});
