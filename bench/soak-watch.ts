// Holds what happens in one turn of the soak against its plan.
import type { BaseMessage, ToolMessage } from "@langchain/core/messages";
import { type Decision, EngineError } from "forebear";
import { type Call, callsIn, type Mishap, type Turn } from "./soak-plan.js";

export const tally = new Map<string, number>();
export const count = (what: string): void => void tally.set(what, (tally.get(what) ?? 0) + 1);

export const WRONG = "wrong decisions, effects or endings";

export function wrong(problem: string): void {
  count(WRONG);
  if ((tally.get(WRONG) ?? 0) <= 20) console.error(`WRONG: ${problem}`);
}

export class Watch {
  readonly turn: Turn;
  readonly abort = new AbortController();
  /** The mishap, once it has happened. */
  struck: Mishap["kind"] | undefined;
  readonly #calls: Map<string, Call>;
  readonly #decided = new Set<Call>();
  readonly #cleared = new Set<Call>();
  readonly #ran = new Set<Call>();
  /** Calls that a model made after the run should have stopped. */
  readonly #late = new Set<Call>();
  #countdown: number;

  constructor(turn: Turn) {
    this.turn = turn;
    this.#calls = new Map(callsIn(turn.steps).map((call) => [call.id, call]));
    this.#countdown = turn.mishap?.after ?? 0;
  }

  /** True if the turn's mishap is of this kind, and its moment has come. */
  strikes(kind: Mishap["kind"]): boolean {
    if (this.turn.mishap?.kind !== kind || this.#countdown-- !== 0) return false;
    this.struck = kind;
    return true;
  }

  callOf(args: unknown): Call {
    const { id, task } = args as { id?: string; task?: string };
    const call = this.#calls.get(id ?? task ?? "");
    if (call) return call;
    wrong(`${this.turn.id} met the call ${JSON.stringify(args)} of another turn`);
    throw new Error("Not a call of this turn.");
  }

  /** The calls that the model makes next, for the turn or sub-agent `owner`. `since` follows its request. */
  nextStep(owner: string, since: BaseMessage[]): Call[] | undefined {
    const steps = (owner === this.turn.id ? this.turn : this.#calls.get(owner))?.steps ?? [];
    const taken = since.filter(({ type }) => type === "ai").length;
    for (const call of this.struck ? [] : (steps[taken - 1] ?? []))
      this.#checkAnswer(call, since as ToolMessage[]);
    if (this.struck) for (const call of steps[taken] ?? []) this.#late.add(call);
    return steps[taken];
  }

  #checkAnswer({ id, tool, runs, fails, steps }: Call, messages: ToolMessage[]): void {
    const answers = messages.filter(({ tool_call_id }) => tool_call_id === id).map(({ text }) => text);
    const ofBody = steps.length > 0 ? '"done":true' : `${id} ${fails ? "failed" : "done"}`;
    const expected = runs ? ofBody : `Forebear denied ${tool}`;
    if (answers.length !== 1 || !answers[0]?.includes(expected))
      wrong(`${id}: the model was told ${JSON.stringify(answers)}, not ${expected}`);
  }

  decided({ args, verdict, proceed, reasons, approval }: Decision): void {
    const call = this.callOf(args);
    if (!this.#decided.has(call)) {
      count("tool calls");
      count(`tool calls: ${verdict}`);
    }
    this.#decided.add(call);
    if (proceed) this.#cleared.add(call);
    const given = reasons.map(({ code, message, rule }) => (rule ? message : code));
    // A cancelled sub-agent's grant closes while its call is being checked.
    if (this.struck && !proceed && given.includes("grant_revoked")) return;
    const paused = verdict === "ask" && !approval;
    const explained = verdict === "allow" || call.reasons.some((reason) => given.includes(reason));
    if (verdict !== call.verdict || proceed !== (call.runs && !paused) || !explained)
      wrong(
        `${call.id} ${call.tool}: ${verdict} (${given.join()}), not ${call.verdict} (${call.reasons.join()})`,
      );
  }

  started(call: Call): void {
    if (!call.runs) wrong(`${call.id} ran, though it must not`);
    if (!this.#cleared.has(call)) wrong(`${call.id} ran before any decision let it`);
    if (this.#ran.has(call)) wrong(`${call.id} ran twice`);
    if (this.#late.has(call)) wrong(`${call.id} was made and run after the ${this.struck}`);
    this.#ran.add(call);
  }

  /** `failure` holds what the run threw. */
  ended(failure: { error: unknown } | undefined): void {
    const { struck, turn } = this;
    count(`turns: ${struck ?? "complete"}`);
    const ending = `${turn.id} (${struck ?? "no mishap"}) ${failure ? `threw ${String(failure.error)}` : "returned"}`;
    if (struck === "engine fault") {
      if (!(failure?.error instanceof EngineError)) wrong(ending);
    } else if (failure) {
      if (!this.abort.signal.aborted || !/abort/i.test(String(failure.error))) wrong(ending);
    } else if (!struck) {
      for (const call of this.#calls.values()) {
        if (!this.#decided.has(call)) wrong(`${call.id} was never decided`);
        if (call.runs && !this.#ran.has(call)) wrong(`${call.id} did not run`);
      }
    }
  }
}
