export { EngineError, ForebearError, GrantError, InstrumentationError, PolicyError } from "./errors.js";
export * from "./policy/public.js";
export * from "./engine/public.js";
export * from "./grants/public.js";
export * from "./langchain/delegate/public.js";
export * from "./cli/public.js";
