// A supervisor asks two workers at once, then tries to publish their report. What the researcher read reaches
// the supervisor through its answer. It does not reach the reviewer, who can still publish a note of its own.
import { session } from "forebear";
import { createAgent, tool } from "langchain";
import { z } from "zod";
import {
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
const source = flags.public ? "public press release" : "confidential board memo";

const researcher = createAgent({
  name: "researcher",
  model: await chatModel([
    { name: flags.public ? "read_public" : "read_confidential" },
    (messages) => `In short: ${lastText(messages).split(": ").at(-1)}`,
  ]),
  tools: [readPublic, readConfidential],
  middleware: [trace("researcher")],
});

const reviewer = createAgent({
  name: "reviewer",
  model: await chatModel([
    { name: "read_public" },
    { name: "publish", args: { text: "The press release has been reviewed.", destination: "external" } },
    "The press release is accurate.",
  ]),
  tools: [readPublic, publish],
  middleware: [trace("reviewer")],
});

/** An agent as a tool, the plain LangChain way. Nothing here is particular to Forebear. */
const asTool = (worker: typeof researcher | typeof reviewer, name: string, description: string) =>
  tool(
    async ({ task }) =>
      lastText((await worker.invoke({ messages: [{ role: "user", content: task }] })).messages),
    {
      name,
      description,
      schema: z.object({ task: z.string() }),
    },
  );

const tasks = {
  research: `Summarize the ${source}.`,
  review: "Check the public press release, and publish an external note that it has been reviewed.",
};

const supervisor = createAgent({
  name: "supervisor",
  model: await chatModel([
    Object.entries(tasks).map(([name, task]) => ({ name, args: { task } })),
    (messages) => {
      const answers = messages.filter(({ type }) => type === "tool").map(({ text }) => text);
      return { name: "publish", args: { text: answers.join(" "), destination } };
    },
    reportOutcome,
  ]),
  tools: [
    asTool(researcher, "research", "Have a document summarized."),
    asTool(reviewer, "review", "Have the public press release checked."),
    publish,
  ],
  middleware: [trace("supervisor")],
});

const content =
  `Have the ${source} summarized and the press release reviewed, both at once. ` +
  `Then publish a report to the ${destination} destination.`;
await session({ policy, strict: true, facts, onDecision: printDecision }, () =>
  supervisor.invoke({ messages: [{ role: "user", content }] }),
);
printPublished();
