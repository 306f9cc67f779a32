// One server on loopback stands in for the model providers, LangSmith, Langfuse and an OpenTelemetry collector.
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";

/** What the model answers, in order: a call or a text. */
const SCRIPT = [
  { name: "read_inbox", args: {} },
  { name: "send_email", args: { to: "ann@example.com" } },
  "I sent Ann the summary.",
  { name: "find_contact", args: { name: "Eve" } },
  { name: "ask_helper", args: { task: "Write to eve@example.net" } },
  { name: "send_email", args: { to: "eve@example.net" } },
  "I wrote to Eve.",
  "All is done.",
];

/** Has LangSmith's client send plain JSON. The other SDKs ignore it. */
const INFO = { batch_ingest_config: { use_multipart_endpoint: false } };

const ANSWERS = {
  "/v1/chat/completions": (step, id) => ({
    id: `chatcmpl-${id}`,
    object: "chat.completion",
    model: "scripted",
    choices: [
      {
        index: 0,
        finish_reason: step.name ? "tool_calls" : "stop",
        message: {
          role: "assistant",
          content: step.name ? null : step,
          tool_calls: step.name && [
            {
              id: `call_${id}`,
              type: "function",
              function: { name: step.name, arguments: JSON.stringify(step.args) },
            },
          ],
        },
      },
    ],
  }),
  "/v1/responses": (step, id) => ({
    id: `resp_${id}`,
    object: "response",
    model: "scripted",
    output: [
      { type: "reasoning", id: `rs_${id}`, summary: [] },
      step.name
        ? {
            type: "function_call",
            call_id: `call_${id}`,
            name: step.name,
            arguments: JSON.stringify(step.args),
          }
        : { type: "message", role: "assistant", content: [{ type: "output_text", text: step }] },
    ],
  }),
  "/v1/messages": (step, id) => ({
    id: `msg_${id}`,
    type: "message",
    role: "assistant",
    model: "scripted",
    content: [
      { type: "text", text: step.name ? "One moment." : step },
      ...(step.name ? [{ type: "tool_use", id: `toolu_${id}`, name: step.name, input: step.args }] : []),
    ],
  }),
};

/** `received` gets the body of each request for the collector, and `exchanges` each one for the model. */
export async function startServer() {
  const received = [];
  const exchanges = [];
  const respond = async (request, response) => {
    const bytes = await buffer(request);
    const text = String(request.headers["content-encoding"] === "gzip" ? gunzipSync(bytes) : bytes);
    const answer = ANSWERS[request.url]?.(SCRIPT[exchanges.length], exchanges.length + 1);
    if (answer) exchanges.push({ request: JSON.parse(text), response: answer });
    else if (text) received.push(JSON.parse(text));
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(answer ?? INFO));
  };
  const server = createServer((request, response) => void respond(request, response));
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, received, exchanges };
}
