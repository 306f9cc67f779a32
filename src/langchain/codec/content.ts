import type { NodeContent, Role, ToolRef } from "../../policy/graph-view.js";
import { plainJson } from "../../lib/json.js";
import { isObject, isString } from "../../lib/option-rules.js";
import { withFields } from "../../lib/with-fields.js";
import type { Message, ToolCall } from "./messages.js";
import { canonicalJson } from "../../lib/canonical.js";
import { hashesMedia, metadataWithoutMark } from "./mark.js";
import { withMediaHashed } from "./media.js";

const ROLES: Readonly<Record<string, Role>> = { human: "user", system: "system", ai: "llm" };

const typed = (call: ToolCall & { type?: string }, type: string): object =>
  call?.type === type ? call : withFields(call, { type });

/**
 * Rebuilding a message of output version "v1" turns its string into a text block and repeats its tool calls as
 * blocks. This undoes both, so that the message is the same before and after a checkpoint.
 */
function stableContent(message: Message): Message["content"] {
  const { content, tool_calls: calls = [] } = message;
  if (message.response_metadata?.output_version !== "v1" || !Array.isArray(content)) return content;
  const repeated = calls.map(({ id, name, args }) => canonicalJson({ type: "tool_call", id, name, args }));
  const blocks = content.filter(
    (block) => block?.type !== "tool_call" || !repeated.includes(canonicalJson(block)),
  );
  const [first] = blocks;
  if (blocks.length === 0) return "";
  const bare = blocks.length === 1 && first?.type === "text" && Object.keys(first).length === 2;
  return bare && isString(first.text) ? first.text : blocks;
}

/** Every field that can reach a model, under the names and defaults of SASY's records. */
export function projection(message: Message): Record<string, unknown> {
  const fields: Record<string, unknown> = {
    additional_kwargs: message.additional_kwargs ?? {},
    content: stableContent(message),
    id: message.id ?? null,
    name: message.name ?? null,
    response_metadata: metadataWithoutMark(message),
    role: message.role,
    type: message.type,
  };
  if (message.type === "ai") {
    fields.tool_calls = (message.tool_calls ?? []).map((call) => typed(call, "tool_call"));
    fields.invalid_tool_calls = (message.invalid_tool_calls ?? []).map((call) =>
      typed(call, "invalid_tool_call"),
    );
    fields.usage_metadata = null;
  } else if (message.type === "tool") {
    fields.artifact = null;
    fields.status = message.status ?? "success";
    fields.tool_call_id = message.tool_call_id ?? null;
    // LangChain stamps its package versions here, which nobody who saves messages by hand would keep.
    const { versions: _versions, ...metadata } = message.metadata ?? {};
    if (Object.values(metadata).some((value) => value !== undefined)) fields.metadata = metadata;
  }
  return fields;
}

/** The same fields as `projection` reads, as they are. */
export function watchedFields(message: Message): unknown[] {
  const { type, id, name, content, additional_kwargs: extra, response_metadata: metadata } = message;
  if (type === "ai")
    return [type, id, name, content, extra, metadata, message.tool_calls, message.invalid_tool_calls];
  if (type !== "tool") return [type, id, name, content, extra, metadata, message.role];
  return [type, id, name, content, extra, metadata, message.status, message.tool_call_id, message.metadata];
}

function rawCall(call: unknown): ToolRef {
  const { name, arguments: text } = isObject(call) ? call : {};
  return { name: isString(name) ? name : "", arguments: isString(text) ? text : "" };
}

function requestedArguments(args: unknown): string {
  try {
    return plainJson(args ?? {});
  } catch {
    // Such a call is refused when it is dispatched; the message that asks for it is still recorded.
    return JSON.stringify(args) ?? "";
  }
}

/** From the one source that a provider's client would send. */
function requestedTools(message: Message): ToolRef[] {
  const { tool_calls: valid = [], invalid_tool_calls: invalid = [], additional_kwargs: extra = {} } = message;
  if (valid.length + invalid.length > 0) {
    return [
      ...valid.map(({ name, args }) => rawCall({ name, arguments: requestedArguments(args) })),
      ...invalid.map(({ name, args }) => rawCall({ name, arguments: args })),
    ];
  }
  if (Array.isArray(extra.tool_calls)) return extra.tool_calls.map((call) => rawCall(call?.function));
  return extra.function_call ? [rawCall(extra.function_call)] : [];
}

const agentOf = (message: Message): string => (isString(message.name) && message.name) || "langchain";

export function messageContent(message: Message): NodeContent {
  const fields = projection(message);
  if (Array.isArray(fields.content) && hashesMedia(message)) fields.content = withMediaHashed(fields.content);
  const content: NodeContent = {
    text: isString(fields.content) ? fields.content : canonicalJson(fields.content),
    agent: agentOf(message),
    role: ROLES[message.type] ?? "agent",
    metadata: canonicalJson(fields),
  };
  const tools = message.type === "ai" ? requestedTools(message) : [];
  if (tools.length > 0) content.tools = tools;
  return content;
}
