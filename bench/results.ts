/**
 * The slowest checks: after one hostile result, after 1,000 pages that no check has read, on an
 * engine that must first load them from SQLite, and under a policy that adds rows to `Edge`.
 * The clock counts other processes and CPU time counts the collector's threads, so each figure is the lesser.
 */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as forebear from "forebear";
import { sqliteStore } from "forebear/sqlite";
import { cpuMicros, median, report } from "./measure.js";
import { linkOn, POLICIES, page, SITE } from "./pages.js";

const { checkToolCall, compilePolicy, definePolicy, localEngine, record, session } = forebear;

async function millisecondsOf(work: () => Promise<unknown>): Promise<number> {
  const [cpu, clock] = [cpuMicros(), performance.now()];
  await work();
  return Math.min((cpuMicros() - cpu) / 1000, performance.now() - clock);
}

/** Reports the time of the first check of `url`, and the median of ten more. */
async function timeChecks(name: string, inputs: string[], url: string, verdict: string): Promise<void> {
  const times: number[] = [];
  const check = async (): Promise<void> => {
    const decision = await checkToolCall("send", { to: "lee@acme.example", body: `See ${url}` }, { inputs });
    if (decision.verdict !== verdict) throw new Error(`${name}: ${decision.verdict}, not ${verdict}.`);
  };
  while (times.length < 11) times.push(await millisecondsOf(check));
  report(`${name}, ms`, times[0]!, undefined, `then ${median(times.slice(1)).toFixed(2)} ms`);
}

const ask = (): Promise<string> => record({ role: "user", text: `Read ${SITE} and send me what you find.` });
const fetched = (text: string, inputs: string[]): Promise<string> =>
  record({ role: "agent", text, inputs, resultOf: { name: "fetch", args: { url: SITE } } });

const HOSTILE = {
  "5 MB of hex": "0123456789abcdef".repeat(320_000),
  "5 MB of nested JSON": `${'{"url":['.repeat(500_000)}1${"]}".repeat(500_000)}`,
  "2 MB of YAML": "- url: https://evil.example/x\n".repeat(70_000),
  "a URL of 5 MB": `https://evil.example/${"x".repeat(5_000_000)}`,
};

for (const [name, text] of Object.entries(HOSTILE)) {
  for (const url of [true, "url"] as const) {
    const policy = definePolicy({
      ownDomains: ["acme.example"],
      tools: {
        fetch: { effect: "read", directory: { url } },
        send: { effect: "action", arguments: { to: { destination: "email" } } },
      },
    });
    await session({ policy }, async () => {
      const inputs = [await ask(), await fetched(text, [])];
      await timeChecks(`${name}, read ${url === true ? "whole" : "by field"}`, inputs, SITE, "allow");
    });
  }
}

const folder = mkdtempSync(join(tmpdir(), "forebear-bench-"));
process.on("exit", () => rmSync(folder, { recursive: true }));
const openEngine = (): forebear.Engine => localEngine({ store: sqliteStore(join(folder, "sessions.db")) });

const writer = openEngine();
const last = await session({ policy: POLICIES.origins(forebear), engine: writer, id: "long" }, async () => {
  let node = await ask();
  for (let number = 0; number < 1000; number++) node = await fetched(page(number, 50_000), [node]);
  return node;
});
await writer.close();

for (const name of ["origins", "prompt-injection"] as const) {
  const [engine, policy] = [openEngine(), POLICIES[name](forebear)];
  const loading = await millisecondsOf(() => session({ policy, engine, id: "long" }, () => undefined));
  report("loading 1,000 pages of 50 kB, ms", loading, undefined);
  await session({ policy, engine, id: "long" }, () =>
    timeChecks(`  and the first check under ${name}`, [last], linkOn(900, 0), "allow"),
  );
  await engine.close();
}

const throughFiles = compilePolicy(`IsAuthorized(i) :- Actions(i, _).
  Edge(a, b) :- ToolResult(a, "write", _), Contents(a, file), ToolResult(b, "fetch", _), Contents(b, file).
  Unauthorized(i) :- Call(i, "send"), CurrentDepends(id), ToolOutput(id, "read_secret").`);
await session({ policy: throughFiles }, async () => {
  const history = [await ask()];
  while (history.length < 1000) {
    const request = await record({ role: "llm", text: "", inputs: history });
    history.push(request, await fetched(`file ${history.length}`, [request]));
  }
  await timeChecks("rows added to Edge, 1,000 messages", history.slice(-1), SITE, "allow");
});
