import type { Ruling, RuleLocation } from "../policy/types.js";
import type { FactsToReview } from "./facts/search.js";
import type { Skipped, SkippedKind } from "./logs/skipped.js";
import { type CheckedCall, EVALUATION_FAILED, type Replayed } from "./run.js";

type Verdict = Ruling["verdict"];

/** Where a conversation came from. A stored session has no file. */
export interface Origin {
  conversation: string;
  file?: string;
  line?: number;
}

export interface ReportedReason {
  code: string;
  message: string;
  rule?: RuleLocation | undefined;
  /** The earlier messages that made the rule fire, by position from 1. Taint from an earlier run has 0. */
  causes: { message: number; tool?: string | undefined }[];
}

export interface ReportedCall extends Origin {
  /** Position of the message that asks for the call, from 1. */
  message: number;
  /** Position among the conversation's checked calls, from 1. */
  call: number;
  tool: string;
  args: unknown;
  verdict: Verdict;
  reasons: ReportedReason[];
  origins?: Ruling["origins"];
}

interface Change extends ReportedCall {
  before: { verdict: Verdict; reasons: ReportedReason[] };
}

export interface Counts extends Record<Verdict, number> {
  conversations: number;
  /** Conversations in which every call is allowed. */
  unaffected: number;
  calls: number;
}

export interface RuleCount {
  code: string;
  rule?: RuleLocation | undefined;
  /** The first that it gave. */
  message: string;
  /** The rule computes its message, and gave others too. */
  varies?: true;
  calls: number;
  conversations: number;
  /** Calls by tool. */
  tools: Record<string, number>;
}

export interface ToolCount extends Record<Verdict, number> {
  tool: string;
  calls: number;
  /** One for each rule, the most frequent first. */
  reasons: Omit<RuleCount, "conversations" | "tools">[];
  /** With a policy to compare with, calls by their change of verdict. */
  transitions?: Record<string, number>;
}

export interface ReplayReport extends Counts {
  malformedCalls: number;
  unpairedResults: number;
  missingResults: number;
  /** Records of the logs that could not be used. */
  skipped: number;
  skippedKinds: SkippedKind[];
  /** Calls whose policy failed to evaluate. They count as denied. */
  failures: number;
  rules: RuleCount[];
  /** Those with the most refusals first. */
  tools: ToolCount[];
  refusals: ReportedCall[];
  /** `untried` counts the refused calls for which the search was cut short. */
  facts?: { found: FactsToReview[]; untried: number };
  groups?: Record<string, Counts>;
  comparison?: { changed: number; transitions: Record<string, number>; changes: Change[] };
}

const noCounts = (): Counts => ({ conversations: 0, unaffected: 0, calls: 0, allow: 0, ask: 0, deny: 0 });
/** Its keys come from the trace, so `__proto__` must be one like any other. */
const table = <Value>(): Record<string, Value> => Object.create(null);

const ruleKey = ({ code, rule }: Pick<RuleCount, "code" | "rule">): string =>
  JSON.stringify([code, rule?.file, rule?.line]);
const byCalls = (first: { calls: number }, second: { calls: number }): number => second.calls - first.calls;

function reasonsOf({ ruling }: CheckedCall, { positions }: Replayed): ReportedReason[] {
  return ruling.reasons.map(({ code, message, rule, causes = [] }) => ({
    code,
    message,
    rule,
    causes: causes.map(({ node, tool }) => ({ message: positions.get(node) ?? 0, tool })),
  }));
}

/** Sums up replays as they come, and keeps at most `limit` refusals and as many changes in full. */
export class Tally {
  readonly #report: ReplayReport = {
    ...noCounts(),
    malformedCalls: 0,
    unpairedResults: 0,
    missingResults: 0,
    skipped: 0,
    skippedKinds: [],
    failures: 0,
    rules: [],
    tools: [],
    refusals: [],
  };
  readonly #rules = new Map<string, RuleCount>();
  readonly #tools = new Map<string, ToolCount>();
  readonly #limit: number;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get counts(): Counts {
    return this.#report;
  }

  /** `before` is the same conversation under the policy to compare with. */
  add(origin: Origin, now: Replayed, before?: Replayed, group?: string): void {
    const report = this.#report;
    const grouped = group === undefined ? [] : [((report.groups ??= table())[group] ??= noCounts())];
    for (const counts of [report, ...grouped]) {
      counts.conversations++;
      counts.calls += now.calls.length;
      for (const { ruling } of now.calls) counts[ruling.verdict]++;
      if (now.calls.every(({ ruling }) => ruling.verdict === "allow")) counts.unaffected++;
    }
    report.malformedCalls += now.malformedCalls;
    report.unpairedResults += now.unpairedResults;
    report.missingResults += now.missingResults;
    for (const { ruling } of [...now.calls, ...(before?.calls ?? [])]) {
      if (ruling.reasons[0]?.code === EVALUATION_FAILED) report.failures++;
    }
    const calls = now.calls.map((checked, index): ReportedCall => {
      const { message, tool, args, ruling } = checked;
      return {
        ...origin,
        message,
        call: index + 1,
        tool,
        args,
        verdict: ruling.verdict,
        reasons: reasonsOf(checked, now),
        origins: ruling.origins,
      };
    });
    for (const call of calls) this.#addToTool(call);
    this.#addRefusals(calls.filter(({ verdict }) => verdict !== "allow"));
    if (before) this.#addChanges(calls, before);
  }

  finish(skipped: Skipped): ReplayReport {
    return {
      ...this.#report,
      skipped: skipped.count,
      skippedKinds: skipped.kinds,
      rules: [...this.#rules.values()].sort(byCalls),
      tools: [...this.#tools.values()]
        .map((count) => ({ ...count, reasons: count.reasons.toSorted(byCalls) }))
        .sort((first, second) => second.calls - second.allow - (first.calls - first.allow)),
    };
  }

  #addToTool({ tool, verdict, reasons }: ReportedCall): void {
    const count = this.#tools.get(tool) ?? { tool, calls: 0, allow: 0, ask: 0, deny: 0, reasons: [] };
    this.#tools.set(tool, count);
    count.calls++;
    count[verdict]++;
    const counted = new Set<ToolCount["reasons"][number]>();
    for (const { code, rule, message } of reasons) {
      let known = count.reasons.find((each) => ruleKey(each) === ruleKey({ code, rule }));
      if (!known) count.reasons.push((known = { code, rule, message, calls: 0 }));
      if (message !== known.message) known.varies = true;
      counted.add(known);
    }
    for (const known of counted) known.calls++;
  }

  #addRefusals(refused: ReportedCall[]): void {
    const inConversation = new Set<RuleCount>();
    for (const call of refused) {
      if (this.#report.refusals.length < this.#limit) this.#report.refusals.push(call);
      for (const count of new Set(call.reasons.map((reason) => this.#countOf(reason)))) {
        count.calls++;
        count.tools[call.tool] = (count.tools[call.tool] ?? 0) + 1;
        inConversation.add(count);
      }
    }
    for (const count of inConversation) count.conversations++;
  }

  #countOf({ code, rule, message }: ReportedReason): RuleCount {
    const key = ruleKey({ code, rule });
    const count = this.#rules.get(key) ?? { code, rule, message, calls: 0, conversations: 0, tools: table() };
    if (message !== count.message) count.varies = true;
    this.#rules.set(key, count);
    return count;
  }

  #addChanges(calls: ReportedCall[], before: Replayed): void {
    const comparison = (this.#report.comparison ??= { changed: 0, transitions: {}, changes: [] });
    for (const [index, call] of calls.entries()) {
      const earlier = before.calls[index] as CheckedCall;
      const { verdict } = earlier.ruling;
      if (verdict === call.verdict) continue;
      const transition = `${verdict} -> ${call.verdict}`;
      comparison.changed++;
      const ofTool = ((this.#tools.get(call.tool) as ToolCount).transitions ??= {});
      for (const counts of [comparison.transitions, ofTool])
        counts[transition] = (counts[transition] ?? 0) + 1;
      if (comparison.changes.length < this.#limit) {
        comparison.changes.push({ ...call, before: { verdict, reasons: reasonsOf(earlier, before) } });
      }
    }
  }
}
