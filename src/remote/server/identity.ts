import { EngineError } from "../../errors.js";

/** The roles that have a meaning here; all but `auditor` are SASY's. Any other is only for policies to read. */
export const ROLES = {
  user: "reference-monitor-user",
  writer: "observability-writer",
  reader: "observability-reader",
  auditor: "forebear-auditor",
  admin: "admin",
  proxy: "service-proxy",
} as const;

export type ServiceRole = (typeof ROLES)[keyof typeof ROLES];

/** What an agent needs. */
export const AGENT_ROLES: readonly string[] = [ROLES.user, ROLES.writer, ROLES.reader];

export const DEFAULT_TENANT = "default";

/** Who is calling, as authentication found. */
export interface Identity {
  readonly principal: string;
  readonly tenant: string;
  readonly roles: readonly string[];
  /** May call every method on every session of the tenant. */
  readonly admin: boolean;
  /** Equal for equal identities. */
  readonly cacheKey: string;
}

export function identityOf(
  principal: string,
  tenant: string,
  roles: readonly string[],
  admin = roles.includes(ROLES.admin),
): Identity {
  return {
    principal,
    tenant,
    roles: [...roles],
    admin,
    cacheKey: JSON.stringify([tenant, principal, roles]),
  };
}

/** `purpose` completes "needs the role ... to". */
export function requireRole(identity: Identity, role: ServiceRole, purpose: string): void {
  if (identity.admin || identity.roles.includes(role)) return;
  const hint =
    identity.roles.length > 0
      ? ""
      : " It has no roles at all. The server reads a token's from the claim that --jwt-roles-claim names.";
  throw new EngineError(
    "permission_denied",
    `The principal ${JSON.stringify(identity.principal)} needs the role ${role} to ${purpose}.${hint}`,
  );
}
