import { fork, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
export const OPEN = ["--insecure", "--no-auth"];

/** `forebear serve` on a free loopback port, killed when the test ends. */
export async function spawnServer(flags: string[], env: Record<string, string> = {}) {
  const child = spawn(process.execPath, [CLI, "serve", "--port", "0", ...flags], {
    env: { ...process.env, FOREBEAR_STORE: undefined, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const exited = once(child, "close").then(([code]) => code);
  const stop = (signal: NodeJS.Signals) => {
    child.kill(signal);
    return exited;
  };
  onTestFinished(() => stop("SIGKILL"));
  const log = [];
  const lines = createInterface(child.stdout).on("line", (line) => log.push(JSON.parse(line)));
  const errors = text(child.stderr);
  await Promise.race([once(lines, "line"), exited]);
  if (log.length === 0) throw new Error(`exit ${await exited}: ${await errors}`);
  return { url: log[0].url as string, port: log[0].port as number, log, stop };
}

/** app.mjs, connected to one replica. */
export async function spawnApp(engineUrl: string, databaseUrl: string) {
  const child = fork(fileURLToPath(new URL("app.mjs", import.meta.url)), [engineUrl, databaseUrl], {
    execArgv: [],
  });
  const exited = once(child, "exit");
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  const effects: string[] = [];
  child.on("message", (message: any) => message.effect && effects.push(message.effect));
  const next = (type: string) =>
    new Promise<any>((resolve, reject) => {
      child.on("message", (message: any) => type in message && resolve(message[type]));
      void exited.then(() => reject(new Error("The app ended")));
    });
  await next("ready");
  return {
    effects,
    /** Resolves when the run has reached its next `meet` and waits there for `proceed`. */
    waiting: () => next("waiting"),
    proceed: () => child.send({ proceed: true }),
    run(agent: "approval" | "budget", resume?: unknown) {
      child.send({ agent, resume });
      return next("outcome");
    },
  };
}
