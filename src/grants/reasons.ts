import type { Reason } from "../policy/types.js";

/** Why a grant denies a call. A model reads the messages, so they tell nothing of the grant's id or values. */
export const reasons = {
  notGranted: (): Reason => ({ code: "tool_not_allowed", message: "This tool is not granted for this task" }),
  otherTool: (): Reason => ({ code: "tool_not_allowed", message: "Another tool of this name was granted" }),
  otherAudience: (): Reason => ({
    code: "audience_mismatch",
    message: "This tool does not belong to the service that was granted",
  }),
  otherTenant: (): Reason => ({ code: "resource_out_of_scope", message: "The grant is for another tenant" }),
  outOfScope: (path: string): Reason => ({
    code: "resource_out_of_scope",
    message: `The argument ${path} is missing or outside what this task may use`,
  }),
  unchecked: (path: string): Reason => ({
    code: "resource_out_of_scope",
    message: `The argument ${path} could not be checked`,
  }),
  redelegation: (): Reason => ({
    code: "redelegation_forbidden",
    message: "This task may not be delegated further",
  }),
  expired: (): Reason => ({ code: "grant_expired", message: "The grant for this task has expired" }),
  closed: (): Reason => ({ code: "grant_revoked", message: "The grant for this task was closed or revoked" }),
  calls: (): Reason => ({ code: "budget_exceeded", message: "This task has used all of its tool calls" }),
  spend: (): Reason => ({ code: "budget_exceeded", message: "This call costs more than this task has left" }),
  unpriced: (): Reason => ({
    code: "budget_exceeded",
    message: "The cost of this call could not be worked out",
  }),
};
