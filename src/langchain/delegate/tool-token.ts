import { GrantError } from "../../errors.js";
import { configuration } from "../../session/config.js";
import { invalidOption, isName } from "../../lib/option-rules.js";
import { assertLive, currentScope, fatal, requireScope } from "../../session/scope.js";
import { grantOf } from "./lifetime.js";

/**
 * In a tool's body: a bearer token for that tool's audience and scope in `configure({ tools })`. Pass the
 * `audience` of the server that the token is about to go to, and a token for any other is refused.
 *
 * @example
 * const headers = { authorization: `Bearer ${await toolToken({ audience: "billing" })}` };
 */
export async function toolToken({ audience: destination }: { audience?: string } = {}): Promise<string> {
  const scope = requireScope("toolToken()");
  assertLive(scope);
  const { session } = scope;
  const tool = scope.computation?.tool;
  const grant = grantOf(scope);
  if (tool === undefined || (grant && !grant.tools.has(tool)))
    throw invalidOption("toolToken", "call it in the body of a tool");
  const declared = grant ? grant.tools.get(tool) : configuration.registry.get(tool);
  const audience = declared?.audience;
  if (audience === undefined)
    throw invalidOption("toolToken", `the tool ${tool} has no audience in configure({ tools })`);
  if (destination !== undefined && destination !== audience) {
    throw new GrantError("audience_mismatch", `The token of ${tool} is not for this server.`);
  }
  if (!session.credentials) throw invalidOption("toolToken", "pass credentials to session() or configure()");
  await grant?.assertOpen().catch((error: unknown) => {
    throw error instanceof GrantError ? error : fatal(scope, error);
  });
  return session.credentials({
    tool,
    audience,
    scope: declared?.scope,
    subject: grant?.grant.subject ?? session.bound.principal ?? "unknown",
    tenant: grant?.grant.tenant ?? session.key.tenant,
    grant: grant?.forToken(tool),
  });
}

/**
 * The one MCP server that `mcpAuth` gets tokens for.
 *
 * @example
 * const options: McpAuthOptions = { audience: "billing", discoveryToken: getToken };
 */
export interface McpAuthOptions {
  /** The server's name, as in `configure({ tools })`. */
  audience: string;
  /** For requests outside any tool call, such as listing the tools. Default: no token. */
  discoveryToken?: () => string | Promise<string>;
}

/**
 * The `authProvider` of one MCP server. One connection then serves all sessions, each call with its own token.
 *
 * @example
 * const billing = { url: "https://billing.example.com/mcp", authProvider: mcpAuth({ audience: "billing" }) };
 */
export function mcpAuth({ audience, discoveryToken }: McpAuthOptions): {
  token(): Promise<string | undefined>;
} {
  if (!isName(audience)) throw invalidOption("mcpAuth", "audience must be a string that is not empty");
  return {
    token: async () =>
      currentScope()?.computation?.tool === undefined ? discoveryToken?.() : toolToken({ audience }),
  };
}
