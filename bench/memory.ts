/**
 * Memory of the embedded engine. Each figure is the growth of the V8 heap and external memory, read after full
 * garbage collections, after a warm-up of the same work. Every tool result is a distinct string of 100
 * characters, short so that the graph's own cost is not hidden, and each model output depends on its whole
 * history and is checked once under a taint rule, so that the policy's indexes count too. Small sessions are
 * measured ten at a time. "Back to the start" is the whole heap after 10,000 sessions over the heap before.
 */
import { randomBytes } from "node:crypto";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { checkToolCall, compilePolicy, localEngine, record, session } from "forebear";
import { report } from "./measure.js";

setFlagsFromString("--expose-gc");
const collect: () => void = runInNewContext("gc");

const policy = compilePolicy(`
  IsAuthorized(idx) :- Actions(idx, _).
  Unauthorized(idx) :- Actions(idx, a), IsTool(a, "publish"), CurrentDepends(id), ToolOutput(id, "read_secret").
`);

async function heapBytes(): Promise<number> {
  for (let pass = 0; pass < 3; pass++) {
    await new Promise(setImmediate);
    collect();
  }
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

interface Shape {
  runs: number;
  parallelCalls: number;
}

async function converse(messages: number, { runs, parallelCalls }: Shape): Promise<void> {
  const histories: string[][] = [];
  for (let run = 0; run < runs; run++) histories.push([await record({ role: "user", text: `task ${run}` })]);
  for (let step = 0; runs + step * (1 + parallelCalls) < messages; step++) {
    const history = histories[step % runs] as string[];
    const request = await record({ role: "llm", text: "", inputs: history });
    await checkToolCall("publish", { step }, { inputs: [request] });
    history.push(request);
    for (let call = 0; call < parallelCalls; call++) {
      const resultOf = { name: "search", args: { step, call } };
      history.push(
        await record({ role: "agent", text: randomBytes(50).toString("hex"), inputs: [request], resultOf }),
      );
    }
  }
}

async function sessionBytes(messages: number, shape: Shape, copies: number): Promise<number> {
  const engine = localEngine();
  const before = await heapBytes();
  for (let copy = 0; copy < copies; copy++)
    await session({ policy, engine, id: `${copy}` }, () => converse(messages, shape));
  const grown = (await heapBytes()) - before;
  await engine.close();
  return grown / copies;
}

const SHAPES: Record<string, Shape> = {
  "one conversation": { runs: 1, parallelCalls: 1 },
  "4 parallel calls": { runs: 1, parallelCalls: 4 },
  "50 interleaved runs": { runs: 50, parallelCalls: 2 },
};

for (const [name, shape] of Object.entries(SHAPES)) {
  await sessionBytes(1000, shape, 3);
  const small = await sessionBytes(1000, shape, 10);
  const large = await sessionBytes(10_000, shape, 1);
  report(
    `memory, 10,000 messages over 1,000: ${name}`,
    large / small,
    12,
    `${Math.round(large / 10_000)} B per message`,
  );
}

const engine = localEngine();
async function endSessions(count: number): Promise<number> {
  for (let at = 0; at < count; at++)
    await session({ policy, engine }, () => converse(7, { runs: 1, parallelCalls: 1 }));
  return heapBytes();
}
const start = await endSessions(5000);
const end = await endSessions(10_000);
report(
  "memory after 10,000 ended sessions, over the start",
  end / start,
  1.01,
  `${Math.round((end - start) / 1024)} kB more`,
);
