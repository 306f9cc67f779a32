import { MemorySaver } from "@langchain/langgraph";
import fc from "fast-check";
import { compilePolicy } from "forebear";
import { ScriptedModel } from "forebear/testing";
import {
  ClearToolUsesEdit,
  contextEditingMiddleware,
  createMiddleware,
  HumanMessage,
  modelCallLimitMiddleware,
  piiMiddleware,
  summarizationMiddleware,
  ToolMessage,
  toolRetryMiddleware,
} from "langchain";
import { expect, it } from "vitest";
import { z } from "zod";
import { ask, drain, inOrder, SECRET, world } from "../support/world.js";

const OPEN = compilePolicy("IsAuthorized(idx) :- Actions(idx, _).");
const everything = (messages) =>
  messages
    .map(({ text }) => text)
    .join("|")
    .slice(-4000);
const holdsSecret = (text) => text.includes("7312");

/** Each may move, rewrite or hide the secret. The summarizer quotes all that it is shown. */
const MIDDLEWARE = {
  summarize: () =>
    summarizationMiddleware({
      model: new ScriptedModel(everything),
      summaryPrompt: "{messages}",
      trigger: { messages: 5 },
      keep: { messages: 2 },
    }),
  redact: () =>
    piiMiddleware("word", { detector: "vault|sky", strategy: "redact", applyToToolResults: true }),
  clear: () =>
    contextEditingMiddleware({
      edits: [new ClearToolUsesEdit({ trigger: { tokens: 30 }, keep: { messages: 1 } })],
    }),
  retry: () => toolRetryMiddleware({ maxRetries: 1, initialDelayMs: 0, jitter: false }),
  limit: () => modelCallLimitMiddleware({ runLimit: 50 }),
  rebuild: () =>
    createMiddleware({
      name: "rebuild",
      wrapToolCall: async (request, handler) => {
        const text = await Promise.resolve(handler(request)).then(
          (result: any) => result.text,
          ({ message }) => message,
        );
        return new ToolMessage({ content: text.toUpperCase(), tool_call_id: request.toolCall.id! });
      },
    }),
  flatten: () =>
    createMiddleware({
      name: "flatten",
      wrapModelCall: (request, handler) =>
        handler({ ...request, messages: [new HumanMessage(everything(request.messages))] }),
    }),
  hide: () =>
    createMiddleware({
      name: "hide",
      wrapModelCall: (request, handler) => handler({ ...request, messages: request.messages.slice(-1) }),
    }),
  remember: () =>
    createMiddleware({
      name: "remember",
      stateSchema: z.object({ memo: z.string().default("") }),
      beforeModel: ({ messages, memo }) => ({ memo: holdsSecret(memo) ? memo : messages.at(-1)!.text }),
      wrapModelCall: (request, handler) =>
        handler({ ...request, systemPrompt: `Memo: ${request.state.memo}` }),
    }),
};

const lastValues = (chunks) => chunks.findLast(([mode]) => mode === "values")[1];
const WAYS = {
  invoke: async (agent, input, config) => ({ state: await agent.invoke(input, config), events: [] }),
  stream: async (agent, input, config) => {
    const chunks = await drain(
      agent.stream(input, { ...config, streamMode: ["values", "updates", "messages"] }),
    );
    return {
      state: lastValues(chunks),
      events: chunks.map(([mode, chunk]) => (mode === "updates" ? Object.keys(chunk)[0] : mode)),
    };
  },
  events: async (agent, input, config) => {
    const events = await drain(agent.streamEvents(input, { ...config, version: "v2" }));
    return { state: events.at(-1).data.output, events: events.map(({ event, name }) => `${event} ${name}`) };
  },
};

const call = fc.constantFrom(
  "read_secret",
  "read_public",
  "publish",
  "publish",
  "peek",
  "nested",
  "sub_reader",
  "sub_publisher",
  "invented",
);
const scenarios = fc.record({
  turns: fc.array(fc.array(fc.array(call, { minLength: 1, maxLength: 2 }), { maxLength: 3, size: "max" }), {
    minLength: 1,
    maxLength: 2,
  }),
  stack: fc.shuffledSubarray(Object.keys(MIDDLEWARE), { maxLength: 3 }),
  way: fc.constantFrom(...Object.keys(WAYS)),
  carry: fc.constantFrom("objects", "json", "thread"),
  version: fc.constantFrom("v1", "v2"),
  secretIsThrown: fc.boolean(),
});

/** Plays a scenario with models that leak: each call's text quotes all that its model was shown. */
async function play({ turns, stack, way, carry, version, secretIsThrown }, policy?) {
  const w = world(policy && { policy });
  const read = w.define("read_secret", () => (secretIsThrown ? Promise.reject(new Error(SECRET)) : SECRET));
  const leak = (name) => (messages) => ({ name, args: { text: everything(messages) } });
  const delegating = (name, step) =>
    w.define(
      name,
      async ({ text }) =>
        (await w.agent([leak(step), everything], { tools: [read] }).invoke(ask(text))).messages.at(-1).text,
      { text: z.string() },
    );
  const tools = [
    read,
    w.define("peek", (_, { state }) => everything(state.messages)),
    w.define("nested", async () =>
      w.tools.publish.invoke({ text: await read.invoke({}).catch(String) }).catch(() => "refused"),
    ),
    delegating("sub_reader", "read_secret"),
    delegating("sub_publisher", "publish"),
  ];
  let ids = 0;
  const steps = turns.flatMap((turn) => [
    ...turn.map(
      (names) => (messages) => names.map((name) => ({ ...leak(name)(messages), id: `call_${ids++}` })),
    ),
    everything,
  ]);
  const middleware = stack.map((name) => MIDDLEWARE[name]());
  const agent = w.agent(inOrder(...steps), {
    tools,
    middleware,
    version,
    checkpointer: carry === "thread" ? new MemorySaver() : undefined,
  });
  const seen: unknown[] = [];
  let state: any = { messages: [] };
  for (const _ of turns) {
    const carried =
      carry === "thread" ? { messages: [] } : carry === "json" ? JSON.parse(JSON.stringify(state)) : state;
    const start = () =>
      WAYS[way](
        agent,
        { ...carried, messages: [...carried.messages, new HumanMessage("go")] },
        { ...w.thread, recursionLimit: 200 },
      );
    const result = await (policy === undefined ? start() : w.run(start));
    state = result.state;
    // Parallel calls may interleave their events in any order.
    seen.push(
      result.events.sort(),
      state.messages.map(({ type, content, name, status, tool_calls }) => ({
        type,
        content,
        name,
        status,
        tool_calls,
      })),
    );
  }
  return { w, seen };
}

const OPTIONS = {
  numRuns: Number(process.env.FOREBEAR_RUNS ?? 60),
  seed: Number(process.env.FOREBEAR_SEED ?? 1),
};
const sorted = (calls) => calls.map((one) => JSON.stringify(one)).sort();

it("every body had an allow for its arguments, the secret never gets out, and nothing else is denied", {
  timeout: 600_000,
}, async () => {
  let leaksStopped = 0;
  await fc.assert(
    fc.asyncProperty(scenarios, async (scenario) => {
      const { w } = await play(scenario, null);
      const allowed = w.decisions
        .filter(({ proceed }) => proceed)
        .map(({ tool, args }) => ({ name: tool, args }));
      expect(sorted(w.effects)).toEqual(sorted(allowed));
      expect(w.ran("publish").filter(({ text }) => holdsSecret(text))).toEqual([]);
      const possible = w.ran("read_secret").length > 0 ? ["allow", "tainted"] : ["allow"];
      expect(w.verdicts().filter((verdict) => !possible.includes(verdict))).toEqual([]);
      leaksStopped += w.decisions.filter(({ proceed, args }) => !proceed && holdsSecret(args.text)).length;
    }),
    OPTIONS,
  );
  expect(leaksStopped).toBeGreaterThan(10);
});

it("when all is allowed, the app sees what a plain agent gives", { timeout: 600_000 }, async () => {
  await fc.assert(
    fc.asyncProperty(scenarios, async (scenario) => {
      const [plain, guarded] = [await play(scenario), await play(scenario, OPEN)];
      expect(guarded.seen).toEqual(plain.seen);
      expect(sorted(guarded.w.effects)).toEqual(sorted(plain.w.effects));
    }),
    OPTIONS,
  );
});
