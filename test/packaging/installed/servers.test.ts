import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { build } from "esbuild";
import { beforeAll, expect, inject, onTestFinished, test, vi } from "vitest";
import { fromRoot } from "../../support/processes.js";
import { atDevVersion, env, makeApp, readJson, run } from "./install.js";

const { work, tarball } = inject("packed");
const app = join(work, "servers");
const LANGCHAIN = ["langchain", "@langchain/core", "@langchain/langgraph", "zod"].map(atDevVersion);
// Version 7 of the AI SDK needs Node 22.
const SERVERS = [
  "next@16.5.3",
  "react@19.3.1",
  "react-dom@19.3.1",
  "ai@6.0.288",
  "@ai-sdk/langchain@2.0.296",
  "@langchain/langgraph-cli@1.7.0",
];
/** The mail goes out in a thread that has read the time, and not in one that has read the inbox. */
const THREADS = [
  ["get_time", "send_email"],
  ["read_inbox", "send_email"],
];
const GUARDED = ["Result: Sent.", expect.stringMatching(/denied send_email: Untrusted content/)];

beforeAll(() => makeApp(app, [tarball, ...LANGCHAIN, ...SERVERS], "servers"));

/** Runs a server on loopback until the test ends, and gives its URL once it answers. */
async function serve(cwd: string, argsFor: (port: string) => string[]) {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const PORT = String((probe.address() as AddressInfo).port);
  await once(probe.close(), "close");
  const server = spawn(process.execPath, argsFor(PORT), {
    cwd,
    env: { ...env, PORT, HOSTNAME: "127.0.0.1" },
    stdio: ["ignore", "ignore", "inherit"],
    // Its own children end with it.
    detached: true,
  });
  onTestFinished(() => void process.kill(-server.pid!, "SIGKILL"));
  const url = `http://127.0.0.1:${PORT}`;
  await vi.waitFor(() => fetch(url), { timeout: 120_000, interval: 200 });
  return url;
}

test("a standalone build of Next.js guards a route that gets the AI SDK's messages back", async () => {
  expect(await run(app, process.execPath, "node_modules/.bin/next", "build")).not.toMatch(/warning/i);
  // Away from the app's node_modules, as in a container.
  const deployed = join(work, "standalone");
  cpSync(join(app, ".next/standalone"), deployed, { recursive: true, verbatimSymlinks: true });
  const url = await serve(deployed, () => ["server.js"]);
  const chats = THREADS.map((turns) => run(app, process.execPath, "chat.mjs", `${url}/api/chat`, ...turns));
  expect((await Promise.all(chats)).map((answer) => answer.trim())).toEqual(GUARDED);
});

test("LangGraph's dev server guards each thread in a session of its own", async () => {
  const flags = "dev --no-browser --no-reload --host 127.0.0.1 --port".split(" ");
  const url = await serve(app, (port) => ["node_modules/.bin/langgraphjs", ...flags, port]);
  const post = async (path, body) => {
    const headers = { "content-type": "application/json" };
    return (await fetch(url + path, { method: "POST", headers, body: JSON.stringify(body) })).json();
  };
  const chats = THREADS.map(async (turns) => {
    const { thread_id } = await post("/threads", {});
    let state;
    for (const content of turns) {
      const input = { messages: [{ role: "user", content }] };
      state = await post(`/threads/${thread_id}/runs/wait`, { assistant_id: "agent", input });
    }
    return state.messages?.at(-1).content ?? state;
  });
  expect(await Promise.all(chats)).toEqual(GUARDED);
});

test.each(["esm", "cjs"] as const)("a single file in %s holds the shipped policies", async (format) => {
  const outfile = join(work, "bundles", format === "esm" ? "bundle.mjs" : "bundle.cjs");
  await build({ entryPoints: [join(app, "once.mjs")], outfile, format, bundle: true, platform: "node" });
  expect(JSON.parse(await run(work, process.execPath, outfile, JSON.stringify(THREADS)))).toEqual(GUARDED);
});

test("the next minor of LangGraph installs beside the newest optional peers, and runs only with its hooks", async () => {
  const future = join(work, "langgraph");
  cpSync(fromRoot("node_modules/@langchain/langgraph"), future, { recursive: true });
  const manifest = { ...readJson(future, "package.json"), version: "1.999.0", scripts: {} };
  writeFileSync(join(future, "package.json"), JSON.stringify(manifest));
  const newer = join(work, "newer");
  await makeApp(newer, ["--install-links", tarball, future, "langchain"], "servers");
  const peers = ["better-sqlite3@13", atDevVersion("deepagents")];
  await run(newer, "npm", "install", "--install-links", "--dry-run", "--strict-peer-deps", ...peers);

  const chat = () => run(newer, process.execPath, "once.mjs", JSON.stringify(THREADS));
  expect(JSON.parse(await chat())).toEqual(GUARDED);
  const pregel = join(newer, "node_modules/@langchain/langgraph/dist/pregel/index.js");
  writeFileSync(pregel, readFileSync(pregel, "utf8").replaceAll("_runLoop", "_renamed"));
  await expect(chat()).rejects.toThrow("unsupported_version");
});
