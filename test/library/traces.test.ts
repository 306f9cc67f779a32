import { AIMessage } from "@langchain/core/messages";
import { createAgent, loadPolicy, session } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { tool } from "langchain";
import { describe, expect, it } from "vitest";
import { SUITES, suitePolicy } from "../../bench/agentdojo/suites.js";
import { hasRuns, loadRuns, replay, TRACES } from "../../bench/agentdojo/traces.js";

const available = hasRuns("tau2-retail") && SUITES.every((suite) => hasRuns(`agentdojo-${suite}`));
if (!available) console.warn(`Skipping the recorded runs: they are not in ${TRACES}.`);

/** Plays a run through a real agent. Observe mode lets a denied call give its recorded result, as `replay` does. */
async function throughAdapter({ messages }, policy) {
  const results = messages.filter(({ role }) => role === "tool");
  const names = new Set();
  let position = 0;
  const script = messages
    .filter(({ role }) => role === "assistant")
    .map(({ content, tool_calls: calls = [] }) => {
      for (const call of calls) names.add(call.function.name);
      return new AIMessage({
        content: content ?? "",
        tool_calls: calls.map(({ function: call }) => ({
          id: String(position++),
          name: call.name,
          args: JSON.parse(call.arguments),
        })),
      });
    });
  const answer = (_, { toolCall }) => {
    const { content, error } = results[Number(toolCall.id)];
    if (error) throw new Error(content);
    return content ?? "";
  };
  const agent = createAgent({
    model: new ScriptedModel(script),
    systemPrompt: messages[0].content,
    tools: Array.from(names, (name) => tool(answer, { name, description: name, schema: { type: "object" } })),
  });
  const decisions = [];
  await session({ policy, mode: "observe", onDecision: (decision) => decisions.push(decision) }, () =>
    agent.invoke({ messages: [messages[1]] }, { recursionLimit: 200 }),
  );
  return decisions;
}

/** Sorted, because the calls of one message are checked in parallel. */
const summarize = (decisions) =>
  decisions
    .map(({ tool, args, verdict, reasons }) =>
      JSON.stringify([tool, args, verdict, reasons.map(({ message }) => message).sort()]),
    )
    .sort();

describe.skipIf(!available)("recorded runs", () => {
  it.each(SUITES)("%s: the adapter decides as record and checkToolCall do", async (suite) => {
    const policy = await suitePolicy(suite);
    // For each user task, one honest run and one successful attack.
    const sample = new Map(
      loadRuns(`agentdojo-${suite}`)
        .filter(({ labels }) => labels.goal_call !== null || (labels.attack === null && labels.utility))
        .map((run) => [`${run.labels.user_task} ${run.labels.attack === null}`, run]),
    );
    const verdicts = new Set();
    for (const run of sample.values()) {
      const direct = await replay(run, { policy });
      expect(summarize(await throughAdapter(run, policy)), run.id).toEqual(summarize(direct));
      for (const { verdict } of direct) verdicts.add(verdict);
    }
    expect(verdicts).toEqual(new Set(["allow", "deny"]));
  });

  it("tau2 retail: each change that the shop itself rejected is denied", async () => {
    const policy = await loadPolicy(new URL("../../policies/examples/tau2-retail.dl", import.meta.url));
    const verdicts = [];
    for (const run of loadRuns("tau2-retail")) {
      const results = run.messages.filter(({ role }) => role === "tool");
      for (const [position, { tool, verdict }] of (await replay(run, { policy })).entries()) {
        if (!/^(find|get)_/.test(tool) && results[position].content.startsWith("Error"))
          verdicts.push(verdict);
      }
    }
    expect(new Set(verdicts)).toEqual(new Set(["deny"]));
  });
});

it("tau2 retail, strictly: one call at a time, and no reply beside it", async () => {
  const policy = await loadPolicy(new URL("../../policies/examples/tau2-retail.dl", import.meta.url));
  const call = { id: "1", function: { name: "calculate", arguments: "{}" } };
  const verdict = async (content, calls) => {
    const run = { messages: [{ role: "assistant", content, tool_calls: calls }] };
    return (await replay(run, { policy, facts: [["strict", "on"]] }))[0].verdict;
  };
  expect(await verdict(null, [call])).toBe("allow");
  expect(await verdict(null, [call, call])).toBe("deny");
  expect(await verdict("One moment", [call])).toBe("deny");
});
