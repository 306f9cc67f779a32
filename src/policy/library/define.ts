import { compilePolicy } from "../compile.js";
import type { Policy } from "../types.js";
import type { ArgumentRules, PolicyDefinition, ToolRules } from "./definition.js";
import { FactSheet } from "./fact-sheet.js";
import { invalid, memberPath, validateDefinition } from "./validate.js";

const INJECTION_OPTIONS = ["effect", "directory", "onRequest", "linksAllowed"] as const;

/** Refuses options that are well formed but would not do what they seem to. */
function refuseContradictions(tool: string, rules: ToolRules, promptInjection: boolean): void {
  const at = memberPath("definition.tools", tool);
  const needsInjection = "has no effect while promptInjection is false.";
  if (!promptInjection) {
    const option = INJECTION_OPTIONS.find((name) => rules[name] !== undefined);
    if (option !== undefined) invalid(`${at}.${option}`, needsInjection);
    if (rules.ask === "when-unsure") invalid(`${at}.ask`, needsInjection);
  }
  if (rules.directory?.user !== undefined) {
    invalid(`${at}.directory.user`, 'is reserved: `from: "user"` means the user alone. Choose another word.');
  }
  if (rules.effect === "read" && isOutbound(rules)) {
    invalid(`${at}.effect`, 'must be "action": the tool shows its arguments to outsiders.');
  }
  for (const [path, { from, destination, optional, askAboveTotal }] of Object.entries(
    rules.arguments ?? {},
  )) {
    const argument = memberPath(`${at}.arguments`, path);
    if (from !== undefined && !promptInjection) invalid(`${argument}.from`, needsInjection);
    if (optional && from === undefined && destination === undefined) {
      invalid(
        `${argument}.optional`,
        "has no effect without from or destination: the other rules need a value.",
      );
    }
    if (askAboveTotal !== undefined && path.includes("*")) {
      invalid(`${argument}.askAboveTotal`, "needs a path to one number, without a wildcard.");
    }
  }
}

function isOutbound(rules: ToolRules): boolean {
  return rules.outbound ?? Object.values(rules.arguments ?? {}).some(({ destination }) => destination);
}

function stateProvenance(sheet: FactSheet, tool: string, rules: ToolRules): void {
  if (rules.effect !== undefined) sheet.state(rules.effect === "read" ? "ReadOnlyTool" : "ActionTool", tool);
  if (rules.linksAllowed) sheet.state("LinksAllowed", tool);
  if (rules.ask === "when-unsure") sheet.state("AskWhenUnsure", tool);
  for (const word of rules.onRequest ?? []) sheet.state("OnRequest", tool, word);
  for (const [kind, field] of Object.entries(rules.directory ?? {})) {
    if (field === true) sheet.state("Directory", tool, kind);
    else sheet.state("DirectoryField", tool, field, kind);
  }
  for (const [path, { destination, from = destination, optional }] of Object.entries(rules.arguments ?? {})) {
    if (from === undefined) continue;
    if (from === "user") sheet.state("UserArgument", tool, path);
    else sheet.state("GuardedArgument", tool, path, from);
    if (optional) sheet.state("OptionalArgument", tool, path);
  }
}

function stateArgument(sheet: FactSheet, tool: string, path: string, rules: ArgumentRules): void {
  const { destination, askAbove, askAboveTotal, boundTo, afterOtherAgent: first, notAuthor: lookup } = rules;
  if (destination !== undefined) sheet.state("Destination", tool, path, destination);
  if (askAbove !== undefined) sheet.state("AskAbove", tool, path, askAbove);
  if (askAboveTotal !== undefined) sheet.state("AskAboveTotal", tool, path, askAboveTotal);
  if (boundTo !== undefined)
    sheet.state(boundTo === "tenant" ? "TenantArgument" : "PrincipalArgument", tool, path);
  for (const read of rules.readFirst ?? [])
    sheet.state("ReadBeforeWrite", tool, path, read.tool, read.argument);
  if (first !== undefined) sheet.state("SeparateAgents", tool, path, first.tool, first.argument);
  if (lookup !== undefined)
    sheet.state("SeparatePeople", tool, path, lookup.tool, lookup.argument, lookup.field);
}

function stateTool(sheet: FactSheet, tool: string, rules: ToolRules): void {
  sheet.state("AllowTool", tool);
  if (rules.trusted) sheet.state("TrustedSource", tool);
  if (rules.ask === "always") sheet.state("AlwaysAsk", tool);
  if (rules.sensitive) sheet.state("SensitiveSource", tool);
  if (rules.outbound) sheet.state("OutboundTool", tool);
  if (rules.level !== undefined) sheet.state("SourceLevel", tool, rules.level);
  const clearance = rules.clearance ?? (rules.outbound && "public");
  if (clearance !== undefined) sheet.state("SinkClearance", tool, clearance);
  for (const role of rules.roles ?? []) sheet.state("RoleTool", role, tool);
  for (const [path, argument] of Object.entries(rules.arguments ?? {}))
    stateArgument(sheet, tool, path, argument);
}

/**
 * The Datalog text of `definePolicy`: the shipped policies that the definition needs, and their facts.
 * Save it to a file to use the `forebear` commands on it.
 */
export function policySource<Tool extends string>(definition: PolicyDefinition<Tool>): string {
  validateDefinition(definition);
  const { ownDomains = [], allowedDomains, domainClearance = {}, promptInjection = true } = definition;
  const sheet = new FactSheet();
  if (promptInjection) sheet.include("prompt-injection");
  if (allowedDomains !== undefined) sheet.include("egress");

  sheet.startParagraph();
  for (const domain of ownDomains) sheet.state("OwnDomain", domain);
  for (const domain of allowedDomains ?? []) sheet.state("AllowedDomain", domain);
  for (const [domain, level] of Object.entries(domainClearance))
    sheet.state("DomainClearance", domain, level);
  for (const [tool, rules] of Object.entries<ToolRules>(definition.tools)) {
    refuseContradictions(tool, rules, promptInjection);
    sheet.startParagraph();
    stateTool(sheet, tool, rules);
    if (definition.toxicFlow === "ask" && isOutbound(rules)) sheet.state("AskOnToxicFlow", tool);
    if (promptInjection) stateProvenance(sheet, tool, rules);
  }
  return [sheet.toString(), definition.rules].filter(Boolean).join("\n");
}

/**
 * Builds a policy from a description of the tools. Throws `PolicyError`, naming the option, if the description
 * is malformed. Compiling takes milliseconds, so call it once and share the result.
 *
 * @example
 * const policy = definePolicy({
 *   tools: {
 *     read_inbox: { effect: "read" },
 *     send_email: { effect: "action", arguments: { to: { destination: "email" } } },
 *   },
 * });
 */
export function definePolicy<Tool extends string>(definition: PolicyDefinition<Tool>): Policy {
  return compilePolicy(policySource(definition));
}
