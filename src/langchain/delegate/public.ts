export { delegate } from "./delegate.js";
export { currentGrant, type GrantLocation, listGrants, revokeGrant } from "./manage.js";
export type { DelegateOptions } from "./options.js";
export { type McpAuthOptions, mcpAuth, toolToken } from "./tool-token.js";
