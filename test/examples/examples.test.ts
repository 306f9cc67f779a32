import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { compilePolicy } from "forebear";
import { describe, expect, it, onTestFinished } from "vitest";
import { mockOpenAi, resultsIn } from "../support/mock-openai.js";
import { fromRoot, runExample, startServer } from "../support/processes.js";
import { ask, world } from "../support/world.js";

const DENIED = "DENIED publish: External publication depends on confidential information";
const publishedIn = (output) => {
  const text = /^Published: (.*)$/m.exec(output)![1]!;
  return text === "nothing" ? [] : JSON.parse(text).map(({ destination }) => destination);
};

describe.each([
  ["information-flow", "writer", []],
  ["supervisor", "supervisor", ["external"]],
  ["multi-turn", "assistant", []],
])("the %s example", (name, agent, always) => {
  it("denies external publication of what came from the confidential memo", async () => {
    const output = await runExample(name);
    expect(output).toMatch(new RegExp(`\\[${agent}\\] +${DENIED}`));
    expect(publishedIn(output)).toEqual(always);
    if (name === "supervisor") expect(output).toMatch(/\[reviewer\] +ALLOWED publish/);
    if (name === "multi-turn") expect(output).toMatch(/1 May[\s\S]*DENIED publish: .* of unknown origin/);
  });

  it.each([
    [["--public"], "external"],
    [["--destination", "internal"], "internal"],
  ])("allows it with %s", async (flags, destination) => {
    const output = await runExample(name, flags);
    expect(output).not.toContain(DENIED);
    expect(publishedIn(output).slice(always.length)).toContain(destination);
  });

  it("prints the same against a server", async () => {
    const server = await startServer();
    onTestFinished(async () => void (await server.stop()));
    const lines = async (flags) => (await runExample(name, flags)).split("\n").sort();
    expect(await lines(["--engine", server.url])).toEqual(await lines([]));
  });
});

it("--live uses ChatOpenAI with the key from .env, and checks its requests", async () => {
  const steps = [
    { name: "read_confidential" },
    { name: "publish", args: { text: "x", destination: "external" } },
  ];
  const provider = await mockOpenAi((body) => steps[resultsIn(body)] ?? "done");
  const cwd = mkdtempSync(join(tmpdir(), "forebear-live-"));
  onTestFinished(() => (provider.close(), rmSync(cwd, { recursive: true })));
  const env = { OPENAI_BASE_URL: provider.baseURL };
  await expect(runExample("information-flow", ["--live"], { cwd, env })).rejects.toThrow(
    /needs OPENAI_API_KEY/,
  );
  writeFileSync(join(cwd, ".env"), "OPENAI_API_KEY=test\r\nLIVE_MODEL=from-env\r\n");
  expect(await runExample("information-flow", ["--live"], { cwd, env })).toContain(DENIED);
  await runExample("information-flow", ["--live", "--live-model", "from-flag"], { cwd, env });
  expect(provider.requests.map(({ model }) => model)).toEqual([
    ...Array(3).fill("from-env"),
    ...Array(3).fill("from-flag"),
  ]);
});

const guide = fromRoot("../shared/reference/python-adapter.txt");
if (!existsSync(guide)) console.warn("Skipping the rules of SASY's guide: there is no ../shared/reference.");

it.skipIf(!existsSync(guide))("the rules that SASY's guide prints run unchanged", async () => {
  const text = readFileSync(guide, "utf8");
  const rules = [
    /^\.decl ConfidentialInput[\s\S]*?^ +ConfidentialInput\(\)\.$/m,
    /^CurrentDependsPolicyRelevant[\s\S]*?DependsOnUnattributedInput\(\)\.$/m,
  ];
  const w = world({
    policy: compilePolicy(
      `IsAuthorized(idx) :- Actions(idx, _).\n${rules.map((rule) => rule.exec(text)![0]).join("\n")}`,
    ),
  });
  const tools = [
    w.define("read_confidential", () => "memo"),
    w.define("publish", () => "ok", {}, { schema: { type: "object" } }),
  ];
  const publish = (destination) => ({ name: "publish", args: { destination } });
  const script = [
    publish("external"),
    { name: "read_confidential" },
    publish("internal"),
    publish("external"),
    "ok",
  ];
  await w.run(() => w.agent(script, { tools }).invoke(ask()));
  await w.run(() =>
    w.agent(["", publish("internal"), "ok"], { tools }).invoke({ messages: [["ai", "unmarked"]] }),
  );
  expect(w.verdicts()).toEqual([
    "allow",
    "allow",
    "External publication depends on confidential information",
    "Action is denylisted",
  ]);
});
