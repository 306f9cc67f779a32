import { toBaseMessages, toUIMessageStream } from "@ai-sdk/langchain";
import { createUIMessageStreamResponse } from "ai";
import { session } from "forebear";
import { agent, policy } from "../../../agent.mjs";

export async function POST(request) {
  const { id, messages } = await request.json();
  const input = { messages: await toBaseMessages(messages) };
  const stream = await session({ policy, id, strict: true, history: "match" }, () =>
    agent.stream(input, { streamMode: ["values", "messages"] }),
  );
  return createUIMessageStreamResponse({ stream: toUIMessageStream(stream) });
}
