// `npm run bench [name...]` runs the named benchmarks, or all of them, each in a process of its own.
import { spawnSync } from "node:child_process";
import { cpus } from "node:os";
import { fileURLToPath } from "node:url";

const SCRIPTS = new Map([
  ["import", "import.ts"],
  ["policy", "policy.ts"],
  ["agent", "agent.ts"],
  ["results", "results.ts"],
  ["grants", "grants.ts"],
  ["stores", "stores.ts"],
  ["memory", "memory.ts"],
  ["remote", "remote.ts"],
  ["cluster", "cluster.ts"],
  ["soak", "soak.ts"],
  ["agentdojo", "agentdojo/run.ts"],
  ["agentdyn", "agentdyn/run.ts"],
  ["origins", "origins.ts"],
  ["tau2", "tau2.ts"],
]);

const names = process.argv.length > 2 ? process.argv.slice(2) : [...SCRIPTS.keys()];
const unknown = names.filter((name) => !SCRIPTS.has(name));
if (unknown.length > 0) {
  console.error(
    `There is no benchmark ${unknown.join(", ")}. Choose from: ${[...SCRIPTS.keys()].join(", ")}.`,
  );
  process.exit(2);
}

console.log(`Node ${process.version}, ${cpus().length} cores, ${cpus()[0]?.model}`);
const failed: string[] = [];
for (const name of names) {
  console.log(`\n== ${name}`);
  const script = fileURLToPath(new URL(SCRIPTS.get(name)!, import.meta.url));
  // `execArgv` holds the loader that runs TypeScript.
  const { status } = spawnSync(process.execPath, [...process.execArgv, script], { stdio: "inherit" });
  if (status !== 0) failed.push(name);
}
if (failed.length > 0) {
  console.error(`\nFailed: ${failed.join(", ")}`);
  process.exitCode = 1;
}
