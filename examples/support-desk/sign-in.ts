// OpenID Connect's code flow with PKCE. The ID token says who someone is, of which company and in which roles.
import { hash } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import * as oauth from "oauth4webapi";
import { z } from "zod";
import { Refusal } from "./refusal.js";
import type { Storage } from "./storage.js";
import { TENANTS } from "./tickets.js";

export interface Staff {
  id: string;
  tenant: string;
  roles: string[];
}

export interface IdentityProvider {
  issuer: string;
  clientId: string;
  clientSecret: string;
  /** It lets anyone in, so a script may as well be a clerk without visiting it. */
  isOpen?: true;
}

const ATTEMPT_SECONDS = 600;
const SIGNED_IN_SECONDS = 8 * 3600;

/** Only claims that the provider's administrators set will do: a user must not be able to edit them. */
const claimsSchema = z.object({
  sub: z.string(),
  tenant: z.enum(TENANTS.map(({ id }) => id)),
  roles: z.array(z.string().min(1)).refine((roles) => roles.includes("clerk") || roles.includes("manager")),
});

const cookie = ({ headers }: IncomingMessage, name: string): string =>
  new RegExp(`(?:^|; )${name}=([^;]*)`).exec(headers.cookie ?? "")?.[1] ?? "";

// Lax, because the provider's site sends the browser back here. Behind HTTPS, add Secure.
const setCookie = (response: ServerResponse, name: string, value: string, seconds: number): unknown =>
  response.appendHeader("set-cookie", `${name}=${value}; Max-Age=${seconds}; HttpOnly; SameSite=Lax; Path=/`);

/** Sign-ins are kept in `storage`, so they outlive a restart and hold on every replica. */
export async function createSignIn(identity: IdentityProvider, storage: Storage) {
  const { issuer, clientId, clientSecret, isOpen } = identity;
  const location = new URL(issuer);
  const isLocal = ["127.0.0.1", "localhost"].includes(location.hostname);
  const options = { [oauth.allowInsecureRequests]: isLocal, signal: () => AbortSignal.timeout(10_000) };
  const discovered = await oauth.discoveryRequest(location, options).catch((error: Error) => {
    throw new Error(`The identity provider at ${issuer} cannot be reached: ${error.message}`);
  });
  const provider = await oauth.processDiscoveryResponse(location, discovered);
  const client = { client_id: clientId };
  const tokenHash = (request: IncomingMessage): string => hash("sha256", cookie(request, "desk_token"));

  async function redeem(url: URL, attempt: string): Promise<unknown> {
    const [state = "", expectedNonce = "", verifier = ""] = attempt.split(".");
    const answer = await oauth.authorizationCodeGrantRequest(
      provider,
      client,
      oauth.ClientSecretPost(clientSecret),
      oauth.validateAuthResponse(provider, client, url, state),
      `${url.origin}/callback`,
      verifier,
      options,
    );
    const tokens = await oauth.processAuthorizationCodeResponse(provider, client, answer, { expectedNonce });
    return oauth.getValidatedIdTokenClaims(tokens);
  }

  async function admit(staff: Staff, response: ServerResponse): Promise<Staff> {
    const token = oauth.generateRandomState();
    await storage.query("DELETE FROM sign_ins WHERE expires < $1 RETURNING 1", Date.now());
    const row = [hash("sha256", token), JSON.stringify(staff), Date.now() + SIGNED_IN_SECONDS * 1000];
    await storage.query("INSERT INTO sign_ins VALUES ($1, $2, $3) RETURNING 1", ...row);
    setCookie(response, "desk_token", token, SIGNED_IN_SECONDS);
    return staff;
  }

  return {
    /** Gives the provider's page to send the browser to. */
    async begin(url: URL, response: ServerResponse): Promise<string> {
      const [state, nonce] = [oauth.generateRandomState(), oauth.generateRandomNonce()];
      const verifier = oauth.generateRandomCodeVerifier();
      setCookie(response, "desk_attempt", `${state}.${nonce}.${verifier}`, ATTEMPT_SECONDS);
      const page = new URL(provider.authorization_endpoint ?? "");
      const query = {
        ...client,
        response_type: "code",
        scope: "openid",
        redirect_uri: `${url.origin}/callback`,
        code_challenge: await oauth.calculatePKCECodeChallenge(verifier),
        code_challenge_method: "S256",
        state,
        nonce,
      };
      for (const [name, value] of Object.entries(query)) page.searchParams.set(name, value);
      return page.href;
    },

    /** `url` is where the provider sent the browser back to. */
    async finish(url: URL, request: IncomingMessage, response: ServerResponse): Promise<void> {
      setCookie(response, "desk_attempt", "", 0);
      const claims = await redeem(url, cookie(request, "desk_attempt")).catch((error: Error) => {
        console.error(`A sign-in failed: ${error.message}`);
        throw new Refusal(400, "The sign-in failed or took too long. Please try again.");
      });
      const { data } = claimsSchema.safeParse(claims);
      if (!data)
        throw new Refusal(403, "This account is no clerk or manager of a company that uses the desk.");
      await admit({ id: data.sub, tenant: data.tenant, roles: data.roles }, response);
    },

    async asClerk(tenant: string, response: ServerResponse): Promise<Staff> {
      if (!isOpen) throw new Refusal(403, "Sign in through the identity provider, at /sign-in.");
      return admit({ id: `clerk@${tenant}.example`, tenant, roles: ["clerk"] }, response);
    },

    async staffOf(request: IncomingMessage): Promise<Staff | undefined> {
      const sql = "SELECT staff FROM sign_ins WHERE token_hash = $1 AND expires > $2";
      const [row] = await storage.query<{ staff: string }>(sql, tokenHash(request), Date.now());
      return row && JSON.parse(row.staff);
    },

    async end(request: IncomingMessage, response: ServerResponse): Promise<void> {
      await storage.query("DELETE FROM sign_ins WHERE token_hash = $1 RETURNING 1", tokenHash(request));
      setCookie(response, "desk_token", "", 0);
    },
  };
}

export type SignIn = Awaited<ReturnType<typeof createSignIn>>;
