// `node chat.mjs URL TEXT...` talks to the route as useChat does, and prints the last answer.
import { randomUUID } from "node:crypto";
import { DefaultChatTransport, readUIMessageStream } from "ai";

const [api, ...turns] = process.argv.slice(2);
const transport = new DefaultChatTransport({ api });
const [chatId, messages] = [randomUUID(), []];
for (const text of turns) {
  messages.push({ id: randomUUID(), role: "user", parts: [{ type: "text", text }] });
  const stream = await transport.sendMessages({ chatId, messages, trigger: "submit-message" });
  let answer;
  for await (answer of readUIMessageStream({ stream, terminateOnError: true }));
  messages.push(answer);
}
console.log(messages.at(-1).parts.findLast(({ type }) => type === "text").text);
