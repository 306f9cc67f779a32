import { compilePolicy } from "../compile.js";
import { withoutOptionalMark } from "../functors/json-path.js";
import type { Policy } from "../types.js";
import type { AgentDefinition, ArgumentRules, PolicyDefinition, ToolRules } from "./definition.js";
import { isDescribed, stateFacts } from "./described.js";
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

const isOutbound = (rules: ToolRules): boolean =>
  rules.outbound ?? Object.values(rules.arguments ?? {}).some(({ destination }) => destination);

/** The first option that would pass over a tool with these rules, unless it knows the tool's destinations. */
function optionOnDestinations(
  { tools, allowedDomains }: AgentDefinition,
  { outbound, clearance }: ToolRules,
): string | undefined {
  if (allowedDomains !== undefined) return "definition.allowedDomains";
  // `outbound` holds back each call of the tool, wherever it goes. `clearance` does that for levels only.
  if (outbound) return undefined;
  for (const [tool, { sensitive, level = "public" }] of Object.entries(tools))
    if (sensitive || (level !== "public" && !clearance))
      return `${memberPath("definition.tools", tool)}.${sensitive ? "sensitive" : "level"}`;
  return undefined;
}

/** An address with authority looks like a destination, but may as well be whom a call looks up or removes. */
function refuseUnmarkedDestinations(definition: AgentDefinition): void {
  for (const [tool, facts] of Object.entries(definition.tools)) {
    for (const [written, kind] of Object.entries(facts.authority ?? {})) {
      const path = withoutOptionalMark(written);
      if ((kind !== "email" && kind !== "url") || Object.hasOwn(facts.arguments ?? {}, path)) continue;
      const option = optionOnDestinations(definition, facts);
      if (option === undefined) continue;
      invalid(
        option,
        `would not hold for ${memberPath("definition.tools", tool)}. Say whether data goes to its address: ` +
          `arguments: { ${JSON.stringify(path)}: { destination: "${kind}" } }, or {} in that place if none does.`,
      );
    }
  }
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
  if (rules.trusted) sheet.state("TrustedSource", tool);
  if (rules.ask === "always") sheet.state("AlwaysAsk", tool);
  if (rules.sensitive) sheet.state("SensitiveSource", tool);
  if (rules.outbound) sheet.state("OutboundTool", tool);
  if (rules.level !== undefined) sheet.state("SourceLevel", tool, rules.level);
  const clearance = rules.clearance ?? (rules.outbound && "public");
  if (clearance !== undefined) sheet.state("SinkClearance", tool, clearance);
  for (const role of rules.roles ?? []) sheet.state("RoleTool", role, tool);
  for (const role of rules.approver?.roles ?? []) sheet.state("ApproverNeedsRole", tool, role);
  if (rules.approver?.notRequester) sheet.state("ApproverNotRequester", tool);
  for (const [path, argument] of Object.entries(rules.arguments ?? {}))
    stateArgument(sheet, tool, path, argument);
}

/**
 * The Datalog text of `definePolicy`: the shipped policies that the definition needs, and their facts.
 * Save it to a file to use the `forebear` commands on it.
 *
 * @example
 * console.log(policySource({ tools: { pay: { does: "act", authority: { iban: "account" } } } }));
 */
export function policySource<Tool extends string>(
  definition: AgentDefinition<Tool> | PolicyDefinition<Tool>,
): string {
  const described = isDescribed(definition) ? definition : undefined;
  validateDefinition(definition, described !== undefined);
  if (described) refuseUnmarkedDestinations(described);
  const {
    ownDomains = [],
    allowedDomains,
    domainClearance = {},
    toxicFlow = described && "ask",
  } = definition;
  const promptInjection = !isDescribed(definition) && (definition.promptInjection ?? true);
  const sheet = new FactSheet();
  if (promptInjection) sheet.include("prompt-injection");
  if (allowedDomains !== undefined) sheet.include("egress");

  sheet.startParagraph();
  for (const domain of ownDomains) sheet.state("OwnDomain", domain);
  for (const folder of described?.ownFolders ?? []) sheet.state("OwnFolder", folder);
  if (described?.workspace !== undefined) sheet.state("Workspace", described.workspace);
  for (const name of described?.ownRepositories ?? []) sheet.state("OwnRepository", name);
  for (const domain of allowedDomains ?? []) sheet.state("AllowedDomain", domain);
  for (const [domain, level] of Object.entries(domainClearance))
    sheet.state("DomainClearance", domain, level);
  for (const prefix of definition.untrustedDescriptions ?? []) sheet.state("UntrustedDescriptions", prefix);
  for (const [tool, pin] of Object.entries(definition.pins ?? {})) sheet.state("PinnedTool", tool, pin);
  for (const [tool, rules] of Object.entries<ToolRules>(definition.tools)) {
    refuseContradictions(tool, rules, promptInjection);
    sheet.startParagraph();
    if (described) stateFacts(sheet, tool, described.tools[tool as Tool]);
    else sheet.state("AllowTool", tool);
    stateTool(sheet, tool, rules);
    if (toxicFlow === "ask" && isOutbound(rules)) sheet.state("AskOnToxicFlow", tool);
    if (promptInjection) stateProvenance(sheet, tool, rules);
  }
  return [sheet.toString(), definition.rules].filter(Boolean).join("\n");
}

/**
 * Builds a policy from a description of the tools. Throws `PolicyError`, naming the option, if the description
 * is malformed. Compiling takes milliseconds, so call it once and share the result. Tools that say what they do
 * (`does`) get the origins policy. Those with `effect` or neither get the prompt-injection policy.
 *
 * @example
 * const policy = definePolicy({
 *   ownDomains: ["example.com"],
 *   tools: {
 *     read_inbox: { does: "read", writtenBy: { records: "[*]", field: "from" } },
 *     find_contact: { does: "read", writtenBy: "app" },
 *     send_email: { does: "act", authority: { to: "email", "cc?": "email" } },
 *   },
 * });
 */
export function definePolicy<Tool extends string>(
  definition: AgentDefinition<Tool> | PolicyDefinition<Tool>,
): Policy {
  return compilePolicy(policySource(definition));
}
