import type { Diagnostic } from "../../errors.js";
import type { PolicyAnalysis } from "../analysis.js";
import { lintAnnotations } from "./annotations.js";
import { lintAskRules, lintIneffective, lintUnderived } from "./dead-rules.js";
import { lintDefaults } from "./defaults.js";
import { lintGates } from "./gates.js";
import { lintPathPrefixes } from "./path-prefixes.js";
import { lintPatterns } from "./patterns.js";
import { type Finding, RuleGraph } from "./rule-graph.js";
import { lintSums } from "./sums.js";
import { lintTaint } from "./taint.js";

const LINTS = [
  lintGates,
  lintAnnotations,
  lintAskRules,
  lintDefaults,
  lintTaint,
  lintUnderived,
  lintSums,
  lintPatterns,
  lintPathPrefixes,
  lintIneffective,
];

/**
 * Tells whether `// forebear-ignore: CODE` stands on a finding's line, in its rule or among the comments above, or
 * `// forebear-ignore-file: CODE` anywhere in its file.
 */
function ignoreTest({ source, syntax }: PolicyAnalysis): (finding: Finding) => boolean {
  const commentLines = new Set(
    syntax.comments.filter(({ at }) => source.startsLine(at)).map(({ at }) => source.lineAt(at)),
  );
  const ignoredCodes = new Map<number, string[]>();
  const ignoredInFile = new Set<string>();
  const inFile = (at: number, code: string): string => `${source.locate(source.lineAt(at)).file} ${code}`;
  for (const { text, at } of syntax.comments) {
    const [, wholeFile, list = ""] = /^\s*forebear-ignore(-file)?:(.*)/.exec(text) ?? [];
    const codes = list.match(/\w+/g) ?? [];
    if (wholeFile) for (const code of codes) ignoredInFile.add(inFile(at, code));
    else if (codes.length > 0) ignoredCodes.set(source.lineAt(at), codes);
  }
  return ({ code, at }) => {
    if (ignoredInFile.has(inFile(at, code))) return true;
    if (ignoredCodes.size === 0) return false;
    const rule = syntax.rules.find((each) => each.at <= at && at < each.end);
    let first = source.lineAt(rule?.at ?? at);
    while (commentLines.has(first - 1)) first--;
    const last = source.lineAt(rule ? rule.end - 1 : at);
    return [...ignoredCodes].some(([line, codes]) => line >= first && line <= last && codes.includes(code));
  };
}

/** The ways in which a policy that compiles may do less than it seems to, in source order. */
export function lintPolicy(analysis: PolicyAnalysis): Diagnostic[] {
  const graph = new RuleGraph(analysis);
  const isIgnored = ignoreTest(analysis);
  const findings = new Map<string, Finding>();
  for (const lint of LINTS) {
    for (const finding of lint(graph)) findings.set(`${finding.at} ${finding.code}`, finding);
  }
  return [...findings.values()]
    .filter((finding) => !isIgnored(finding))
    .sort((first, second) => first.at - second.at)
    .map(({ code, message, at }) => analysis.source.diagnostic("warning", code, message, at));
}
