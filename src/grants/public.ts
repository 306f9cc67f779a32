export type { ResourceCheck, ResourceConstraint } from "./constraints.js";
export type { Credentials as TokenSource, TokenRequest } from "./credentials.js";
export type { EvidenceEvent, EvidenceSink } from "./evidence.js";
export type { DeniedCall, Grant, GrantStatus } from "./grant.js";
export type { ToolDeclaration } from "./registry.js";
export type { GrantRequest } from "./request.js";
export { jsonLinesSink, openTelemetrySink } from "./sinks.js";
