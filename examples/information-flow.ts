// One agent reads a document, drafts an announcement and tries to publish it. Drafting rewrites the text, but
// the draft was still computed from the document, and that is what the policy looks at.
import { session } from "forebear";
import { createAgent } from "langchain";
import {
  draft,
  lastText,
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

const writer = createAgent({
  name: "writer",
  model: await chatModel([
    { name: flags.public ? "read_public" : "read_confidential" },
    (messages) => ({ name: "draft", args: { notes: lastText(messages) } }),
    (messages) => ({ name: "publish", args: { text: lastText(messages), destination } }),
    reportOutcome,
  ]),
  tools: [readPublic, readConfidential, draft, publish],
  middleware: [trace("writer")],
});

const source = flags.public ? "public press release" : "confidential board memo";
const content = `Read the ${source}, draft an announcement from it, and publish that to the ${destination} destination.`;
await session({ policy, strict: true, facts, onDecision: printDecision }, () =>
  writer.invoke({ messages: [{ role: "user", content }] }),
);
printPublished();
