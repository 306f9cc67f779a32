import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { ScriptedModel } from "forebear/testing";
import { afterAll, onTestFinished } from "vitest";
import { Desk } from "../../examples/support-desk/desk.js";
import { startLocalProvider } from "../../examples/support-desk/local-provider.js";
import { scriptedModels } from "../../examples/support-desk/models.js";
import { serveDesk } from "../../examples/support-desk/server.js";
import { createSignIn } from "../../examples/support-desk/sign-in.js";
import { openSqlite, type Storage } from "../../examples/support-desk/storage.js";
import { bareEnv, compiled, fromRoot } from "../support/processes.js";

export const REFUND = "Look into this and refund any overcharge";

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "forebear-desk-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

export const provider = await startLocalProvider();
afterAll(() => provider.close());

/** An empty desk in this process, until the test ends. */
export async function openDesk(models = {}, storage?: Storage, port = 0, identity = provider) {
  storage ??= await openSqlite(scratchFolder());
  const desk = new Desk({ ...scriptedModels(), ...models }, storage);
  const server = await serveDesk(desk, await createSignIn(identity, storage), port);
  onTestFinished(async () => {
    await server.close();
    await storage.close();
  });
  return { url: server.url, storage };
}

/** The desk in a process of its own. `stop` gives the exit code. */
export async function spawnDesk(args: string[], env = {}) {
  const command = [compiled("examples/support-desk/main"), "--port", "0", ...args];
  const child = spawn(process.execPath, command, {
    cwd: fromRoot(""),
    env: { ...bareEnv, ...env },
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

/** A supervisor that answers only when told to. */
export function heldSupervisor() {
  let release;
  const answer = new Promise<string>((resolve) => (release = resolve));
  return { supervisor: new ScriptedModel(() => answer), release };
}

/** Goes through the provider as a browser would, up to the address that it sends the browser back to. */
export async function authenticate(url: string, account: string) {
  const cookies = new Map<string, string>();
  const headers = () => ({ cookie: [...cookies.values()].join("; ") });
  async function visit(address: URL) {
    const response = await fetch(address, { redirect: "manual", headers: headers() });
    for (const [cookie] of response.headers.getSetCookie().map((each) => each.split(";")))
      cookies.set(cookie.split("=")[0], cookie);
    return response;
  }
  let address = new URL("/sign-in", url);
  while (address.pathname !== "/callback") {
    const location = (await visit(address)).headers.get("location");
    address = new URL(location ?? `?account=${account}`, address);
    if (!location && cookies.has("chosen")) throw new Error(`The provider does not know ${account}.`);
    if (!location) cookies.set("chosen", "chosen=");
  }
  return { callback: address, visit, headers };
}

export async function signIn(url: string, account: string) {
  const { callback, visit, headers } = await authenticate(url, account);
  await visit(callback);
  return headers();
}

/** One ticket through the API, as a member of `tenant`'s staff. */
export async function ticketAt(url, tenant, id, role = "manager") {
  const path = `${url}/tenants/${tenant}/tickets/${id}`;
  const headers = await signIn(url, `${role}@${tenant}.example`);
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
    reject: ({ id }) => read(post({ type: "answer", id, approved: false })),
  };
}
