import type { Document } from "yaml";
import { parseValid } from "./json-text.js";
import { loadYaml } from "./libraries.js";

/** The parser's own test compares every pair of keys. */
function repeatsKey(document: Document): boolean {
  const { visit } = loadYaml();
  let repeats = false;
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
  const { parseDocument } = loadYaml();
  try {
    const document = parseDocument(text, {
      schema: "core",
      uniqueKeys: false,
      prettyErrors: false,
      logLevel: "error",
    });
    if (document.errors.length > 0 || document.contents === null || repeatsKey(document)) return "";
    return JSON.stringify(document.toJS({ maxAliasCount: 0 }));
  } catch {
    return "";
  }
}
