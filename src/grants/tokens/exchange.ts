import * as oauth from "oauth4webapi";
import { unguardedFetch } from "../../engine/http.js";
import { GrantError } from "../../errors.js";
import type { Credentials, TokenRequest } from "../credentials.js";
import { invalidOption, requireSeconds, requireSecureUrl, requireText, scopesOf } from "./options.js";

/**
 * The authorization server of `tokenExchange`, this app's identity there, and whose token is exchanged.
 *
 * @example
 * const options: TokenExchangeOptions = { issuer, clientId, clientSecret, subjectToken: () => currentUser().token };
 */
export interface TokenExchangeOptions {
  /** The authorization server. Its token endpoint is found by discovery. */
  issuer: string | URL;
  /** Skips discovery. */
  tokenEndpoint?: string | URL;
  clientId: string;
  /** Sent with HTTP Basic authentication. */
  clientSecret?: string;
  /** Any other method of oauth4webapi, such as `PrivateKeyJwt(key)`. */
  clientAuthentication?: oauth.ClientAuth;
  /** The parent's own token. It goes to the authorization server and nowhere else. */
  subjectToken: string | ((request: TokenRequest) => string | Promise<string>);
  /** Adds request parameters, such as `actor_token`, or removes one by giving `undefined`. */
  parameters?: (request: TokenRequest) => Record<string, string | undefined>;
  /**
   * Scopes that the server adds to every token. Any other that was not asked for is refused. Default: `openid`,
   * `profile` and `email`, which only say who the subject is.
   */
  addedScopes?: readonly string[];
  /** A token that is said to live longer is refused. Default 3600. */
  maxLifetimeSeconds?: number;
  /** For each request to the server. Default 10. */
  timeoutSeconds?: number;
}

const GRANT_TYPE = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token";
const TOKEN_TYPES: unknown[] = [ACCESS_TOKEN, "urn:ietf:params:oauth:token-type:jwt"];
const IDENTITY_SCOPES = ["openid", "profile", "email"];
/** A token is not handed out again this close to its end. */
const EXPIRY_MARGIN_MS = 10_000;
const MAX_CACHED_TOKENS = 1000;

const failure = (problem: string): GrantError =>
  new GrantError("token_exchange_failed", `The token exchange failed: ${problem}.`);

/** A model may read this error. The original can hold a token or the server's own words, so it is not kept. */
function explain(error: unknown): GrantError {
  if (error instanceof GrantError) return error;
  if (error instanceof oauth.ResponseBodyError) {
    return failure(`the server answered ${/^[a-z_]{1,40}$/.test(error.error) ? error.error : error.status}`);
  }
  if (error instanceof oauth.WWWAuthenticateChallengeError)
    return failure("the server refused the client's credentials");
  if (error instanceof oauth.OperationProcessingError) return failure(error.message);
  return failure("the server could not be reached, or gave no usable answer in time");
}

type Transport = Pick<oauth.TokenEndpointRequestOptions, "signal" | typeof oauth.allowInsecureRequests> & {
  [oauth.customFetch]: (url: string, init: object) => Promise<Response>;
};

/** The app chose this server and no model shapes the request, so the policy is not asked about it. */
function transport(url: URL, timeoutSeconds: number): Transport {
  return {
    signal: AbortSignal.timeout(Math.ceil(timeoutSeconds * 1000)),
    [oauth.allowInsecureRequests]: url.protocol === "http:",
    [oauth.customFetch]: unguardedFetch,
  };
}

function checkAnswer(
  answer: oauth.TokenEndpointResponse,
  sent: URLSearchParams,
  added: readonly string[],
  maxLifetime: number,
): void {
  if (answer.access_token === sent.get("subject_token"))
    throw failure("the server returned the parent's own token");
  if (answer.token_type !== "bearer" || !TOKEN_TYPES.includes(answer.issued_token_type)) {
    throw failure("the server did not issue a bearer access token");
  }
  const asked = [...scopesOf(sent.get("scope")), ...added];
  if (scopesOf(answer.scope).some((scope) => !asked.includes(scope))) {
    throw failure("the server granted more scope than was asked for");
  }
  if ((answer.expires_in ?? 0) > maxLifetime) {
    throw failure(`the token lives ${answer.expires_in} s, and maxLifetimeSeconds is ${maxLifetime}`);
  }
}

/**
 * Credentials by OAuth 2.0 token exchange (RFC 8693). It sends the tool's `audience`, also as `resource` if that is
 * a URL. A token is reused until it nearly expires, and only under the grant that got it. An answer is refused if it
 * is the parent's own token, has a scope beyond those asked for and `addedScopes`, or states too long a life.
 *
 * @example
 * const credentials = tokenExchange({ issuer, clientId: "support-app", clientSecret, subjectToken: userToken });
 * await session({ policy, credentials }, runSupervisor);
 */
export function tokenExchange(options: TokenExchangeOptions): Credentials {
  const { subjectToken, clientSecret } = options;
  const issuer = requireSecureUrl("tokenExchange: issuer", options.issuer);
  const endpoint =
    options.tokenEndpoint && requireSecureUrl("tokenExchange: tokenEndpoint", options.tokenEndpoint);
  const client = { client_id: requireText("tokenExchange: clientId", options.clientId) };
  const maxLifetime = requireSeconds("tokenExchange: maxLifetimeSeconds", options.maxLifetimeSeconds ?? 3600);
  const addedScopes = scopesOf(options.addedScopes ?? IDENTITY_SCOPES);
  const timeout = requireSeconds("tokenExchange: timeoutSeconds", options.timeoutSeconds ?? 10);
  if (typeof subjectToken !== "function") requireText("tokenExchange: subjectToken", subjectToken);
  const authentication =
    options.clientAuthentication ?? (clientSecret && oauth.ClientSecretBasic(clientSecret));
  if (!authentication)
    throw invalidOption("tokenExchange: clientSecret", "or clientAuthentication must be given");

  let server: oauth.AuthorizationServer | undefined = endpoint
    ? { issuer: String(options.issuer), token_endpoint: endpoint.href }
    : undefined;

  const discover = async (): Promise<oauth.AuthorizationServer> => {
    const settings = transport(issuer, timeout);
    let response = await oauth.discoveryRequest(issuer, settings);
    if (!response.ok) response = await oauth.discoveryRequest(issuer, { ...settings, algorithm: "oauth2" });
    return oauth.processDiscoveryResponse(issuer, response);
  };

  const exchange = async (body: URLSearchParams): Promise<oauth.TokenEndpointResponse> => {
    server ??= await discover();
    const url = requireSecureUrl("The server's token_endpoint", server.token_endpoint ?? "");
    const response = await oauth.genericTokenEndpointRequest(
      server,
      client,
      authentication,
      GRANT_TYPE,
      body,
      transport(url, timeout),
    );
    const answer = await oauth.processGenericTokenEndpointResponse(server, client, response);
    checkAnswer(answer, body, addedScopes, maxLifetime);
    return answer;
  };

  const cache = new Map<string, { token: Promise<string>; usableUntil: number }>();

  return async (request) => {
    const { tool, audience, scope } = request;
    // With no scope, most servers would grant all that the parent has.
    if (!scope) throw failure(`the tool ${tool} has no scope in configure({ tools })`);
    const parameters = {
      subject_token: requireText(
        "tokenExchange: subjectToken",
        typeof subjectToken === "function" ? await subjectToken(request) : subjectToken,
      ),
      subject_token_type: ACCESS_TOKEN,
      requested_token_type: ACCESS_TOKEN,
      audience,
      resource: URL.canParse(audience) ? audience : undefined,
      scope,
      ...options.parameters?.(request),
    };
    const body = new URLSearchParams(
      Object.entries(parameters).filter((entry): entry is [string, string] => entry[1] !== undefined),
    );
    const key = JSON.stringify([request.tenant, request.subject, request.grant?.id, String(body)]);
    const cached = cache.get(key);
    if (cached && Date.now() < cached.usableUntil) return cached.token;

    const started = Date.now();
    const entry = {
      // Calls that arrive while the server is answering share the answer.
      usableUntil: Infinity,
      token: exchange(body).then(
        ({ access_token, expires_in = 0 }): string => {
          entry.usableUntil = started + expires_in * 1000 - EXPIRY_MARGIN_MS;
          return access_token;
        },
        (error: unknown): never => {
          cache.delete(key);
          throw explain(error);
        },
      ),
    };
    cache.delete(key);
    cache.set(key, entry);
    if (cache.size > MAX_CACHED_TOKENS) cache.delete(cache.keys().next().value as string);
    return entry.token;
  };
}
