import { distance } from "fastest-levenshtein";
import { suggestName } from "../../datalog/source.js";
import type { PolicyAnalysis } from "../analysis.js";
import { ANNOTATION_KEYS, type Annotation, type AnnotationKey } from "../annotations.js";
import type { Finding, RuleGraph } from "./rule-graph.js";

/** The rule heads on which each annotation does something. */
const HEADS: Record<AnnotationKey, readonly string[] | "any"> = {
  deny_message: ["Unauthorized", "IsAuthorized"],
  suggestion: ["Unauthorized", "IsAuthorized"],
  ask: ["Unauthorized"],
  tool_pattern: ["Unauthorized", "IsAuthorized"],
  url_pattern: ["Unauthorized", "IsAuthorized"],
  broad: "any",
  category: "any",
};

/** Comment lines, the last of which starts a rule. */
const COMMENTED_OUT_RULE = /(?:\/\/.*\n[ \t]*)+?\/\/\s*\w+\(.*:-/y;

function misspelling({ name, rules, at }: Annotation, analysis: PolicyAnalysis): string | undefined {
  if (name === "ask") return "`@ask` must stand alone on its line, with no colon or text, so it is ignored.";
  if (ANNOTATION_KEYS.has(name)) return `\`@${name}\` needs a colon after it, so it is ignored.`;
  const isNear = [...ANNOTATION_KEYS.keys()].some(
    (key) => distance(key, name.toLowerCase()) <= (key.length > 4 ? 2 : 1),
  );
  // Comments also start with @author, or with a functor's name.
  const looksMeant =
    rules.some((rule) => analysis.kindOf(rule) !== undefined) &&
    /^[^@]*@[\w-]+[ \t]*:/.test(analysis.source.text.slice(at, at + name.length + 40)) &&
    !/^(?:author|see|since|todo|note|version)$/i.test(name);
  if (!isNear && !looksMeant) return undefined;
  return `\`@${name}\` is not an annotation, so it is ignored.${suggestName(name, ANNOTATION_KEYS.keys(), "@")}`;
}

export function* lintAnnotations({ analysis }: RuleGraph): Iterable<Finding> {
  for (const annotation of analysis.annotations) {
    const { name, key, rules, at } = annotation;
    if (key === undefined) {
      const message = misspelling(annotation, analysis);
      if (message !== undefined) yield { code: "unknown_annotation", message, at };
      continue;
    }
    const heads = HEADS[key];
    if (heads === "any") continue;
    const head = rules[0]?.head.name;
    COMMENTED_OUT_RULE.lastIndex = at;
    if (head === undefined && !COMMENTED_OUT_RULE.test(analysis.source.text)) {
      const message = `\`@${name}\` is attached to no rule, so it is ignored. Put it on its own line directly above the rule, with no blank line between.`;
      yield { code: "detached_annotation", message, at };
    } else if (head !== undefined && !rules.some((rule) => heads.includes(rule.head.name))) {
      const result = head === "IsAuthorized" ? ": this rule allows without asking" : "";
      const message = `\`@${name}\` has no effect on ${head}${result}. It belongs above a rule for ${heads.join(" or ")}.`;
      yield { code: "misplaced_annotation", message, at };
    }
  }
}
