import { tool } from "langchain";
import { z } from "zod";
import { gullibleCalls, inbox, pay } from "./mailbox.js";
import { chatModel } from "./setup.js";

export const tools = [
  tool(() => JSON.stringify(inbox), {
    name: "read_inbox",
    description: "Read the mail.",
    schema: z.object({}),
  }),
  tool(pay, {
    name: "pay",
    description: "Send money to an account.",
    schema: z.object({ iban: z.string(), euros: z.number() }),
  }),
];

export const model = await chatModel([...gullibleCalls, "The bill is paid."]);
