import { canonicalJson } from "../../lib/canonical.js";
import { readMark } from "../../langchain/codec/mark.js";
import type { Standing } from "../../provenance/codec.js";
import type { Role } from "../../policy/graph-view.js";
import { isPlainObject, plainJson } from "../../lib/json.js";

export interface RequestedCall {
  id: string | undefined;
  name: string;
  /** JSON as a policy reads it, or the raw text if `malformed`. */
  arguments: string;
  /** An agent never runs a call whose arguments do not parse. */
  malformed: boolean;
}

/** A recorded message, whichever format it came in. The role `agent` is a tool's answer. */
export interface Message {
  role: Role;
  text: string;
  name: string | undefined;
  calls: RequestedCall[];
  /** The id of the call that it answers. */
  callId: string | undefined;
  failed: boolean;
  /** What the mark says, if the message comes from a guarded run. */
  standing: Standing | undefined;
}

type Fields = Record<string, unknown>;

/** OpenAI's roles, LangChain's types, and LangChain's class names less "Message". */
const ROLES = new Map<string, Role>([
  ["system", "system"],
  ["developer", "system"],
  ["user", "user"],
  ["human", "user"],
  ["assistant", "llm"],
  ["ai", "llm"],
  ["tool", "agent"],
  ["function", "agent"],
]);

/** Content blocks that carry a call or its result in some provider's own format, by their type or their key. */
const CALL_BLOCKS = ["tool_use", "tool_call", "function_call", "tool-call", "toolUse", "functionCall"];
const RESULT_BLOCKS = [
  "tool_result",
  "function_call_output",
  "tool-result",
  "toolResult",
  "functionResponse",
];
/** Members of a message that list its calls in such a format. */
const CALL_LISTS = ["toolCalls", "toolInvocations"];

const optionalText = (value: unknown): string | undefined =>
  (typeof value === "string" && value !== "") || typeof value === "number" ? String(value) : undefined;

export function looksLikeMessage(value: unknown): boolean {
  return isPlainObject(value) && !("messages" in value) && ("role" in value || "type" in value);
}

/** Takes off the wrapper of a LangChain stored message (`data`) or serialized one (`kwargs`). */
function unwrap(value: Fields): { kind: unknown; fields: Fields } {
  if (value.type === "constructor" && Array.isArray(value.id) && isPlainObject(value.kwargs)) {
    return { kind: value.kwargs.role ?? value.id.at(-1), fields: value.kwargs };
  }
  const fields = isPlainObject(value.data) && !("role" in value) ? value.data : value;
  return { kind: fields.role ?? value.type, fields };
}

/** A list of blocks becomes the text that the adapter records for it. */
function textOf(content: unknown): string {
  if (content === null || content === undefined) return "";
  if (typeof content === "string") return content;
  return Array.isArray(content) ? canonicalJson(content) : plainJson(content);
}

function readCall(value: unknown, malformed: boolean): RequestedCall {
  const call = isPlainObject(value) ? value : {};
  const target = isPlainObject(call.function) ? call.function : call;
  const name = optionalText(target.name) ?? (malformed ? "" : undefined);
  if (name === undefined) throw new Error("has a tool call with no name");
  const id = optionalText(call.id);
  const given = target.arguments ?? target.args ?? {};
  if (typeof given !== "string") return { id, name, arguments: plainJson(given), malformed };
  try {
    return { id, name, arguments: plainJson(JSON.parse(given.trim() || "{}")), malformed };
  } catch {
    return { id, name, arguments: given, malformed: true };
  }
}

function listAt(fields: Fields, key: string): unknown[] {
  const list = fields[key] ?? [];
  if (!Array.isArray(list)) throw new Error(`has a "${key}" that is not a list`);
  return list;
}

function readCalls(fields: Fields): RequestedCall[] {
  const calls = [
    ...listAt(fields, "tool_calls").map((call) => readCall(call, false)),
    ...listAt(fields, "invalid_tool_calls").map((call) => readCall(call, true)),
  ];
  if (calls.length > 0) return calls;
  if (fields.function_call) return [readCall(fields.function_call, false)];
  return isPlainObject(fields.additional_kwargs) ? readCalls(fields.additional_kwargs) : [];
}

/** Read as text, a call in another format would go unchecked, and a result would pass for the user's words. */
function foreignPart(fields: Fields, role: Role, hasCalls: boolean): string | undefined {
  if (!("content" in fields) && "parts" in fields) return '"parts"';
  const mayHideCalls = role === "llm" && !hasCalls;
  const blocks = Array.isArray(fields.content) ? fields.content.filter(isPlainObject) : [];
  const kinds = mayHideCalls ? CALL_BLOCKS : role === "user" ? RESULT_BLOCKS : [];
  const kind = kinds.find((each) =>
    blocks.some((block) => block.type === each || isPlainObject(block[each])),
  );
  if (kind) return `a "${kind}" block`;
  const list = mayHideCalls ? CALL_LISTS.find((key) => listAt(fields, key).length > 0) : undefined;
  return list && `"${list}"`;
}

/** Throws an error whose message completes the sentence "The message ...". */
export function readMessage(value: unknown): Message {
  if (!isPlainObject(value)) throw new Error("is not an object");
  const { kind, fields } = unwrap(value);
  if (typeof kind !== "string") throw new Error('has no "role" (OpenAI) or "type" (LangChain)');
  const role = ROLES.get(kind.replace(/Message(?:Chunk)?$/, "").toLowerCase());
  if (role === undefined) {
    throw new Error(
      `has the role or type ${JSON.stringify(kind)}, which is none of ${[...ROLES.keys()].join(", ")}`,
    );
  }
  const calls = role === "llm" ? readCalls(fields) : [];
  const foreign = foreignPart(fields, role, calls.length > 0);
  if (foreign)
    throw new Error(`has ${foreign}; convert the file to OpenAI chat format or LangChain stored messages`);
  return {
    role,
    text: textOf(fields.content),
    name: optionalText(fields.name),
    calls,
    callId: optionalText(fields.tool_call_id),
    failed: fields.status === "error" || Boolean(fields.error) || fields.is_error === true,
    standing: readMark(fields as unknown as Parameters<typeof readMark>[0])?.standing,
  };
}
