export { answerApprovals, type PendingApproval, pendingApprovals } from "./approvals.js";
export { type Denial, listDenials } from "./denials.js";
