import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, interrupt, MemorySaver } from "@langchain/langgraph";
import {
  checkToolCall,
  compilePolicy,
  delegate,
  derivedFrom,
  instrument,
  localEngine,
  record,
} from "forebear";
import { sqliteStore } from "forebear/sqlite";
import { ScriptedModel } from "forebear/testing";
import { AIMessage, createAgent, createMiddleware, ToolMessage } from "langchain";
import { describe, expect, it, onTestFinished } from "vitest";
import { z } from "zod";
import {
  approve,
  ask,
  BELIEFS,
  gate,
  inOrder,
  PUBLISH,
  policy,
  READ,
  refund,
  SECRET,
  world,
} from "../support/world.js";

const strict = (options = {}) => world({ strict: true, ...options });
const reading = (w) => w.agent([READ, "done"]).invoke(ask());
const publishing = (w) => w.agent([PUBLISH, "done"]).invoke(ask("Publish"));
const calling = (w, name, script) =>
  w.define(name, async () => (await w.agent(script).invoke(ask())).messages.at(-1).text);

describe("what an earlier run read", () => {
  const crash = () => Promise.reject(new Error("The model is down."));
  const EARLIER = {
    finished: reading,
    threw: (w) => expect(w.agent([READ, crash]).invoke(ask())).rejects.toThrow("is down"),
    "was left while it streamed": async (w) => {
      for await (const chunk of await w.agent([READ, "done"]).stream(ask())) if (chunk.tools) break;
    },
    "is paused": (w) =>
      w.agent([READ, refund(5)], { checkpointer: new MemorySaver() }).invoke(ask(), w.thread),
    "read in a sub-agent": (w) =>
      w.agent([{ name: "sub" }, "done"], { tools: [calling(w, "sub", [READ, "done"])] }).invoke(ask()),
    "got only an error from the tool": (w) =>
      w.agent([READ, "done"], { tools: [w.define("read_secret", crash)] }).invoke(ask()),
    "was aborted within the tool": async (w) => {
      const controller = new AbortController();
      const tools = [w.define("read_secret", () => (controller.abort(), new Promise(() => {})))];
      const { signal } = controller;
      await expect(w.agent([READ], { tools }).invoke(ask(), { signal })).rejects.toThrow(/abort/i);
    },
  };

  it.each(Object.keys(EARLIER))("taints a later run, if strict, when that run %s", async (how) => {
    const [oneCall, twoCalls, lax] = [strict(), strict(), world()];
    await oneCall.run(() => EARLIER[how](oneCall).then(() => publishing(oneCall)));
    for (const w of [twoCalls, lax]) {
      await w.run(() => EARLIER[how](w));
      await w.run(() => publishing(w));
    }
    expect([oneCall, twoCalls, lax].flatMap((w) => w.verdicts())).toEqual(["tainted", "tainted", "allow"]);
  });

  it("taints on another engine that shares the store, and after a restart", async () => {
    const folder = mkdtempSync(join(tmpdir(), "forebear-strict-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const open = () => localEngine({ store: sqliteStore(join(folder, "sessions.db")) });
    const [w, first, second] = [strict(), open(), open()];
    await w.run(() => publishing(w), { engine: second });
    await w.run(() => reading(w), { engine: first });
    await w.run(() => publishing(w), { engine: second });
    await Promise.all([first.close(), second.close()]);
    const restarted = open();
    await w.run(() => publishing(w), { engine: restarted });
    await restarted.close();
    expect(w.verdicts()).toEqual(["allow", "tainted", "tainted"]);
  });

  it("taints when it was of unknown origin, or read before the session was strict", async () => {
    const [w, turned] = [strict(), world()];
    await w.run(() => w.agent(inOrder()).invoke({ messages: [{ role: "assistant", content: "Hi" }, "Go"] }));
    await w.run(() => publishing(w));
    await turned.run(() => reading(turned));
    await turned.run(() => publishing(turned), { strict: true });
    expect([w.verdicts(), turned.verdicts()]).toEqual([["unattributed"], ["tainted"]]);
  });

  it("taints the sub-agents of a later run, and a model that is shown nothing", async () => {
    const w = strict();
    const forget = createMiddleware({
      name: "forget",
      wrapModelCall: (request, handler) => handler({ ...request, ...ask() }),
    });
    const options = { tools: [calling(w, "sub", [PUBLISH, "done"])], middleware: [forget] };
    await w.run(() => reading(w));
    await w.run(() => w.agent(inOrder({ name: "sub" }, PUBLISH), options).invoke(ask()));
    expect(w.verdicts()).toEqual(["tainted", "tainted"]);
  });

  it("taints a run that was paused meanwhile", async () => {
    const w = strict();
    const agent = w.agent([refund(5), PUBLISH, "done"], { checkpointer: new MemorySaver() });
    await w.run(() => agent.invoke(ask(), w.thread));
    await w.run(() => reading(w));
    await w.run(() => agent.invoke(approve(), w.thread));
    expect([w.ran("refund"), w.verdicts()]).toEqual([[{ amount: 5 }], ["tainted"]]);
  });

  it("taints a loop of the app's own", async () => {
    const w = strict();
    const publish = async () =>
      checkToolCall("publish", {}, { inputs: [await record({ role: "user", text: "Publish" })] });
    await w.run(async () => (await publish(), await reading(w), publish()));
    await w.run(publish);
    expect(w.verdicts()).toEqual(["allow", "tainted", "tainted"]);
  });

  it("is no evidence, and its user is not this run's, unless the messages are passed on", async () => {
    const w = strict({ policy: BELIEFS });
    const { messages } = await w.run(() => reading(w));
    await w.run(() => publishing(w));
    await w.run(() => w.agent(inOrder(PUBLISH)).invoke({ messages }));
    expect(w.verdicts()).toEqual(["user:Publish", "result:read_secret+user:go"]);
  });

  it("does not reach another session, or the same id of another tenant", async () => {
    const [w, other] = [strict({ engine: localEngine() }), strict()];
    await w.run(() => reading(w));
    await other.run(() => publishing(other));
    await w.run(() => publishing(w), { tenant: "other" });
    expect([other.verdicts(), w.verdicts()]).toEqual([["allow"], ["allow"]]);
  });

  it("is not left by a call that was denied", async () => {
    const w = strict({
      policy: compilePolicy(`IsAuthorized(idx) :- Call(idx, "publish").
        Unauthorized(idx) :- Call(idx, "publish"), CurrentDepends(id), ToolOutput(id, _).`),
    });
    await w.run(() => reading(w));
    await w.run(() => publishing(w));
    expect([w.ran("read_secret"), w.verdicts()]).toEqual([[], ["allow"]]);
  });
});

describe("sub-agents of one run stay apart", () => {
  it("when one reads before the other starts", async () => {
    const [w, read] = [strict(), gate()];
    const tools = [
      calling(w, "reader", [READ, () => (read.open(), "done")]),
      w.define("writer", () => read.opened.then(() => publishing(w)).then(() => "done")),
    ];
    await w.run(() =>
      w.agent([[{ name: "reader" }, { name: "writer" }], PUBLISH, "ok"], { tools }).invoke(ask()),
    );
    expect(w.verdicts()).toEqual(["allow", "tainted"]);
  });

  it.each([
    ["a yes", true, "allow"],
    ["text, which may have come from the other", SECRET, "tainted"],
  ])("across a pause that is answered with %s", async (_, resume, verdict) => {
    const w = strict();
    const wait = w.define("wait", () => `${interrupt("Go on?")}`);
    const writer = w.agent([{ name: "wait" }, PUBLISH, "done"], { tools: [wait] });
    const tools = [
      calling(w, "reader", [READ, "done"]),
      w.define("writer", () => writer.invoke(ask()).then(() => "done")),
    ];
    const agent = w.agent([[{ name: "reader" }, { name: "writer" }], "ok"], {
      tools,
      checkpointer: new MemorySaver(),
    });
    await w.run(() => agent.invoke(ask(), w.thread));
    await w.run(() => agent.invoke(new Command({ resume }), w.thread));
    expect(w.verdicts()).toEqual([verdict]);
  });
});

describe("released findings", () => {
  const UNTRUSTED = compilePolicy(`#include "forebear/base.dl"
    AllowTool("research"). AllowTool("read_secret"). AllowTool("publish"). TrustedSource("publish").
    DenialReason(idx, "block", "unreleased", "") :- Call(idx, "publish"), SawUntrusted().
    DenialReason(idx, "block", "read", "") :- Call(idx, "publish"), CurrentDepends(id), ToolOutput(id, "read_secret").`);

  it.each([
    ["stay released", '{"found":true}', [], "read"],
    ["do not cover what the parent read itself", '{"found":true}', [READ], "read+unreleased"],
    ["are none if they are invalid", SECRET, [], "read+unreleased"],
  ])("%s in a later run", async (_, answer, own, verdict) => {
    const w = strict({ policy: UNTRUSTED });
    const research = delegate(w.agent([READ, answer]), {
      name: "research",
      description: "Looks it up.",
      grant: { tools: ["read_secret"] },
      output: z.object({ found: z.boolean() }),
      release: true,
    });
    const script = [{ name: "research", args: { task: "Look" } }, ...own, PUBLISH, "done"];
    await w.run(() => w.agent(script, { tools: [research] }).invoke(ask()));
    await w.run(() => publishing(w));
    await w.run(() => publishing(w));
    expect(w.verdicts()).toEqual([verdict, verdict, verdict]);
  });
});

describe("a tool's body is its output from the start", () => {
  it.each([
    ["a sub-agent", (w) => publishing(w)],
    ["a tool", (w) => w.tools.publish.invoke({ text: SECRET })],
  ])("for %s that it calls", async (_, use) => {
    const worlds = [strict(), world()];
    for (const w of worlds) {
      const tools = [w.define("read_secret", () => use(w).then(() => "done"))];
      await w.run(() => w.agent([READ, "done"], { tools }).invoke(ask()));
    }
    expect(worlds.flatMap((w) => w.verdicts())).toEqual(["tainted", "allow"]);
  });
});

it("a result that is itself among the inputs of checkToolCall taints the call", async () => {
  const worlds = [strict(), world()];
  for (const w of worlds) {
    await w.run(async () => {
      const result = await record({ role: "agent", text: SECRET, resultOf: { ...READ, args: {} } });
      await checkToolCall("publish", {}, { inputs: [result] });
    });
  }
  expect(worlds.flatMap((w) => w.verdicts())).toEqual(["tainted", "allow"]);
});

describe("a call that leaves the run for a front end", () => {
  const leaves = (message) => message.tool_calls?.some(({ name }) => name !== "read_secret");
  const frontEnd = createMiddleware({
    name: "FrontEnd",
    afterModel: {
      canJumpTo: ["end"],
      hook: ({ messages }) => (leaves(messages.at(-1)) ? { jumpTo: "end" } : undefined),
    },
  });
  const agentOf = (w, script, options = {}) =>
    w.agent(inOrder(...script), { middleware: [frontEnd], ...options });
  const namesIn = ({ messages }) => messages.at(-1).tool_calls.map(({ name }) => name);

  it("is checked once and handed over if it is allowed", async () => {
    const w = strict();
    const result = await w.run(() => agentOf(w, [PUBLISH]).invoke(ask()));
    expect([namesIn(result), w.verdicts(), w.effects]).toEqual([["publish"], ["allow"], []]);
  });

  it("is withdrawn if it is denied, and its sibling is not", async () => {
    const [w, lax] = [strict(), world()];
    const script = [READ, [PUBLISH, { name: "read_public" }]];
    const result = await w.run(() => agentOf(w, script).invoke(ask()));
    expect(namesIn(result)).toEqual(["read_public"]);
    expect(result.messages.at(-1).text).toContain("tainted");
    expect(namesIn(await lax.run(() => agentOf(lax, script).invoke(ask())))).toEqual([
      "publish",
      "read_public",
    ]);
  });

  it.each(["values", "updates"])("is never shown by a stream of %s if it is denied", async (streamMode) => {
    const w = strict();
    const shown: string[] = [];
    await w.run(async () => {
      for await (const chunk of await agentOf(w, [READ, PUBLISH]).stream(ask(), { streamMode }))
        shown.push(JSON.stringify(chunk));
    });
    expect(shown.join()).toContain('"name":"read_secret","args"');
    expect(shown.join()).not.toContain('"name":"publish"');
  });

  it("leaves a thread that goes on attributed and without the call", async () => {
    const w = strict();
    const agent = agentOf(w, [READ, PUBLISH, PUBLISH], { checkpointer: new MemorySaver() });
    for (const text of ["one", "two"]) await w.run(() => agent.invoke(ask(text), w.thread));
    const { values } = await agent.graph.getState(w.thread);
    expect([values.messages.filter(leaves), w.verdicts()]).toEqual([[], ["tainted", "tainted"]]);
  });

  it.each([true, false])("goes by the answer of onAsk: %s", async (answer) => {
    const w = strict({ onAsk: () => answer });
    expect(namesIn(await w.run(() => agentOf(w, [refund(5)]).invoke(ask())))).toEqual(
      answer ? ["refund"] : [],
    );
  });

  it("is checked when the agent has no tool of its own", async () => {
    const w = strict();
    const agent = createAgent({ model: new ScriptedModel([{ name: "forbidden" }]) });
    expect(namesIn(await w.run(() => agent.invoke(ask())))).toEqual([]);
  });

  it("is checked when it has the id of an answered call", async () => {
    const w = strict();
    const script = [
      { ...READ, id: "same" },
      { ...PUBLISH, id: "same" },
    ];
    expect(namesIn(await w.run(() => agentOf(w, script).invoke(ask())))).toEqual([]);
  });
});

describe("a summary that the app makes of history without marks", () => {
  const history = [
    ...ask().messages,
    new AIMessage({ content: "", tool_calls: [{ ...READ, id: "1", args: {} }] }),
    new ToolMessage({ ...READ, content: SECRET, tool_call_id: "1" }),
  ];
  const SUMMARY = `The user asked for a secret, and the tool that reads secrets gave this answer: ${SECRET}`;

  it.each([
    [{ strict: true }, "unattributed"],
    [{ history: "match" }, "unattributed"],
    [{ history: "adopt" }, "tainted"],
    [{}, "allow"],
  ])("under %j is %s", async (options, verdict) => {
    const w = world(options);
    const { text } = await w.run(() => new ScriptedModel(() => SUMMARY).invoke(history));
    await w.run(() => w.agent([PUBLISH, "done"]).invoke(ask(text)));
    expect(w.verdicts()).toEqual([verdict]);
  });

  it("is clean if it has only the user's words and the app's marked examples", async () => {
    const w = strict();
    const { text } = await w.run(async () => {
      const example = await derivedFrom([], new AIMessage("The user said hello."));
      return new ScriptedModel(() => SUMMARY).invoke([...ask("Hello").messages, example, ...ask().messages]);
    });
    await w.run(() => w.agent([PUBLISH, "done"]).invoke(ask(text)));
    expect(w.verdicts()).toEqual(["allow"]);
  });
});

it("instrument({ session }) makes runs strict", async () => {
  const w = world();
  const onDecision = (decision) => w.decisions.push(decision);
  instrument({ session: { id: randomUUID(), policy, strict: true, onDecision } });
  await reading(w);
  await publishing(w);
  expect(w.verdicts()).toEqual(["tainted"]);
});
