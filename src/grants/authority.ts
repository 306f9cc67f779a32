import type { Decision } from "../engine/decision.js";
import type { Fact, Reason } from "../policy/types.js";

export interface ProposedCall {
  tool: string;
  /** As the body would receive them, in JSON form. */
  args: unknown;
  /** The tool object whose body would run. Absent for `checkToolCall`. */
  implementation?: object;
}

/** A live grant, as the authorization step uses it. A `Reason` is a denial; a throw stops the run. */
export interface Authority {
  readonly grantId: string;
  /** What policies may read of the grant. */
  readonly facts: readonly Fact[];
  /** Asked before the policy. Costs the grant nothing. */
  verify(call: ProposedCall): Promise<Reason | undefined>;
  /** Asked last, once the call would run: claims its cost from this grant and each ancestor. */
  charge(call: ProposedCall): Promise<Reason | undefined>;
  /** Hears every decision made under the grant. */
  observe(decision: Decision): void;
}
