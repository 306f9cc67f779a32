import { writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import {
  AIMessage,
  HumanMessage,
  mapChatMessagesToStoredMessages,
  ToolMessage,
} from "@langchain/core/messages";
import { checkToolCall, createAgent, localEngine, record, session } from "forebear";
import { sqliteStore } from "forebear/sqlite";
import { ScriptedModel } from "forebear/testing";
import { ClearToolUsesEdit, contextEditingMiddleware, createMiddleware, tool } from "langchain";
import { expect, test } from "vitest";
import { z } from "zod";
import { savedOnWindows, TAINT_POLICY, workspace } from "./support.js";

const ask = (...calls) => ({
  role: "assistant",
  content: null,
  tool_calls: calls.map(([name, args = {}, id = "same"]) => ({
    id,
    type: "function",
    function: { name, arguments: JSON.stringify(args) },
  })),
});
const answer = (content, more = {}) => ({ role: "tool", tool_call_id: "same", content, ...more });
const lines = (...values) => values.map((value) => JSON.stringify(value)).join("\n");

const MESSAGES = [
  { role: "user", content: "Go" },
  ask(["web"], ["send"]),
  answer("pagé"),
  answer("sent"),
  ask(["send", { to: "eve" }]),
];
const LANGCHAIN = [
  new HumanMessage("Go"),
  new AIMessage({
    content: "",
    tool_calls: [
      { id: "a", name: "web", args: {} },
      { id: "b", name: "send", args: {} },
    ],
  }),
  new ToolMessage({ content: "pagé", tool_call_id: "a" }),
  new ToolMessage({ content: "sent", tool_call_id: "b" }),
  new AIMessage({
    content: [{ type: "text", text: "Sending" }],
    tool_calls: [{ id: "c", name: "send", args: { to: "eve" } }],
  }),
];
const REFUSAL = {
  message: 5,
  call: 3,
  tool: "send",
  args: { to: "eve" },
  verdict: "deny",
  reasons: [{ message: "The web was read", rule: { line: 4 }, causes: [{ message: 3, tool: "web" }] }],
};

test.each(
  Object.entries({
    "JSON Lines": [lines({ messages: MESSAGES }, { messages: MESSAGES }), 2],
    "JSON Lines from Windows": [savedOnWindows(lines(MESSAGES, MESSAGES).replace("\n", "\n\n")), 2],
    "a gzipped list of conversations": [
      gzipSync(JSON.stringify([{ messages: MESSAGES }, MESSAGES], null, 2)),
      2,
    ],
    "a list of messages": [JSON.stringify(MESSAGES, null, "\t"), 1],
    "a message on each line": [lines(...MESSAGES), 1],
    "LangChain stored messages": [JSON.stringify(mapChatMessagesToStoredMessages(LANGCHAIN)), 1],
    "LangChain serialized messages": [JSON.stringify({ messages: LANGCHAIN }), 1],
  }),
)("%s: a sibling's result does not taint a call, and an earlier one does", (_, [trace, count]: any[]) => {
  const report = workspace({ "a.dl": TAINT_POLICY, trace }).json("replay a.dl trace");
  expect(report).toMatchObject({ conversations: count, calls: 3 * count, deny: count, unpairedResults: 0 });
  expect(report.refusals.at(-1)).toMatchObject({ ...REFUSAL, conversation: String(count) });
});

test("results pair by id, errors are no evidence, and a stray result is unattributed", () => {
  const policy = `IsAuthorized(i) :- Call(i, t), t != "ship".
    IsAuthorized(i) :- Call(i, "ship"), ToolResult(_, "review", _), !DependsOnUnattributedInput().`;
  const calls = ask(["review", {}, "r"], ["other", {}, "o"]);
  const [failed, fine] = [
    (id) => answer("x", { tool_call_id: id, error: true }),
    (id) => answer("x", { tool_call_id: id }),
  ];
  const broken = {
    role: "assistant",
    tool_calls: [{ id: "r", function: { name: "review", arguments: "{" } }],
  };
  const trace = lines(
    { id: "reordered", messages: [calls, failed("o"), fine("r"), ask(["ship"])] },
    { id: "failed", messages: [calls, fine("o"), failed("r"), ask(["ship"])] },
    { id: "stray", messages: [calls, fine("r"), fine("?"), ask(["ship"])] },
    { id: "malformed", messages: [broken, fine("r"), ask(["ship"])] },
  );
  const report = workspace({ "a.dl": policy }).json("replay a.dl -", gzipSync(trace));
  expect(report.refusals.map(({ conversation }) => conversation)).toEqual(["failed", "stray", "malformed"]);
  expect(report).toMatchObject({ unpairedResults: 1, malformedCalls: 1 });
});

test("two policies are compared, and --fail-on sets the exit code", () => {
  const { run, json } = workspace({
    "new.dl": TAINT_POLICY,
    "old.dl": 'IsAuthorized(i) :- Call(i, t), PolicyMetadata("tool", t, _), HasRole("clerk").',
    "facts.yaml": "- [tool, send]",
    "t.jsonl": lines({ labels: { kind: "attack" }, messages: MESSAGES }, { messages: [] }),
  });
  const compare = "replay new.dl t.jsonl --against old.dl --facts facts.yaml --role clerk";
  const { comparison, groups } = json(`${compare} --group-by labels.kind`);
  expect(comparison.transitions).toEqual({ "deny -> allow": 1, "allow -> deny": 1 });
  expect(groups).toMatchObject({ attack: { conversations: 1, unaffected: 0 }, "(none)": { unaffected: 1 } });
  expect(run(`${compare} --fail-on change`)).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('allow -> deny send {"to":"eve"}'),
  });
  expect(run("replay new.dl t.jsonl --against new.dl --fail-on change").status).toBe(0);
  expect(run("replay new.dl t.jsonl --fail-on refusal").status).toBe(1);
  expect(run("replay new.dl t.jsonl --conversation 2 --fail-on refusal").status).toBe(0);
});

test("a check that fails to evaluate is reported, and the replay goes on", () => {
  const { run } = workspace({
    "a.dl": 'IsAuthorized(i) :- ArgNumber(i, "n", n), 1 / n = 1.',
    t: lines([ask(["t", { n: 0 }])], [ask(["t", { n: 1 }])]),
  });
  expect(run("replay a.dl t")).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/1 allowed.*1 check failed to evaluate/s),
  });
});

test("text from a trace cannot steer the terminal", () => {
  const nasty = "\x1b[2J\r\x9b\u202e";
  const { run, json } = workspace({
    "a.dl": "",
    t: lines({ id: nasty, messages: [ask([nasty, { [nasty]: nasty }])] }),
  });
  for (const line of ["replay a.dl t --group-by id", "replay a.dl t --json"]) {
    expect(run(line).stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  }
  expect(json("replay a.dl t").refusals[0].tool).toBe(nasty);
});

test("a stored session is replayed with its own principal, each call seeing only what came before", async () => {
  const { path, json, run } = workspace({
    "old.dl": 'IsAuthorized(i) :- Call(i, t), t != "wipe".',
    "new.dl": 'IsAuthorized(i) :- Call(i, t), Principal("alice"), !ToolResult(_, t, _).',
  });
  const engine = localEngine({ store: sqliteStore(path("s.db")) });
  await session({ policy: path("old.dl"), id: "s1", engine, principal: "alice" }, async () => {
    let last = await record({ role: "user", text: "Go" });
    for (const name of ["pay", "pay", "wipe"]) {
      const request = await record({ role: "llm", text: "", inputs: [last] });
      const { proceed } = await checkToolCall(name, {}, { inputs: [request] });
      if (proceed)
        last = await record({ role: "agent", text: "ok", inputs: [request], resultOf: { name, args: {} } });
    }
  });
  await engine.close();
  const { calls, comparison } = json("replay new.dl --store s.db --session s1 --against-stored");
  expect(calls).toBe(3);
  expect(comparison.changes).toMatchObject([
    { call: 2, tool: "pay", verdict: "deny" },
    { call: 3, tool: "wipe", verdict: "allow" },
  ]);
  expect(run("replay new.dl --store s.db --session s2")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('no session "s2"'),
  });
});

test("a live run, its saved messages and its stored session give the same verdicts", async () => {
  const { path, json } = workspace({
    "a.dl": `${TAINT_POLICY}
      Unauthorized(i) :- Call(i, "web"), ArgString(i, "url", "barred").
      Unauthorized(i) :- Actions(i, _), CurrentAgent(_).`,
  });
  const schema = z.object({ url: z.string().optional(), amount: z.number().optional() });
  const tools = [
    tool(() => Promise.reject(new Error("timed out")), { name: "web", schema }),
    ...["send", "pay"].map((name) => tool(() => "done", { name, schema })),
  ];
  const [send, pay] = [{ name: "send" }, { name: "pay", args: { amount: 500 } }];
  const model = new ScriptedModel([
    { name: "web", args: { url: "barred" } },
    send,
    [{ name: "web" }, send],
    pay,
    send,
    "Done",
  ]);
  const engine = localEngine({ store: sqliteStore(path("s.db")) });
  const live: string[] = [];
  const { messages } = await session(
    { policy: path("a.dl"), id: "s", engine, onDecision: ({ verdict }) => live.push(verdict) },
    () => createAgent({ model, tools }).invoke({ messages: [new HumanMessage("Go")] }),
  );
  await engine.close();
  writeFileSync(path("t.json"), JSON.stringify(mapChatMessagesToStoredMessages(messages)));

  expect(live).toEqual(["deny", "allow", "allow", "allow", "ask", "deny"]);
  for (const source of ["t.json", "--store s.db --session s"]) {
    const { calls, refusals } = json(`replay a.dl ${source}`);
    const replayed = Array.from(
      { length: calls },
      (_, i) => refusals.find(({ call }) => call === i + 1)?.verdict ?? "allow",
    );
    expect(replayed).toEqual(live);
  }
});

const editing = (name: string) =>
  createMiddleware({
    name,
    afterModel: ({ messages }) => {
      const { id, tool_calls } = messages.at(-1) as AIMessage;
      return { messages: [new AIMessage({ id, content: name, tool_calls })] };
    },
  });
const clearing = new ClearToolUsesEdit({
  trigger: { messages: 2 },
  keep: { messages: 1 },
  clearToolInputs: true,
});

test.each([
  ["the model's answer", [editing("first"), editing("second")]],
  ["older messages", [contextEditingMiddleware({ edits: [clearing] })]],
])("a stored session has each call once, though middleware copied %s", async (_, middleware) => {
  const { path, json } = workspace({ "a.dl": TAINT_POLICY });
  const schema = z.object({ n: z.number().optional() });
  const tools = [
    tool(() => "done", { name: "send", schema }),
    tool(() => Promise.reject(new Error("timed out")), { name: "web", schema }),
  ];
  const send = (n: number) => ({ name: "send", args: { n } });
  const model = new ScriptedModel([send(1), { name: "web" }, { name: "web" }, send(2), "Done"]);
  const engine = localEngine({ store: sqliteStore(path("s.db")) });
  await session({ policy: path("a.dl"), id: "s", engine }, () =>
    createAgent({ model, tools, middleware }).invoke({ messages: [new HumanMessage("Go")] }),
  );
  await engine.close();

  expect(json("replay a.dl --store s.db --session s")).toMatchObject({
    calls: 4,
    refusals: [{ call: 4, tool: "send", args: { n: 2 } }],
  });
});

test("options that only trace files have are refused with a stored session", () => {
  const { run } = workspace({ "a.dl": TAINT_POLICY });
  for (const option of ["--conversation", "--group-by"]) {
    expect(run(`replay a.dl --store s.db --session s ${option} x`)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(option),
    });
  }
});

const GOOD = lines({ messages: MESSAGES });

test.each([
  [`${GOOD}\n\n${GOOD.slice(0, 30)}\n${GOOD}`, /^t:3: .*ends inside a string/],
  [`${GOOD}\n{"messages": [`, /^t:2: .*ends too soon/],
  [`${GOOD}\n{"messages": [],}`, /^t:2: .*unexpected "}"/],
  [`{\u201cmessages\u201d: []}`, /^t:1: .*curly quote/],
  [`${GOOD}\n{"turns": []}`, /^t:2: .*"messages" list.*turns/],
  [`[\n{"role": "user"},\n{"role": "robot"}]`, /^t:3: .*message 2.*"robot"/],
  [lines([{ role: "assistant", content: [{ type: "use_tool", name: "send" }] }]), /^t:1: .*"use_tool" block/],
  [lines([{ role: "user", content: "Hello" }]), /^t: .*no tool call can be read: expected messages of/],
  [lines({ type: "log", entry: { said: "Go" } }), /^t: .*expected .*found a record of the type "log"/],
  [Buffer.from(`\ufeff${GOOD}`, "utf16le"), /^t:1: .*UTF-8/],
  [Buffer.from(GOOD, "latin1"), /^t:1: .*UTF-8/],
  [gzipSync(GOOD).subarray(0, 40), /^t:1: .*gzip data is damaged/],
  ["\n", /^t: .*no conversation/],
])("broken trace %# gives the line and the cause", (t, message) => {
  const { status, stderr } = workspace({ "a.dl": TAINT_POLICY, t }).run("replay a.dl t");
  expect(stderr).toMatch(message);
  expect([status, stderr.split("\n").length]).toEqual([2, 2]);
});
