import { readMark } from "../../langchain/codec/mark.js";
import { isPlainObject } from "../../lib/json.js";
import type { Role } from "../../policy/graph-view.js";
import { ATTACHMENT } from "../../policy/node-text.js";
import {
  at,
  type Fields,
  firstAt,
  type Message,
  optionalText,
  type RequestedCall,
  readCall,
  textAt,
} from "./message.js";
import { contentOf, type Part, readInvocation, readPart, readResult } from "./parts.js";

/** The providers' roles, LangChain's types, and LangChain's class names less "Message". */
const ROLES = new Map<string, Role>([
  ["system", "system"],
  ["developer", "system"],
  ["user", "user"],
  ["human", "user"],
  ["assistant", "llm"],
  ["ai", "llm"],
  ["model", "llm"],
  ["tool", "agent"],
  ["function", "agent"],
]);
const CONTENT_KEYS = ["parts", "content", "content_blocks", "contentBlocks", "text", "message"];
const CALL_KEYS = ["tool_calls", "toolCalls", "toolInvocations", "function_call"];
/** Items of OpenAI's Responses that say nothing to a policy. */
const SILENT_ITEMS = /^(reasoning|item_reference|compaction)$/;

const roleOf = (kind: string): Role | undefined =>
  ROLES.get(kind.replace(/Message(?:Chunk)?$/, "").toLowerCase());

/** Takes off the wrapper of a LangChain stored message (`data`) or serialized one (`kwargs`). */
function unwrap(value: Fields): { kind: string | undefined; fields: Fields } {
  if (value.type === "constructor" && Array.isArray(value.id) && isPlainObject(value.kwargs)) {
    return {
      kind: textAt(value.kwargs, "role") ?? optionalText(value.id.at(-1)) ?? "",
      fields: value.kwargs,
    };
  }
  const fields = isPlainObject(value.data) && !("role" in value) ? value.data : value;
  return { kind: textAt(fields, "role") ?? textAt(value, "type"), fields };
}

function listAt(fields: Fields, key: string): unknown[] {
  const list = fields[key] ?? [];
  if (!Array.isArray(list)) throw new Error(`has a "${key}" that is not a list`);
  return list;
}

/** The calls that a message lists beside its content. */
function listedCalls(fields: unknown): RequestedCall[] {
  if (!isPlainObject(fields)) return [];
  const calls = [
    ...[...listAt(fields, "tool_calls"), ...listAt(fields, "toolCalls")].map((call) => readCall(call)),
    ...listAt(fields, "invalid_tool_calls").map((call) => readCall(call, true)),
  ];
  return calls.length === 0 && fields.function_call ? [readCall(fields.function_call)] : calls;
}

function partsOf(fields: Fields): Part[] {
  const content = firstAt(fields, ...CONTENT_KEYS) ?? [];
  return (Array.isArray(content) ? content : [content]).map(readPart);
}

const textOf = (parts: Part[]): string =>
  parts.flatMap((part) => (part.kind === "text" ? [part.text] : [])).join("\n");
const resultsIn = (parts: Part[]): Message[] =>
  parts.flatMap((part) => (part.kind === "result" ? [part.result] : []));

/** A message of the AI SDK holds several steps, each with the answers to its calls. */
function modelMessages(parts: Part[], base: Message): Message[] {
  const steps: Part[][] = [[]];
  const hasSteps = parts.some(({ kind }) => kind === "step");
  for (const part of parts) {
    steps.at(-1)?.push(part);
    // Where steps are not marked, whatever follows an answer may have been computed from it.
    const isAnswered = part.kind === "call" ? part.result : part.kind === "result" && !part.result.source;
    if (hasSteps ? part.kind === "step" : isAnswered) steps.push([]);
  }
  return steps.flatMap((step) => {
    const calls = step.filter((part) => part.kind === "call");
    const results = resultsIn(step);
    const text = textOf(step);
    const isEmpty = steps.length > 1 && text === "" && calls.length === 0;
    return [
      ...results.filter(({ source }) => source),
      ...(isEmpty ? [] : [{ ...base, text, calls: calls.map(({ call }) => call) }]),
      ...calls.flatMap(({ result }) => result ?? []),
      ...results.filter(({ source }) => !source),
    ];
  });
}

function readModelMessage(fields: Fields, base: Message): Message[] {
  const parts = partsOf(fields);
  const hasCalls = parts.some(({ kind }) => kind === "call");
  const listed = listedCalls(fields);
  if (listed.length === 0 && hasCalls) return modelMessages(parts, base);
  // LangChain repeats the calls of the content in the list, and runs those of the list.
  const calls = listed.length > 0 ? listed : listedCalls(fields.additional_kwargs);
  return modelMessages(
    [
      ...parts.filter(({ kind }) => kind !== "call"),
      ...calls.map((call): Part => ({ kind: "call", call })),
      ...listAt(fields, "toolInvocations")
        .filter(isPlainObject)
        .map((each) => readInvocation(each)),
    ],
    base,
  );
}

/** Only the text is the user's word. Results and attachments come in a user's message too, and are split off. */
function readUserMessage(fields: Fields, base: Message): Message[] {
  const parts = partsOf(fields);
  if (parts.some(({ kind }) => kind === "call")) throw new Error("has a tool call, but is not the model's");
  const attached = [
    ...parts.flatMap((part) => (part.kind === "other" ? [part.block] : [])),
    ...listAt(fields, "experimental_attachments"),
  ];
  const others = resultsIn(parts);
  if (attached.length > 0)
    others.push({ role: "agent", ...contentOf(attached), calls: [], source: ATTACHMENT });
  const text = textOf(parts);
  return text === "" && others.length > 0 ? others : [...others, { ...base, text }];
}

function readToolMessage(fields: Fields, base: Message): Message[] {
  const content = firstAt(fields, ...CONTENT_KEYS, "output", "result");
  // A tool's own answer may be a list of anything, so it is taken apart only if the message names no call.
  const isEnvelope = Array.isArray(content) && textAt(fields, "tool_call_id") === undefined;
  const results = isEnvelope ? resultsIn(content.map(readPart)) : [];
  return results.length > 0 ? results : [{ ...base, ...readResult({ ...fields, content }) }];
}

/** An item of OpenAI's Responses is a block with no message around it. */
function readItem(item: Fields, type: string): Message[] | undefined {
  if (SILENT_ITEMS.test(type)) return [];
  // Logs have events with such types as "tool_call_started". Only in a message is an unknown one an error.
  const part = attempt(() => readPart(item));
  if (part?.kind === "nothing") return [];
  if (part?.kind === "result") return [part.result];
  return part?.kind === "call" ? modelMessages([part], { role: "llm", text: "", calls: [] }) : undefined;
}

/** Undefined if `read` throws. */
export function attempt<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/**
 * The messages that one value of a log stands for, or undefined if it is no message. For a message that cannot be
 * read, it throws an error whose text completes the sentence "The message ...".
 */
export function readMessages(value: unknown): Message[] | undefined {
  if (!isPlainObject(value)) return undefined;
  const { kind, fields } = unwrap(value);
  if (kind === undefined) return undefined;
  const role = roleOf(kind);
  if (!("role" in fields)) {
    if (role === undefined) return readItem(value, kind);
    if (![...CONTENT_KEYS, ...CALL_KEYS].some((key) => key in fields)) return undefined;
  } else if (role === undefined) {
    throw new Error(`has the role ${JSON.stringify(kind)}, which is none of ${[...ROLES.keys()].join(", ")}`);
  }
  const standing = readMark(fields as unknown as Parameters<typeof readMark>[0])?.standing;
  // LangChain's summaries pose as the user's.
  const derived = standing?.derived === true || at(fields, "additional_kwargs.lc_source") !== undefined;
  const base: Message = { role, text: "", name: textAt(fields, "name"), calls: [], standing, derived };
  if (role === "llm") return readModelMessage(fields, base);
  return role === "agent" ? readToolMessage(fields, base) : readUserMessage(fields, base);
}

/** Langfuse's handler for LangChain writes a tool's name where its role belongs. */
export function withToolRole(value: unknown): unknown {
  const role = textAt(value, "role");
  return role === undefined || roleOf(role) ? value : { ...(value as Fields), role: "tool", name: role };
}
