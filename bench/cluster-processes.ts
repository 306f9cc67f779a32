// The servers of cluster.ts, all on loopback, and what each has spent.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import type { Engine } from "forebear";
import { remoteEngine } from "forebear/remote";

const CLI = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));
const MS_PER_TICK = 10;

export interface Replica {
  readonly process: ChildProcess;
  readonly engine: Engine;
}

export async function startReplica(store: string): Promise<Replica> {
  const flags = ["serve", "--insecure", "--no-auth", "--port", "0", "--store", store];
  const child = spawn(process.execPath, [CLI, ...flags], { stdio: ["ignore", "pipe", "inherit"] });
  process.once("exit", () => child.kill("SIGKILL"));
  const [line] = await once(createInterface(child.stdout), "line");
  return { process: child, engine: remoteEngine({ url: JSON.parse(line).url, timeoutMs: 60_000 }) };
}

/** CPU milliseconds of a process and its children, living or ended. Linux only. */
export function cpuOfFamily(pid: number | undefined): number {
  let ticks = 0;
  for (const name of readdirSync("/proc").filter((each) => /^\d+$/.test(each))) {
    try {
      const stat = readFileSync(`/proc/${name}/stat`, "latin1");
      const fields = stat.slice(stat.lastIndexOf(") ") + 2).split(" ");
      if (Number(name) === pid || Number(fields[1]) === pid)
        ticks += fields.slice(11, 15).reduce((sum, field) => sum + Number(field), 0);
    } catch {
      // It has just ended.
    }
  }
  return ticks * MS_PER_TICK;
}
