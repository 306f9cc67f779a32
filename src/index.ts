/** `forebear`: the core, and LangChain's adapter. */

import "./langchain/load-adapter.js";

export * from "./core.js";

// Guarding an agent
export { createAgent } from "./langchain/create-agent.js";
export { instrument } from "./langchain/instrument.js";
export { consumeMessages, derivedFrom } from "./langchain/side-channels.js";
export { toolPins } from "./langchain/tool-pins.js";
export type { InstrumentOptions } from "./langchain/settings.js";

// Decisions and approvals
export { answerApprovals, pendingApprovals } from "./langchain/pauses/pending.js";
export type { PendingApproval } from "./langchain/pauses/pending.js";
export type { ApprovalRequest } from "./langchain/pauses/approvals.js";

// Delegation
export { delegate } from "./langchain/delegate/delegate.js";
export { currentGrant, listGrants, revokeGrant } from "./langchain/delegate/manage.js";
export { mcpAuth, toolToken } from "./langchain/delegate/tool-token.js";
export type { GrantLocation } from "./langchain/delegate/manage.js";
export type { DelegateOptions } from "./langchain/delegate/options.js";
export type { McpAuthOptions } from "./langchain/delegate/tool-token.js";
