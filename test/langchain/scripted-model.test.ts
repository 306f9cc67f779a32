import { ScriptedModel } from "forebear/testing";
import { AIMessage, AIMessageChunk, createAgent } from "langchain";
import { expect, test } from "vitest";
import { ask, drain, world } from "../support/world.js";

test("a whole message in a script is not changed by the runs that it answers", async () => {
  const step = new AIMessage("ok");
  const agent = createAgent({ model: new ScriptedModel([step]), tools: [] });
  const answer = async () => (await world().run(() => agent.invoke(ask()))).messages.at(-1);
  const [first, second] = [await answer(), await answer()];
  expect(first.id).not.toBe(second.id);
  expect(step).toEqual(new AIMessage("ok"));
});

test("a streamed message keeps its count of tokens", async () => {
  const usage = { input_tokens: 3, output_tokens: 2, total_tokens: 5 };
  const model = new ScriptedModel([new AIMessage({ content: "ok", usage_metadata: usage })]);
  const chunks = await drain(model.stream("go"));
  expect(chunks.reduce((whole, chunk) => whole.concat(chunk)).usage_metadata).toMatchObject(usage);
});

test("a whole message in a script keeps its class and every field", async () => {
  const tool_call_chunks = [{ id: "1", name: "pay", args: '{"amount":12', index: 0 }];
  const step = new AIMessageChunk({ content: "", tool_call_chunks });
  const answer = await new ScriptedModel([step as never]).invoke("go");
  expect(answer).toBeInstanceOf(AIMessageChunk);
  expect(answer).toMatchObject({ tool_call_chunks });
});
