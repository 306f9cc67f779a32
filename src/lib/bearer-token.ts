/** An issuer signs many kinds of JWT with one key, and only some of them let their holder in. */

type Claims = Readonly<Record<string, unknown>>;

/** Media types ignore case, and some servers put their own name first. */
const ACCESS_TYPE = /^(?:application\/)?(?:[\w.-]+-)?at\+jwt$/i;
/** Many servers give their access tokens such a type, or none. */
const GENERAL_TYPE = /^(?:application\/)?(?:jwt|jose)$/i;
/** Claims in which servers state the kind of a token whose header does not. */
const KIND_CLAIMS = ["typ", "token_use", "token_type"];
const ACCESS_KIND = /^(?:bearer|access|access[_-]?token|at|(?:at\+)?jwt)$/i;
const IDENTITY_KIND = /^id(?:[_-]?token)?$/i;
const IDENTITY_CLAIMS = ["at_hash", "c_hash", "s_hash"];

const matches = (pattern: RegExp, value: unknown): boolean =>
  typeof value === "string" && pattern.test(value);

/** Why holding a verified JWT is not enough to be served, if it is not. `typ` is from its header. */
export function bearerProblem(typ: unknown, claims: Claims, { idTokens = false } = {}): string | undefined {
  if (claims.cnf !== undefined) return "is bound to its sender (cnf), and no proof of that is checked here";
  if (matches(ACCESS_TYPE, typ)) return undefined;
  if (typ !== undefined && !matches(GENERAL_TYPE, typ)) return "is no access token, by its header's typ";
  const isAccepted = (kind: unknown): boolean =>
    kind === undefined || matches(ACCESS_KIND, kind) || (idTokens && matches(IDENTITY_KIND, kind));
  // Logout and security event tokens have `events`.
  const telling =
    KIND_CLAIMS.find((name) => !isAccepted(claims[name])) ??
    ["events", ...(idTokens ? [] : IDENTITY_CLAIMS)].find((name) => claims[name] !== undefined);
  return telling && `is no access token, by its claim ${telling}`;
}
