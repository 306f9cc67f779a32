/** Reads a tool's answer as data, so that a field can be told from text that only looks like one. */

import { looseValuesAt, type Pattern } from "../functors/json-path.js";
import { isObject, isStrictJson, type Json, parseValid } from "../functors/json-text.js";
import { yamlToJson } from "../functors/yaml-text.js";

/** The YAML parser is about a hundred times slower than JSON's. */
const MAX_YAML = 200_000;

const PYTHON_WORDS: Record<string, string> = { True: "true", False: "false", None: "null" };
const PYTHON_ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t" };

const unescapePython = (text: string): string =>
  text.replace(/\\(?:x([\da-f]{2})|u([\da-f]{4})|(.))/gs, (_, byte?: string, unit?: string, letter = "") =>
    letter === ""
      ? String.fromCharCode(Number.parseInt(byte ?? unit ?? "", 16))
      : (PYTHON_ESCAPES[letter] ?? letter),
  );

/** What Python prints for a dict or list, as JSON. YAML would read it too, but would end a string at `\'`. */
function pythonToJson(text: string): string {
  const token = /['"]|True|False|None/g;
  let json = "";
  let done = 0;
  for (let match = token.exec(text); match; match = token.exec(text)) {
    json += text.slice(done, match.index);
    done = token.lastIndex;
    if (match[0].length > 1) {
      json += PYTHON_WORDS[match[0]];
      continue;
    }
    while (done < text.length && text[done] !== match[0]) done += text[done] === "\\" ? 2 : 1;
    json += JSON.stringify(unescapePython(text.slice(token.lastIndex, done)));
    token.lastIndex = ++done;
  }
  return json + text.slice(done);
}

const isBracketed = (text: string): boolean => /^\s*[[{]/.test(text);

/** The work of `readData`, in characters of plain text. */
export const costOfReading = (text: string): number =>
  text.length * (isBracketed(text) || text.length > MAX_YAML ? 1 : 20);

/** JSON, a Python literal or YAML. Undefined for anything else, and if a key is repeated, as a forged one would be. */
export function readData(text: string): Json | undefined {
  if (!isBracketed(text)) return text.length > MAX_YAML ? undefined : parseValid(yamlToJson(text));
  const json = parseValid(text) === undefined ? pythonToJson(text) : text;
  return isStrictJson(json) ? parseValid(json) : undefined;
}

/** Every value at and below `pattern`. Iterative, because the nesting is the attacker's to choose. */
function within(root: Json | undefined, pattern: Pattern): Json[] {
  const values = looseValuesAt(root, pattern);
  for (const value of values)
    if (typeof value === "object") for (const inner of Object.values(value ?? {})) values.push(inner);
  return values;
}

/** The strings, numbers and booleans at and below `pattern`, as text. */
export const textsAt = (root: Json | undefined, pattern: Pattern): string[] =>
  within(root, pattern).flatMap((value) => (typeof value === "object" ? [] : [String(value)]));

export const keysAt = (root: Json | undefined, pattern: Pattern): string[] =>
  within(root, pattern).flatMap((value) => (isObject(value) ? Object.keys(value) : []));
