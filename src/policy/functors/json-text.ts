import type { Parsed } from "../../datalog/host.js";

export type Json = null | boolean | number | string | Json[] | JsonObject;
interface JsonObject {
  [key: string]: Json;
}

export function isObject(value: Json | undefined): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Own members only, so that `constructor` is a key like any other. */
export function member(value: Json | undefined, key: string): Json | undefined {
  return isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

/** Spares prose the cost of an exception from `JSON.parse`. */
const STARTS_LIKE_JSON = /^\s*(?:[[{"]|(?:-?\d[\d.eE+-]*|true|false|null)\s*$)/;

/** The value of a text that is JSON throughout, else undefined. */
export function parseValid(text: string): Json | undefined {
  if (!text.startsWith("{") && !STARTS_LIKE_JSON.test(text)) return undefined;
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * The value of a JSON text, or undefined for any other text. Of a repeated key the last counts, as it does for
 * the JavaScript, Python or Go program that receives the text. A damaged object or array keeps what comes before
 * the damage: otherwise cutting a result short would hide its fields from every deny rule.
 */
export const JSON_TEXT: Parsed<Json | undefined> = {
  parse(text) {
    const value = parseValid(text);
    return value === undefined ? scan(text).root : value;
  },
};

/** True if every JSON parser reads the same value from `text`: it is valid and repeats no key. */
export function isStrictJson(text: string): boolean {
  return parseValid(text) !== undefined && !scan(text).repeatsKey;
}

const TOKEN = /\s*([[\]{},:"]|[^\s[\]{},:"]+)/y;
const NUMBER = /^-?(?:\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|Infinity)$/;
/** NaN is not JSON, but Python writes it. */
const WORDS = new Map<string, Json>([
  ["true", true],
  ["false", false],
  ["null", null],
  ["NaN", null],
]);

/** Reads the object or array that `text` starts with, up to the first token that makes no sense. */
function scan(text: string): { root: Json | undefined; repeatsKey: boolean } {
  const open: (Json[] | JsonObject)[] = [];
  let root: Json | undefined;
  let key: string | undefined;
  let repeatsKey = false;
  TOKEN.lastIndex = 0;
  do {
    const token = TOKEN.exec(text)?.[1];
    const parent = open.at(-1);
    if (token === undefined || (parent === undefined && token !== "{" && token !== "[")) break;
    if (token === "," || token === ":") continue;
    if (token === "}" || token === "]") {
      if (key !== undefined || Array.isArray(parent) !== (token === "]")) break;
      open.pop();
      continue;
    }
    const value = readValue(token, text);
    if (value === undefined) break;
    if (parent === undefined) root = value;
    else if (Array.isArray(parent)) parent.push(value);
    else if (key !== undefined) {
      repeatsKey ||= key in parent;
      parent[key] = value;
      key = undefined;
    } else if (typeof value === "string") key = value;
    else break;
    if (typeof value === "object" && value !== null) open.push(value);
  } while (open.length > 0);
  return { root, repeatsKey };
}

/** The value that `token` starts; a container comes back empty. Moves `TOKEN` past a string. */
function readValue(token: string, text: string): Json | undefined {
  if (token === "{") return Object.create(null);
  if (token === "[") return [];
  if (token !== '"') return NUMBER.test(token) ? Number(token) : WORDS.get(token);
  const start = TOKEN.lastIndex;
  let end = start;
  while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
  if (end >= text.length) return undefined;
  TOKEN.lastIndex = end + 1;
  return unescapeJson(text.slice(start, end));
}

const SHORT_ESCAPES: Record<string, string> = { b: "\b", f: "\f", n: "\n", r: "\r", t: "\t" };

/** Decodes JSON's escapes. An unknown one loses its backslash. */
function unescapeJson(text: string): string {
  return text.replace(/\\(?:u([\da-fA-F]{4})|(.))/gs, (_, hex: string | undefined, letter: string) =>
    hex === undefined ? (SHORT_ESCAPES[letter] ?? letter) : String.fromCharCode(Number.parseInt(hex, 16)),
  );
}

/** `text` as its reader sees it: if it is JSON, with the escapes in its strings decoded. */
export function readable(text: string): string {
  return text.includes("\\") && JSON_TEXT.parse(text) !== undefined ? unescapeJson(text) : text;
}

/** `JSON.stringify` for any depth. The built-in one recurses, though `JSON.parse` does not. */
export function stringify(root: Json): string {
  try {
    return JSON.stringify(root);
  } catch {
    // The stack has run out.
  }
  const parts: string[] = [];
  const pending: (string | [Json])[] = [[root]];
  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    const [value] = typeof next === "string" ? [] : next;
    if (typeof value !== "object" || value === null) {
      parts.push(typeof next === "string" ? next : JSON.stringify(value));
      continue;
    }
    const isList = Array.isArray(value);
    parts.push(isList ? "[" : "{");
    pending.push(isList ? "]" : "}");
    const entries = Object.entries(value);
    for (let index = entries.length - 1; index >= 0; index--) {
      const [key, item] = entries[index]!;
      pending.push([item], (index > 0 ? "," : "") + (isList ? "" : `${JSON.stringify(key)}:`));
    }
  }
  return parts.join("");
}
