export type { Limits as PolicyLimits } from "../datalog/limits.js";
export { type CompileOptions, compilePolicy, loadPolicy, type PolicyOptions } from "./compile.js";
export { definePolicy, policySource } from "./library/define.js";
export type { ArgumentRules, PolicyDefinition, ToolRules } from "./library/definition.js";
