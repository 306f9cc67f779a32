import { hash } from "node:crypto";
import { canonicalJson, type Simplify } from "../lib/canonical.js";
import { isPlainObject } from "../lib/json.js";
import { isObject } from "../lib/option-rules.js";
import type { SessionTrace } from "./trace.js";

/** Stored in the ledger at `origin/<digest of subject>/<digest of this entry>`. */
interface Origin {
  version: 1;
  nodes: readonly string[];
}

/** Names a value at a place. With `asStored` it is the same after a checkpoint, and it differs after any edit. */
export const subjectOf = (place: readonly unknown[], value: unknown, asStored?: Simplify): string =>
  canonicalJson([place, value], asStored);

const digest = (text: string): string => hash("sha256", text, "base64url");
const prefixOf = (subject: string): string => `origin/${digest(subject)}/`;

const inMemory = new WeakMap<SessionTrace, Map<string, Set<string>>>();

/**
 * Notes what a value that cannot carry a mark, such as a state key's, was computed from. `subject` holds the
 * value itself, so an edit makes it unknown. Without a ledger the note lasts for this `session()` call.
 */
export async function rememberOrigin(
  session: SessionTrace,
  subject: string,
  nodes: readonly string[],
): Promise<void> {
  const entry = JSON.stringify({ version: 1, nodes } satisfies Origin);
  const prefix = prefixOf(subject);
  const { ledger } = session;
  if (ledger && session.named)
    return session.failClosed(() => ledger.put(session.key, prefix + digest(entry), entry));
  const subjects = inMemory.get(session) ?? new Map<string, Set<string>>();
  inMemory.set(session, subjects.set(prefix, (subjects.get(prefix) ?? new Set<string>()).add(entry)));
}

/** The nodes behind every writing of `subject`. Undefined if none. */
export async function recallOrigin(session: SessionTrace, subject: string): Promise<string[] | undefined> {
  const prefix = prefixOf(subject);
  const { ledger } = session;
  const entries =
    ledger && session.named
      ? (await session.failClosed(() => ledger.list(session.key, prefix))).map(([, entry]) => entry)
      : [...(inMemory.get(session)?.get(prefix) ?? [])];
  if (entries.length === 0) return undefined;
  return [...new Set(entries.flatMap((entry) => (JSON.parse(entry) as Origin).nodes))];
}

export const itemsOf = (value: object): unknown[] =>
  value instanceof Map || value instanceof Set
    ? [...value]
    : ArrayBuffer.isView(value)
      ? []
      : Object.values(value);

/** The strings anywhere in `value`, and the other leaves that pass `alsoKeep`. */
export function textsIn(value: unknown, alsoKeep?: (leaf: unknown) => boolean): string[] {
  const texts: string[] = [];
  const seen = new Set<object>();
  for (const pending = [value]; pending.length > 0; ) {
    const next = pending.pop();
    if (!isObject(next)) {
      if (typeof next === "string" || alsoKeep?.(next)) texts.push(String(next));
    } else if (!seen.has(next)) {
      seen.add(next);
      for (const item of itemsOf(next).reverse()) pending.push(item);
    }
  }
  return texts;
}

/** Too long to be a word such as "billing", which two conversations may well both hold. */
const isDistinctive = (text: string): boolean => text.length >= (/\s/.test(text) ? 16 : 32);

/** The pieces of a state value that an app may hand to another run, such as single files, by their subjects. */
export function piecesOf(value: unknown, asStored: Simplify): Map<string, unknown> {
  const pieces = Array.isArray(value) || isPlainObject(value) ? Object.values(value) : [value];
  const distinctive = pieces.filter((piece) => textsIn(piece).some(isDistinctive));
  return new Map(distinctive.map((piece) => [subjectOf(["piece"], piece, asStored), piece]));
}

/** Nothing, an empty string or an empty collection. */
export const isEmpty = (value: unknown): boolean =>
  value === undefined ||
  value === null ||
  value === "" ||
  ((Array.isArray(value) || isPlainObject(value)) && Object.keys(value).length === 0);
