import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { build } from "esbuild";
import { afterAll, expect, it } from "vitest";

const app = (name) => fileURLToPath(new URL(`apps/${name}`, import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "forebear-bundle-"));
afterAll(() => rmSync(folder, { recursive: true }));

const GUARDED = { ran: ["publish", "read_secret"], denied: ["Forebear denied publish: tainted"] };
const run = async (...args) => JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);

async function bundle(name, format, source) {
  const outfile = join(folder, name);
  await build({
    ...source,
    outfile,
    format,
    bundle: true,
    minify: true,
    platform: "node",
    logLevel: "error",
    tsconfigRaw: {},
  });
  return outfile;
}

it("ESM and CommonJS copies in one process give the same decisions, also when mixed", async () => {
  expect(await run(app("esm.mjs"))).toEqual([GUARDED]);
  expect(await run(app("both.cjs"))).toEqual(Array(5).fill(GUARDED));
});

it.each([
  ["esm", "app.mjs"],
  ["cjs", "app.cjs"],
])("so does a minified %s bundle", async (format, name) => {
  expect(await run(await bundle(name, format, { entryPoints: [app("esm.mjs")] }))).toEqual([GUARDED]);
});

it("a copy that cannot be hooked is refused", async () => {
  const stdin = {
    contents: 'export { createAgent, FakeToolCallingModel, tool } from "langchain";',
    resolveDir: app(""),
  };
  const foreign = pathToFileURL(await bundle("foreign.mjs", "esm", { stdin })).href;
  const refusals = ["unguarded_graph", "unguarded_graph", "unguarded_tool"].map((error) => ({
    ran: [],
    error,
  }));
  expect(await run(app("unreachable.mjs"), foreign)).toEqual(refusals);
});

it("langchain: false leaves LangChain alone", async () => {
  expect(await run(app("own-adapter.mjs"))).toEqual([
    { ran: ["publish", "read_secret", "publish"], denied: [] },
  ]);
});

it("instrument() throws if LangChain lacks a hook point", async () => {
  expect(await run(app("changed.mjs"))).toEqual([{ error: "unsupported_version" }]);
});

it("a session that only observes reports a missing hook point, and goes on", async () => {
  expect(await run("--no-warnings", app("changed.mjs"), "observe")).toEqual(["unsupported_version", "ran"]);
});
