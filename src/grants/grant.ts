import type { Constraint } from "./constraints.js";
import type { CloseReason } from "../audit/evidence.js";

export interface GrantedTool {
  name: string;
  /** As the registry had them when the grant was issued. */
  audience?: string;
  scope?: string;
  /** The paths of `Grant.resources` that the tool's schema declares, and so each call must have. */
  constrained: readonly string[];
}

/**
 * What one sub-agent may do. It never changes. A call must be within it and within each of its ancestors.
 *
 * @example
 * const secondsLeft = ({ expiresAt }: Grant) => (Date.parse(expiresAt) - Date.now()) / 1000;
 */
export interface Grant {
  grantId: string;
  parentGrantId?: string;
  /** The failed or cancelled grant whose task this one retries, with what was left of its budgets. */
  retryOf?: string;
  parentRunId: string;
  childRunId: string;
  /** The name of the delegating tool. */
  delegate: string;
  /** 1 for a grant with no parent. */
  depth: number;
  /** The session's principal, for whom the child acts. */
  subject: string;
  tenant: string;
  audience: readonly string[];
  tools: readonly GrantedTool[];
  resources: readonly Constraint[];
  maxToolCalls: number;
  maxSpendCents?: number;
  /** Both in ISO 8601. */
  issuedAt: string;
  expiresAt: string;
  mayRedelegate: boolean;
  /** The hash of the session's policy. */
  policyVersion: string;
}

/**
 * A call that was refused under a grant, with the code of the reason.
 *
 * @example
 * const isOverBudget = ({ code }: DeniedCall) => code === "budget_exceeded";
 */
export interface DeniedCall {
  /** Absent for a name that the model made up. */
  tool?: string;
  code: string;
}

/**
 * A grant and what has become of it. Usage and denials include those of its descendants.
 *
 * @example
 * const callsLeft = ({ closed, maxToolCalls, toolCalls }: GrantStatus) => (closed ? 0 : maxToolCalls - toolCalls);
 */
export interface GrantStatus extends Grant {
  toolCalls: number;
  spentCents: number;
  closed?: { reason: CloseReason; at: string };
  /** Each pair of tool and reason once. */
  denied: DeniedCall[];
}
