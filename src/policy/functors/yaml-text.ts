import type { Document } from "yaml";
import { Unreadable } from "../../datalog/values.js";
import { parseValid } from "./json-text.js";
import { loadYaml } from "./libraries.js";

/** The parser takes seconds, and a hundred times the text's memory, for this much. */
const MAX_LENGTH = 1_000_000;
/** Mappings, lists and pairs, one inside the other. The parser recurses. */
const MAX_DEPTH = 400;
/** A key that is itself a mapping becomes text, whose size can double at each level. */
const MAX_KEY_DEPTH = 3;

const tooDeep = (): Unreadable => new Unreadable("is too deeply nested to read as YAML");

/** The parser's own test compares every pair of keys. */
function repeatsKey(document: Document): boolean {
  const { visit, isPair } = loadYaml();
  let repeats = false;
  visit(document, {
    Collection(place, _, path) {
      const keyDepth =
        place === "key" ? path.filter((node, index) => isPair(node) && node.key === path[index + 1]) : [];
      if (path.length > MAX_DEPTH || keyDepth.length >= MAX_KEY_DEPTH) throw tooDeep();
    },
  });
  visit(document, {
    Map(_, { items }) {
      repeats ||= new Set(items.map(({ key }) => String(key))).size < items.length;
    },
  });
  return repeats;
}

/**
 * JSON unchanged, one YAML document as JSON, and `""` for anything else. A repeated key is refused because
 * injected text could use it to replace a field, and an alias because it could expand without bound.
 */
export function yamlToJson(text: string): string {
  if (parseValid(text) !== undefined) return text;
  if (text.length > MAX_LENGTH) throw new Unreadable(`is no JSON, and has over ${MAX_LENGTH} characters`);
  const { parseDocument } = loadYaml();
  try {
    const document = parseDocument(text, {
      schema: "core",
      uniqueKeys: false,
      prettyErrors: false,
      logLevel: "error",
    });
    if (document.errors.some(({ code }) => code === "RESOURCE_EXHAUSTION")) throw tooDeep();
    if (document.errors.length > 0 || document.contents === null || repeatsKey(document)) return "";
    return JSON.stringify(document.toJS({ maxAliasCount: 0 }));
  } catch (error) {
    if (error instanceof Unreadable) throw error;
    if (error instanceof RangeError) throw tooDeep();
    return "";
  }
}
