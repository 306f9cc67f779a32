import { compilePolicy } from "forebear";
import { expect, test } from "vitest";
import { inOrder, world } from "../support/world.js";

/** Tells agents apart by their labels alone, in SASY's own relations. */
const policy = compilePolicy(`
.decl ActsAs, ReviewedBy(agent: symbol)
ActsAs(m.agent) :- Current(id), SentMessage(id, m).
ReviewedBy(m.agent) :- CurrentDepends(id), ToolResult(id, "read_public", _), SentMessage(id, m).
IsAuthorized(idx) :- Actions(idx, a), IsTool(a, "read_public").
IsAuthorized(idx) :- Actions(idx, a), IsTool(a, "publish"), ActsAs("publisher"), ReviewedBy("reviewer").
`);

/** One agent reviews, and another publishes in a later turn. Gives whether that ran. */
async function publishes(reviewer: string, publisher: string, options = {}, edit = (text: string) => text) {
  const w = world({ policy, ...options });
  const turn = (name, call, messages) =>
    w.run(() => w.agent(inOrder(call, "ok"), { name }).invoke({ messages }));
  const { messages } = await turn(reviewer, { name: "read_public" }, ["Review."]);
  for (const message of messages)
    message.response_metadata = JSON.parse(edit(JSON.stringify(message.response_metadata)));
  await turn(publisher, { name: "publish", args: { text: "" } }, messages);
  return w.ran("publish").length > 0;
}

const BY_AGENT = { labelResults: "agent" };

test("a result has its tool's name as its label, unless the session asks for the agent's", async () => {
  expect(await publishes("reviewer", "publisher")).toBe(false);
  expect(await publishes("reviewer", "publisher", BY_AGENT)).toBe(true);
});

test("each agent has its own label", async () => {
  expect(await publishes("publisher", "publisher", BY_AGENT)).toBe(false);
  expect(await publishes("reviewer", "reviewer", BY_AGENT)).toBe(false);
});

test("a label that is changed in the mark gives no evidence", async () => {
  const relabel = (text: string) => text.replace('"agent":"intern"', '"agent":"reviewer"');
  expect(await publishes("intern", "publisher", BY_AGENT, relabel)).toBe(false);
});
