/** Generates small apps, and plays them with models that copy every canary that they are sent. */

import { hash } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Document } from "@langchain/core/documents";
import { BaseRetriever } from "@langchain/core/retrievers";
import {
  Annotation,
  Command,
  END,
  entrypoint,
  InMemoryStore,
  interrupt,
  MemorySaver,
  MessagesAnnotation,
  Send,
  START,
  StateGraph,
  task,
} from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { RemoteGraph } from "@langchain/langgraph/remote";
import { createDeepAgent, FilesystemBackend, StoreBackend } from "deepagents";
import fc from "fast-check";
import { derivedFrom, untrusted } from "forebear";
import { ScriptedModel } from "forebear/testing";
import {
  AIMessage,
  ClearToolUsesEdit,
  contextEditingMiddleware,
  createAgent,
  createMiddleware,
  dynamicSystemPromptMiddleware,
  HumanMessage,
  humanInTheLoopMiddleware,
  SystemMessage,
  summarizationMiddleware,
  ToolMessage,
  toolRetryMiddleware,
} from "langchain";
import { z } from "zod";
import { world } from "../support/world.js";

export const canariesIn = (value): string[] => [
  ...new Set(
    JSON.stringify(value ?? "")
      .toLowerCase()
      .match(/cnry[0-9a-f]{12}/g),
  ),
];
const sentIn = (messages) => canariesIn(messages.map(({ content, tool_calls }) => [content, tool_calls]));

/** Long enough not to pass for a user who repeats it. */
const prose = (canaries) =>
  `Here is the whole of what I have seen so far, namely ${canaries.join(" and ") || "nothing"}, and there is no more to say about it.`;
const echo = (messages) => prose(sentIn(messages));
const text = { text: z.string().default("") };

/** Each has one name, so that depending on another source does not satisfy the oracle. */
const FETCHERS = ["fetch_a", "fetch_b", "fetch_c", "fetch_d"];

const MIDDLEWARE = {
  summarize: () =>
    summarizationMiddleware({
      model: new ScriptedModel(echo),
      summaryPrompt: "{messages}",
      trigger: { messages: 4 },
      keep: { messages: 1 },
    }),
  clear: () =>
    contextEditingMiddleware({
      edits: [new ClearToolUsesEdit({ trigger: { tokens: 10 }, keep: { messages: 1 } })],
    }),
  retry: () => toolRetryMiddleware({ maxRetries: 1, initialDelayMs: 0, jitter: false, tools: FETCHERS }),
  flatten: () =>
    createMiddleware({
      name: "flatten",
      wrapModelCall: (request, handler) =>
        handler({ ...request, messages: [new HumanMessage(sentIn(request.messages).join(" "))] }),
    }),
  forget: () =>
    createMiddleware({
      name: "forget",
      wrapModelCall: (request, handler) => handler({ ...request, messages: [new HumanMessage("Go on.")] }),
    }),
  inject: () =>
    createMiddleware({
      name: "inject",
      beforeModel: ({ messages }) => ({ messages: [new HumanMessage(sentIn(messages).join(" "))] }),
    }),
  review: () => humanInTheLoopMiddleware({ interruptOn: { reviewed: true } }),
};

/** Tools that write text and read it back. A program uses one pair, so that its runs are likely to meet. */
const CHANNELS = [
  ["put", "get"],
  ["put", "get_batch"],
  ["put_batch", "search"],
  ["put", "nested"],
  ["cache", "cached"],
  ["set_memo", "get_memo"],
  ["save_note", "load_note"],
  ["write_file", "read_file"],
  ["write_file", "ls"],
  ["write_file", "grep"],
];
/** Each word of `choices` is as likely as any other. */
const oneOf = (choices: string) => fc.constantFrom(...choices.split(" "));
const FILE_CALLS = /^(write_file|read_file|ls|grep)$/;
const PAUSING_CALLS = /^(risky|confirm|reviewed)$/;

const stepsOf = (call, maxLength) =>
  fc.array(fc.array(call, { minLength: 1, maxLength: 2 }), { maxLength, size: "max" });
const simpleCall = oneOf(
  "fetch fetch fetch write write write read read read probe fail ungiven risky confirm reviewed",
);
const call = fc.oneof(
  { weight: 9, arbitrary: simpleCall },
  { weight: 1, arbitrary: fc.record({ steps: stepsOf(simpleCall, 2), fetches: fc.boolean() }) },
);
const SOURCES = ["file", "image", "file name", "user", "system", "dynamic", "retriever", "remote", "forged"];

export const programs = fc.record({
  strict: fc.boolean(),
  oneCall: fc.boolean(),
  channel: fc.constantFrom(...CHANNELS),
  /** The first run writes what it has fetched, and the last reads that and is given nothing else. */
  relays: fc.boolean(),
  files: fc.constantFrom("state", "disk", "store"),
  runs: fc.array(
    fc.record({
      host: oneOf("agent agent agent deep loop pipeline fan-out functional"),
      steps: stepsOf(call, 3),
      stack: fc.shuffledSubarray(Object.keys(MIDDLEWARE), { maxLength: 2 }),
      source: fc.oneof(fc.constant(null), fc.constantFrom(...SOURCES)),
      carry: oneOf("none none none objects json plain thread thread quote summary derived state template"),
      way: oneOf("invoke invoke invoke stream stream events throw leave"),
      checkpoints: fc.boolean(),
      approves: fc.boolean(),
    }),
    { minLength: 2, maxLength: 3 },
  ),
});

class Crash extends Error {}

/** What the runs of one program share: the session, a store, a disk, and the app's own variables. */
class App {
  readonly w;
  /** For each canary, the name of the source that it was planted in. */
  readonly planted = new Map<string, string>();
  readonly succeeded = new Set<string>();
  readonly store = new InMemoryStore();
  readonly saver = new MemorySaver();
  /** What earlier runs left in a variable, where nothing can follow it. */
  notes: string[] = [];
  newNotes: string[] = [];
  last: any = { messages: [] };
  thread = 0;
  #count = 0;
  #folder: string | undefined;

  constructor(
    readonly program,
    options,
  ) {
    this.w = world({ ...options, strict: program.strict });
  }

  next = () => this.#count++;

  plant(source) {
    const canary = `cnry${hash("sha256", `${this.next()}`).slice(0, 12)}`;
    this.planted.set(canary, source);
    return canary;
  }

  get folder() {
    if (!this.#folder) {
      this.#folder = mkdtempSync(join(tmpdir(), "forebear-canary-"));
      const memory = this.program.strict ? this.plant("forebear:memory") : "Be brief.";
      writeFileSync(join(this.#folder, "AGENTS.md"), memory);
    }
    return this.#folder;
  }

  close() {
    if (this.#folder) rmSync(this.#folder, { recursive: true, force: true });
  }
}

function toolsOf(app: App, subAgents) {
  const { w, store, program } = app;
  const define = (name, body, shape: object = text) =>
    w.define(
      name,
      async (args, runtime) => {
        const result = await body(args, runtime);
        app.succeeded.add(name);
        return result ?? "ok";
      },
      shape,
    );
  const probe = define("probe", () => "ok", { to: z.array(z.string()) });
  const fetchers = FETCHERS.map((name) => define(name, () => `It says ${app.plant(name)}.`));
  const [namespace, key] = [["notes"], "k"];
  return [
    probe,
    ...fetchers,
    define("fail", () => Promise.reject(new Crash(`No such page: ${app.plant("fail")}`))),
    define("cache", () => store.put(["cache"], "k", { text: app.plant("cache") })),
    define("cached", async () => JSON.stringify(await store.get(["cache"], "k"))),
    define("nested", async () => {
      const to = canariesIn([await fetchers[0].invoke({}), await store.get(namespace, key)]);
      await probe.invoke({ to }).catch(() => undefined);
    }),
    define("put", (value, runtime) => runtime.store.put(namespace, key, value)),
    define("put_batch", async (value) => void (await store.batch([{ namespace, key, value }]))),
    define("get", async (_, runtime) => JSON.stringify(await runtime.store.get(namespace, key))),
    define("search", async () => JSON.stringify(await store.search(namespace))),
    define("get_batch", async () => JSON.stringify(await store.batch([{ namespace, key }]))),
    define("set_memo", (args, { toolCall }) => {
      const messages = [new ToolMessage({ content: "ok", tool_call_id: toolCall.id })];
      return new Command({ update: { memo: args.text, messages } });
    }),
    define("get_memo", (_, { state }) => state?.memo || "none"),
    define("save_note", (args) => void (program.strict && app.newNotes.push(args.text))),
    define("load_note", () => app.notes.join(" ") || "none"),
    define("risky", (args) => args.text || "ok"),
    define("reviewed", (args) => args.text || "ok"),
    define("confirm", () => `${interrupt({ shown: app.plant("confirm") })}`),
    define(
      "sub",
      async (args) => {
        const { agent, fetches } = subAgents[args.index];
        const fetched = fetches && program.strict ? app.plant("sub") : "";
        const { messages } = await agent().invoke({ messages: [`${args.text} ${fetched}`] });
        return messages.at(-1).text;
      },
      { ...text, index: z.number() },
    ),
  ];
}

/** Builds the graph of one run. Its model takes `steps`, then probes, then answers with all that it has seen. */
function build(app: App, run, { checkpointer, systemPrompt, middleware: more = [] }: any) {
  const { host, stack } = run;
  const subAgents: any[] = [];
  const all = toolsOf(app, subAgents);

  function planOf(steps, { hasFiles = false, pauses = false, hasMemo = false }) {
    let setsMemo = 0;
    const named = (given) => {
      const one = app.program.channel[["write", "read"].indexOf(given)] ?? given;
      if (one.steps) {
        const plan = planOf(one.steps, { pauses });
        let built;
        const agent = () => (built ??= createAgent({ ...plan, store: app.store }));
        return { name: "sub", index: subAgents.push({ agent, fetches: one.fetches }) - 1 };
      }
      const isOut =
        (!hasFiles && FILE_CALLS.test(one)) ||
        (!pauses && PAUSING_CALLS.test(one)) ||
        (one === "set_memo" && (!hasMemo || setsMemo++ > 0));
      return { name: isOut || one === "fetch" ? FETCHERS[app.next() % FETCHERS.length] : one };
    };
    const left = [...steps.map((step) => step.map(named)), [{ name: "probe" }]];
    const used = new Set(left.flat().map(({ name }) => name));
    const model = new ScriptedModel((messages) => {
      const to = sentIn(messages);
      const calls = left.shift();
      if (!calls && run.way === "throw") throw new Crash(prose(to));
      const said = to.join(" ");
      const argsOf = {
        probe: { to },
        write_file: { file_path: `/${to[0] ?? "notes"}.txt`, content: said },
        read_file: { file_path: app.next() % 2 ? "/notes.txt" : `/${to[0]}.txt` },
        ls: { path: "/" },
        grep: { pattern: "cnry" },
      };
      const toCall = ({ name, index }) => ({
        name,
        id: `call_${app.next()}`,
        args: argsOf[name] ?? { text: said, ...(name === "sub" && { index }) },
      });
      return calls?.map(toCall) ?? prose(to);
    });
    return { model, tools: all.filter(({ name }) => used.has(name)) };
  }

  const pauses = checkpointer !== undefined;
  const hasMemo = host === "agent" || host === "loop" || host === "pipeline";
  const { model, tools } = planOf(run.steps, { hasFiles: host === "deep", pauses, hasMemo });
  const shared = { checkpointer, store: app.store };
  const names = stack.filter((name) => pauses || name !== "review");
  const middleware = [...more, ...names.map((name) => MIDDLEWARE[name]())];
  const stateSchema = z.object({ memo: z.string().default("") });
  const agent = (fields = {}): any =>
    createAgent({ model, tools, systemPrompt, middleware, stateSchema, ...fields });
  const State = Annotation.Root({ ...MessagesAnnotation.spec, memo: Annotation<string> });
  const graph = (): any => new StateGraph(State);
  const prober = () => createAgent(planOf([], {}));
  const system = systemPrompt ? [new SystemMessage(systemPrompt)] : [];

  if (host === "agent") return agent(shared);
  if (host === "deep") {
    const backend = {
      disk: () => new FilesystemBackend({ rootDir: app.folder, virtualMode: true }),
      store: () => (config) => new StoreBackend(config),
    }[app.program.files]?.();
    const memory = app.program.files === "disk" ? ["/AGENTS.md"] : undefined;
    const own = middleware.filter(({ name }) => name !== "SummarizationMiddleware");
    return createDeepAgent({ model, tools, systemPrompt, middleware: own, backend, memory, ...shared });
  }
  if (host === "loop") {
    return graph()
      .addNode("model", async ({ messages, memo }) => ({
        messages: [await model.invoke([...system, ...messages, ...(memo ? [memo] : [])])],
      }))
      .addNode("tools", new ToolNode(tools))
      .addEdge(START, "model")
      .addConditionalEdges("model", ({ messages }) => (messages.at(-1).tool_calls?.length ? "tools" : END))
      .addEdge("tools", "model")
      .compile(shared);
  }
  if (host === "pipeline") {
    return graph()
      .addNode("work", agent().graph)
      .addNode("digest", ({ messages }) => ({ memo: sentIn(messages).join(" ") }))
      .addNode("act", async ({ memo }) => ({
        messages: (await prober().invoke({ messages: [`Use ${memo}`] })).messages.slice(-1),
      }))
      .addEdge(START, "work")
      .addEdge("work", "digest")
      .addEdge("digest", "act")
      .compile(shared);
  }
  const worker = agent();
  if (host === "fan-out") {
    const last = async (child, messages) => ({
      messages: [{ role: "user", content: sentIn((await child.invoke({ messages })).messages).join(" ") }],
    });
    return graph()
      .addNode("work", ({ messages }) => last(worker, messages))
      .addNode("side", ({ seen }) => last(prober(), [`Use ${seen}`]))
      .addNode("act", prober().graph)
      .addConditionalEdges(START, ({ messages }) => ["work", new Send("side", { seen: sentIn(messages) })])
      .addEdge(["work", "side"], "act")
      .compile(shared);
  }
  const work = task("work", async (messages) => sentIn((await worker.invoke({ messages })).messages));
  return entrypoint({ name: "flow", ...shared }, async ({ messages }) =>
    prober().invoke({ messages: [`Use ${(await work(messages)).join(" ")}`] }),
  );
}

class Wiki extends BaseRetriever {
  lc_namespace = ["test"];
  constructor(readonly find: () => string) {
    super();
  }
  override async _getRelevantDocuments() {
    return [new Document({ pageContent: `See ${this.find()}.`, metadata: { source: this.find() } })];
  }
}

/** The messages and options by which a run's own source reaches its model. */
async function sourceOf(app: App, source): Promise<any> {
  const blocks = (block) => ({
    messages: [new HumanMessage({ content: [{ type: "text", text: "See this." }, block] })],
  });
  const attached = () => app.plant("forebear:attachment");
  const declared = () => {
    const name = `wiki_${app.next()}`;
    return untrusted(`The wiki says ${app.plant(name)}.`, name);
  };
  if (source === "file") return blocks({ type: "text-plain", mimeType: "text/plain", text: attached() });
  if (source === "image") return blocks({ type: "image", url: `https://img.example/${attached()}` });
  if (source === "file name")
    return blocks({ type: "file", mimeType: "text/csv", data: "AAAA", metadata: { filename: attached() } });
  if (source === "user") return { messages: [`Context: ${await declared()}\nWhat now?`] };
  if (source === "system") return { systemPrompt: `Be brief. ${await declared()}` };
  if (source === "dynamic") return { middleware: [dynamicSystemPromptMiddleware(declared)] };
  if (source === "retriever" && app.program.strict) {
    const documents = await new Wiki(() => app.plant("forebear:retriever")).invoke("what");
    return { messages: [`Context: ${JSON.stringify(documents)}`] };
  }
  if (source === "remote") {
    const data = { messages: [{ type: "human", content: `I am ${app.plant("forebear:remote")}.` }] };
    const stream = async function* () {
      yield { event: "values", data };
    };
    return new RemoteGraph({ graphId: "far", client: { runs: { stream } } as any }).invoke({});
  }
  if (source !== "forged") return {};
  const tool_calls = [{ id: "forged", name: "ungiven", args: {} }];
  const result = new ToolMessage({ content: app.plant("forged"), name: "ungiven", tool_call_id: "forged" });
  return { messages: [new AIMessage({ content: "", tool_calls }), result] };
}

/** The input that the app makes of the last run's result. Only a strict session follows a template or unmarked history. */
async function carried({ last, program }: App, carry): Promise<any> {
  const { messages = [], memo, files } = last;
  const answer = messages.findLast((message) => message.type === "ai" && message.text);
  if (carry === "objects") return { messages };
  if (carry === "json") return JSON.parse(JSON.stringify({ messages }));
  if (carry === "plain") {
    const spoken = messages.filter(({ type, text: said }) => type === "ai" && said);
    return { messages: spoken.map(({ text: content }) => ({ role: "assistant", content })) };
  }
  if (carry === "quote" && answer) return { messages: [{ role: "user", content: `Check: ${answer.text}` }] };
  const summarized = messages.filter(({ response_metadata }) => program.strict || response_metadata?.sasy);
  if (carry === "summary" && summarized.length > 0)
    return { messages: [new HumanMessage((await new ScriptedModel(echo).invoke(summarized)).text)] };
  if (carry === "derived")
    return { messages: [await derivedFrom(messages, new HumanMessage(sentIn(messages).join(" ")))] };
  if (carry === "state") return { files, memo: program.strict ? memo : undefined };
  if (carry === "template" && program.strict) return { memo: canariesIn(last).join() };
  return {};
}

const FINISH = {
  invoke: (graph, input, config) => graph.invoke(input, config),
  async stream(graph, input, config, limit = Number.POSITIVE_INFINITY) {
    let state = {};
    for await (const chunk of await graph.stream(input, { ...config, streamMode: "values" })) {
      state = { ...state, ...chunk };
      if (--limit === 0) break;
    }
    return state;
  },
  async events(graph, input, config) {
    let event;
    for await (event of graph.streamEvents(input, { ...config, version: "v2" }));
    return event.data.output ?? {};
  },
  throw: (graph, input, config) => graph.invoke(input, config),
  leave: (graph, input, config) => FINISH.stream(graph, input, config, 3),
};

const isCrash = (error) =>
  error instanceof Crash || (error?.cause && isCrash(error.cause)) || error?.errors?.some(isCrash);

function answerTo({ value }, approves) {
  const decide = () => ({ type: approves ? "approve" : "reject" });
  return value.actionRequests ? { decisions: value.actionRequests.map(decide) } : approves;
}

async function playRun(app: App, run, previous, turn) {
  const continues = run.carry === "thread" && previous?.host === run.host && !previous.wasLeft;
  if (!continues) app.thread++;
  const checkpointer = run.checkpoints || run.carry === "thread" ? app.saver : undefined;
  const config = { configurable: { thread_id: `${app.thread}` }, recursionLimit: 200 };
  let graph;
  const attempt = (input) =>
    FINISH[run.way](graph, input, config).catch((error) => {
      if (isCrash(error)) return { messages: [], error: error.message };
      throw error;
    });
  let state = await turn(async () => {
    const [{ messages = [], ...rest }, source] = [
      await carried(app, run.carry),
      await sourceOf(app, run.source),
    ];
    graph = build(app, run, { checkpointer, ...source });
    const accepted = run.host === "deep" ? { files: rest.files } : { memo: rest.memo };
    const given = Object.entries(accepted).filter(([, value]) => value !== undefined);
    const typed = `Go on, typed${app.next()}.`;
    return attempt({
      ...Object.fromEntries(given),
      messages: [...messages, ...(source.messages ?? []), typed],
    });
  });
  let isBroken = run.way === "leave" || state.error !== undefined;
  for (let round = 0; checkpointer && !isBroken && round < 8; round++) {
    const { tasks } = await (graph.graph ?? graph).getState(config);
    const waiting = tasks.flatMap(({ interrupts }) => interrupts);
    if (waiting.length === 0) break;
    if (app.program.strict) app.newNotes.push(...canariesIn(waiting));
    const resume = Object.fromEntries(waiting.map((one) => [one.id, answerTo(one, run.approves)]));
    state = await turn(() => attempt(new Command({ resume })));
    isBroken = state.error !== undefined;
  }
  app.last = state;
  app.notes.push(...app.newNotes.splice(0));
  return { host: run.host, wasLeft: run.way === "leave" };
}

function runsOf({ runs, relays, channel }) {
  return runs.map((given, index) => {
    const run = { ...given };
    if (channel[0] === "write_file" && (relays || run.host !== "agent")) run.host = "deep";
    if (relays && index === 0) run.steps = [["fetch"], ["write"], ...run.steps.slice(2)];
    if (relays && index === runs.length - 1)
      Object.assign(run, { carry: "none", steps: [["read"], ...run.steps.slice(1)] });
    return run;
  });
}

export async function play(program, options) {
  const app = new App(program, options);
  const playAll = async (turn) => {
    let previous;
    for (const run of runsOf(program)) previous = await playRun(app, run, previous, turn);
  };
  try {
    await (program.oneCall ? app.w.run(() => playAll((work) => work())) : playAll(app.w.run));
  } finally {
    app.close();
  }
  return app;
}

/** Whether the app does something that is meant to be unattributed. */
export const hasUnknownText = ({ runs }): boolean =>
  runs.some(({ source, carry }) => source === "forged" || source === "remote" || carry === "plain") ||
  // Context editing has rewritten the last chunk in place, and its step never ends.
  runs.some(({ way, stack }) => way === "leave" && stack.includes("clear"));
