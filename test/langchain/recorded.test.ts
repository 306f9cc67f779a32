import { existsSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { compilePolicy } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { AIMessage, createAgent, ToolMessage, tool } from "langchain";
import { describe, expect, it } from "vitest";
import { markOf, world } from "../support/world.js";

const traces = new URL("../../../shared/traces/", import.meta.url);
const available = existsSync(traces);
if (!available) console.warn("Skipping the recorded tau conversations: there is no ../shared/traces.");

/** Observe mode lets every call run, and the reasons list what the policy sees in its ancestry. */
const policy = compilePolicy(`IsAuthorized(idx) :- Actions(idx, _).
  DenialReason(idx, "block", id, "") :- Actions(idx, _), CurrentDepends(id), ToolResult(id, _, _).
  DenialReason(idx, "block", "unattributed", "") :- Actions(idx, _), DependsOnUnattributedInput().`);

async function replay({ id, messages: [system, ...recorded] }) {
  const w = world({ policy, mode: "observe" });
  const answers = recorded.filter(({ role }) => role === "assistant");
  const results = recorded.filter(({ role }) => role === "tool");
  const model = new ScriptedModel(() => {
    const { content, tool_calls: calls = [] } = answers.shift() ?? {};
    const tool_calls = (calls ?? []).map((call) => ({
      id: call.id,
      name: call.function.name,
      args: JSON.parse(call.function.arguments),
    }));
    return new AIMessage({ content: content ?? "", tool_calls });
  });
  const unsent = [...results];
  const answer =
    (name) =>
    (_, { toolCall }) => {
      const [{ content, error }] = unsent.splice(
        unsent.findIndex((result) => result.name === name && result.tool_call_id === toolCall.id),
        1,
      );
      return error ? new ToolMessage({ content, name, status: "error", tool_call_id: toolCall.id }) : content;
    };
  const tools = [...new Set<string>(results.map(({ name }) => name))].map((name) =>
    tool(answer(name), { name, schema: { type: "object" } }),
  );
  const agent = createAgent({ model, tools, systemPrompt: system.content });

  let history: any[] = [];
  const inputs = recorded
    .filter(({ role }, index) => role === "user" || index === 0)
    .map((message) => (message.role === "user" ? [message] : []));
  for (const input of inputs) {
    const marks = history.map(markOf);
    const messages = [
      ...JSON.parse(JSON.stringify(history)),
      ...input.map(({ role, content }) => ({ role, content })),
    ];
    history = (await w.run(() => agent.invoke({ messages }, { recursionLimit: 500 }))).messages;
    expect(history.slice(0, marks.length).map(markOf), id).toEqual(marks);
  }

  const returned = history.filter(({ type }) => type === "tool");
  expect(
    returned.map(({ content }) => content),
    id,
  ).toEqual(results.map(({ content }) => content));
  const succeeded = new Set(returned.filter((_, index) => !results[index].error));
  expect(w.decisions, id).toHaveLength(results.length);
  for (const { inputs, reasons } of w.decisions) {
    const earlier = history.slice(
      0,
      history.findIndex((message) => markOf(message).node === inputs[0]),
    );
    const expected = earlier
      .filter((message) => succeeded.has(message))
      .map((message) => markOf(message).node);
    expect(reasons.map(({ message }) => message).sort(), id).toEqual(expected.sort());
  }
  expect(
    (await w.graph()).nodes.filter(({ content }) => content.text?.includes("s:provenance")),
    id,
  ).toEqual([]);
  return w.decisions.length;
}

describe.skipIf(!available)("recorded conversations, replayed turn by turn through JSON", () => {
  it.each([
    ["tau-airline", 775],
    ["tau2-retail", 833],
  ])(
    "%s: every mark verifies, and each call sees exactly the earlier successes",
    { timeout: 900_000 },
    async (name, calls) => {
      const lines = gunzipSync(readFileSync(new URL(`${name}.jsonl.gz`, traces)))
        .toString()
        .trim()
        .split("\n");
      let checked = 0;
      for (const line of lines) checked += await replay(JSON.parse(line));
      expect(checked).toBe(calls);
    },
  );
});
