import { type KeyObject, randomUUID } from "node:crypto";
import { SignJWT } from "jose";
import type { Credentials } from "../credentials.js";
import { invalidOption, requireKey, requireSeconds, requireText } from "./options.js";

/**
 * Who signs the tokens of `tokenMinter`, and for how long.
 *
 * @example
 * const options: TokenMinterOptions = { issuer, privateKey: readFileSync("key.pem", "utf8"), ttlSeconds: 30 };
 */
export interface TokenMinterOptions {
  /** Names this app to the tool servers, as `iss`. */
  issuer: string;
  /** Ed25519, P-256, P-384 or RSA; a string is PEM. A shared secret would let one tool server mint for another. */
  privateKey: KeyObject | CryptoKey | string;
  /** Sent as `kid`, for servers that hold several keys. */
  keyId?: string;
  /** The OAuth client that asks, as `client_id`. Default: `issuer`, since this app is both. */
  clientId?: string;
  /** Default 60. A token never outlives its grant. */
  ttlSeconds?: number;
}

const ALGORITHMS: Record<string, string> = {
  ed25519: "EdDSA",
  prime256v1: "ES256",
  secp384r1: "ES384",
  rsa: "RS256",
};

function readKey(given: TokenMinterOptions["privateKey"]): { key: KeyObject; alg: string } {
  const [field, expected] = ["tokenMinter: privateKey", "a private Ed25519, P-256, P-384 or RSA key"];
  const key = requireKey(field, given, "private", expected);
  const alg = ALGORITHMS[key.asymmetricKeyDetails?.namedCurve ?? key.asymmetricKeyType ?? ""];
  if (!alg) throw invalidOption(field, `must be ${expected}`);
  return { key, alg };
}

/** RFC 8693's `act` claim: the current actor outermost, with each earlier one inside it. */
function actorClaim([sub, ...earlier]: readonly string[]): object | undefined {
  return sub === undefined ? undefined : { sub, act: actorClaim(earlier) };
}

/**
 * Credentials for an app with no authorization server. For each call it signs an access token as in RFC 9068, with
 * the claims `scope`, `tenant`, `tool`, `grant_id`, `act` and `resources`.
 *
 * @example
 * configure({ credentials: tokenMinter({ issuer: "https://app.example.com", privateKey }) });
 */
export function tokenMinter(options: TokenMinterOptions): Credentials {
  const issuer = requireText("tokenMinter: issuer", options.issuer);
  const clientId = requireText("tokenMinter: clientId", options.clientId ?? issuer);
  const ttlSeconds = requireSeconds("tokenMinter: ttlSeconds", options.ttlSeconds ?? 60);
  const { key, alg } = readKey(options.privateKey);
  return ({ tool, audience, scope, subject, tenant, grant }) => {
    const expiresAt = Math.min(
      Date.now() + ttlSeconds * 1000,
      grant ? Date.parse(grant.expiresAt) : Infinity,
    );
    const delegation = grant && {
      grant_id: grant.id,
      act: actorClaim(grant.actors),
      resources: grant.resources,
    };
    return new SignJWT({ client_id: clientId, scope, tenant, tool, ...delegation })
      .setProtectedHeader({ alg, typ: "at+jwt", kid: options.keyId })
      .setIssuer(issuer)
      .setSubject(subject)
      .setAudience(audience)
      .setJti(randomUUID())
      .setIssuedAt()
      .setExpirationTime(Math.floor(expiresAt / 1000))
      .sign(key);
  };
}
