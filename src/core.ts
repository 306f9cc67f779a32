/** `forebear/core`: all that needs no LangChain, neither its code nor its types. */

import { instrument as instrumentAny } from "./langchain/instrument.js";

/**
 * Sets what sessions guard beside the calls given to `checkToolCall`. `http` checks `fetch` requests too.
 * `langchain: false` lets LangChain's agents run in a session unchecked, where they would be refused.
 *
 * @example
 * instrument({ http: true });
 */
export const instrument: (options?: { http?: boolean; langchain?: false }) => void = instrumentAny;

// Sessions
export { session } from "./langchain/session.js";
export { configure } from "./session/config.js";
export { deleteSession } from "./session/location.js";
export type { Session } from "./session/active-session.js";
export type { ConfigureOptions } from "./session/config.js";
export type { SessionLocation } from "./session/location.js";
export type { SessionOptions } from "./session/options.js";

// Guarding an agent loop
export { checkToolCall, record, untrusted } from "./session/primitives.js";
export type { CheckOptions, RecordedMessage } from "./session/primitives.js";

// Policies
export { checkPolicy } from "./langchain/check-policy.js";
export { compilePolicy, loadPolicy } from "./policy/compile.js";
export { definePolicy, policySource } from "./policy/library/define.js";
export { deepAgentTools, mcpTools } from "./policy/library/known-tools.js";
export type { Limits as PolicyLimits } from "./datalog/limits.js";
export type { CompileOptions, PolicyOptions } from "./policy/compile.js";
export type { ArgumentRules, PolicyDefinition, ToolRules } from "./policy/library/definition.js";
export type { AgentDefinition, ToolFacts, Writer } from "./policy/library/definition.js";
export type { Fact, Policy, RuleLocation } from "./policy/types.js";

// Decisions and approvals
export { explainDecisions, explainSession } from "./explain/explain-session.js";
export { approvalHistory } from "./session/approval-history.js";
export { idempotencyKey } from "./session/idempotency.js";
export { listDenials } from "./session/denials.js";
export { listDecisions, listSessions } from "./session/listing.js";
export type { ListedDecision, ListedSession, Page } from "./engine/listing.js";
export type { ListOptions } from "./session/listing.js";
export type { ExplainOptions } from "./explain/explain-session.js";
export type { Explanation } from "./explain/explanation.js";
export type { Decision } from "./engine/decision.js";
export type { ApprovalRecord } from "./session/approval-history.js";
export type { Denial } from "./session/denials.js";
export type { Cause, Origin, Reason } from "./policy/types.js";
export type { Answer } from "./session/options.js";

// Delegation
export type { ResourceCheck, ResourceConstraint } from "./grants/constraints.js";
export type { Credentials as TokenSource, TokenRequest } from "./grants/credentials.js";
export type { DeniedCall, Grant, GrantStatus } from "./grants/grant.js";
export type { ToolDeclaration } from "./grants/registry.js";
export type { GrantRequest } from "./grants/request.js";

// Evidence
export { jsonLinesSink, openTelemetrySink } from "./audit/sinks.js";
export type { EvidenceEvent, EvidenceSink } from "./audit/evidence.js";

// Engines and stores
export { localEngine } from "./engine/local-engine.js";
export { memoryStore } from "./engine/store/memory-store.js";
export type { Credential, Credentials } from "./engine/egress.js";
export type { Engine, SessionRecord } from "./engine/engine.js";
export type { Ledger, SessionKey } from "./engine/ledger.js";
export type { LocalEngineOptions } from "./engine/local-engine.js";
export type { EngineLimits } from "./engine/operations.js";
export type { Store, StoreOptions } from "./engine/store/store.js";

// Errors
export { EngineError, ForebearError, GrantError, InstrumentationError, PolicyError } from "./errors.js";
export { DeniedError, denialText } from "./session/denial.js";
export type {
  Diagnostic,
  EngineErrorCode,
  GrantErrorCode,
  InstrumentationErrorCode,
  PolicyErrorCode,
} from "./errors.js";
