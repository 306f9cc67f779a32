import type { Rule, Syntax } from "../datalog/ast.js";
import type { Source } from "../datalog/source.js";
import type { Annotation } from "./annotations.js";
import type { ToolSet } from "./tool-sets.js";

export type RuleKind = "allow" | "deny" | "ask" | "transform";

/** A policy that compiled, as the lints see it. */
export interface PolicyAnalysis {
  /** `source.diagnostic("warning", code, message, node.at)` places a finding. */
  readonly source: Source;
  /** What the author wrote or included, without the built-in rules. */
  readonly syntax: Syntax;
  readonly annotations: readonly Annotation[];
  /** Undefined for a rule that only derives a helper relation. */
  kindOf(rule: Rule): RuleKind | undefined;
  /** The tools for whose calls the rule's body can hold, through helper relations and facts, gates aside. */
  toolsOf(rule: Rule): ToolSet;
}
