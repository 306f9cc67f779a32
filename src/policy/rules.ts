/** What the author's rules mean for the decision: their kinds and their annotations. */

import { type Rule, type Term, walk } from "../datalog/ast.js";
import { compileRegex, type Matcher } from "../datalog/regex.js";
import { remember } from "../datalog/run.js";
import type { Source } from "../datalog/source.js";
import type { RuleKind } from "./analysis.js";
import type { Annotation, AnnotationKey } from "./annotations.js";
import type { Action, RuleLocation } from "./types.js";

export const DEFAULT_DENIAL = "Action is denylisted";

export interface AuthoredRule {
  written: Rule;
  /** The same, or for an `Unauthorized` rule the `DenialReason` rule that stands for it. */
  compiled: Rule;
  location: RuleLocation;
  kind: RuleKind | undefined;
  message: string | undefined;
  suggestions: string[];
  /** Whether `@tool_pattern` and `@url_pattern` let the rule's hints be shown for an action. */
  hintsApplyTo(action: Action): boolean;
}

function readsDenialReason({ body }: Rule): boolean {
  let reads = false;
  walk(body, (node) => {
    reads ||= node.kind === "atom" && node.name === "DenialReason";
  });
  return reads;
}

function kindOf({ head: { name, args } }: Rule): RuleKind | undefined {
  if (name === "DenialReason") return args[1]?.kind === "string" && args[1].value === "ask" ? "ask" : "deny";
  if (name === "Unauthorized") return "deny";
  return name === "IsAuthorized" ? "allow" : name === "ApplyTransform" ? "transform" : undefined;
}

/** An unanchored regular expression, or a substring if it is not a valid one. Compiled when first needed. */
function lazyMatcher(pattern: string): Matcher {
  let matcher: Matcher | undefined;
  return (text) => {
    try {
      matcher ??= compileRegex(pattern, "anywhere");
    } catch {
      matcher = (each) => each.includes(pattern);
    }
    return matcher(text);
  };
}

function hintFilter(
  toolPatterns: readonly string[],
  urlPatterns: readonly string[],
): AuthoredRule["hintsApplyTo"] {
  if (toolPatterns.length + urlPatterns.length === 0) return () => true;
  const [tools, urls] = [toolPatterns.map(lazyMatcher), urlPatterns.map(lazyMatcher)];
  return (action) =>
    action.kind === "tool"
      ? tools.some((matches) => matches(action.name))
      : action.kind === "http" && urls.some((matches) => matches(action.url));
}

export function interpretRules(
  rules: readonly Rule[],
  annotations: readonly Annotation[],
  source: Source,
): AuthoredRule[] {
  const attached = new Map<Rule, Annotation[]>();
  for (const annotation of annotations) {
    for (const rule of annotation.rules) remember(attached, rule, (): Annotation[] => []).push(annotation);
  }
  const withReasonHead = new Set(
    rules.filter(({ head }) => head.name === "DenialReason").map(({ at }) => at),
  );
  return rules.map((written) => {
    const texts = (key: AnnotationKey): string[] =>
      (attached.get(written) ?? []).filter((each) => each.key === key).map(({ text }) => text);
    const { head } = written;
    const message = texts("deny_message").at(-1) || undefined;
    const suggestions = texts("suggestion").slice(head.name === "IsAuthorized" ? 0 : -1);
    let compiled = written;
    if (
      head.name === "Unauthorized" &&
      head.args.length === 1 &&
      !withReasonHead.has(written.at) &&
      !readsDenialReason(written)
    ) {
      const extra = [
        texts("ask").length > 0 ? "ask" : "block",
        message ?? DEFAULT_DENIAL,
        suggestions[0] ?? "",
      ];
      const args = [...head.args, ...extra.map((value): Term => ({ kind: "string", value, at: head.at }))];
      compiled = { ...written, head: { ...head, name: "DenialReason", args } };
    }
    const hintsApplyTo = hintFilter(texts("tool_pattern"), texts("url_pattern"));
    const location = Object.freeze(source.locate(source.lineAt(written.at)));
    return { written, compiled, location, kind: kindOf(compiled), message, suggestions, hintsApplyTo };
  });
}
