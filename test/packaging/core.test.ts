import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { fromRoot } from "../support/processes.js";

const AGENT = `
  import * as core from "forebear/core";
  import { ScriptedModel } from "forebear/testing";
  import { createAgent, tool } from "langchain";
  import { z } from "zod";
  const wipe = tool(() => (console.log("ran"), "ok"), { name: "wipe", schema: z.object({ disk: z.string() }) });
  const model = new ScriptedModel([{ name: "wipe", args: { disk: "a" } }, "done"]);
  const policy = core.compilePolicy('IsAuthorized(idx) :- Call(idx, "read").');
  const onDecision = ({ verdict }) => console.log(verdict);
  const invoke = () => createAgent({ model, tools: [wipe] }).invoke({ messages: "Go" });
  const run = () => core.session({ policy, onDecision }, invoke).catch(({ code }) => console.log(code));`;

/** The lines that a new process prints, which has the built package. */
async function printedBy(code: string, before = AGENT) {
  const args = ["--input-type=module", "-e", before + code];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: fromRoot("") });
  return stdout.trim().split("\n");
}

test("the core refuses a LangChain agent in a session until the main entry is loaded, and then checks it", async () => {
  const printed = await printedBy('await run(); await invoke(); await import("forebear"); await run();');
  expect(printed).toEqual(["unguarded_graph", "ran", "deny"]);
});

test.each([
  ["enforce", "unguarded_graph"],
  ["observe", "done"],
])("in %s mode, a graph whose LangChain is loaded only inside the session ends as %s", async (mode, end) => {
  const script = `
    import { compilePolicy, session } from "forebear/core";
    await session({ policy: compilePolicy(""), mode: "${mode}" }, async () => {
      const { createAgent, FakeToolCallingModel } = await import("langchain");
      await createAgent({ model: new FakeToolCallingModel() }).invoke({ messages: "Go" });
    }).then(() => console.log("done"), ({ code }) => console.log(code));`;
  expect(await printedBy(script, "")).toEqual([end]);
});

test("an app with an adapter of its own can say so, and the hooks' options name the main entry", async () => {
  const printed = await printedBy(`
    try { core.instrument({ requireSession: true }); } catch ({ message }) { console.log(message); }
    core.instrument({ langchain: false });
    await run();`);
  expect(printed).toEqual([expect.stringContaining('import it from "forebear"'), "ran"]);
});

test("both entries, imported or required, have one state", async () => {
  const printed = await printedBy(`
    const main = (await import("node:module")).createRequire(process.cwd() + "/")("forebear");
    console.log(Object.keys(core).filter((name) => core[name] !== main[name]));
    const engine = core.localEngine();
    core.configure({ engine });
    await main.session({ policy, onDecision }, async (session) => {
      console.log(session.engine === engine);
      await core.checkToolCall("read", {}, { inputs: [await main.record({ role: "user", text: "Read" })] });
    });`);
  expect(printed).toEqual(["[]", "true", "allow"]);
});

test("the core holds a policy against zod's schemas by itself", async () => {
  const printed = await printedBy(`
    const tools = { wipe: { does: "act", authority: { "disc?": "path" } } };
    await core.checkPolicy(core.definePolicy({ tools }), [wipe]).catch((error) => console.log(error.diagnostics[0].code));`);
  expect(printed).toEqual(["unknown_argument"]);
});
