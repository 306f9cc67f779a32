import { isPlainObject } from "../../lib/json.js";
import { isObject } from "../../lib/option-rules.js";
import { canonicalJson, Verbatim } from "../../lib/canonical.js";
import { itemsOf } from "../../provenance/values.js";
import { projection } from "./content.js";
import { isMessage, isSpoken, type Message, toMessage } from "./messages.js";

const isSerialized = ({ lc, id }: Record<string, unknown>): boolean =>
  lc === 1 && Array.isArray(id) && id.includes("messages");

/** An object as a checkpointer or a store gives it back. */
export function asStored(value: object): unknown {
  if (Array.isArray(value)) return value;
  if (isMessage(value)) return new Verbatim(projection(value));
  // A `Send`, which a checkpointer may give back as a plain object.
  if ("lg_name" in value && value.lg_name === "Send") return { ...value, lg_name: undefined };
  if (isPlainObject(value)) return value;
  if (value instanceof Map || value instanceof Set) return [...value];
  if (value instanceof Error) return { error: value.message };
  if ("toJSON" in value && typeof value.toJSON === "function") return value.toJSON();
  if (!(value instanceof Uint8Array)) return value;
  return Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString("base64");
}

/** The same for a value on its way to a checkpointer, which makes a message of a message's JSON form. */
export const asRestored = (value: object): unknown =>
  isPlainObject(value) && isSerialized(value) ? asMessage(value) : asStored(value);

/** How far into a value messages are looked for. It also ends the search of a cycle. */
const SEARCH_DEPTH = 8;

const ROLES = new Set<unknown>(["user", "human", "assistant", "ai", "system", "developer", "tool"]);

/** A dictionary that a model would take for a message, as one. */
function asMessage(value: Record<string, unknown>): unknown {
  if (!isSerialized(value) && !("content" in value && ROLES.has(value.role ?? value.type))) return value;
  // LangChain's constructors change what they are given, and throw on some dictionaries.
  try {
    return toMessage(isSerialized(value) ? { ...value, kwargs: { ...(value.kwargs as object) } } : value);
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
