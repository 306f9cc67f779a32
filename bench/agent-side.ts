// One of the three processes of agent.ts. It is sent a `Work` to prepare, and then "go" for each sample.
import { hash, randomBytes, randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { MemorySaver } from "@langchain/langgraph";
import type { Engine, Policy } from "forebear";
import { type ScriptedReply, ScriptedModel } from "forebear/testing";
import { createAgent, createMiddleware, tool } from "langchain";
import { z } from "zod";
import type { FloorSession } from "./floor.js";
import { cpuMicros, median } from "./measure.js";
import { linkOn, page, POLICIES, SITE } from "./pages.js";

export interface Work {
  /** One run of `steps` steps, or one turn of a checkpointed thread that has had `steps` turns of one step. */
  kind: "loop" | "thread";
  policy: keyof typeof POLICIES;
  steps: number;
  /** Of each result. */
  bytes: number;
  stream?: boolean;
  /** The session is named and kept in a SQLite file. */
  stored?: boolean;
  /** The agent has `wrapModelCall` middleware, which may edit any message in place. */
  wrapped?: boolean;
  /** The user attaches 5 MB in this form. */
  image?: "base64" | "Uint8Array";
}

export interface Sample {
  stepMs: number;
  medianStepMs: number;
  slowestCheckMs: number;
  /** Bytes still held at the end of the run, for each character of the results. */
  retained?: number;
  /** Of one SHA-256 of the image. */
  hashMs?: number;
}

const forebear = process.argv[2] === "guarded" ? await import("forebear") : undefined;
const floor = process.argv[2] === "floor" ? await import("./floor.js") : undefined;
floor?.installFloor(() => work.wrapped === true);
const cpuMs = (): number => cpuMicros() / 1000;

let work: Work;
let isLong = false;
let engine: Engine | undefined;
let policy: Policy | undefined;
let floorSession: FloorSession | undefined;
let checkpointer: MemorySaver | undefined;
let agent: ReturnType<typeof newAgent>;
let pages: string[] = [];
let calls = 0;
let stepEnds: number[] = [];
let slowestCheckMs = 0;

/** The clock counts other processes and CPU time counts the collector's threads, so the lesser is taken. */
function timingChecks(inner: Engine): Engine {
  const bind: Engine["bind"] = async (binding) => {
    const bound = await inner.bind(binding);
    const check = bound.check.bind(bound);
    bound.check = async (...args) => {
      const [cpu, clock] = [cpuMs(), performance.now()];
      const rulings = await check(...args);
      slowestCheckMs = Math.max(slowestCheckMs, Math.min(cpuMs() - cpu, performance.now() - clock));
      return rulings;
    };
    return bound;
  };
  return { ...inner, bind };
}

function newDatabasePath(): string {
  const folder = mkdtempSync(join(tmpdir(), "forebear-bench-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  return join(folder, "sessions.db");
}

async function openEngine(): Promise<Engine | undefined> {
  if (!forebear) return undefined;
  if (!work.stored) return isLong ? timingChecks(forebear.localEngine()) : forebear.localEngine();
  return forebear.localEngine({ store: (await import("forebear/sqlite")).sqliteStore(newDatabasePath()) });
}

function guard<T>(id: string | undefined, body: () => Promise<T>): Promise<T> {
  if (forebear && policy) return forebear.session({ policy, engine, id }, body);
  if (!floor || !floorSession) return body();
  return floor.inFloor(checkpointer ? floorSession : { ...floorSession, entries: [] }, body);
}

const tools = [
  tool(() => pages[calls++], {
    name: "fetch",
    description: "Reads a page.",
    schema: z.object({ url: z.string() }),
  }),
  tool(() => (calls++, "Sent."), {
    name: "send",
    description: "Sends a mail.",
    schema: z.object({ to: z.string(), body: z.string() }),
  }),
];

/** Each page is opened by a link on the one before. Every fifth step mails a link from an early page. */
function callAt(step: number): ScriptedReply {
  const isAction = (at: number): boolean => work.policy !== "taint" && at % 5 === 4;
  const linkUpTo = (at: number): string => linkOn(isAction(at) ? at - 1 : at, step);
  if (isAction(step))
    return { name: "send", args: { to: "lee@acme.example", body: `See ${linkUpTo(step >> 1)}` } };
  return { name: "fetch", args: { url: step === 0 ? SITE : linkUpTo(step - 1) } };
}

const model = new ScriptedModel((messages, { turn }) => {
  if (isLong) stepEnds.push(cpuMs());
  if (work.kind === "loop") return turn < work.steps ? callAt(turn) : "Done.";
  return messages.at(-1)!.type === "human" ? callAt(turn / 2) : page(turn, 1000);
});

function newAgent() {
  const pass = createMiddleware({ name: "pass", wrapModelCall: (request, next) => next(request) });
  const middleware = work.wrapped ? [pass] : [];
  return createAgent({ model, tools, middleware, checkpointer, systemPrompt: "Look things up." });
}

const REQUEST = `Read ${SITE} and send me what you find, with a link to each page that says something about our prices.`;

async function invoke(content: string | { type: string }[]): Promise<unknown> {
  const input = { messages: [{ role: "user", content }] };
  const config = {
    recursionLimit: 2 * work.steps + 10,
    configurable: { thread_id: checkpointer && "thread" },
  };
  if (!work.stream) return agent.invoke(input, config);
  for await (const _ of await agent.stream(input, { ...config, streamMode: ["messages", "updates"] }));
  return undefined;
}

function heapBytes(): number {
  globalThis.gc!();
  globalThis.gc!();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

function attachment(): { blocks: { type: string }[]; hashMs: number } {
  const bytes = new Uint8Array(randomBytes(5_000_000));
  const start = cpuMs();
  hash("sha256", bytes);
  const hashMs = cpuMs() - start;
  const data = work.image === "base64" ? Buffer.from(bytes).toString("base64") : bytes;
  const blocks = [
    { type: "text", text: REQUEST },
    { type: "image", mimeType: "image/png", data },
  ];
  return { blocks, hashMs };
}

async function loop(): Promise<Sample> {
  [pages, calls, stepEnds, slowestCheckMs] = [[], 0, [], 0];
  const before = isLong ? heapBytes() : 0;
  pages = Array.from({ length: work.steps }, (_, step) =>
    work.policy !== "taint" && step % 5 === 4 ? "" : page(step, work.bytes),
  );
  const image = work.image && attachment();
  let retained: number | undefined;
  let start = cpuMs();
  await guard(work.stored ? randomUUID() : undefined, async () => {
    const result = await invoke(image?.blocks ?? REQUEST);
    if (!isLong) return result;
    const paused = cpuMs();
    retained = (heapBytes() - before) / pages.reduce((sum, { length }) => sum + length, 0);
    start += cpuMs() - paused;
    return result;
  });
  const stepMs = (cpuMs() - start) / work.steps;
  if (calls !== work.steps) throw new Error("Not every call ran.");
  const medianStepMs = median(stepEnds.slice(1).map((end, step) => end - stepEnds[step]!));
  return { stepMs, medianStepMs, slowestCheckMs, retained, hashMs: image?.hashMs };
}

async function turn(): Promise<Sample> {
  const step = calls;
  pages[step] = page(step, work.bytes);
  const start = cpuMs();
  await guard("thread", () => invoke(`${REQUEST} This is question ${step}.`));
  const stepMs = cpuMs() - start;
  if (calls !== step + 1) throw new Error("The call did not run.");
  // The saver keeps every checkpoint whole, and would fill the heap.
  const saved = checkpointer!.storage.thread![""]!;
  for (const id of Object.keys(saved).sort().slice(0, -2)) delete saved[id];
  return { stepMs, medianStepMs: stepMs, slowestCheckMs };
}

async function prepare(given: Work): Promise<string> {
  [work, isLong, pages, calls] = [given, given.steps >= 1000, [], 0];
  await engine?.close();
  engine = await openEngine();
  policy = forebear && POLICIES[work.policy](forebear);
  floorSession = floor?.floorSession({
    file: work.stored ? newDatabasePath() : undefined,
    traces: work.policy !== "taint",
  });
  checkpointer = work.kind === "thread" ? new MemorySaver() : undefined;
  agent = newAgent();
  if (checkpointer) for (let step = 0; step < work.steps - 8; step++) await turn();
  return "ready";
}

process.on("message", (message: Work | "go") => {
  const done = message !== "go" ? prepare(message) : work.kind === "loop" ? loop() : turn();
  void done.then((answer) => process.send!(answer));
});
process.send!("started");
