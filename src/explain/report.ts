import type { SessionRecord } from "../engine/engine.js";
import { answerKey, withAnswer } from "../engine/listing.js";
import type { StoredDecision } from "../engine/rule-text.js";
import type { GrantStatus } from "../grants/grant.js";
import { readGrants } from "../grants/stored.js";
import { formatPlace } from "../lib/terminal-text.js";
import { isRepeat, progressOf } from "../session/approval-history.js";
import { withAnchors } from "../session/denials.js";
import { ancestryOf, readablePath } from "./ancestry.js";
import { type BrokenLimit, brokenLimit } from "./grants.js";
import type { Message } from "./message.js";
import { describeMessages } from "./messages.js";
import { findSource, type Source } from "./source.js";
import { type Outcome, summarizeFinding } from "./summary.js";
import { refusedBy, valuesOf } from "./values.js";

/** How many causes a decision keeps for one reason. */
const KEPT_CAUSES = 10;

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
  decision: StoredDecision & { anchor: string };
  outcome: Outcome;
  summary: string;
  tool: string;
  agent: string;
  answeredBy: string | undefined;
  /** The messages that asked for it. */
  inputs: Message[];
  /** The text that a reader should see first. */
  source: Source | undefined;
  /** From there to the call. */
  path: Message[];
  /** From each of the other messages that made a rule fire. */
  otherPaths: Message[][];
  /** There may be more of those than the decision kept. */
  isCapped: boolean;
  grounds: Ground[];
  limit: BrokenLimit | undefined;
  /** What would allow the call. */
  remedies: string[];
}

/** What the page and the text both say of a session. */
export interface Report {
  id: string;
  tenant: string;
  principal: string | undefined;
  /** The calls were checked after the fact, so each ran whatever its verdict. */
  isReplay: boolean;
  messages: Message[];
  agents: string[];
  findings: Finding[];
  grants: GrantStatus[];
}

function outcomeOf(
  decision: StoredDecision,
  ledger: ReadonlyMap<string, string>,
  isReplay: boolean,
): Outcome {
  const { verdict, proceed, approval } = decision;
  if (verdict !== "ask") return proceed || isReplay ? "would be denied" : "denied";
  if (!approval) return proceed || isReplay ? "would need approval" : "needs approval";
  if (isRepeat(decision)) return "not repeated";
  if (!approval.approved) return "not approved";
  return progressOf(decision, ledger).state === "outcome_unknown" ? "started, outcome unknown" : "approved";
}

function placeOf({ code, rule, allowRules = [] }: StoredDecision["reasons"][number]): string {
  if (rule) return formatPlace(rule);
  if (code !== "not_allowlisted") return code;
  if (allowRules.length === 0) return "no allow rule concerns this call";
  return `allow rules that did not match: ${allowRules.map((place) => formatPlace(place)).join(", ")}`;
}

function remediesFor(decision: StoredDecision): string[] {
  const { verdict, approval, tool, origins = [] } = decision;
  // A denial also lists what would have asked, and answering that would not lift it.
  const reasons = decision.reasons.filter(({ code }) => verdict === "ask" || code !== "ask");
  const isOfValue = ({ message }: { message: string }): boolean =>
    origins.some(({ trusted, kind, reason }) => !trusted && kind !== "call" && reason === message);
  // What a rule on origins suggests is meant for a model.
  const beside = decision.reasons.filter((reason) => isOfValue(reason) || !reasons.includes(reason));
  const suggestions = [
    ...decision.suggestions.filter((text) => !beside.some(({ ruleText }) => ruleText?.includes(text))),
    ...(reasons.some(isOfValue) ? ["The user typing the value, and saying what to do with it"] : []),
  ];
  if (verdict === "ask") return approval ? [] : ["A person's approval", ...suggestions];
  if (suggestions.length > 0) return suggestions;
  const remedies = reasons.flatMap(({ code, causes, rule }) => {
    if (code === "not_allowlisted") return [`An allow rule that matches this call of ${tool}`];
    if (causes?.length) return ["Making the call from a conversation that has not read this text"];
    return rule ? [`A call that the rule at ${formatPlace(rule)} does not match`] : [];
  });
  return [...new Set(remedies)];
}

export function buildReport(record: SessionRecord, isReplay = false): Report {
  const messages = describeMessages(record);
  const grants = readGrants(record.ledger);
  const ledger = new Map(record.ledger);
  const byId = new Map(messages.map((message) => [message.id, message]));
  const find = (ids: readonly string[]): Message[] => ids.flatMap((id) => byId.get(id) ?? []);

  const decisions = record.decisions.map((decision) => withAnswer(decision, ledger.get(answerKey(decision))));
  const findings = withAnchors(decisions).map((decision, at): Finding => {
    const inputs = find(decision.inputs);
    const ancestry = ancestryOf(inputs, messages, record);
    const grounds = decision.reasons.map((reason) => ({
      message: reason.message,
      place: placeOf(reason),
      ruleText: reason.ruleText,
      paths: (reason.causes ?? [])
        .map(({ path }) => readablePath(find(path), messages))
        .filter((path) => path.length > 0),
    }));
    const paths = new Map(grounds.flatMap(({ paths }) => paths).map((path) => [path[0] as Message, path]));
    const values = valuesOf(decision);
    const limit = brokenLimit(decision, values, grants);
    const refused = limit?.values ?? refusedBy(decision, values);
    const isCapped = decision.reasons.some(({ causes = [] }) => causes.length >= KEPT_CAUSES);
    const causes = [...paths.keys()];
    const source = findSource({
      tool: decision.tool,
      ancestors: ancestry.messages,
      values,
      refused,
      causes,
      isCapped,
    });
    const finding = {
      number: at + 1,
      decision,
      outcome: outcomeOf(decision, ledger, isReplay),
      tool: decision.tool,
      agent: inputs[0]?.agent ?? decision.agent ?? "app",
      answeredBy: decision.approval?.by,
      inputs,
      source,
      path: source ? (paths.get(source.message) ?? ancestry.pathFrom(source.message)) : inputs.slice(0, 1),
      otherPaths: [...paths.values()].filter(([cause]) => cause !== source?.message),
      isCapped,
      grounds,
      limit,
      remedies: limit ? [limit.remedy] : remediesFor(decision),
    };
    return { ...finding, summary: summarizeFinding(finding, refused) };
  });
  const agents = [...new Set(messages.map(({ agent }) => agent))];
  const { id, tenant, binding } = record;
  return { id, tenant, principal: binding?.principal, isReplay, messages, agents, findings, grants };
}

export const count = (number: number, noun: string): string =>
  `${number.toLocaleString("en-US")} ${noun}${number === 1 ? "" : "s"}`;

export const isDenial = ({ outcome }: Pick<Finding, "outcome">): boolean => outcome.endsWith("denied");

export function summarize({ messages, agents, findings }: Report): string {
  const denials = findings.filter(isDenial).length;
  const asks = findings.filter((finding) => !isDenial(finding) && finding.outcome !== "not repeated").length;
  const said = messages.filter(({ isBookkeeping }) => !isBookkeeping).length;
  const parts = [count(said, "message"), count(agents.length, "agent"), count(denials, "denial")];
  return [...parts, ...(asks > 0 ? [count(asks, "approval request")] : [])].join(", ");
}

/** Such as "3 other paths". */
export const countOthers = ({ otherPaths, isCapped }: Finding): string =>
  `${isCapped ? "At least " : ""}${count(otherPaths.length, "other path")}`;

/** A rule that gave several reasons in a row is quoted once, after the last. */
export const endsRule = (grounds: readonly Ground[], at: number): boolean =>
  grounds[at]?.place !== grounds[at + 1]?.place;
