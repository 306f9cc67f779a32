export { remoteEngine } from "./client/remote-engine.js";
export type { RemoteEngineOptions } from "./client/settings.js";
export type { ApiKey, JwtOptions } from "./server/authentication.js";
export type { LogEntry, LogLevel } from "./server/log.js";
export type { ServeOptions, ServerCredential, ServerLimits } from "./server/options.js";
export { type Server, serve } from "./server/serve.js";
