import { isPlainObject } from "../../lib/json.js";
import { isObject } from "../../lib/option-rules.js";
import { canonicalJson } from "../../lib/canonical.js";
import { projection } from "./content.js";
import { isMessage, isSpoken, type Message, toMessage } from "./messages.js";

/** An object as a checkpointer or a store gives it back. */
function asStored(value: object): unknown {
  if (Array.isArray(value)) return value;
  if (isMessage(value)) return projection(value);
  // A `Send`, which a checkpointer may give back as a plain object.
  if ("lg_name" in value && value.lg_name === "Send") return { ...value, lg_name: undefined };
  if (isPlainObject(value)) return value;
  if (value instanceof Map || value instanceof Set) return [...value];
  if (value instanceof Error) return { error: value.message };
  if ("toJSON" in value && typeof value.toJSON === "function") return value.toJSON();
  if (!(value instanceof Uint8Array)) return value;
  return Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString("base64");
}

/** Names a value at a place. It is the same after a checkpoint, and differs after any edit. */
export const subjectOf = (place: readonly unknown[], value: unknown): string =>
  canonicalJson([place, value], asStored);

/** How far into a value messages are looked for. It also ends the search of a cycle. */
const SEARCH_DEPTH = 8;

const itemsOf = (value: object): unknown[] =>
  value instanceof Map || value instanceof Set
    ? [...value]
    : ArrayBuffer.isView(value)
      ? []
      : Object.values(value);

const textsIn = (value: unknown): string[] =>
  isObject(value) ? itemsOf(value).flatMap(textsIn) : typeof value === "string" ? [value] : [];

/** Too long to be a word such as "billing", which two conversations may well both hold. */
const isDistinctive = (text: string): boolean => text.length >= (/\s/.test(text) ? 16 : 32);

/** The pieces of a state value that an app may hand to another run, such as single files, by their subjects. */
export function piecesOf(value: unknown): Map<string, unknown> {
  const pieces = Array.isArray(value) || isPlainObject(value) ? Object.values(value) : [value];
  const distinctive = pieces.filter((piece) => textsIn(piece).some(isDistinctive));
  return new Map(distinctive.map((piece) => [subjectOf(["piece"], piece), piece]));
}

/** Nothing, an empty string or an empty collection. */
export const isEmpty = (value: unknown): boolean =>
  value === undefined ||
  value === null ||
  value === "" ||
  ((Array.isArray(value) || isPlainObject(value)) && Object.keys(value).length === 0);

const ROLES = new Set<unknown>(["user", "human", "assistant", "ai", "system", "developer", "tool"]);

/** A dictionary that a model would take for a message, as one. */
function asMessage(value: Record<string, unknown>): unknown {
  const isSerialized = value.lc === 1 && Array.isArray(value.id) && value.id.includes("messages");
  if (!isSerialized && !("content" in value && ROLES.has(value.role ?? value.type))) return value;
  // LangChain's constructors change what they are given, and throw on some dictionaries.
  try {
    return toMessage(isSerialized ? { ...value, kwargs: { ...(value.kwargs as object) } } : value);
  } catch {
    return toMessage({ role: "assistant", content: canonicalJson(value) });
  }
}

export function messagesWithin(value: unknown, depth = 0): Message[] {
  const item = isPlainObject(value) ? asMessage(value) : value;
  if (isMessage(item)) return isSpoken(item) ? [item] : [];
  return isObject(item) && depth < SEARCH_DEPTH
    ? itemsOf(item).flatMap((inner) => messagesWithin(inner, depth + 1))
    : [];
}

/** The messages within `value`, less one for each of `known` that equals it. */
export function messagesBeyond(value: unknown, known: readonly Message[]): Message[] {
  const messages = messagesWithin(value);
  if (known.length === 0) return messages;
  const counts = new Map<string, number>();
  const count = (message: Message, change: number): number => {
    const subject = subjectOf([], message);
    const total = (counts.get(subject) ?? 0) + change;
    counts.set(subject, total);
    return total;
  };
  for (const message of known) count(message, 1);
  return messages.filter((message) => count(message, -1) < 0);
}
