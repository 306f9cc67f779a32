import type { Policy, Reason, RuleLocation } from "../policy/types.js";
import type { Decision } from "./decision.js";

/** A decision as it is kept. It quotes its rules, because the policy may have changed when it is read. */
export interface StoredDecision extends Decision {
  reasons: (Reason & { ruleText?: string })[];
}

const MAX_QUOTED_LINES = 30;
const COMMENT_LINE = /^\s*\/\//;
const STRING_OR_COMMENT = /"(?:[^"\\]|\\.)*"|\/\/.*/g;

const placeKey = ({ file, line }: RuleLocation): string => `${line}:${file}`;

const indexes = new WeakMap<Policy, { lines: string[]; positions: Map<string, number> }>();

/** The rule that starts at `place`, with the comment lines directly above it. */
function quoteRule(policy: Policy, place: RuleLocation): string | undefined {
  let index = indexes.get(policy);
  if (!index) {
    const lines = policy.source.split(/\r?\n/);
    index = { lines, positions: new Map(lines.map((_, at) => [placeKey(policy.locate(at + 1)), at])) };
    indexes.set(policy, index);
  }
  const start = index.positions.get(placeKey(place));
  if (start === undefined) return undefined;
  const above = index.lines.slice(Math.max(0, start - MAX_QUOTED_LINES), start);
  const rest = index.lines.slice(start, start + MAX_QUOTED_LINES);
  const last = rest.findIndex((line) => line.replace(STRING_OR_COMMENT, "").trimEnd().endsWith("."));
  const comments = above.slice(above.findLastIndex((line) => !COMMENT_LINE.test(line)) + 1);
  return [...comments, ...(last < 0 ? [...rest, "..."] : rest.slice(0, last + 1))].join("\n");
}

export function withRuleText(decision: Decision, policy: Policy): StoredDecision {
  const reasons = decision.reasons.map((reason) =>
    reason.rule ? { ...reason, ruleText: quoteRule(policy, reason.rule) } : reason,
  );
  return { ...decision, reasons };
}
