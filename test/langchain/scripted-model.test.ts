import { ScriptedModel } from "forebear/testing";
import { AIMessage, createAgent } from "langchain";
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
