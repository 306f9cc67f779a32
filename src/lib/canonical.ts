import { InstrumentationError } from "../errors.js";
import { sortedKeys } from "./json.js";

export const MAX_DEPTH = 500;

/** LangChain's serializer wraps objects that have an `lc` key in this, and only `load` unwraps them. */
const ESCAPE = "__lc_escaped__";

const PLAIN_KEY = /^\w*$/;

export function tooDeep(): InstrumentationError {
  const problem = `A message or state value has a cycle or more than ${MAX_DEPTH} levels, so it cannot be recorded.`;
  return new InstrumentationError("unsupported_feature", problem);
}

/** Replaces an object before it is encoded. */
export type Simplify = (value: object) => unknown;

/** What a `Simplify` gives for an object whose parts are to be left as they are. */
export class Verbatim {
  readonly value: unknown;

  constructor(value: unknown) {
    this.value = value;
  }
}

const isAbsent = (value: unknown): boolean =>
  value === undefined || typeof value === "function" || typeof value === "symbol";

/**
 * JSON with sorted keys, each prefixed with `s:`. It gives the same text before and after LangChain's
 * serializers, which drop `undefined` and keep only an object's own properties.
 */
export function canonicalJson(value: unknown, simplify?: Simplify, depth = 0): string {
  if (typeof value !== "object" || value === null) {
    return isAbsent(value) ? "null" : typeof value === "bigint" ? String(value) : JSON.stringify(value);
  }
  if (depth > MAX_DEPTH) throw tooDeep();
  const simplified = simplify ? simplify(value) : value;
  if (simplified instanceof Verbatim) return canonicalJson(simplified.value, undefined, depth + 1);
  if (simplified !== value) return canonicalJson(simplified, simplify, depth + 1);
  let members = "";
  if (Array.isArray(value)) {
    for (const item of value) members += `${members && ","}${canonicalJson(item, simplify, depth + 1)}`;
    return `[${members}]`;
  }
  const keys = sortedKeys(value);
  for (const key of keys) {
    const item = (value as Record<string, unknown>)[key];
    if (isAbsent(item)) continue;
    const encoded = canonicalJson(item, simplify, depth + 1);
    if (key === ESCAPE && keys.length === 1) return encoded;
    members += `${members && ","}${PLAIN_KEY.test(key) ? `"s:${key}"` : JSON.stringify(`s:${key}`)}:${encoded}`;
  }
  return `{${members}}`;
}
