export type { Decision } from "./decision.js";
export type { Credential, Credentials } from "./egress.js";
export type { Engine, SessionRecord } from "./engine.js";
export type { Ledger, SessionKey } from "./ledger.js";
export { type LocalEngineOptions, localEngine } from "./local-engine.js";
export type { EngineLimits } from "./operations.js";
export { memoryStore } from "./store/memory-store.js";
export type { Store, StoreOptions } from "./store/store.js";
