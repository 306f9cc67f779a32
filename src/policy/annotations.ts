import type { Rule, Syntax } from "../datalog/ast.js";
import type { Source } from "../datalog/source.js";

export type AnnotationKey =
  "deny_message" | "suggestion" | "ask" | "tool_pattern" | "url_pattern" | "broad" | "category";

/** Every spelling, with the key that it stands for. */
export const ANNOTATION_KEYS: ReadonlyMap<string, AnnotationKey> = new Map([
  ["deny_message", "deny_message"],
  ["message", "deny_message"],
  ["reason", "deny_message"],
  ["suggestion", "suggestion"],
  ["fix", "suggestion"],
  ["hint", "suggestion"],
  ["ask", "ask"],
  ["tool_pattern", "tool_pattern"],
  ["url_pattern", "url_pattern"],
  ["broad", "broad"],
  ["category", "category"],
  ["tag", "category"],
]);

/** A comment that starts with `@word`. */
export interface Annotation {
  /** The word as written. */
  name: string;
  /** Undefined if it has no effect: the word is unknown, `ask` has text after it, or a colon is missing. */
  key: AnnotationKey | undefined;
  text: string;
  at: number;
  /** The rules directly below: one per head, and none if the annotation is detached. */
  rules: readonly Rule[];
}

function keyOf(name: string, hasColon: boolean, text: string): AnnotationKey | undefined {
  const key = ANNOTATION_KEYS.get(name);
  if (key === "ask") return hasColon || text ? undefined : key;
  return hasColon || key === "broad" ? key : undefined;
}

/** Finds the annotations, in source order, and the rules that they are attached to. */
export function readAnnotations({ comments, rules }: Syntax, source: Source): Annotation[] {
  const rulesByLine = new Map<number, Rule[]>();
  for (const rule of rules) {
    if (!source.startsLine(rule.at)) continue;
    const line = source.lineAt(rule.at);
    rulesByLine.set(line, [...(rulesByLine.get(line) ?? []), rule]);
  }
  const annotations: Annotation[] = [];
  // From the bottom up, each comment line passes the rules below it on to the line above.
  for (const { text, at } of comments.toReversed()) {
    const line = source.lineAt(at);
    const below = source.startsLine(at) ? rulesByLine.get(line + 1) : undefined;
    if (below) rulesByLine.set(line, below);
    const [, name, colon, rest = ""] = /^\s*@([\w-]+)\s*(:?)(.*)$/s.exec(text) ?? [];
    if (name === undefined) continue;
    annotations.push({
      name,
      key: keyOf(name, colon === ":", rest.trim()),
      text: rest.trim(),
      at,
      rules: below ?? [],
    });
  }
  return annotations.reverse();
}
