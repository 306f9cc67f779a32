import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

/**
 * OpenAI's chat completions and responses on loopback. `reply` gets each request's body, and gives a text or a
 * call; a call's `raw` arguments and `finish` reason are sent as they are.
 */
export async function mockOpenAi(reply: (body: any) => any) {
  const requests: any[] = [];
  async function respond(request, response) {
    const body: any = await json(request);
    requests.push(body);
    await sleep(1);
    const answer = reply(body);
    const id = `id_${requests.length}_${Math.random().toString(36).slice(2)}`;
    const text = typeof answer === "string" ? answer : null;
    const call = text === null && {
      name: answer.name,
      arguments: answer.raw ?? JSON.stringify(answer.args ?? {}),
    };
    const finish_reason = answer.finish ?? (call ? "tool_calls" : "stop");
    const message = {
      role: "assistant",
      content: text,
      ...(call && { tool_calls: [{ index: 0, id, type: "function", function: call }] }),
    };
    response.setHeader("content-type", body.stream ? "text/event-stream" : "application/json");
    if (request.url.endsWith("/responses")) {
      const said = {
        type: "message",
        id,
        role: "assistant",
        content: [{ type: "output_text", text, annotations: [] }],
      };
      const output = [call ? { type: "function_call", id, call_id: id, ...call } : said];
      return response.end(
        JSON.stringify({ id, object: "response", status: "completed", model: body.model, output }),
      );
    }
    const event = (choice) => JSON.stringify({ id, model: body.model, choices: [{ index: 0, ...choice }] });
    if (!body.stream) return response.end(event({ message, finish_reason }));
    return response.end(
      `data: ${event({ delta: message })}\n\ndata: ${event({ delta: {}, finish_reason })}\n\ndata: [DONE]\n\n`,
    );
  }
  const server = createServer((request, response) => void respond(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    requests,
    baseURL: `http://127.0.0.1:${(server.address() as any).port}/v1`,
    close: () => (server.closeAllConnections(), server.close()),
  };
}

/** How many tool results a request holds, in either API. */
export const resultsIn = ({ messages, input }: any) =>
  (messages ?? input).filter(({ role, type }) => role === "tool" || type === "function_call_output").length;
