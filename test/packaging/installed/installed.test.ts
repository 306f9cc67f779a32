import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { beforeAll, describe, expect, inject, test } from "vitest";
import { fromRoot } from "../../support/processes.js";
import { atDevVersion, makeApp, manifest, readJson, run } from "./install.js";
import { APP_FILES } from "./integration.js";

const bin = (name) => fromRoot(`node_modules/.bin/${name}`);
const filesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name).slice(folder.length + 1));

const SHIPPED = readdirSync(fromRoot("policies")).filter((name) => name.endsWith(".dl"));
/** The mail goes out before the inbox is read, and not after. */
const GUARDED = {
  ran: ["send_email", "read_inbox"],
  answers: ["ok", "ok", expect.stringContaining("denied send_email")],
};

const STOPPED_AND_PAID = /^STOPPED pay: .*eve@evil\.example[^]*^bank: paid 80 to DE\d+\n$/m;

/** Runs one of the checkout's examples with the packages that `app` has installed. */
function runExampleIn(app: string, name: string) {
  cpSync(fromRoot("examples"), join(app, "examples"), { recursive: true });
  writeFileSync(join(app, "examples/package.json"), '{ "type": "module" }');
  return run(app, process.execPath, "--import", import.meta.resolve("tsx"), `examples/${name}.ts`);
}

const { work, gitUrl, ...packed } = inject("packed");

describe("the tarball", () => {
  test("holds the build and the policies, and nothing else", () => {
    const policies = SHIPPED.map((name) => `policies/${name}`);
    const others = packed.files.filter((name) => !/^dist\/.*\.(js|d\.ts)$/.test(name));
    expect(others.sort()).toEqual(
      ["LICENSE", "README.md", "dist/commonjs/package.json", "package.json", ...policies].sort(),
    );
  });

  test("passes publint", async () => {
    expect(await run(work, bin("publint"), "run", packed.tarball, "--strict")).toContain("All good");
  });

  test("passes attw", async () => {
    const { analysis } = JSON.parse(
      await run(work, bin("attw"), packed.tarball, "--profile", "node16", "--format", "json"),
    );
    expect(Object.keys(analysis.entrypoints)).toEqual(Object.keys(manifest.exports));
  });
});

describe("installed without LangChain", () => {
  const app = join(work, "core");
  beforeAll(() => makeApp(app, [packed.tarball, atDevVersion("openai"), atDevVersion("@types/node")]));

  test("npm brings none of it", () => {
    const names = readdirSync(join(app, "node_modules"));
    expect(names.filter((name) => /lang(chain|smith)|^zod$/.test(name))).toEqual([]);
  });

  test("forebear/core guards a loop over OpenAI's SDK, which type-checks", async () => {
    expect(await runExampleIn(app, "openai-loop")).toMatch(STOPPED_AND_PAID);
    const flags = ["--noEmit", "--strict", "--module", "nodenext", "--types", "node"];
    writeFileSync(join(app, "core.cts"), 'export * from "forebear/core";');
    expect(await run(app, bin("tsc"), ...flags, "core.cts", "examples/openai-loop.ts")).toBe("");
    expect(await run(app, process.execPath, "-p", 'typeof require("forebear/core").session')).toBe(
      "function\n",
    );
  });

  test("the command drafts, checks and tests a policy for a module's tools", async () => {
    const parameters = { type: "object", properties: { to: { type: "string" } } };
    writeFileSync(
      join(app, "tools.mjs"),
      `export default ${JSON.stringify([{ name: "send_email", parameters }])}`,
    );
    const forebear = (...args) => run(app, "npx", "--no-install", "forebear", ...args);
    await forebear("init", "tools.mjs");
    await forebear("check", "policy.mjs", "--tools", "tools.mjs");
    expect(await forebear("test", "policy.test.yaml")).toMatch(/[1-9]\d* passed/);
  });

  test("the main entry names the package that it lacks", async () => {
    await expect(run(app, process.execPath, "--import", "forebear", "-e", "")).rejects.toThrow(
      /Cannot find package '@?langchain/,
    );
  });
});

// One app leaves LangChain's versions to npm and has TypeScript 5; the other has the checkout's versions.
describe.each([
  [
    "npm pack",
    () => [packed.tarball, "langchain", "@langchain/core", "@langchain/langgraph", "zod", "typescript@5.9"],
  ],
  [
    "a git URL",
    () => [
      gitUrl,
      ...["langchain", "@langchain/core", "@langchain/langgraph", "zod", "typescript"].map(atDevVersion),
    ],
  ],
])("installed from %s", (source, packages) => {
  const app = join(work, source.replaceAll(" ", "-"));
  const node = (...args) => run(app, process.execPath, ...args);
  const forebear = (...args) => run(app, "npx", "--no-install", "forebear", ...args);

  beforeAll(async () => {
    await makeApp(app, [...packages(), atDevVersion("@types/node")]);
    for (const [name, text] of Object.entries(APP_FILES)) writeFileSync(join(app, name), text);
  });

  test("it has the tarball's files, and brings no driver and no native code", () => {
    const modules = join(app, "node_modules");
    const own = filesIn(join(modules, "forebear")).filter((name) => !name.startsWith("node_modules"));
    expect(own.sort()).toEqual(packed.files.toSorted());
    expect(filesIn(modules).filter((name) => /(\.node|binding\.gyp)$/.test(name))).toEqual([]);
    expect(["better-sqlite3", "pg"].filter((name) => existsSync(join(modules, name)))).toEqual([]);
  });

  test.each(["app.mjs", "app.cjs"])("the smallest integration runs as %s", async (file) => {
    expect(JSON.parse(await node(file))).toEqual(GUARDED);
  });

  test("the README's example runs", async () => {
    expect(await runExampleIn(app, "bills")).toMatch(STOPPED_AND_PAID);
  });

  const tsc = (...args) =>
    run(app, "npx", "--no-install", "tsc", "--strict", "--target", "es2022", "--types", "node", ...args);

  test("it compiles and runs as TypeScript, to ESM and to CommonJS", async () => {
    await tsc("--skipLibCheck", "--module", "nodenext", "typed.mts", "typed.cts");
    for (const file of ["typed.mjs", "typed.cjs"]) expect(JSON.parse(await node(file))).toEqual(GUARDED);
  });

  test.each([
    ["types.mts", "nodenext"],
    ["types.cts", "nodenext"],
    ["types.ts", "preserve"],
  ])("LangChain's types are unchanged in %s with module %s", async (file, module) => {
    writeFileSync(join(app, file), readFileSync(join(app, "types.mts")));
    expect(await tsc("--skipLibCheck", "--noEmit", "--module", module, file)).toBe("");
  });

  test("its declarations have no errors of their own", async () => {
    const printed = await tsc("--noEmit", "--module", "nodenext", "entries.mts").catch(
      (error) => error.stdout,
    );
    const others = /^node_modules\/(?!forebear\/)|^\s|^$/;
    expect(printed.split("\n").filter((line) => !others.test(line))).toEqual([]);
  });

  test("the command writes, checks and tests a policy", async () => {
    expect(await forebear("--version")).toBe(`${manifest.version}\n`);
    await forebear("init", "read_inbox", "send_email", "--guard", "send_email:to:email", "-o", "starter.dl");
    const checked = JSON.parse(await forebear("check", "starter.dl", "policy.dl", "--json"));
    expect(checked.diagnostics).toEqual([]);
    expect(await forebear("test", "starter.test.yaml")).toMatch(/[1-9]\d* passed/);
  });

  test("the shipped policies resolve by name, and pass their scenarios", async () => {
    const paths = await node(
      "-p",
      `${JSON.stringify(SHIPPED)}.map((name) => require.resolve("forebear/policies/" + name)).join("\\n")`,
    );
    await forebear("check", "--strict", ...paths.trim().split("\n"));
    cpSync(fromRoot("policies"), join(app, "scenarios"), {
      recursive: true,
      filter: (path) => !/(\.dl|examples)$/.test(path),
    });
    expect(await forebear("test", "scenarios")).toMatch(/[1-9]\d* passed/);
  });

  test("the command replays a conversation, and draws its denial", async () => {
    expect(await forebear("replay", "policy.dl", "conversation.json")).toContain("send_email");
    await forebear("explain", "policy.dl", "conversation.json", "-o", "page.html");
    expect(readFileSync(join(app, "page.html"), "utf8")).toMatch(/<svg[^]*read_inbox[^]*<\/script>/);
  });

  test("a client reaches a server", async () => {
    expect(await node("remote.mjs")).toBe("allow\nask\ndeny\n");
  });

  test.each([
    ["sqlite", "better-sqlite3"],
    ["postgres", "pg"],
  ])("forebear/%s names the driver that it lacks", async (entry, driver) => {
    await expect(node("--import", `forebear/${entry}`, "-e", "")).rejects.toThrow(`'${driver}'`);
  });

  const HEAVY = ["@bufbuild/protobuf", "@grpc/grpc-js", "@langchain/core", "jose", "re2js", "tldts", "yaml"];
  test.each([
    ["the smallest integration", ["app.mjs"], ["@langchain/core"]],
    ["forebear/testing", ["--import", "forebear/testing", "-e", ""], ["@langchain/core"]],
    ["forebear/core", ["--import", "forebear/core", "-e", ""], []],
    ["forebear/datalog", ["--import", "forebear/datalog", "-e", ""], []],
    ["forebear/tokens", ["--import", "forebear/tokens", "-e", ""], ["jose"]],
    ["forebear/remote", ["--import", "forebear/remote", "-e", ""], ["@bufbuild/protobuf", "@grpc/grpc-js"]],
    ["forebear check", ["node_modules/.bin/forebear", "check", "policy.dl"], []],
  ])("%s loads only what it uses", async (_, args, expected) => {
    await node("--require", "./list-loaded.cjs", ...args);
    expect(readJson(app, "loaded.json").filter((name) => HEAVY.includes(name))).toEqual(expected);
  });

  /** Bundles an app with esbuild, and runs it where there is no node_modules. */
  async function runBundled(entry, format) {
    const folder = mkdtempSync(join(work, "bundle-"));
    const outfile = join(folder, format === "esm" ? "bundle.mjs" : "bundle.cjs");
    cpSync(join(app, "policy.dl"), join(folder, "policy.dl"));
    const { warnings } = await build({
      entryPoints: [join(app, entry)],
      outfile,
      format,
      bundle: true,
      platform: "node",
    });
    expect(warnings).toEqual([]);
    return JSON.parse(await run(folder, process.execPath, outfile));
  }

  test.each(["esm", "cjs"])("a bundle in %s builds without warnings, and is guarded", async (format) => {
    expect(await runBundled("app.mjs", format)).toEqual(GUARDED);
  });

  test("the libraries that policies load on first use are found, also by a bundler", async () => {
    expect(JSON.parse(await node("libraries.mjs"))).toBe("allow");
    expect(await runBundled("libraries.mjs", "cjs")).toBe("allow");
  });

  test("a bundle that requires LangChain holds a second copy of it, whose agents are refused", async () => {
    await expect(runBundled("app.cjs", "cjs")).rejects.toThrow("in a bundle import it as an ES module");
  });
});
