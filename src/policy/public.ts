export type { Limits as PolicyLimits } from "../datalog/limits.js";
export type { Diagnostic } from "../errors.js";
export { type CompileOptions, compilePolicy, loadPolicy, type PolicyOptions } from "./compile.js";
export type { Cause, Fact, Policy, Reason, RuleLocation } from "./types.js";
export { definePolicy, policySource } from "./library/define.js";
export type { ArgumentRules, PolicyDefinition, ToolRules } from "./library/definition.js";
