export type { EvidenceEvent, EvidenceSink } from "./evidence.js";
export type { ToolDeclaration } from "./registry.js";
