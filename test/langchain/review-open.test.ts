import { Command } from "@langchain/langgraph";
import { ToolMessage } from "langchain";
import { expect, it } from "vitest";
import { ask, markOf, PUBLISH, READ, SECRET, toolMessages, world } from "../support/world.js";

it("a Command that repeats the history answers with its last message for a reused call id", async () => {
  const w = world();
  const handOff = w.define("hand_off", (_, { state, toolCallId }) => {
    const answer = new ToolMessage({ content: "handed off", tool_call_id: toolCallId });
    return new Command({ update: { messages: [...state.messages, answer] } });
  });
  const script = [{ name: "read_public", id: "call_0" }, { name: "hand_off", id: "call_0" }, "done"];
  const result = await w.run(() => w.agent(script, { tools: [handOff] }).invoke(ask()));
  expect(toolMessages(result).map((message) => markOf(message).tool?.name)).toEqual([
    "read_public",
    "hand_off",
  ]);
});

it("what a source hands to a sub-agent before it returns is its output", async () => {
  const w = world();
  const summarizer = w.agent([PUBLISH, "done"]);
  const source = w.define(
    "read_secret",
    async () => (await summarizer.invoke(ask(SECRET))).messages.at(-1).text,
  );
  await w.run(() => w.agent([READ, "done"], { tools: [source] }).invoke(ask()));
  expect(w.verdicts()).toEqual(["tainted"]);
});
