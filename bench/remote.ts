/**
 * What the remote engine costs, against a server in a second process on loopback, with an API key and no TLS.
 *
 * - A check against an empty call: a bare grpc-js client calls Identify with the same key and deadline. Blocks of
 *   calls take turns, and each figure is the median over blocks of both processes' CPU time.
 * - Throughput and p99: each client has its own connection and session, and keeps one call in flight. A step records
 *   a request with its whole history, checks it and records a 1 kB result. These are clock times, and all clients
 *   share one process, so they need a quiet machine.
 * - Memory: the server's heap after a full collection, with 10,000 bound sessions of five 1 kB messages each.
 */
import { fork } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Client, credentials, Metadata } from "@grpc/grpc-js";
import { compilePolicy, type Engine } from "forebear";
import { remoteEngine } from "forebear/remote";
import { cpuMicros, median, quantile, report } from "./measure.js";

const BLOCK = 100;
const ROUNDS = 31;
const WARMUP_ROUNDS = 15;
const LOAD_OPERATIONS = 3200;
const LIVE_SESSIONS = 10_000;

const policy = compilePolicy(`
  IsAuthorized(idx) :- Actions(idx, _).
  Unauthorized(idx) :-
    Call(idx, "publish"), ArgString(idx, "to", "outside"), CurrentDepends(id), ToolOutput(id, "read_secret").
`);
const publish = [{ kind: "tool", name: "publish", args: '{"text":"The report","to":"outside"}' }] as const;
const kilobyte = (): string => randomBytes(512).toString("hex");

async function startServer(...sqlitePath: string[]) {
  const script = fileURLToPath(new URL("remote-server.mjs", import.meta.url));
  const child = fork(script, sqlitePath, { execArgv: ["--expose-gc"] });
  const [port] = await once(child, "message");
  const ask = async (question: string) => {
    child.send(question);
    return (await once(child, "message"))[0];
  };
  return {
    address: `127.0.0.1:${port}`,
    connect: () => remoteEngine({ url: `http://127.0.0.1:${port}`, apiKey: "bench" }),
    cpuMicros: (): Promise<number> => ask("cpu"),
    memory: (): Promise<NodeJS.MemoryUsage> => ask("memory"),
    async stop() {
      child.disconnect();
      await once(child, "exit");
    },
  };
}

type Server = Awaited<ReturnType<typeof startServer>>;

async function conversation(engine: Engine, messages: number) {
  const session = await engine.bind({ id: randomUUID(), named: true, policy, facts: [] });
  const history = await session.resolve([
    { alias: "user", content: { text: kilobyte(), role: "user" }, inputs: [] },
  ]);
  let request = history;
  const check = () => session.check(request, publish);
  const step = async () => {
    request = await session.resolve([
      { alias: randomUUID(), content: { text: kilobyte(), role: "llm" }, inputs: history },
    ]);
    await check();
    const content = { text: kilobyte(), derivedFrom: { name: "read_public", arguments: "{}" } };
    history.push(...request, ...(await session.resolve([{ alias: randomUUID(), content, inputs: request }])));
  };
  while (history.length < messages) await step();
  return { check, step };
}

function emptyCall(client: Client): Promise<unknown> {
  const metadata = new Metadata();
  metadata.set("x-api-key", "bench");
  const raw = (bytes: Buffer): Buffer => bytes;
  const options = { deadline: Date.now() + 15_000 };
  return new Promise((resolve, reject) => {
    client.makeUnaryRequest(
      "/forebear.v1.Engine/Identify",
      raw,
      raw,
      Buffer.alloc(0),
      metadata,
      options,
      (error, answer) => (error ? reject(error) : resolve(answer)),
    );
  });
}

async function checkAgainstEmptyCall(server: Server, store: string): Promise<void> {
  const engine = server.connect();
  // The channel options that remoteEngine sets for itself, so that only Forebear's own work differs.
  const client = new Client(server.address, credentials.createInsecure(), {
    "grpc.enable_retries": 0,
    "grpc.enable_channelz": 0,
  });
  const calls = [
    () => emptyCall(client),
    (await conversation(engine, 10)).check,
    (await conversation(engine, 1000)).check,
  ];
  const contenders = calls.map((call) => ({ call, samples: [] as number[] }));
  const bothMicros = async () => (await server.cpuMicros()) + cpuMicros();
  for (let round = -WARMUP_ROUNDS; round < ROUNDS; round++) {
    for (const { call, samples } of round % 2 ? contenders.toReversed() : contenders) {
      const start = await bothMicros();
      for (let at = 0; at < BLOCK; at++) await call();
      if (round >= 0) samples.push(((await bothMicros()) - start) / BLOCK);
    }
  }
  const [empty, short, long] = contenders.map(({ samples }) => median(samples)) as [number, number, number];
  for (const [messages, micros] of [
    ["10", short],
    ["1,000", long],
  ] as const) {
    report(
      `remote check at ${messages} messages / empty call, ${store}`,
      micros / empty,
      1.3,
      `${micros.toFixed(0)} / ${empty.toFixed(0)} µs`,
    );
  }
  client.close();
  await engine.close();
}

async function underLoad(
  server: Server,
  store: string,
  operation: "check" | "step",
  clients: number,
): Promise<void> {
  const engines = Array.from({ length: clients }, server.connect);
  const conversations = await Promise.all(engines.map((engine) => conversation(engine, 10)));
  const total = operation === "step" ? LOAD_OPERATIONS / 4 : LOAD_OPERATIONS;
  const latencies: number[] = [];
  const start = performance.now();
  await Promise.all(
    conversations.map(async (each) => {
      for (let done = 0; done < total / clients; done++) {
        const sent = performance.now();
        await each[operation]();
        latencies.push(performance.now() - sent);
      }
    }),
  );
  const perSecond = (latencies.length / (performance.now() - start)) * 1000;
  const detail = `p50 ${median(latencies).toFixed(1)} ms, p99 ${quantile(latencies, 0.99).toFixed(1)} ms`;
  report(`${operation}s per second, ${clients} at once, ${store}`, perSecond, undefined, detail);
  await Promise.all(engines.map((engine) => engine.close()));
}

async function liveSessions(server: Server, store: string): Promise<void> {
  const engine = server.connect();
  const before = await server.memory();
  let left = LIVE_SESSIONS;
  const open = async (): Promise<void> => {
    while (left-- > 0) {
      const session = await engine.bind({ id: randomUUID(), named: true, policy, facts: [] });
      const aliases = ["a", "b", "c", "d", "e"];
      const ids = await session.resolve(
        aliases.map((alias, at) => ({ alias, content: { text: kilobyte() }, inputs: aliases.slice(0, at) })),
      );
      await session.check(ids.slice(-1), publish);
    }
  };
  await Promise.all(Array.from({ length: 16 }, open));
  const after = await server.memory();
  const detail = `${((after.heapUsed - before.heapUsed) / LIVE_SESSIONS / 1000).toFixed(1)} kB each, of which 5.1 is text; ${(after.rss / 1e6).toFixed(0)} MB resident`;
  report(
    `MB of server heap for 10,000 live sessions, ${store}`,
    (after.heapUsed - before.heapUsed) / 1e6,
    undefined,
    detail,
  );
  await engine.close();
}

const directory = mkdtempSync(join(tmpdir(), "forebear-bench-"));
try {
  for (const [store, ...path] of [["memory"], ["SQLite", join(directory, "sessions.db")]] as [
    string,
    ...string[],
  ][]) {
    const server = await startServer(...path);
    await checkAgainstEmptyCall(server, store);
    for (const operation of ["check", "step"] as const) {
      for (const clients of [1, 8, 32]) await underLoad(server, store, operation, clients);
    }
    if (store === "memory") await liveSessions(server, store);
    await server.stop();
  }
} finally {
  rmSync(directory, { recursive: true });
}
