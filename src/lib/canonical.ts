import { InstrumentationError } from "../errors.js";
import { jsonString, sortedKeys } from "./json.js";

/** Cycles are looked for only below this depth, which spares usual values the work. */
const USUAL_DEPTH = 100;
/** For values that make up new levels as they are read. */
const MAX_DEPTH = 2_000_000;

/** LangChain's serializer wraps objects that have an `lc` key in this, and only `load` unwraps them. */
const ESCAPE = "__lc_escaped__";

const PLAIN_KEY = /^\w*$/;

function endless(): InstrumentationError {
  return new InstrumentationError(
    "unsupported_feature",
    "A message or state value has a cycle, so it cannot be recorded.",
  );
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

function encodeLeaf(value: unknown): string {
  if (typeof value === "string") return jsonString(value);
  return isAbsent(value) ? "null" : typeof value === "bigint" ? String(value) : JSON.stringify(value);
}

/** A list or object whose members are being written. */
interface Level {
  /** As its holder has it, before it was simplified. */
  readonly original: unknown;
  readonly value: object;
  /** Undefined for a list. */
  readonly keys: readonly string[] | undefined;
  readonly simplify: Simplify | undefined;
  next: number;
  separator: string;
}

/** What stands for `original`, once simplified and unwrapped: a leaf's text, or a level to write. */
function open(original: unknown, outer: Simplify | undefined): Level | string {
  let value = original;
  let simplify = outer;
  for (let turns = 0; turns < MAX_DEPTH; turns++) {
    if (typeof value !== "object" || value === null) return encodeLeaf(value);
    const simplified = simplify ? simplify(value) : value;
    if (simplified instanceof Verbatim) [value, simplify] = [simplified.value, undefined];
    else if (simplified !== value) value = simplified;
    else {
      const keys = Array.isArray(value) ? undefined : sortedKeys(value);
      const wrapped =
        keys?.length === 1 && keys[0] === ESCAPE ? (value as Record<string, unknown>)[ESCAPE] : undefined;
      if (isAbsent(wrapped)) return { original, value, keys, simplify, next: 0, separator: "" };
      value = wrapped;
    }
  }
  throw endless();
}

/**
 * JSON with sorted keys, each prefixed with `s:`. It gives the same text before and after LangChain's
 * serializers, which drop `undefined` and keep only an object's own properties. It does not recurse, since an
 * outsider may choose the depth.
 */
export function canonicalJson(root: unknown, simplify?: Simplify): string {
  const levels: Level[] = [];
  let deep: Set<unknown> | undefined;
  let json = "";
  const write = (opened: Level | string): void => {
    if (typeof opened === "string") return void (json += opened);
    json += opened.keys ? "{" : "[";
    if (levels.push(opened) <= USUAL_DEPTH) return;
    if ((deep ??= new Set()).has(opened.original) || levels.length > MAX_DEPTH) throw endless();
    deep.add(opened.original);
  };
  write(open(root, simplify));
  for (let level = levels.at(-1); level; level = levels.at(-1)) {
    const { value, keys } = level;
    if (level.next >= (keys ?? (value as unknown[])).length) {
      json += keys ? "}" : "]";
      deep?.delete(level.original);
      levels.pop();
      continue;
    }
    const key = keys?.[level.next];
    const item = (value as Record<string | number, unknown>)[key ?? level.next];
    level.next++;
    if (key !== undefined && isAbsent(item)) continue;
    json += level.separator;
    level.separator = ",";
    if (key !== undefined) json += PLAIN_KEY.test(key) ? `"s:${key}":` : `${JSON.stringify(`s:${key}`)}:`;
    write(open(item, level.simplify));
  }
  return json;
}
