import type { SessionRecord } from "../engine/engine.js";
import type { StoredDecision } from "../engine/rule-text.js";
import type { GrantStatus } from "../grants/grant.js";
import { readGrants } from "../grants/stored.js";
import { formatPlace } from "../lib/terminal-text.js";
import { describeMessages, type Message } from "./messages.js";

export interface Ground {
  message: string;
  /** Where the rule is written, or what else decided. */
  place: string;
  ruleText: string | undefined;
  /** Each runs from an offending source to an input of the call. */
  paths: Message[][];
}

/** A call that was not simply allowed. */
export interface Finding {
  number: number;
  outcome:
    | "denied"
    | "would be denied"
    | "needs approval"
    | "would need approval"
    | "approved"
    | "not approved";
  tool: string;
  /** JSON text. */
  args: string;
  agent: string;
  grantId: string | undefined;
  /** The messages that asked for it. */
  inputs: Message[];
  grounds: Ground[];
  suggestions: string[];
}

/** What the page and the text both say of a session. */
export interface Report {
  id: string;
  tenant: string;
  principal: string | undefined;
  messages: Message[];
  agents: string[];
  findings: Finding[];
  grants: GrantStatus[];
}

function outcomeOf({ verdict, proceed, approval }: StoredDecision): Finding["outcome"] {
  if (verdict !== "ask") return proceed ? "would be denied" : "denied";
  if (!approval) return proceed ? "would need approval" : "needs approval";
  return proceed ? "approved" : "not approved";
}

function placeOf({ code, rule, allowRules = [] }: StoredDecision["reasons"][number]): string {
  if (rule) return formatPlace(rule);
  if (code !== "not_allowlisted") return code;
  if (allowRules.length === 0) return "no allow rule concerns this call";
  return `allow rules that did not match: ${allowRules.map((place) => formatPlace(place)).join(", ")}`;
}

export function buildReport(record: SessionRecord): Report {
  const messages = describeMessages(record);
  const byId = new Map(messages.map((message) => [message.id, message]));
  const find = (ids: readonly string[]): Message[] => ids.flatMap((id) => byId.get(id) ?? []);
  const findings = record.decisions
    .filter(({ verdict, proceed }) => verdict !== "allow" || !proceed)
    .map((decision, at): Finding => {
      const inputs = find(decision.inputs);
      return {
        number: at + 1,
        outcome: outcomeOf(decision),
        tool: decision.tool,
        args: JSON.stringify(decision.args ?? {}),
        agent: inputs[0]?.agent ?? decision.agent ?? "app",
        grantId: decision.grantId,
        inputs,
        grounds: decision.reasons.map((reason) => ({
          message: reason.message,
          place: placeOf(reason),
          ruleText: reason.ruleText,
          paths: (reason.causes ?? []).map(({ path }) => find(path)).filter((path) => path.length > 0),
        })),
        suggestions: decision.suggestions,
      };
    });
  return {
    id: record.id,
    tenant: record.tenant,
    principal: record.binding?.principal,
    messages,
    agents: [...new Set(messages.map(({ agent }) => agent))],
    findings,
    grants: readGrants(record.ledger),
  };
}

export const count = (number: number, noun: string): string =>
  `${number.toLocaleString("en-US")} ${noun}${number === 1 ? "" : "s"}`;

export function summarize({ messages, agents, findings }: Report): string {
  const denials = findings.filter(({ outcome }) => outcome.endsWith("denied")).length;
  const asks = findings.length - denials;
  const parts = [count(messages.length, "message"), count(agents.length, "agent"), count(denials, "denial")];
  return [...parts, ...(asks > 0 ? [count(asks, "approval request")] : [])].join(", ");
}

/** A grant's terms and use, as pairs of label and text. */
export function describeGrant(grant: GrantStatus): [label: string, text: string][] {
  const { maxSpendCents, spentCents, closed, denied } = grant;
  const rows: [string, string][] = [
    ["tools", grant.tools.map(({ name }) => name).join(", ") || "none"],
    ...grant.resources.map(({ path, oneOf, check, ...limits }): [string, string] => {
      const terms = Object.entries(limits).map(([limit, value]) => `${limit} ${JSON.stringify(value)}`);
      if (oneOf) terms.unshift(oneOf.map((value) => JSON.stringify(value)).join(", "));
      return [path, [...terms, ...(check ? ["checked by the app"] : [])].join("; ")];
    }),
    ["calls", `${grant.toolCalls} of ${grant.maxToolCalls}`],
  ];
  if (maxSpendCents !== undefined) rows.push(["spend", `${spentCents} of ${maxSpendCents} cents`]);
  if (grant.mayRedelegate) rows.push(["redelegation", "allowed"]);
  rows.push(closed ? ["closed", closed.reason.replace("_", " ")] : ["expires", grant.expiresAt]);
  if (denied.length > 0)
    rows.push(["denied", denied.map(({ tool = "unknown tool", code }) => `${tool} (${code})`).join(", ")]);
  return rows;
}
