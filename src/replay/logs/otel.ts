/** OpenTelemetry spans, with the attributes of the GenAI and OpenInference conventions or of Langfuse. */

import { isPlainObject } from "../../lib/json.js";
import { at, decoded, type Fields, firstAt, optionalText, textAt } from "./message.js";
import { type RawSpan, THREAD_KEYS } from "./span.js";

type Attributes = Map<string, unknown>;

const MODEL_KINDS = /^(llm|generation|chat|text_completion|generate_content|ai\.\w+\.do(generate|stream))$/i;
const TOOL_KINDS = /^(tool|execute_tool|ai\.toolCall)$/i;
const KIND_KEYS = [
  "openinference.span.kind",
  "langfuse.observation.type",
  "gen_ai.operation.name",
  "llm.request.type",
  "ai.operationId",
];
const ARGUMENT_KEYS = [
  "gen_ai.tool.call.arguments",
  "ai.toolCall.args",
  "langfuse.observation.input",
  "input.value",
];
const SESSION_KEYS = [
  "gen_ai.conversation.id",
  "session.id",
  "langfuse.session.id",
  ...THREAD_KEYS.flatMap((key) => [`metadata.${key}`, `langfuse.trace.metadata.${key}`]),
];

export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** Protobuf's own limit on nesting. */
const MAX_DEPTH = 100;

/** Undoes OTLP's typed values. */
function plainValue(typed: unknown, depth = 0): unknown {
  if (!isPlainObject(typed) || depth > MAX_DEPTH) return typed;
  const [type = "", inner] = Object.entries(typed)[0] ?? [];
  const items = listOf(at(inner, "values"));
  if (type === "arrayValue") return items.map((item) => plainValue(item, depth + 1));
  if (type === "kvlistValue")
    return Object.fromEntries(
      items.map((item) => [textAt(item, "key") ?? "", plainValue(at(item, "value"), depth + 1)]),
    );
  return /^(string|bool|int|double|bytes)Value$/.test(type) ? inner : typed;
}

/** By dotted name, from OTLP's or Jaeger's list, or from an object, which Phoenix nests. */
function readAttributes(given: unknown): Attributes {
  if (Array.isArray(given)) {
    const valueOf = (pair: unknown): unknown =>
      at(pair, "value.stringValue") ?? plainValue(at(pair, "value"));
    return new Map(given.map((pair) => [textAt(pair, "key") ?? "", valueOf(pair)]));
  }
  const attributes: Attributes = new Map(isPlainObject(given) ? Object.entries(given) : []);
  for (const [name, value] of attributes) {
    if (typeof value !== "object" || value === null || name.length > 200) continue;
    for (const [key, item] of Object.entries(value)) attributes.set(`${name}.${key}`, item);
  }
  return attributes;
}

/** The items of a list that was flattened into `PREFIX.0.x`, `PREFIX.1.x` and so on. */
function itemsUnder(attributes: Attributes, prefix: string): Attributes[] {
  const items = new Map<number, Attributes>();
  for (const [name, value] of attributes) {
    const [, index, rest] =
      (name.startsWith(prefix) && /^\.(\d+)\.(.+)$/.exec(name.slice(prefix.length))) || [];
    if (rest === undefined) continue;
    items.set(
      Number(index),
      (items.get(Number(index)) ?? new Map()).set(
        rest.replace(/^(message|tool_call|message_content)\./, ""),
        value,
      ),
    );
  }
  return [...items].sort(([first], [second]) => first - second).map(([, item]) => item);
}

/** OpenInference's messages, and those of the early GenAI conventions. */
function flattenedMessages(attributes: Attributes, prefix: string, role: string): Fields[] | undefined {
  const messages = itemsUnder(attributes, prefix).map((message) => ({
    role: message.get("role") ?? role,
    name: message.get("name"),
    tool_call_id: message.get("tool_call_id"),
    content:
      message.get("content") ?? itemsUnder(message, "contents").map((block) => Object.fromEntries(block)),
    tool_calls: itemsUnder(message, "tool_calls").map((call) => ({
      id: call.get("id"),
      name: call.get("function.name") ?? call.get("name"),
      arguments: call.get("function.arguments") ?? call.get("arguments"),
    })),
    function_call: message.get("function_call_name") && {
      name: message.get("function_call_name"),
      arguments: message.get("function_call_arguments_json"),
    },
  }));
  return messages.length > 0 ? messages : undefined;
}

/** A span's event or a log record, by which the GenAI conventions may give messages in place of attributes. */
interface Event {
  name: string;
  body: Fields;
}

function readEvent(event: unknown): Event {
  const attributes = readAttributes(at(event, "attributes"));
  const body = decoded(plainValue(at(event, "body")) ?? attributes.get("gen_ai.event.content"));
  return {
    name: textAt(event, "eventName", "name") ?? optionalText(attributes.get("event.name")) ?? "",
    body: { ...Object.fromEntries(attributes), ...(isPlainObject(body) && body) },
  };
}

function eventMessages(events: Event[], wanted: RegExp): Fields[] | undefined {
  const messages = events.flatMap(({ name, body }) => {
    const [match, role = "assistant"] = wanted.exec(name) ?? [];
    if (!match) return [];
    const message = decoded(body.message) ?? body;
    const {
      content,
      tool_calls: calls,
      id,
    } = isPlainObject(message) ? message : { content: message, tool_calls: [], id: undefined };
    return [
      {
        role,
        content: role === "tool" ? content : decoded(content),
        tool_calls: decoded(calls),
        tool_call_id: id,
      },
    ];
  });
  return messages.length > 0 ? messages : undefined;
}

/** Messages in parts, with the system prompt that the conventions keep apart. */
function promptOf(messages: unknown, system: unknown): unknown {
  return messages === undefined ? undefined : { messages: decoded(messages), system: decoded(system) };
}

function answerOfAiSdk(attributes: Attributes): Fields | undefined {
  const [content, calls] = [attributes.get("ai.response.text"), attributes.get("ai.response.toolCalls")];
  return (content ?? calls) === undefined
    ? undefined
    : { role: "assistant", content, toolCalls: decoded(calls) };
}

export const isOtelSpan = (value: unknown): value is Fields =>
  firstAt(value, "spanId", "span_id", "spanID", "context.span_id") !== undefined ||
  (at(value, "traceId") !== undefined && at(value, "attributes") !== undefined) ||
  (isPlainObject(value) && "context.span_id" in value);

/** `logs` are records that name this span. */
export function readOtelSpan(span: Fields, logs: unknown[] = []): RawSpan {
  const attributes = readAttributes(decoded(span.attributes ?? span.tags));
  // A table of spans has a column for each attribute.
  const columns = Object.entries(span).filter(
    ([name, value]) => name.startsWith("attributes.") && value !== null,
  );
  for (const [name, value] of readAttributes(Object.fromEntries(columns)))
    attributes.set(name.slice("attributes.".length), value);
  const events = [...listOf(span.events), ...logs].map(readEvent);
  for (const { name, body } of events) {
    if (name === "gen_ai.client.inference.operation.details")
      for (const [key, value] of Object.entries(body)) attributes.set(key, value);
  }
  const get = (name: string): unknown => attributes.get(name);
  const text = (...names: string[]): string | undefined => names.map(get).map(optionalText).find(Boolean);

  const kinds = [...KIND_KEYS.map((key) => text(key) ?? ""), textAt(span, "span_kind") ?? ""];
  const eventPrompt = eventMessages(events, /^gen_ai\.(system|user|assistant|tool)\.message$/);
  const flatPrompt = flattenedMessages(attributes, "gen_ai.prompt", "user");
  const hasPrompt = (get("gen_ai.input.messages") ?? eventPrompt ?? flatPrompt) !== undefined;
  const isModel = kinds.some((kind) => MODEL_KINDS.test(kind)) || (hasPrompt && kinds.every((kind) => !kind));
  const metadata = decoded(get("metadata"));
  const status = textAt(span, "status.code", "status.status_code", "status_code") ?? "";
  return {
    id:
      textAt(span, "spanId", "span_id", "spanID", "context.span_id", "id") ??
      optionalText(span["context.span_id"]),
    trace:
      textAt(span, "traceId", "trace_id", "traceID", "context.trace_id") ??
      optionalText(span["context.trace_id"]),
    parent:
      textAt(span, "parentSpanId", "parent_span_id", "parent_id", "parentId", "parentSpanContext.spanId") ??
      textAt(listOf(span.references)[0], "spanID"),
    thread: text(...SESSION_KEYS) ?? textAt(metadata, ...THREAD_KEYS),
    kind: kinds.some((kind) => TOOL_KINDS.test(kind)) ? "tool" : isModel ? "model" : "other",
    name: text("gen_ai.tool.name", "tool.name", "ai.toolCall.name") ?? textAt(span, "name", "operationName"),
    start: firstAt(span, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp"),
    // OpenInference's flattened messages come last: they lack ids and errors, and SDKs cut them at 128 attributes.
    inputs: [
      promptOf(get("gen_ai.input.messages"), get("gen_ai.system_instructions")),
      get("langfuse.observation.input"),
      get("ai.prompt.messages"),
      get("input.value"),
      eventPrompt,
      flatPrompt,
      flattenedMessages(attributes, "llm.input_messages", "user"),
      get("gen_ai.prompt"),
    ],
    outputs: [
      get("gen_ai.output.messages"),
      get("langfuse.observation.output"),
      answerOfAiSdk(attributes),
      get("output.value"),
      eventMessages(events, /^gen_ai\.choice$/),
      flattenedMessages(attributes, "gen_ai.completion", "assistant"),
      flattenedMessages(attributes, "llm.output_messages", "assistant"),
      get("gen_ai.completion"),
      get("gen_ai.tool.call.result"),
      get("ai.toolCall.result"),
      get("traceloop.entity.output"),
    ],
    args:
      ARGUMENT_KEYS.map(get).find(Boolean) ?? listOf(at(decoded(get("traceloop.entity.input")), "args"))[0],
    callId: text("gen_ai.tool.call.id", "tool_call.id", "ai.toolCall.id"),
    failed: /^2$|ERROR$/i.test(status) || text("langfuse.observation.level", "otel.status_code") === "ERROR",
    metadata,
  };
}

function itemsOfBatch(batch: unknown, resources: string[], scopes: string[], items: string[]): Fields[] {
  return listOf(firstAt(batch, ...resources))
    .flatMap((resource) => listOf(firstAt(resource, ...scopes)))
    .flatMap((scope) => listOf(firstAt(scope, ...items)))
    .filter(isPlainObject);
}

/** The spans of an OTLP request. Each span that its log records name is there too, with only what they say. */
export function readOtlp(batch: unknown): RawSpan[] | undefined {
  const spanKeys = ["resourceSpans", "resource_spans", "batches"];
  const logKeys = ["resourceLogs", "resource_logs"];
  if (firstAt(batch, ...spanKeys, ...logKeys) === undefined) return undefined;
  const logs = new Map<string | undefined, Fields[]>();
  for (const record of itemsOfBatch(
    batch,
    logKeys,
    ["scopeLogs", "scope_logs"],
    ["logRecords", "log_records"],
  )) {
    const id = textAt(record, "spanId", "span_id");
    if (!logs.has(id)) logs.set(id, []);
    logs.get(id)?.push(record);
  }
  return [
    ...itemsOfBatch(batch, spanKeys, ["scopeSpans", "scope_spans"], ["spans"]).map((span) =>
      readOtelSpan(span),
    ),
    ...[...logs].map(([spanId, records]) =>
      readOtelSpan(
        { spanId, traceId: textAt(records[0], "traceId", "trace_id"), startTime: records[0]?.timeUnixNano },
        records,
      ),
    ),
  ];
}
