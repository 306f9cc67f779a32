// Runs 200 sessions at a time until 100,000 tool calls are decided, through createAgent agents with scripted
// models: parallel calls, later turns, sub-agents under grants, approvals by handler and by pause. One tool body
// in ten throws, and one turn in four is set to meet an abort, a reader that leaves or a failure of the engine.
//
// Each decision, effect, tool answer and ending is held against soak-plan.ts. The heap is read after a forced
// collection at every tenth of the calls, and with no session open after the first tenth and the last. The exit
// code is 1 for anything wrong, an unhandled rejection, or an idle heap that grew by more than 4 MiB. The
// process is left to end by itself.
//
// Options: --calls N, --sessions N, --seed N, --sqlite FILE (default: the memory store).
import { setImmediate as yieldTurn, setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { type BaseMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { isGraphBubbleUp, MemorySaver } from "@langchain/langgraph";
import {
  answerApprovals,
  compilePolicy,
  delegate,
  deleteSession,
  type Engine,
  EngineError,
  localEngine,
  pendingApprovals,
  type SessionOptions,
  session,
} from "forebear";
import { sqliteStore } from "forebear/sqlite";
import { ScriptedModel } from "forebear/testing";
import { createAgent, createMiddleware, type ToolRuntime, tool } from "langchain";
import { z } from "zod";
import { cpuMicros } from "./measure.js";
import { ASK_ABOVE, CHILD_BUDGET, DENY_ABOVE, Plan } from "./soak-plan.js";
import { count, tally, Watch, WRONG, wrong } from "./soak-watch.js";

const MAX_GROWTH_MIB = 4;
const UNHANDLED = "unhandled rejections";

const { values: flags } = parseArgs({
  options: {
    calls: { type: "string", default: "100000" },
    sessions: { type: "string", default: "200" },
    seed: { type: "string", default: "1" },
    sqlite: { type: "string" },
  },
});
const [calls, sessions, seed] = (["calls", "sessions", "seed"] as const).map((name) => {
  if (!/^[1-9]\d*$/.test(flags[name])) throw new Error(`--${name} must be a whole number above 0.`);
  return Number(flags[name]);
}) as [number, number, number];

process.on("unhandledRejection", (reason) => {
  count(UNHANDLED);
  console.error("UNHANDLED:", reason);
  process.exitCode = 1;
});

const policy = compilePolicy(`
IsAuthorized(idx) :- Call(idx, _).
// @deny_message: secret
Unauthorized(idx) :- Call(idx, "publish"), ToolOutput(id, "read_secret"), UnreleasedDepends(id).
// @deny_message: unattributed
Unauthorized(idx) :- Call(idx, _), DependsOnUnattributedInput().
// @deny_message: other tenant
Unauthorized(idx) :- Call(idx, "pay"), ArgString(idx, "tenant", tenant), !TenantId(tenant).
// @deny_message: too large
Unauthorized(idx) :- Call(idx, "pay"), ArgNumber(idx, "amount", amount), amount > ${DENY_ABOVE}.
// @ask
// @deny_message: large
Unauthorized(idx) :- Call(idx, "pay"), ArgNumber(idx, "amount", amount), amount > ${ASK_ABOVE}.
`);

/** The turn that each open session is in, by the id of its plan. */
const watches = new Map<string, Watch>();

// ---- The engine

const store = flags.sqlite === undefined ? undefined : sqliteStore(flags.sqlite);
const sound = localEngine({ store });

/** Lets other sessions run, as a database would. A fault strikes once, so only Forebear can keep the run down. */
async function operate(watch: Watch | undefined): Promise<void> {
  await yieldTurn();
  if (watch?.strikes("engine fault")) throw new EngineError("unavailable", "The soak broke the engine.");
}

function unreliable<T extends object>(target: T, watch: Watch | undefined): T {
  return new Proxy(target, {
    get(_target, name) {
      const member = Reflect.get(target, name);
      if (name === "ledger") return unreliable(member as object, watch);
      if (typeof member !== "function") return member;
      return async (...args: unknown[]) => {
        // These two tidy up after the run, which their failure no longer concerns.
        if (name !== "end" && name !== "deleteSession") await operate(watch);
        return member.apply(target, args);
      };
    },
  });
}

const engine: Engine = {
  authenticates: false,
  async bind(binding) {
    const watch = watches.get(binding.facts[0]?.[1] ?? "");
    await operate(watch);
    return unreliable(await sound.bind(binding), watch);
  },
  readSession: (key) => sound.readSession(key),
  deleteSession: (key) => sound.deleteSession(key),
  openLedger: () => sound.openLedger(),
  close: () => sound.close(),
};

// ---- The agents

const model = new ScriptedModel((messages: BaseMessage[]) => {
  const request = messages.findLastIndex(({ type }) => type === "human");
  const [owner = "", planId = ""] = /(s\d+)\.[tc]\d+/.exec(messages[request]?.text ?? "") ?? [];
  const watch = watches.get(planId);
  const step = watch?.nextStep(owner, messages.slice(request + 1));
  return step?.map(({ id, tool: name, args }) => ({ id, name, args })) ?? '{"done":true}';
});

const contextSchema = z.object({ watch: z.instanceof(Watch) });

async function body(args: unknown, { context: { watch } }: ToolRuntime<unknown, typeof contextSchema>) {
  const call = watch.callOf(args);
  watch.started(call);
  if (watch.strikes("abort in a tool")) watch.abort.abort();
  await yieldTurn();
  if (!call.fails) return `${call.id} done`;
  count("tool bodies that threw");
  throw new Error(`${call.id} failed`);
}

const schema = z.object({ id: z.string(), amount: z.number().optional(), tenant: z.string().optional() });
const tools = ["read_public", "read_secret", "publish", "pay"].map((name) =>
  tool(body, { name, description: name, schema }),
);

const child = createAgent({ name: "child", model, tools, contextSchema });
const delegates = ["research", "assist"].map((name) =>
  delegate(child, {
    name,
    description: name,
    grant: { tools: ["read_public", "read_secret", "publish"], maxToolCalls: CHILD_BUDGET, ttlSeconds: 3600 },
    context(args, { context }) {
      context.watch.started(context.watch.callOf(args));
      return context;
    },
    ...(name === "research" && { output: z.object({ done: z.boolean() }), release: true }),
  }),
);

const swallow = createMiddleware({
  name: "swallow",
  async wrapToolCall(request, handler) {
    try {
      return await handler(request);
    } catch (error) {
      if (isGraphBubbleUp(error)) throw error;
      return new ToolMessage({ content: String(error), tool_call_id: request.toolCall.id as string });
    }
  },
});

const supervisor = (swallowsErrors: boolean, checkpointer?: MemorySaver) =>
  createAgent({
    name: "supervisor",
    model,
    tools: [...tools, ...delegates],
    middleware: swallowsErrors ? [swallow] : [],
    contextSchema,
    checkpointer,
  });
type Agent = ReturnType<typeof supervisor>;
const shared = { plain: supervisor(false), swallowing: supervisor(true) };

// ---- The sessions

/** Runs the agent until it ends or pauses, and gives the conversation. */
async function run(plan: Plan, agent: Agent, watch: Watch, input: Parameters<Agent["invoke"]>[0]) {
  const options: SessionOptions = {
    policy,
    engine,
    id: plan.kind === "unnamed" ? undefined : plan.id,
    tenant: plan.tenant,
    facts: [["plan", plan.id]],
    onDecision: (decision) => watch.decided(decision),
    onAsk: plan.kind === "thread" ? undefined : ({ args }) => watch.callOf(args).approve,
  };
  const config = { configurable: { thread_id: plan.id }, context: { watch }, signal: watch.abort.signal };
  if (!watch.turn.streamed) return (await session(options, () => agent.invoke(input, config))).messages;

  let messages: BaseMessage[] = [];
  const stream = await session(options, () =>
    agent.stream(input, { ...config, streamMode: ["messages", "values"] }),
  );
  for await (const [mode, chunk] of stream) {
    if (mode === "values") messages = chunk.messages ?? messages;
    if (watch.strikes("abort in a stream")) watch.abort.abort();
    if (watch.strikes("stream left")) break;
  }
  return messages;
}

async function takeTurn(
  plan: Plan,
  agent: Agent,
  watch: Watch,
  history: BaseMessage[],
): Promise<BaseMessage[]> {
  const messages = await run(plan, agent, watch, { messages: [...history, new HumanMessage(watch.turn.id)] });
  if (plan.kind !== "thread") return messages;
  while (!watch.struck) {
    const [waiting] = await pendingApprovals(agent, { configurable: { thread_id: plan.id } });
    if (!waiting) break;
    count("pauses answered");
    await run(plan, agent, watch, answerApprovals({ [waiting.id]: watch.callOf(waiting.args).approve }));
  }
  return [];
}

async function converse(plan: Plan): Promise<void> {
  const { kind, swallowsErrors } = plan;
  const agent =
    kind === "thread"
      ? supervisor(swallowsErrors, new MemorySaver())
      : shared[swallowsErrors ? "swallowing" : "plain"];
  let past = { history: [] as BaseMessage[], tainted: false };
  for (let left = plan.turnCount; left > 0; left--) {
    const { turn, tainted } = plan.nextTurn(past.tainted);
    const watch = new Watch(turn);
    watches.set(plan.id, watch);
    try {
      const history = await takeTurn(plan, agent, watch, past.history);
      watch.ended(undefined);
      // The app drops a broken turn, so what was read in it must not count against the next.
      if (!watch.struck) past = { history, tainted };
    } catch (error) {
      watch.ended({ error });
    }
    if (watch.struck && kind === "thread") break;
  }
  watches.delete(plan.id);
  if (kind !== "unnamed") await deleteSession(plan.id, { tenant: plan.tenant, engine });
  count("sessions");
}

// ---- The run

setFlagsFromString("--expose-gc");
const collect: () => void = runInNewContext("gc");
const decided = (): number => tally.get("tool calls") ?? 0;
const row = (...cells: (string | number)[]): void =>
  console.log(cells.map((cell) => `${cell}`.padStart(14)).join(""));

function readHeap(): number {
  collect();
  const mebibytes = process.memoryUsage().heapUsed / 2 ** 20;
  row(decided(), watches.size, mebibytes.toFixed(1), (cpuMicros() / 1e6).toFixed(0));
  return mebibytes;
}

let planned = 0;
let tenths = 0;

/** Gives the heap once every session has ended. */
async function soakUntil(target: number): Promise<number> {
  async function work(): Promise<void> {
    while (decided() < target && !tally.has(WRONG)) {
      const tenth = Math.floor((decided() * 10) / calls);
      if (tenth > tenths) readHeap();
      tenths = tenth;
      await converse(new Plan(seed, planned++));
    }
  }
  await Promise.all(Array.from({ length: sessions }, work));
  // Aborted runs wind down, and finalizers run only after a collection.
  await sleep(1000);
  collect();
  await sleep(100);
  tenths = Math.floor((decided() * 10) / calls);
  return readHeap();
}

row("tool calls", "open sessions", "heap, MiB", "CPU, s");
const warm = await soakUntil(calls / 10);
const growth = (await soakUntil(calls)) - warm;
const kept = await store?.prune(0);
if (kept) wrong(`${kept} sessions were left in the store`);
await engine.close();

console.log();
const names = [...tally.keys()].filter((name) => name !== WRONG && name !== UNHANDLED).sort();
for (const name of [...names, WRONG, UNHANDLED])
  console.log(name.padEnd(40), `${tally.get(name) ?? 0}`.padStart(8));
console.log("growth of the idle heap, MiB".padEnd(40), growth.toFixed(1).padStart(8));
if (tally.has(WRONG) || growth > MAX_GROWTH_MIB) process.exitCode = 1;

// This timer keeps nothing alive, so it fires only if something else does.
setTimeout(() => {
  console.error(`The process is kept alive by: ${process.getActiveResourcesInfo().join(", ")}`);
  process.exitCode = 1;
}, 5000).unref();
process.once("exit", (code) =>
  console.log(`The process ended by itself, and the soak ${code ? "FAILED" : "passed"}.`),
);
