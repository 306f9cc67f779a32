import { hash } from "node:crypto";
import type { Metadata } from "@grpc/grpc-js";
import type { JSONWebKeySet } from "jose";
import { EngineError } from "../../errors.js";
import { bearerProblem } from "../../lib/bearer-token.js";
import { claimAt, soleName } from "../../lib/claims.js";
import { isName } from "../../lib/option-rules.js";
import { AGENT_ROLES, DEFAULT_TENANT, type Identity, identityOf, ROLES } from "./identity.js";
import { invalidOption, requireKnownKeys, requireNames } from "./validation.js";

/**
 * Who a caller is that sends this key as `x-api-key`.
 *
 * @example
 * const billing: ApiKey = { key: process.env.BILLING_KEY, principal: "billing", tenant: "acme" };
 */
export interface ApiKey {
  /** The key itself. Give this or `sha256`. */
  key?: string;
  /** The key's SHA-256 in hex, so that the configuration holds no secret. */
  sha256?: string;
  principal: string;
  /** Default: "default". */
  tenant?: string;
  /** Default: reference-monitor-user, observability-writer and observability-reader. */
  roles?: readonly string[];
}

/**
 * Accepts the bearer access tokens of one issuer. They must have `exp`.
 *
 * @example
 * const keycloak: JwtOptions = {
 *   issuer: "https://auth.example.com/realms/acme",
 *   audience: "forebear",
 *   jwks: "https://auth.example.com/realms/acme/protocol/openid-connect/certs",
 *   claims: { roles: "resource_access.forebear.roles" },
 * };
 */
export interface JwtOptions {
  issuer: string;
  audience: string;
  /** The issuer's public keys, or the https URL that serves them. */
  jwks: string | URL | { keys: object[] };
  /**
   * Which claims say who is calling, as paths such as `realm_access.roles`. Defaults: `sub`, `tenant` and `roles`.
   * A tenant claim that is named here is required, and such a roles claim may be text with spaces, as `scope` is.
   */
  claims?: { principal?: string; tenant?: string; roles?: string };
}

interface AuthenticationOptions {
  apiKeys?: readonly ApiKey[];
  jwt?: JwtOptions;
  noAuth?: boolean;
}

/** What authentication reads of a call. */
interface Credentialed {
  readonly metadata: Metadata;
  getAuthContext(): { sslPeerCertificate?: { subject?: { CN?: unknown } } };
}

export type Authenticate = (call: Credentialed) => Identity | Promise<Identity>;

const LOCAL = identityOf("local", DEFAULT_TENANT, [], true);
/** How jose reports an issuer that is slow, answers with an error page, or sends something else than its keys. */
const KEY_SET_FAULTS = ["ERR_JWKS_TIMEOUT", "ERR_JOSE_GENERIC", "ERR_JWKS_INVALID"];

const refuse = (message: string): EngineError => new EngineError("unauthenticated", message);

/** Keys are found by their hash, so the time that a search takes tells nothing of them. */
function indexKeys(apiKeys: readonly ApiKey[]): Map<string, Identity> {
  if (!Array.isArray(apiKeys) || apiKeys.length === 0)
    throw invalidOption("The API keys must be a list of one or more.");
  const identities = new Map<string, Identity>();
  for (const [position, entry] of (apiKeys as readonly ApiKey[]).entries()) {
    const what = `API key ${position + 1}`;
    requireKnownKeys(what, entry, ["key", "sha256", "principal", "tenant", "roles"]);
    const { key, sha256, principal, tenant = DEFAULT_TENANT, roles = AGENT_ROLES } = entry;
    if (!isName(principal) || !isName(tenant))
      throw invalidOption(`${what} needs text as its principal and tenant.`);
    requireNames(`The roles of ${what}`, roles);
    const usable =
      sha256 === undefined
        ? typeof key === "string" && /^[!-+\--~]+$/.test(key)
        : key === undefined && typeof sha256 === "string" && /^[0-9a-f]{64}$/i.test(sha256);
    if (!usable) {
      throw invalidOption(
        `${what} needs either key (ASCII text with no space or comma) or sha256 (64 hex digits).`,
      );
    }
    const digest = sha256?.toLowerCase() ?? hash("sha256", key as string);
    if (identities.has(digest)) throw invalidOption(`${what} repeats an earlier key.`);
    identities.set(digest, identityOf(principal, tenant, roles));
  }
  return identities;
}

function jwksUrl(location: string | URL): URL {
  const url = URL.parse(String(location));
  if (url?.protocol === "https:") return url;
  throw invalidOption("The token issuer's keys must be a key set or an https URL.");
}

function fromClaims(payload: object, paths: NonNullable<JwtOptions["claims"]>): Identity {
  const {
    principal: principalPath = "sub",
    tenant: tenantPath = "tenant",
    roles: rolesPath = "roles",
  } = paths;
  const [principal, givenTenant, givenRoles = []] = [principalPath, tenantPath, rolesPath].map((path) =>
    claimAt(payload, path),
  );
  const tenant = paths.tenant
    ? soleName(givenTenant)
    : givenTenant === undefined
      ? DEFAULT_TENANT
      : givenTenant;
  const roles =
    paths.roles && typeof givenRoles === "string" ? givenRoles.split(" ").filter(Boolean) : givenRoles;
  if (!isName(principal)) throw refuse(`The bearer token needs text as its ${principalPath}.`);
  if (!isName(tenant)) throw refuse(`The bearer token needs one name as its ${tenantPath}.`);
  if (!Array.isArray(roles) || !roles.every(isName))
    throw refuse(`The bearer token needs a list as its ${rolesPath}.`);
  return identityOf(principal, tenant, roles);
}

async function tokenVerifier(options: JwtOptions): Promise<(token: string) => Promise<Identity>> {
  requireKnownKeys("jwt", options, ["issuer", "audience", "jwks", "claims"]);
  const { issuer, audience, jwks, claims = {} } = options;
  requireKnownKeys("jwt.claims", claims, ["principal", "tenant", "roles"]);
  if (!Object.values(claims).every((path) => path === undefined || isName(path)))
    throw invalidOption("A claim's path must be text that is not empty.");
  if (!isName(issuer) || !isName(audience))
    throw invalidOption("Bearer tokens need an issuer and an audience.");
  const { createLocalJWKSet, createRemoteJWKSet, errors, jwtVerify } = await import("jose");
  const local = typeof jwks === "object" && !(jwks instanceof URL);
  if (local && !Array.isArray(jwks?.keys)) throw invalidOption('A key set must have a list named "keys".');
  const keys = local ? createLocalJWKSet(jwks as JSONWebKeySet) : createRemoteJWKSet(jwksUrl(jwks));
  return async (token) => {
    const { payload, protectedHeader } = await jwtVerify(token, keys, {
      issuer,
      audience,
      requiredClaims: ["exp"],
    }).catch((cause: unknown) => {
      if (cause instanceof errors.JOSEError && !KEY_SET_FAULTS.includes(cause.code)) {
        throw refuse(`The bearer token is not valid: ${cause.message}.`);
      }
      throw new EngineError("unavailable", "The token issuer's keys cannot be fetched.", { cause });
    });
    // Cloud platforms identify a workload by an ID token.
    const problem = bearerProblem(protectedHeader.typ, payload, { idTokens: true });
    if (problem) throw refuse(`The bearer token ${problem}.`);
    return fromClaims(payload, claims);
  };
}

function header({ metadata }: Credentialed, name: string): string | undefined {
  const values = metadata.get(name);
  return values.length > 0 ? values.join(",") : undefined;
}

/** A trusted gateway may speak for someone else. From any other caller these headers are ignored. */
function delegated(call: Credentialed, identity: Identity): Identity {
  if (!identity.roles.includes(ROLES.proxy)) return identity;
  const principal = header(call, "x-principal") ?? header(call, "x-entity");
  if (!principal) return identity;
  const roles = (header(call, "x-roles") ?? "").split(",").map((role) => role.trim());
  return identityOf(principal, header(call, "x-tenant") || identity.tenant, roles.filter(isName));
}

function fromCertificate(call: Credentialed): Identity {
  const commonName = call.getAuthContext().sslPeerCertificate?.subject?.CN;
  if (isName(commonName)) return identityOf(commonName, DEFAULT_TENANT, AGENT_ROLES);
  throw refuse("The client's certificate must have exactly one common name.");
}

/** With neither keys nor tokens configured, the client's certificate says who is calling. */
export async function createAuthenticator({
  apiKeys,
  jwt,
  noAuth,
}: AuthenticationOptions): Promise<Authenticate> {
  if (noAuth === true) return () => LOCAL;
  if (!apiKeys && !jwt) return fromCertificate;
  const identities = apiKeys && indexKeys(apiKeys);
  const verifyToken = jwt && (await tokenVerifier(jwt));
  const accepted = [identities && "an API key in x-api-key", verifyToken && "a bearer token"].filter(Boolean);
  return (call) => {
    const key = header(call, "x-api-key");
    if (identities && key !== undefined) {
      const identity = identities.get(hash("sha256", key));
      if (!identity) throw refuse("The API key is not known.");
      return delegated(call, identity);
    }
    const token = /^Bearer +(\S+)$/i.exec(header(call, "authorization") ?? "")?.[1];
    if (verifyToken && token) return verifyToken(token).then((identity) => delegated(call, identity));
    throw refuse(`This server needs ${accepted.join(" or ")}.`);
  };
}
