import type { Constraint } from "./constraints.js";

/**
 * What a token is asked for. All of it comes from the session, the registry and the grant; none from a model.
 *
 * @example
 * const subjectToken = ({ tenant, subject }: TokenRequest) => vault.userToken(tenant, subject);
 */
export interface TokenRequest {
  tool: string;
  audience: string;
  scope: string | undefined;
  subject: string;
  tenant: string;
  /** Absent for a call that is under no grant. */
  grant?: TokenGrant;
}

export interface TokenGrant {
  id: string;
  expiresAt: string;
  /** The names of the delegating tools, the innermost first. */
  actors: readonly string[];
  /** The constraints on this tool's arguments, from the grant and its ancestors. */
  resources: readonly Constraint[];
}

/**
 * The option `credentials` of `configure` and `session`: gets a bearer token for one tool call.
 *
 * @example
 * const credentials: TokenSource = ({ audience, scope }) => vault.issue(audience, scope);
 */
export type Credentials = (request: TokenRequest) => Promise<string>;
