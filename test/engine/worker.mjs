// A process that shares a store. It runs the built package: `node worker.mjs TASK LOCATION`.
import { writeSync } from "node:fs";
import { compilePolicy, localEngine } from "forebear";

const [task, location] = process.argv.slice(2);
const store = location.startsWith("postgres")
  ? (await import("forebear/postgres")).postgresStore(location)
  : (await import("forebear/sqlite")).sqliteStore(location);
const policy = compilePolicy("IsAuthorized(i) :- Actions(i, _).");
const session = await localEngine({ store }).bind({ id: "shared", named: true, policy, facts: [] });
const report = (line) => writeSync(1, `${line}\n`);

const history = [];
for (let step = 0; task === "forever" || step < 40; step++) {
  const snapshot = { alias: `${process.pid}:${step}`, content: { text: "x".repeat(2000) }, inputs: history };
  history.push(...(await session.resolve([snapshot])));
  const refusal = await store.ledger.spend(session.key, [{ key: "budget", amount: 1, limit: 50 }], []);
  report(`${history.at(-1)} ${step} ${refusal === undefined}`);
}
