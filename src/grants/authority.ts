import type { Decision } from "../engine/decision.js";
import type { Fact, Reason } from "../policy/types.js";

export interface ProposedCall {
  tool: string;
  /** As the body would receive them, in JSON form. */
  args: unknown;
  /** The tool object whose body would run. Absent for `checkToolCall`. */
  implementation?: object;
  /** The tenant of the session that makes the call, which in a nested session may not be the grant's. */
  tenant?: string;
  /** The same when a paused call is resumed, and unique otherwise. */
  key?: string;
}

/** How a granted tool is shown to a model. */
export interface ToolView {
  /** JSON Schema of its arguments with the grant's constraints folded in. Absent if there are none. */
  schema?: Record<string, unknown>;
}

/** A live grant, as the authorization step uses it. A `Reason` is a denial; a throw stops the run. */
export interface Authority {
  readonly grantId: string;
  /** What policies may read of the grant. */
  readonly facts: readonly Fact[];
  /** Undefined for a tool that is outside the grant, and so hidden from the model. */
  view(tool: string, implementation?: object): ToolView | undefined;
  /** Asked before the policy. Costs the grant nothing. */
  verify(call: ProposedCall): Promise<Reason | undefined>;
  /** Asked last, once the call would run: claims its cost from this grant and each ancestor. */
  charge(call: ProposedCall): Promise<Reason | undefined>;
  /** Told when a charged call's body is interrupted, so that resuming it is not charged again. */
  suspend(call: ProposedCall): Promise<void>;
  /** Hears every decision made under the grant. */
  observe(decision: Decision): void;
}
