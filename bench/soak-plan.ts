// What the soak's sessions do, and what must come of each call. This file uses nothing of Forebear's: the
// expectations follow from the plan by plain bookkeeping, not from a graph or a policy.

export const ASK_ABOVE = 100;
export const DENY_ABOVE = 1000;
export const CHILD_BUDGET = 3;

export interface Call {
  id: string;
  /** `research` and `assist` run a sub-agent under a grant. Only the findings of `research` are released. */
  tool: "read_public" | "read_secret" | "publish" | "pay" | "research" | "assist";
  args: Record<string, unknown>;
  /** Its body throws. */
  fails: boolean;
  /** The answer if approval is asked for. */
  approve: boolean;
  /** The sub-agent's steps. */
  steps: Call[][];
  verdict: "allow" | "deny" | "ask";
  /** Each would be a right reason for a verdict other than "allow". */
  reasons: string[];
  runs: boolean;
}

/** `after` counts the engine's operations, the stream's chunks or the tool bodies that have started. */
export interface Mishap {
  kind: "engine fault" | "abort in a stream" | "abort in a tool" | "stream left";
  after: number;
}

export interface Turn {
  id: string;
  steps: Call[][];
  streamed: boolean;
  mishap: Mishap | undefined;
}

const KINDS = ["unnamed", "history", "thread"] as const;

/** Draws one session's turns. Equal seeds give equal plans. */
export class Plan {
  readonly id: string;
  readonly tenant: string;
  /** With "history" the app hands the messages back. A "thread" has a checkpointer, and pauses for approval. */
  readonly kind: (typeof KINDS)[number];
  readonly turnCount: number;
  /** Middleware turns each tool's error into an answer, as if to hide the engine's failure. */
  readonly swallowsErrors: boolean;
  #state: number;
  #drawn = 0;

  constructor(seed: number, number: number) {
    this.#state = Math.imul(seed, 0x9e3779b1) + Math.imul(number, 0x85ebca6b);
    this.id = `s${number}`;
    this.tenant = `tenant-${this.#below(5)}`;
    this.kind = this.#pick(KINDS);
    this.turnCount = this.kind === "unnamed" ? 1 : 1 + this.#below(3);
    this.swallowsErrors = this.#below(2) === 0;
  }

  /** `tainted` says whether the conversation so far depends on a secret. So does the result, after the turn. */
  nextTurn(tainted: boolean): { turn: Turn; tainted: boolean } {
    const steps: Call[][] = [];
    for (let left = 2 + this.#below(4); left > 0; left--) {
      // The calls of one step are made before any of them has an answer.
      const step = Array.from({ length: 1 + this.#below(4) }, () => this.#supervisorCall(tainted));
      tainted ||= step.some(taints);
      steps.push(step);
    }
    const mishaps: Mishap[] = [
      { kind: "engine fault", after: this.#below(40) },
      { kind: "engine fault", after: this.#below(40) },
      { kind: "abort in a stream", after: this.#below(60) },
      { kind: "abort in a tool", after: this.#below(8) },
      { kind: "stream left", after: this.#below(60) },
    ];
    const mishap = mishaps[this.#below(20)];
    const streamed = this.#below(2) === 0 || (mishap?.kind.includes("stream") ?? false);
    return { turn: { id: `${this.id}.t${this.#drawn++}`, steps, streamed, mishap }, tainted };
  }

  #below(limit: number): number {
    let bits = (this.#state = (this.#state + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x21f0aaad);
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return ((bits ^ (bits >>> 15)) >>> 0) % limit;
  }

  #pick<T>(choices: readonly T[]): T {
    return choices[this.#below(choices.length)] as T;
  }

  #call(tool: Call["tool"], tainted: boolean): Call {
    const id = `${this.id}.c${this.#drawn++}`;
    const delegates = tool === "research" || tool === "assist";
    const call: Call = {
      id,
      tool,
      args: delegates ? { task: id } : { id },
      fails: !delegates && this.#below(10) === 0,
      approve: this.#below(3) > 0,
      steps: delegates ? this.#childSteps(tainted) : [],
      verdict: "allow",
      reasons: [],
      runs: true,
    };
    if (tool === "publish" && tainted) deny(call, "secret");
    if (tool === "pay") {
      const amount = this.#pick([1, 50, 99, ASK_ABOVE, ASK_ABOVE + 1, DENY_ABOVE, DENY_ABOVE + 1]);
      const tenant = this.#below(8) === 0 ? `tenant-${this.#below(5)}` : this.tenant;
      Object.assign(call.args, { amount, tenant });
      if (amount > ASK_ABOVE) Object.assign(call, { verdict: "ask", reasons: ["large"], runs: call.approve });
      if (amount > DENY_ABOVE) deny(call, "too large");
      if (tenant !== this.tenant) deny(call, "other tenant");
    }
    return call;
  }

  #supervisorCall(tainted: boolean): Call {
    const rare = (["read_secret", "research", "assist"] as const)[this.#below(24)];
    return this.#call(rare ?? this.#pick(["read_public", "publish", "pay"]), tainted);
  }

  /** One call a step, so that it is certain which of them the budget stops. */
  #childSteps(tainted: boolean): Call[][] {
    let spent = 0;
    return Array.from({ length: 1 + this.#below(6) }, () => {
      const call = this.#call(
        this.#pick(["read_public", "read_secret", "publish", "publish", "pay"]),
        tainted,
      );
      if (call.tool === "pay") deny(Object.assign(call, { verdict: "allow" }), "tool_not_allowed");
      else if (spent === CHILD_BUDGET) deny(call, "budget_exceeded");
      spent += Number(call.runs);
      tainted ||= taints(call);
      return [call];
    });
  }
}

function deny(call: Call, reason: string): void {
  call.reasons = call.verdict === "deny" ? [...call.reasons, reason] : [reason];
  call.verdict = "deny";
  call.runs = false;
}

/** A read that fails taints too: its error can hold the secret. */
const taints = ({ tool, runs, steps }: Call): boolean =>
  runs && (tool === "read_secret" || (tool === "assist" && steps.flat().some(taints)));

/** With those of sub-agents. */
export const callsIn = (steps: Call[][]): Call[] =>
  steps.flat().flatMap((call) => [call, ...callsIn(call.steps)]);
