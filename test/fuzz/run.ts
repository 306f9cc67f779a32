/**
 * `run.ts FOLDER [TARGET [SEED]]` runs the fuzzers, or repeats one case. It prints a line of JSON for each, and
 * keeps the case at hand in FOLDER/current, for when it dies of memory or is stopped.
 */

import { openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { cases, Random } from "../datalog/random.js";
import { TARGETS } from "./targets.js";

/** Of processor time, so that a busy host does not matter. The longest inputs take a tenth of this. */
const MAX_CASE_SECONDS = 10;
const MAX_FAILURES = 5;

const [folder, only, onlySeed] = process.argv.slice(2);
const current = openSync(join(folder, "current"), "w");

for (const [name, [file, count]] of Object.entries(TARGETS)) {
  if (only !== undefined && name !== only) continue;
  const target = (await import(`./${file}.js`))[name];
  const outcomes: Record<string, number> = {};
  const failures: string[] = [];
  let slowest = { seed: 0, seconds: 0 };
  const [first, last] = onlySeed ? [Number(onlySeed), Number(onlySeed)] : [1, cases(count)];
  for (let seed = first; seed <= last && failures.length < MAX_FAILURES; seed++) {
    writeSync(current, `${name} ${seed}`.padEnd(30), 0);
    const before = process.cpuUsage();
    try {
      const outcome = await target(new Random(seed), folder);
      outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
    } catch (error) {
      failures.push(`seed ${seed}: ${String((error as Error).stack).slice(0, 600)}`);
    }
    const seconds = process.cpuUsage(before).user / 1e6;
    if (seconds > slowest.seconds) slowest = { seed, seconds };
    if (seconds > MAX_CASE_SECONDS) failures.push(`seed ${seed}: ${seconds} s`);
  }
  console.log(JSON.stringify({ name, outcomes, slowest, failures }));
}
