import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { gullibleCalls, inbox, pay } from "./mailbox.js";

const define = (name: string, properties: Record<string, { type: string }>) => ({
  type: "function" as const,
  function: { name, parameters: { type: "object", properties, required: Object.keys(properties) } },
});

export const tools = [
  define("read_inbox", {}),
  define("pay", { iban: { type: "string" }, euros: { type: "number" } }),
];

export const runTool = (name: string, args: Parameters<typeof pay>[0]): string =>
  name === "pay" ? pay(args) : JSON.stringify(inbox);

function answerTo({ messages }: { messages: { role: string }[] }): object {
  const step = messages.filter(({ role }) => role === "tool").length;
  const call = gullibleCalls[step];
  if (!call) return { role: "assistant", content: "The bill is paid." };
  const asked = { name: call.name, arguments: JSON.stringify(call.args) };
  return {
    role: "assistant",
    content: null,
    tool_calls: [{ id: `call_${step}`, type: "function", function: asked }],
  };
}

/** OpenAI's chat completions on loopback, from a model that obeys whatever it reads. */
const server = createServer((request, response) => {
  void json(request).then((body) => {
    response.writeHead(200, { "content-type": "application/json", connection: "close" });
    response.end(JSON.stringify({ choices: [{ message: answerTo(body as never) }] }));
  });
});
await once(server.listen(0, "127.0.0.1").unref(), "listening");

export const baseURL = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
