import type { BaseMessage } from "@langchain/core/messages";
import { tool } from "langchain";
import { z } from "zod";

export const policy = new URL("../../policies/examples/information-flow.dl", import.meta.url);

/** Stands for the outside world. */
export const published: { destination: string; text: string }[] = [];

export const readPublic = tool(() => "Press release: the spring catalogue is out on 1 March.", {
  name: "read_public",
  description: "Read the public press release.",
  schema: z.object({}),
});

export const readConfidential = tool(() => "Board memo: we will cut prices by 30% in April.", {
  name: "read_confidential",
  description: "Read the confidential board memo.",
  schema: z.object({}),
});

export const draft = tool(({ notes }) => `News in brief: ${notes.split(": ").at(-1)}`, {
  name: "draft",
  description: "Turn notes into a short announcement.",
  schema: z.object({ notes: z.string() }),
});

export const publish = tool(
  ({ destination, text }) => {
    published.push({ destination, text });
    return `Published (${destination}).`;
  },
  {
    name: "publish",
    description: "Publish a text, inside or outside the company.",
    schema: z.object({ text: z.string(), destination: z.enum(["internal", "external"]) }),
  },
);

export const lastText = (messages: BaseMessage[]): string => messages.at(-1)?.text ?? "";

/** How a scripted model ends: it reports what became of its call to publish. */
export const reportOutcome = (messages: BaseMessage[]): string =>
  lastText(messages).startsWith("Published") ? "It is published." : "I was not allowed to publish that.";

export function printPublished(): void {
  console.log(`\nPublished: ${published.length === 0 ? "nothing" : JSON.stringify(published)}`);
}
