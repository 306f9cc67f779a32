import { isPlainObject } from "../../session/json.js";
import { isObject } from "../../session/option-rules.js";
import { canonicalJson, MAX_DEPTH } from "../messages/canonical.js";
import { projection } from "../messages/content.js";
import { isMessage, isSpoken, type Message } from "./message-objects.js";

/** An object as a checkpointer or a store gives it back. */
function asStored(value: object): unknown {
  if (Array.isArray(value)) return value;
  if (isMessage(value)) return projection(value);
  // A `Send`, which a checkpointer may give back as a plain object.
  if ("lg_name" in value && value.lg_name === "Send") return { ...value, lg_name: undefined };
  if (isPlainObject(value)) return value;
  if (value instanceof Map || value instanceof Set) return [...value];
  if (ArrayBuffer.isView(value))
    return Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString("base64");
  return "toJSON" in value && typeof value.toJSON === "function" ? value.toJSON() : value;
}

/** Names a value at a place. It is the same after a checkpoint, and differs after any edit. */
export const subjectOf = (place: readonly unknown[], value: unknown): string =>
  canonicalJson([place, value], asStored);

function someLeaf(value: unknown, test: (leaf: unknown) => boolean, depth = 0): boolean {
  if (!isObject(value) || isMessage(value)) return test(value);
  const items =
    value instanceof Map || value instanceof Set ? [...value] : Object.entries(value).map(([, item]) => item);
  return depth < MAX_DEPTH && items.some((item) => someLeaf(item, test, depth + 1));
}

const holdsText = (value: unknown): boolean =>
  someLeaf(value, (leaf) => isMessage(leaf) || (typeof leaf === "string" && leaf !== ""));

/**
 * Subjects for the pieces of a state value that an app may hand to another run, such as single files. Counters
 * and flags are left out: every conversation of a session starts with the same ones.
 */
export function piecesOf(value: unknown): string[] {
  const pieces = Array.isArray(value) || isPlainObject(value) ? Object.values(value) : [value];
  return pieces.filter(holdsText).map((piece) => subjectOf(["piece"], piece));
}

/** Nothing, an empty string or an empty collection. */
export const isEmpty = (value: unknown): boolean =>
  value === undefined || value === null || /^(""|\[\]|\{\})$/.test(canonicalJson(value, asStored));

export function messagesWithin(value: unknown): Message[] {
  const found: Message[] = [];
  someLeaf(value, (leaf) => isSpoken(leaf) && found.push(leaf) < 0);
  return found;
}
