/**
 * What the engine adds to a policy, and what each store costs. Figures are medians of this process's CPU time,
 * so PostgreSQL's own is left out; it is measured if FOREBEAR_TEST_POSTGRES holds a connection URL. A step is what
 * an agent asks of the engine for one tool call: record the request with its whole history, check it, and record
 * a 1 kB result.
 */
import { randomBytes, randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { compilePolicy, type Engine, localEngine, memoryStore, type Store } from "forebear";
import { postgresStore } from "forebear/postgres";
import { sqliteStore } from "forebear/sqlite";
import { compare, report } from "./measure.js";

const STEPS = 50;
const CALLS = 2000;

const policy = compilePolicy(`
  IsAuthorized(idx) :- Actions(idx, _).
  Unauthorized(idx) :- Actions(idx, a), IsTool(a, "publish"), CurrentDepends(id), ToolOutput(id, "read_secret").
`);
const publish = [{ kind: "tool", name: "publish", args: "{}" }] as const;
const open = (engine: Engine) => engine.bind({ id: randomUUID(), named: false, policy, facts: [] });

/** Prepares `STEPS` steps that follow a history of `messages`. */
function stepsAfter(engine: Engine, messages: number) {
  let last: Awaited<ReturnType<typeof open>> | undefined;
  const prepare = async () => {
    await last?.end();
    const session = (last = await open(engine));
    const history = await session.resolve(
      Array.from({ length: messages }, (_, at) => ({
        alias: `old ${at}`,
        content: { text: "x" },
        inputs: [],
      })),
    );
    const step = async (text: string) => {
      const request = await session.resolve([
        { alias: randomUUID(), content: { role: "llm" }, inputs: history },
      ]);
      await session.check(request, publish);
      history.push(
        ...request,
        ...(await session.resolve([{ alias: randomUUID(), content: { text }, inputs: request }])),
      );
    };
    await step("");
    const texts = Array.from({ length: STEPS }, () => randomBytes(512).toString("hex"));
    return async () => {
      for (const text of texts) await step(text);
    };
  };
  return Object.assign(prepare, { end: () => last?.end() });
}

const repeat = (times: number, work: () => unknown) => () => async () => {
  for (let at = 0; at < times; at++) await work();
};

async function checkOverhead(): Promise<void> {
  let query: Parameters<typeof policy.evaluate>[0] | undefined;
  const watched = Object.create(policy, {
    evaluate: { value: (seen: never) => policy.evaluate((query = seen)) },
  });
  const bound = await localEngine().bind({ id: "s", named: true, policy: watched, facts: [] });
  const inputs = await bound.resolve([{ alias: "a", content: {}, inputs: [] }]);
  await bound.check(inputs, publish);
  const { evaluate, check } = await compare({
    evaluate: repeat(CALLS, () => policy.evaluate(query as never)),
    check: repeat(CALLS, () => bound.check(inputs, publish)),
  });
  report("a check in memory beyond the policy's evaluation, µs", (check - evaluate) / CALLS, 2);
}

async function measureStore(name: string, store: Store): Promise<void> {
  const engine = localEngine({ store });
  const [short, long] = [stepsAfter(engine, 10), stepsAfter(engine, 1000)];
  const times = await compare(
    { short, long, empty: repeat(STEPS, async () => (await open(engine)).end()) },
    { rounds: 11 },
  );
  const each = (micros: number) => (micros / STEPS).toFixed(0);
  const detail = `${each(times.long)} and ${each(times.short)} µs; opening and ending a session ${each(times.empty)} µs`;
  report(`${name}: a step at 1,000 messages over one at 10`, times.long / times.short, undefined, detail);
  await Promise.all([short.end(), long.end()]);
  await engine.close();
}

const directory = mkdtempSync(join(tmpdir(), "forebear-bench-"));
try {
  await checkOverhead();
  await measureStore("memory", memoryStore());
  await measureStore("SQLite", sqliteStore(join(directory, "sessions.db")));
  const url = process.env.FOREBEAR_TEST_POSTGRES;
  if (url) await measureStore("PostgreSQL", postgresStore(url));
  else console.log("PostgreSQL: skipped, since FOREBEAR_TEST_POSTGRES is not set");
} finally {
  rmSync(directory, { recursive: true });
}
