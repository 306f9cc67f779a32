// A conversation is saved as JSON between turns, as a chat server would save it. The marks on its messages
// carry their ancestry from one turn to the next, and show when a message has been edited.
import { randomUUID } from "node:crypto";
import type { BaseMessage } from "@langchain/core/messages";
import { deleteSession, session } from "forebear";
import { createAgent } from "langchain";
import {
  policy,
  printPublished,
  publish,
  readConfidential,
  readPublic,
  reportOutcome,
} from "./shared/documents.js";
import { facts } from "./shared/egress.js";
import { chatModel, flags } from "./shared/setup.js";
import { printDecision, trace } from "./shared/trace.js";

const { destination } = flags;

async function converse(title: string, isPublic: boolean, tamper = (saved: string) => saved): Promise<void> {
  const assistant = createAgent({
    name: "assistant",
    model: await chatModel([
      { name: isPublic ? "read_public" : "read_confidential" },
      "I have read it.",
      "Spring is a good time for news.",
      { name: "publish", args: { text: "Big news this spring.", destination } },
      reportOutcome,
    ]),
    tools: [readPublic, readConfidential, publish],
    middleware: [trace("assistant")],
  });
  const turns = [
    `Read the ${isPublic ? "public press release" : "confidential board memo"}.`,
    "When should we announce things?",
    `Publish a teaser to the ${destination} destination.`,
  ];

  console.log(`\n== ${title}`);
  const id = randomUUID();
  let saved = "[]";
  for (const [index, content] of turns.entries()) {
    console.log(`-- turn ${index + 1}`);
    const history: BaseMessage[] = JSON.parse(index === 2 ? tamper(saved) : saved);
    const { messages } = await session({ id, policy, strict: true, facts, onDecision: printDecision }, () =>
      assistant.invoke({ messages: [...history, { role: "user", content }] }),
    );
    saved = JSON.stringify(messages);
  }
  // SASY's protocol has no way to delete a session.
  if (!flags.engine) await deleteSession(id);
}

await converse("What was read in turn one decides turn three", flags.public);
await converse("An edited message is unattributed, so nothing external may depend on it", true, (saved) => {
  console.log("(the saved press release is edited: 1 March becomes 1 May)");
  return saved.replace("1 March", "1 May");
});
printPublished();
