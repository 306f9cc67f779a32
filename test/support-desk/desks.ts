import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";
import { Desk } from "../../examples/support-desk/desk.js";
import { scriptedModels } from "../../examples/support-desk/models.js";
import { serveDesk } from "../../examples/support-desk/server.js";
import { openSqlite } from "../../examples/support-desk/storage.js";
import { fromRoot } from "../support/processes.js";

export const REFUND = "Look into this and refund any overcharge";

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "forebear-desk-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** An empty desk in this process, until the test ends. */
export async function openDesk(models = {}) {
  const storage = await openSqlite(scratchFolder());
  const server = await serveDesk(new Desk({ ...scriptedModels(), ...models }, storage), 0);
  onTestFinished(async () => {
    await server.close();
    await storage.close();
  });
  return { url: server.url, storage };
}

/** The desk as `npm run desk` starts it. `stop` gives the exit code. */
export async function spawnDesk(args: string[], env = {}) {
  const command = ["--import", "tsx", "examples/support-desk/main.ts", "--port", "0", ...args];
  const child = spawn(process.execPath, command, {
    cwd: fromRoot(""),
    env: { PATH: process.env.PATH, ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit").then(([code]) => code);
  const stop = (signal) => (child.kill(signal), exited);
  onTestFinished(() => stop("SIGKILL"));
  for await (const line of createInterface({ input: child.stdout })) {
    const url = line.split(" ").at(-1) as string;
    return { url, port: new URL(url).port, stop };
  }
  throw new Error(`The desk ended with code ${await exited}.`);
}

/** One ticket through the API, as a member of `tenant`'s staff. */
export function ticketAt(url, tenant, id) {
  const path = `${url}/tenants/${tenant}/tickets/${id}`;
  const headers = { cookie: `desk_tenant=${tenant}` };
  const post = (body, init = {}) =>
    fetch(`${path}/turns`, { method: "POST", headers, body: JSON.stringify(body), ...init });
  async function read(pending) {
    const response = await pending;
    const lines = (await response.text())
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    return { status: response.status, lines, ...lines.at(-1) };
  }
  return {
    path,
    headers,
    post,
    view: async () => (await read(fetch(path, { headers }))).view,
    turn: (body) => read(post(body)),
    say: (text) => read(post({ type: "message", text })),
    approve: ({ id }) => read(post({ type: "answer", id, approved: true })),
  };
}
