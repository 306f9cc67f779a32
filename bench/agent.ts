// What the guard adds to a whole agent run. The same createAgent agent, with a scripted model, runs bare, under
// floor.ts and in a session; each step is one model call and one tool call. Each of the three has a process of its own,
// so that the cost of hooks and of an AsyncLocalStorage counts against whoever needs them. The processes take turns,
// and each reports its own CPU time. Arguments choose the workloads whose names contain one of them.
import { fork } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import type { Sample, Work } from "./agent-side.js";
import { median, report } from "./measure.js";

interface Case {
  name: string;
  work: Work;
  rounds: number;
  warmup: number;
  /** For guarded over bare. */
  target?: number;
}

const ROUNDS: Record<number, Pick<Case, "rounds" | "warmup">> = {
  10: { rounds: 101, warmup: 50 },
  100: { rounds: 21, warmup: 5 },
  500: { rounds: 7, warmup: 1 },
  1000: { rounds: 3, warmup: 0 },
};

const loop = (name: string, steps: number, options: Partial<Work>, target?: number): Case => ({
  name: `${name}, ${steps} steps`,
  work: { kind: "loop", policy: "taint", steps, bytes: 1000, ...options },
  ...ROUNDS[steps]!,
  target,
});

const thread = (policy: Work["policy"], bytes: number): Case => ({
  name: `${policy}, ${bytes / 1000} kB, turn 200 of a thread`,
  work: { kind: "thread", policy, steps: 200, bytes },
  rounds: 15,
  warmup: 0,
  target: 1.2,
});

const CASES: Case[] = [
  loop("taint, 1 kB", 10, {}),
  loop("taint, 1 kB", 100, {}, 1.35),
  loop("taint, 1 kB", 500, {}, 1.35),
  loop("taint, 1 kB, streamed", 100, { stream: true }, 1.35),
  loop("taint, 1 kB, wrapModelCall", 500, { wrapped: true }, 1.5),
  loop("taint, 1 kB, SQLite", 100, { stored: true }, 1.6),
  ...[5, 50].flatMap((kB) =>
    [10, 100, 1000].map((steps) =>
      loop(`origins, ${kB} kB`, steps, { policy: "origins", bytes: kB * 1000 }, 1.5),
    ),
  ),
  loop("prompt-injection, 50 kB", 1000, { policy: "prompt-injection", bytes: 50_000 }),
  thread("taint", 1000),
  thread("origins", 5000),
  ...(["base64", "Uint8Array"] as const).map((image) => ({
    ...loop(`5 MB image as ${image}`, 5, { image }),
    rounds: 15,
    warmup: 5,
  })),
];

const script = fileURLToPath(new URL("agent-side.ts", import.meta.url));
const execArgv = [...process.execArgv, "--expose-gc"];
const sides = ["bare", "floor", "guarded"].map((side) => fork(script, [side], { execArgv }));
for (const side of sides) side.on("exit", (code) => code === 0 || process.exit(1));
const allAnswer = (): Promise<unknown> => Promise.all(sides.map((side) => once(side, "message")));
await allAnswer();

type Samples = [bare: Sample[], floor: Sample[], guarded: Sample[]];

async function measure({ work, rounds, warmup }: Case): Promise<Samples> {
  for (const side of sides) side.send(work);
  await allAnswer();
  const samples: Samples = [[], [], []];
  for (let round = -warmup; round < rounds; round++) {
    for (const index of round % 2 ? [2, 0, 1] : [1, 0, 2]) {
      sides[index]!.send("go");
      const [sample] = await once(sides[index]!, "message");
      if (round >= 0) samples[index]!.push(sample);
    }
  }
  return samples;
}

const middle = (samples: Sample[], figure: keyof Sample): number =>
  median(samples.map((each) => each[figure] ?? 0));

// The compiler needs some thousand steps to settle, as it has in a server.
await measure({ ...loop("", 10, { policy: "origins" }), rounds: 0, warmup: 500 });

const wanted = process.argv.slice(2);
for (const each of CASES.filter(
  ({ name }) => wanted.length === 0 || wanted.some((part) => name.includes(part)),
)) {
  const { name, work, target } = each;
  const [bare, floor, guarded] = await measure(each);
  // In each round the bare run is next to both others, so a host whose speed drifts moves them alike.
  const overBare = (samples: Sample[]): number =>
    median(samples.map(({ stepMs }, round) => stepMs / bare[round]!.stepMs));
  const base = middle(bare, "stepMs");
  const addedMs = (samples: Sample[]): number => (overBare(samples) - 1) * base;
  const figure = (samples: Sample[]): number =>
    work.image ? (addedMs(samples) * work.steps) / middle(bare, "hashMs") : overBare(samples);
  const added = `+${addedMs(guarded).toFixed(2)} ms a ${work.kind === "thread" ? "turn" : "step"}`;
  const detail = `${added}, to ${base.toFixed(2)}; the floor is ${figure(floor).toFixed(2)}`;
  report(work.image ? `${name}: added hashes` : name, figure(guarded), work.image ? 3 : target, detail);
  if (work.steps < 1000) continue;
  const slowest = middle(guarded, "slowestCheckMs");
  report(
    "  slowest check over the median step",
    slowest / middle(guarded, "medianStepMs"),
    10,
    `${slowest.toFixed(1)} ms`,
  );
  const [own, all] = [middle(bare, "retained"), middle(guarded, "retained")];
  report(
    "  memory retained by the guard, over the text",
    all - own,
    2,
    `the bare agent retains ${own.toFixed(2)}`,
  );
}
for (const side of sides) side.disconnect();
