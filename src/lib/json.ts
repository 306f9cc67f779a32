import { InstrumentationError } from "../errors.js";

const MAX_DEPTH = 200;
const SURROGATE = /[\ud800-\udfff]/;

/** An object's keys by code point, which differs from the default order only beyond U+FFFF. */
export function sortedKeys(object: object): string[] {
  const keys = Object.keys(object).sort();
  if (!keys.some((key) => SURROGATE.test(key))) return keys;
  return keys.sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
}

/** In characters. */
export const LONG_TEXT = 2048;

let lastLong: WeakRef<{ text: string; json: string }> | undefined;

/** `JSON.stringify`. Several steps of recording a message need it of the same long text, so the last is remembered. */
export function jsonString(text: string): string {
  if (text.length < LONG_TEXT) return JSON.stringify(text);
  let last = lastLong?.deref();
  if (!last) lastLong = new WeakRef((last = { text: "", json: "" }));
  if (last.text !== text) [last.text, last.json] = [text, JSON.stringify(text)];
  return last.json;
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function unrepresentable(what: string): InstrumentationError {
  return new InstrumentationError(
    "invalid_arguments",
    `The arguments hold ${what}, which a policy cannot see.`,
  );
}

function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH) throw unrepresentable(`a cycle or more than ${MAX_DEPTH} levels`);
}

/** Copies arguments, so that whoever else holds them cannot change them between the check and the body. */
export function detach<T>(value: T, depth = 0): T {
  if (typeof value !== "object" || value === null) return value;
  checkDepth(depth);
  const copy = <Item>(item: Item): Item => detach(item, depth + 1);
  if (Array.isArray(value)) return value.map(copy) as T;
  if (isPlainObject(value)) {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copy(item)])) as T;
  }
  if (value instanceof Date) return new Date(value) as T;
  if (value instanceof URL) return new URL(value) as T;
  if (value instanceof Set) return new Set([...value].map(copy)) as T;
  if (value instanceof Map) return new Map([...value].map(([key, item]) => [key, copy(item)])) as T;
  // An instance of the app's own class, as a schema's transform makes one, cannot be copied faithfully.
  return value;
}

function encodeObject(value: object, depth: number): string {
  checkDepth(depth);
  if (Array.isArray(value)) return `[${Array.from(value, (item) => plainJson(item, depth + 1)).join(",")}]`;
  if (!isPlainObject(value)) {
    if ("toJSON" in value && typeof value.toJSON === "function") return plainJson(value.toJSON(), depth + 1);
    if (value instanceof Set) return encodeObject([...value], depth);
    if (value instanceof Map) return encodeObject(Object.fromEntries(value), depth);
    if (Object.keys(value).length === 0) throw unrepresentable("an object with no JSON form");
  }
  let members = "";
  for (const key of sortedKeys(value)) {
    const item = (value as Record<string, unknown>)[key];
    if (item !== undefined)
      members += `${members && ","}${JSON.stringify(key)}:${plainJson(item, depth + 1)}`;
  }
  return `{${members}}`;
}

/** Arguments as a policy reads them: sorted keys and no spaces. Throws where JSON would hide a value. */
export function plainJson(value: unknown, depth = 0): string {
  switch (typeof value) {
    case "object":
      return value === null ? "null" : encodeObject(value, depth);
    case "number":
      if (!Number.isFinite(value)) throw unrepresentable(`the number ${value}`);
      return String(value);
    case "string":
      return JSON.stringify(value);
    case "boolean":
    case "bigint":
      return String(value);
    case "undefined":
      return "null";
    default:
      throw unrepresentable(`a ${typeof value}`);
  }
}
