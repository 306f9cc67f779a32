import { translatePattern } from "../../datalog/regex-dialect.js";
import { findAll, stringValue } from "./clauses.js";
import type { Finding, RuleGraph } from "./rule-graph.js";

/** Soufflé refuses these outright, so they cannot pass there with another meaning. */
const PLAINLY_OWN = /^\(|\{|^\[:/;

export function* lintPatterns(graph: RuleGraph): Iterable<Finding> {
  for (const { body } of graph.analysis.syntax.rules) {
    for (const { operator, left } of findAll(body, "constraint")) {
      const pattern = operator === "match" ? stringValue(left) : undefined;
      const extension = pattern && translatePattern(pattern).extension;
      if (!extension || PLAINLY_OWN.test(extension)) continue;
      yield {
        code: "unportable_pattern",
        message: `Soufflé reads ${extension} as plain letters or single bytes, so this pattern matches other texts on a SASY engine. Leave it out, or write alternatives such as (é|è).`,
        at: left.at,
      };
    }
  }
}
