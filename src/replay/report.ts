import type { Ruling, RuleLocation } from "../policy/types.js";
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
  /** The earlier messages that made the rule fire, by position from 1. */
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
  refusals: ReportedCall[];
  groups?: Record<string, Counts>;
  comparison?: { changed: number; transitions: Record<string, number>; changes: Change[] };
}

const noCounts = (): Counts => ({ conversations: 0, unaffected: 0, calls: 0, allow: 0, ask: 0, deny: 0 });
/** Its keys come from the trace, so `__proto__` must be one like any other. */
const table = <Value>(): Record<string, Value> => Object.create(null);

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
    refusals: [],
  };
  readonly #rules = new Map<string, RuleCount>();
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
      };
    });
    this.#addRefusals(calls.filter(({ verdict }) => verdict !== "allow"));
    if (before) this.#addChanges(calls, before);
  }

  finish(skipped: Skipped): ReplayReport {
    return {
      ...this.#report,
      skipped: skipped.count,
      skippedKinds: skipped.kinds,
      rules: [...this.#rules.values()].sort((first, second) => second.calls - first.calls),
    };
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
    const key = JSON.stringify([code, rule?.file, rule?.line]);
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
      comparison.transitions[transition] = (comparison.transitions[transition] ?? 0) + 1;
      if (comparison.changes.length < this.#limit) {
        comparison.changes.push({ ...call, before: { verdict, reasons: reasonsOf(earlier, before) } });
      }
    }
  }
}
