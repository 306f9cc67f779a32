import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** What a provider answers, in no provider's format. */
export interface Answer {
  text?: string;
  /** `raw` is the text of the arguments, which may be cut off. */
  calls?: { name: string; args?: unknown; raw?: string }[];
  /** Blocks or items in the provider's own format, which come before the rest. */
  native?: any[];
  /** Why it stopped, in the provider's own word, if not by the model's choice. */
  stop?: string;
}

const newId = (prefix: string): string => `${prefix}_${randomUUID().slice(0, 8)}`;
const pieces = (text: string): string[] => text.match(/[\s\S]{1,7}/gu) ?? [];
const callsOf = ({ calls = [] }: Answer) =>
  calls.map(({ name, args = {}, raw = JSON.stringify(args) }) => ({ id: newId("call"), name, raw }));

function parsed(raw: string): unknown {
  try {
    return JSON.parse(raw);
  } catch {
    return {};
  }
}

/** Each gives the whole response, and the same as the events of a stream. */
const FORMATS: Record<string, (answer: Answer, model: string) => [whole: any, events: any[]]> = {
  "/v1/chat/completions"(answer, model) {
    const calls = callsOf(answer);
    const finish_reason = answer.stop ?? (calls.length > 0 ? "tool_calls" : "stop");
    const head = { id: newId("chatcmpl"), model };
    const form = ({ id, name }, text) => ({ id, type: "function", function: { name, arguments: text } });
    const message = { role: "assistant", content: answer.text ?? null };
    const tool_calls = calls.length > 0 ? calls.map((call) => form(call, call.raw)) : undefined;
    const deltas = [
      { role: "assistant", content: "" },
      ...pieces(answer.text ?? "").map((content) => ({ content })),
      ...calls.flatMap((call, index) => [
        { tool_calls: [{ index, ...form(call, "") }] },
        ...pieces(call.raw).map((text) => ({ tool_calls: [{ index, function: { arguments: text } }] })),
      ]),
    ];
    const choices = [...deltas.map((delta) => ({ delta })), { delta: {}, finish_reason }];
    return [
      { ...head, choices: [{ index: 0, message: { ...message, tool_calls }, finish_reason }] },
      choices.map((choice) => ({ ...head, choices: [{ index: 0, ...choice }] })),
    ];
  },

  "/v1/responses"(answer, model) {
    const content = [{ type: "output_text", text: answer.text, annotations: [] }];
    const output = [
      ...(answer.native ?? []),
      ...(answer.text ? [{ type: "message", id: newId("msg"), role: "assistant", content }] : []),
      ...callsOf(answer).map(({ id, name, raw }) => ({
        type: "function_call",
        id: newId("fc"),
        call_id: id,
        name,
        arguments: raw,
      })),
    ];
    const status = answer.stop ? "incomplete" : "completed";
    const incomplete_details = answer.stop ? { reason: answer.stop } : null;
    const response = { id: newId("resp"), object: "response", model, status, incomplete_details, output };
    const items = output.flatMap((item, output_index) => {
      const isCall = item.type === "function_call";
      const type = `response.${isCall ? "function_call_arguments" : "output_text"}.delta`;
      const text = isCall ? item.arguments : item.type === "message" ? answer.text : "";
      return [
        {
          type: "response.output_item.added",
          output_index,
          item: isCall ? { ...item, arguments: "" } : item,
        },
        ...pieces(text).map((delta) => ({ type, output_index, content_index: 0, delta })),
        { type: "response.output_item.done", output_index, item },
      ];
    });
    const created = {
      type: "response.created",
      response: { ...response, status: "in_progress", output: [] },
    };
    return [response, [created, ...items, { type: `response.${status}`, response }]];
  },

  "/v1/messages"(answer, model) {
    const calls = callsOf(answer);
    const blocks = [
      ...(answer.native ?? []).map((block) => ({ block, start: block, deltas: [] })),
      ...(answer.text ? [answer.text] : []).map((text) => ({
        block: { type: "text", text },
        start: { type: "text", text: "" },
        deltas: pieces(text).map((piece) => ({ type: "text_delta", text: piece })),
      })),
      ...calls.map(({ id, name, raw }) => ({
        block: { type: "tool_use", id, name, input: parsed(raw) },
        start: { type: "tool_use", id, name, input: {} },
        deltas: pieces(raw).map((partial_json) => ({ type: "input_json_delta", partial_json })),
      })),
    ];
    const stop_reason = answer.stop ?? (calls.length > 0 ? "tool_use" : "end_turn");
    const web_search_requests = blocks.filter(({ block }) => block.name === "web_search").length;
    const usage = { input_tokens: 1, output_tokens: 1, server_tool_use: { web_search_requests } };
    const message = { id: newId("msg"), type: "message", role: "assistant", model, usage };
    const events = [
      { type: "message_start", message: { ...message, content: [], stop_reason: null } },
      ...blocks.flatMap(({ start, deltas }, index) => [
        { type: "content_block_start", index, content_block: start },
        ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
        { type: "content_block_stop", index },
      ]),
      { type: "message_delta", delta: { stop_reason }, usage },
      { type: "message_stop" },
    ];
    return [{ ...message, content: blocks.map(({ block }) => block), stop_reason }, events];
  },
};

/** What the real services reject in a conversation. */
function faultIn(path: string, { messages, input }: any): string | undefined {
  const turns: any[] = messages ?? input;
  const parts = turns.flatMap((turn) => [turn, turn.content ?? [], turn.tool_calls ?? []].flat());
  const answered = parts.map(
    (part) => part.tool_call_id ?? part.tool_use_id ?? (part.output && part.call_id),
  );
  const open = parts.find(
    ({ type, id, call_id = id }) =>
      /^(function|function_call|tool_use)$/.test(type) && !answered.includes(call_id),
  );
  // LangChain sends a provider's own call back as a function call, with or without a session.
  if (open && open.name !== "tool_search") return `A call has no answer: ${JSON.stringify(open)}`;
  if (turns.some((turn) => turn.tool_calls?.length === 0)) return "tool_calls is empty";
  if (turns.some(({ type }, index) => type === "reasoning" && turns[index + 1]?.role === "user"))
    return "A reasoning item lacks the item that followed it";
  const isEmpty = (part) => (part.role ? part.content.length === 0 : part.type === "text" && !part.text);
  return path === "/v1/messages" && parts.some(isEmpty) ? "A turn or a text block is empty" : undefined;
}

/** OpenAI's chat completions and responses, and Anthropic's messages, whole and streamed, on loopback. */
export async function mockProviders(reply: (body: any) => Answer | Promise<Answer>) {
  const requests: any[] = [];
  async function respond(request, response) {
    const path = new URL(request.url, "http://127.0.0.1").pathname;
    const body: any = await json(request);
    requests.push(body);
    const message = faultIn(path, body);
    response.setHeader("content-type", body.stream && !message ? "text/event-stream" : "application/json");
    if (message) return response.writeHead(400).end(JSON.stringify({ error: { message } }));
    const [whole, events] = FORMATS[path]!(await reply(body), body.model);
    if (!body.stream) return response.end(JSON.stringify(whole));
    for (const event of events)
      response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
    return response.end(path.endsWith("completions") ? "data: [DONE]\n\n" : "");
  }
  const server = createServer((request, response) => void respond(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    requests,
    url: `http://127.0.0.1:${(server.address() as any).port}`,
    close: () => (server.closeAllConnections(), server.close()),
  };
}
