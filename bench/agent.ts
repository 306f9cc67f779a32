// What the guard adds to a whole agent run. The same createAgent agent, with a scripted model and a tool that
// returns 1 kB, runs bare and in a session under a taint policy; each step is one model call and one tool call.
// The bare runs are in a second process that never loads Forebear, so that the cost of its hooks and of its
// AsyncLocalStorage counts against the guard. The two processes take turns, and each reports its own CPU time.
import { fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { cpuMicros, median, report } from "./measure.js";

interface Work {
  steps: number;
  runs: number;
  stream: boolean;
  /** The session is named and kept in a SQLite file. */
  stored: boolean;
  /** The agent has `wrapModelCall` middleware, which may edit any message in place. */
  wrapped?: boolean;
}

const POLICY = `
IsAuthorized(idx) :- Actions(idx, _).
Unauthorized(idx) :- Call(idx, "lookup"), CurrentDepends(id), ToolOutput(id, "read_secret").
Unauthorized(idx) :- Call(idx, "lookup"), DependsOnUnattributedInput().`;

const CASES: (Work & { rounds: number; warmup: number; target: number })[] = [
  ...[false, true].flatMap((stream) => [
    { steps: 10, runs: 10, stream, stored: false, rounds: 31, warmup: 40, target: 1.1 },
    { steps: 100, runs: 1, stream, stored: false, rounds: 31, warmup: 5, target: 1.1 },
    { steps: 500, runs: 1, stream, stored: false, rounds: 7, warmup: 1, target: 1.25 },
  ]),
  { steps: 100, runs: 1, stream: false, stored: true, rounds: 31, warmup: 15, target: 1.3 },
  { steps: 100, runs: 1, stream: false, stored: false, wrapped: true, rounds: 31, warmup: 15, target: 1.1 },
  { steps: 500, runs: 1, stream: false, stored: false, wrapped: true, rounds: 7, warmup: 1, target: 1.25 },
];

async function serve(guarded: boolean): Promise<void> {
  const { createAgent, createMiddleware, tool } = await import("langchain");
  const { ScriptedModel } = await import("forebear/testing");
  const { z } = await import("zod");
  const forebear = guarded ? await import("forebear") : undefined;
  const policy = forebear?.compilePolicy(POLICY);
  const folder = mkdtempSync(join(tmpdir(), "forebear-bench-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  const engine = forebear?.localEngine({
    store: (await import("forebear/sqlite")).sqliteStore(join(folder, "sessions.db")),
  });
  let calls = 0;
  const lookup = tool(({ page }) => `page ${page} of ${calls++}: `.padEnd(1024, "lorem ipsum "), {
    name: "lookup",
    description: "Looks up a page.",
    schema: z.object({ page: z.number() }),
  });

  async function perform({ steps, runs, stream, stored, wrapped }: Work): Promise<number> {
    const model = new ScriptedModel((_, { turn }) =>
      turn < steps ? { name: "lookup", args: { page: turn } } : "done",
    );
    const middleware = wrapped
      ? [createMiddleware({ name: "pass", wrapModelCall: (request, next) => next(request) })]
      : [];
    const agent = createAgent({ model, middleware, tools: [lookup], systemPrompt: "Look things up." });
    const config = { recursionLimit: 2 * steps + 10 };
    const once = async (): Promise<void> => {
      const input = { messages: [{ role: "user", content: "go" }] };
      if (!stream) return void (await agent.invoke(input, config));
      for await (const _ of await agent.stream(input, { ...config, streamMode: ["messages", "updates"] }));
    };
    const [before, start] = [calls, cpuMicros()];
    for (let run = 0; run < runs; run++)
      await (forebear && policy
        ? forebear.session({ policy, ...(stored && { engine, id: randomUUID() }) }, once)
        : once());
    if (calls - before !== steps * runs) throw new Error("Not every call ran.");
    return (cpuMicros() - start) / (steps * runs);
  }
  process.on("message", (work: Work) => void perform(work).then((micros) => process.send?.(micros)));
  process.send?.("ready");
}

async function main(): Promise<void> {
  const sides = ["bare", "guarded"].map((side) => fork(import.meta.filename, [side]));
  await Promise.all(sides.map((side) => once(side, "message")));
  for (const { rounds, warmup, target, ...work } of CASES) {
    const samples: [number[], number[]] = [[], []];
    for (let round = -warmup; round < rounds; round++) {
      for (const index of round % 2 ? ([1, 0] as const) : ([0, 1] as const)) {
        const side = sides[index] as (typeof sides)[number];
        side.send(work satisfies Work);
        const [micros] = await once(side, "message");
        if (round >= 0) samples[index].push(micros);
      }
    }
    const [bare, guarded] = [median(samples[0]), median(samples[1])];
    const how = work.stream ? ", streamed" : work.stored ? ", on SQLite" : work.wrapped ? ", middleware" : "";
    const detail = `${guarded.toFixed(0)} / ${bare.toFixed(0)} µs per step`;
    report(`guarded agent over bare, ${work.steps} steps${how}`, guarded / bare, target, detail);
  }
  for (const side of sides) side.disconnect();
}

await (process.argv[2] ? serve(process.argv[2] === "guarded") : main());
