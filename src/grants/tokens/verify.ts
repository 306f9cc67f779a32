import type { KeyObject } from "node:crypto";
import {
  createLocalJWKSet,
  createRemoteJWKSet,
  customFetch,
  errors,
  type JSONWebKeySet,
  type JWTPayload,
  type JWTVerifyGetKey,
  jwtVerify,
} from "jose";
import { unguardedFetch } from "../../engine/http.js";
import { GrantError } from "../../errors.js";
import { bearerProblem } from "../../lib/bearer-token.js";
import { claimAt, soleName } from "../../lib/claims.js";
import { isString } from "../../lib/option-rules.js";
import { admittedValues, type Constraint } from "../constraints.js";
import { invalidOption, requireKey, requireSecureUrl, requireText, scopesOf } from "./options.js";

/**
 * Whose tokens `tokenVerifier` accepts, and for which server.
 *
 * @example
 * const entraApp: TokenVerifierOptions = { issuer, audience, keys, claims: { scopes: "roles", tenant: "tid" } };
 */
export interface TokenVerifierOptions {
  issuer: string;
  /** This server's own name. A token for any other is refused. */
  audience: string;
  /** The issuer's public key (a string is PEM), its key set, or the URL of its key set. */
  keys: KeyObject | CryptoKey | string | JSONWebKeySet | URL;
  /** How far this server's clock may be from the issuer's. Default 0. */
  clockToleranceSeconds?: number;
  /** Where the issuer puts these, as paths such as `realm_access.roles`. Defaults: `scope` or `scp`, and `tenant`. */
  claims?: { scopes?: string; tenant?: string };
}

/**
 * What a valid token says. A field is undefined if the token lacks its claim.
 *
 * @example
 * const { tenant, grantId }: VerifiedToken = await verify(header, { scope: "cases:read" });
 */
export interface VerifiedToken {
  subject: string | undefined;
  tenant: string | undefined;
  grantId: string | undefined;
  scopes: string[];
  expiresAt: Date;
  claims: JWTPayload;
}

/**
 * Takes a token or a whole `Authorization` header. `scope` lists what the operation needs. With `args`, the resource
 * constraints in a minted token are checked against them too, apart from `check` functions. It rejects with a
 * `GrantError`: `invalid_token`, `grant_expired`, `audience_mismatch` or `insufficient_scope`.
 *
 * @example
 * await verify(header, { scope: ["cases:read", "cases:write"], args: { customerId: "cus_42" } });
 */
export type TokenVerifier = (
  token: string | null | undefined,
  required: { scope: string | readonly string[]; args?: unknown },
) => Promise<VerifiedToken>;

/** Asymmetric only, so that neither "none" nor a public key used as an HMAC secret passes. */
const ALGORITHMS = [
  "EdDSA",
  "Ed25519",
  "ES256",
  "ES384",
  "ES512",
  "RS256",
  "RS384",
  "RS512",
  "PS256",
  "PS384",
  "PS512",
];

function keySource(keys: TokenVerifierOptions["keys"]): JWTVerifyGetKey {
  const field = "tokenVerifier: keys";
  if (keys instanceof URL || (typeof keys === "string" && URL.canParse(keys))) {
    return createRemoteJWKSet(requireSecureUrl(field, keys), { [customFetch]: unguardedFetch });
  }
  if (typeof keys === "object" && keys !== null && "keys" in keys) return createLocalJWKSet(keys);
  const key = requireKey(field, keys, "public", "a public key, a JSON Web Key Set or the URL of one");
  return () => key;
}

function explain(cause: unknown): GrantError {
  if (cause instanceof errors.JWTExpired)
    return new GrantError("grant_expired", "The token has expired.", { cause });
  if (cause instanceof errors.JWTClaimValidationFailed && cause.claim === "aud") {
    return new GrantError("audience_mismatch", "The token is not for this server.", { cause });
  }
  return new GrantError("invalid_token", `The token cannot be verified: ${(cause as Error).message}.`, {
    cause,
  });
}

const text = (claim: unknown): string | undefined => (typeof claim === "string" ? claim : undefined);

/**
 * For tool servers: checks the signature, kind, issuer, audience, expiry and scope of a minted or exchanged JWT. It
 * takes bearer access tokens only: one that is bound to its sender (`cnf`), or whose `typ` or claims mark it as an
 * ID, refresh, logout or other token, is invalid. A `typ` of `JWT`, or none, passes.
 *
 * @example
 * const verify = tokenVerifier({
 *   issuer: "https://auth.example.com",
 *   audience: "https://cases.example.com/mcp",
 *   keys: new URL("https://auth.example.com/jwks"),
 * });
 * const { subject, tenant } = await verify(request.headers.get("authorization"), { scope: "cases:read", args });
 */
export function tokenVerifier(options: TokenVerifierOptions): TokenVerifier {
  const { clockToleranceSeconds: clockTolerance = 0 } = options;
  if (!Number.isFinite(clockTolerance) || clockTolerance < 0) {
    throw invalidOption("tokenVerifier: clockToleranceSeconds", "must be a finite number of at least 0");
  }
  const expected = {
    issuer: requireText("tokenVerifier: issuer", options.issuer),
    audience: requireText("tokenVerifier: audience", options.audience),
    algorithms: ALGORITHMS,
    requiredClaims: ["exp"],
    clockTolerance,
  };
  const keys = keySource(options.keys);
  const [scopesPath, tenantPath] = (["scopes", "tenant"] as const).map((name) => {
    const path = options.claims?.[name];
    return path === undefined ? path : requireText(`tokenVerifier: claims.${name}`, path);
  });

  return async (token, required) => {
    // A list may have gaps, as from `isAdmin && "admin"`. One that holds only `undefined` is a lookup that failed.
    const scope: unknown = required?.scope;
    if (
      !(Array.isArray(scope) ? scope.some(isString) || scope.every((gap) => gap === false) : isString(scope))
    ) {
      throw invalidOption(
        "verify: scope",
        "must name the scopes that the operation needs, or be [] for none",
      );
    }
    if (typeof token !== "string" || token === "")
      throw new GrantError("invalid_token", "No token was presented.");
    const { payload: claims, protectedHeader } = await jwtVerify(
      token.replace(/^Bearer +/i, ""),
      keys,
      expected,
    ).catch((cause: unknown) => Promise.reject(explain(cause)));
    const problem = bearerProblem(protectedHeader.typ, claims);
    if (problem) throw new GrantError("invalid_token", `The token ${problem}.`);
    const scopes = scopesOf(scopesPath ? claimAt(claims, scopesPath) : (claims.scope ?? claims.scp));
    const missing = scopesOf(required.scope).find((scope) => !scopes.includes(scope));
    if (missing) throw new GrantError("insufficient_scope", `The token lacks the scope ${missing}.`);
    const grantId = text(claims.grant_id);
    if ("args" in required && grantId && Array.isArray(claims.resources)) {
      const broken = (claims.resources as Constraint[]).find(
        (limit) => !admittedValues(limit, required.args, true),
      );
      if (broken) {
        const field = broken.path;
        throw new GrantError(
          "insufficient_scope",
          `The argument ${field} is missing or outside the token's grant.`,
          { field },
        );
      }
    }
    const expiresAt = new Date((claims.exp as number) * 1000);
    const tenant = tenantPath ? soleName(claimAt(claims, tenantPath)) : text(claims.tenant);
    return { subject: claims.sub, tenant, grantId, scopes, expiresAt, claims };
  };
}
