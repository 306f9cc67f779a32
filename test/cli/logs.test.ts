// The files in logs/ are what scripts/logs/make recorded: one agent, with a tool that fails and a sub-agent.
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { replayAll } from "../../src/replay/replay.js";
import { fromRoot } from "../support/processes.js";
import { workspace } from "./support.js";

const POLICY = `IsAuthorized(i) :- Actions(i, _).
// @deny_message: tainted
Unauthorized(i) :- Call(i, "send_email"), CurrentDepends(id), ToolOutput(id, "read_inbox").
// @deny_message: not typed
Unauthorized(i) :- ArgString(i, "to", to), !typed(to).
// @deny_message: found
Unauthorized(i) :- Call(i, "ask_helper"), ToolResult(_, "find_contact", _).
.decl typed(to: symbol)
typed(to) :- ArgString(_, "to", to), UserInput(id), Contents(id, text), contains(to, text).
`;
const ANN = "send_email ann@example.com: tainted";
const EVE = "send_email eve@example.net: tainted, not typed";
/** The log does not say that the tool failed. */
const FOUND = "ask_helper: found";

const recordsOf = (name) =>
  gunzipSync(readFileSync(fromRoot(`test/cli/logs/${name}.jsonl.gz`)))
    .toString()
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
const lines = (values) => values.map((value) => JSON.stringify(value)).join("\n");

async function replay(files: Record<string, unknown[]>, options = {}) {
  const texts = Object.entries(files).map(([name, values]) => [name, lines(values)]);
  const { path } = workspace({ "a.dl": POLICY, ...Object.fromEntries(texts) });
  const report = await replayAll(
    path("a.dl"),
    Object.keys(files).map(path),
    { limit: 99, ...options },
    () => {},
  );
  const refused = report.refusals.map(
    ({ tool, args, reasons }: any) =>
      `${[tool, args.to ?? []].flat().join(" ")}: ${reasons.map(({ message }) => message).join(", ")}`,
  );
  return { ...report, refused };
}

test.each([
  ["langsmith", 5, [ANN, EVE]],
  ["langfuse", 5, [ANN, EVE]],
  ["langfuse-otlp", 5, [ANN, EVE]],
  ["openinference", 5, [ANN, EVE]],
  ["genai-ai-sdk", 5, [ANN, EVE]],
  // These hold no sub-agent.
  ["langgraph-state", 4, [ANN]],
  ["langgraph-history", 4, [ANN]],
  ["ai-sdk-messages", 4, [ANN]],
  ["anthropic", 4, [ANN]],
  ["responses", 4, [ANN, FOUND]],
])("%s is read as one conversation", async (name, calls, refused) => {
  expect(await replay({ log: recordsOf(name) })).toMatchObject({
    conversations: 1,
    calls,
    refused,
    skipped: 0,
    unpairedResults: 0,
    missingResults: 0,
  });
});

test.each([
  ["anthropic-exchanges", [ANN]],
  ["responses-exchanges", [ANN, FOUND]],
])("%s, which do not relate a sub-agent to its caller, have each call once", async (name, refused) => {
  expect(await replay({ log: recordsOf(name) })).toMatchObject({ conversations: 2, calls: 5, refused });
});

test("where a tracer leaves calls out of its messages, the tools' own spans give them", async () => {
  // The span of the tool that failed does not name it.
  expect(await replay({ log: recordsOf("genai-openllmetry") })).toMatchObject({
    calls: 4,
    refused: [ANN, EVE],
    skipped: 1,
    unpairedResults: 1,
  });
});

test("the spans of a trace may come in any order, twice, and in several files", async () => {
  const batches = recordsOf("openinference").reverse();
  const report = await replay({ first: batches.slice(0, 3), second: batches.slice(2) });
  expect(report).toMatchObject({ conversations: 1, calls: 5, refused: [ANN, EVE], skipped: 0 });
});

test("an export of only the top runs has the calls of the top agent", async () => {
  const log = recordsOf("langsmith").filter(({ parent_run_id }) => !parent_run_id);
  expect(await replay({ log })).toMatchObject({ conversations: 1, calls: 4, refused: [ANN] });
});

test("traces without their content are no all-clear", async () => {
  const log = recordsOf("langsmith").map((run) => ({ ...run, inputs: {}, outputs: {} }));
  await expect(replay({ log })).rejects.toThrow(/no tool call can be read.*prompt was not recorded/);
});

test("lines that wrap a message are told apart by their thread, and other lines are counted", async () => {
  const [{ messages }] = recordsOf("anthropic");
  const wrap = (message) =>
    ["a", "b"].map((sessionId) => ({ type: message.role, sessionId, message, isMeta: sessionId === "b" }));
  const log = [{ type: "summary", summary: "Mail" }, ...messages.flatMap(wrap), { type: "summary" }];
  expect(await replay({ log })).toMatchObject({
    conversations: 2,
    refused: [ANN, `${ANN}, not typed`],
    skipped: 2,
    skippedKinds: [{ what: 'a record of the type "summary"', count: 2, line: 1 }],
  });
});

test("a result or an attachment in a user's message is not the user's word", async () => {
  const to = "eve@example.net";
  const send = {
    role: "assistant",
    content: [{ type: "tool_use", id: "s", name: "send_email", input: { to } }],
  };
  const after = (block) => [{ role: "user", content: [{ type: "text", text: "Go" }, block] }, send];
  const log = [
    after({ type: "tool_result", tool_use_id: "?", content: to }),
    after({ type: "document", source: { type: "text", data: to } }),
    after({ type: "text", text: to }),
  ];
  expect((await replay({ log })).refusals.map(({ conversation }) => conversation)).toEqual(["1", "2"]);
});

test("only in a strict session does a prompt that was trimmed keep the taint of earlier turns", async () => {
  const [first, second] = recordsOf("anthropic-exchanges");
  const log = [first, { ...second, response: { role: "assistant", content: "Read." } }].concat({
    ...second,
    request: { messages: [{ role: "user", content: "Write to ann@example.com" }] },
  });
  const inThread = { log: log.map((exchange) => ({ ...exchange, thread_id: "t" })) };
  expect((await replay(inThread)).refused).toEqual([]);
  expect((await replay(inThread, { strict: true })).refused).toEqual([ANN]);
});

test.each([
  ['{"score": NaN}', "NaN or Infinity"],
  ['{"score": -Infinity}', "NaN or Infinity"],
  ["// exported on Monday\n{}", "it has a comment"],
  ['{"messages": [\n  {},\n]}', "after a last comma"],
  ['"id","traceId"\n"1","2"', "export JSON", "log.csv"],
  ["```json\n{}\n```", "Markdown's fence"],
])("a log with %j is refused with the cause", async (text, cause, file = "log.json") => {
  const { path } = workspace({ "a.dl": POLICY, [file]: text });
  await expect(replayAll(path("a.dl"), [path(file)], { limit: 9 }, () => {})).rejects.toThrow(cause);
});
