import { AsyncLocalStorage } from "node:async_hooks";
import { EngineError } from "../errors.js";
import type { Action, Fact, Ruling } from "../policy/types.js";
import { denialResponse, httpAction, keepAbortable, unguardedFetch } from "./http.js";

/**
 * A secret that the engine adds to requests, so that the agent's own code never holds it.
 *
 * @example
 * const billing: Credential = { origins: ["https://billing.example.com"], headers: { "x-api-key": billingKey } };
 */
export interface Credential {
  /** The only origins that it is sent to, such as `https://api.openai.com`, whatever the policy says. */
  origins: readonly string[];
  /** They replace the request's headers of the same name. A function is called for each request. */
  headers: Record<string, string> | (() => Record<string, string> | Promise<Record<string, string>>);
}

/**
 * By the transform id that a policy's `ApplyTransform` names.
 *
 * @example
 * // For a policy that says: ApplyTransform(idx, "billing")
 * const credentials: Credentials = {
 *   billing: { origins: ["https://billing.example.com"], headers: { "x-api-key": billingKey } },
 * };
 */
export type Credentials = Readonly<Record<string, Credential>>;

function invalid(id: string, problem: string): EngineError {
  return new EngineError("invalid_options", `The credential ${JSON.stringify(id)} ${problem}.`);
}

function parseOrigin(id: string, text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/` && !url.host.includes("*")) {
    return url.origin;
  }
  throw invalid(id, 'needs origins such as "https://api.example.com", with no path or wildcard');
}

function parseHeaders(id: string, headers: Record<string, string>): Headers {
  try {
    const values = Object.values(headers);
    if (values.length > 0 && values.every((value) => typeof value === "string")) return new Headers(headers);
  } catch {
    // The error is dropped because it quotes the secret.
  }
  throw invalid(id, "needs one or more headers, each with a valid name and a string value on one line");
}

/** Sends the requests that a policy allows, with the credentials that it names. */
export class Egress {
  readonly #credentials = new Map<string, { origins: Set<string>; headers: () => Promise<Headers> }>();

  constructor(credentials: Credentials = {}) {
    for (const [id, credential] of Object.entries(credentials)) {
      if (!Array.isArray(credential?.origins) || credential.origins.length === 0) {
        throw invalid(id, "needs the origins that it may be sent to");
      }
      const { origins, headers } = credential;
      const fixed = typeof headers === "function" ? undefined : parseHeaders(id, headers);
      // Run inside a session, a function that fetches its secret would need the policy to open the vault to agents.
      const load = typeof headers === "function" ? AsyncLocalStorage.bind(headers) : () => headers;
      this.#credentials.set(id, {
        origins: new Set(origins.map((origin) => parseOrigin(id, origin))),
        headers: async () => fixed ?? parseHeaders(id, await load()),
      });
    }
  }

  /** See `EngineSession.send`. A network failure is thrown as `fetch` throws it. */
  async send(
    request: Request,
    facts: readonly Fact[],
    check: (actions: readonly Action[]) => Promise<Ruling[]>,
  ): Promise<Response> {
    const { origin, protocol } = new URL(request.url);
    if (!/^https?:$/.test(protocol)) return denialResponse("only http and https requests can be sent");
    const body = request.body && (await request.arrayBuffer());
    const [ruling] = (await check([httpAction(request, body, facts)])) as [Ruling];
    const allowed = ruling.verdict === "allow";
    if (!allowed && !ruling.passthrough) return denialResponse(ruling);
    const headers = new Headers(request.headers);
    for (const id of allowed ? ruling.transforms : []) {
      const credential = this.#credentials.get(id);
      const name = JSON.stringify(id);
      if (!credential)
        return denialResponse(`the policy applies ${name}, but the engine holds no such credential`);
      if (!credential.origins.has(origin))
        return denialResponse(`the credential ${name} is not for ${origin}`);
      for (const [header, value] of await credential.headers()) headers.set(header, value);
    }
    const outgoing = new Request(request, { method: request.method, headers, body, redirect: "manual" });
    return keepAbortable(await unguardedFetch(outgoing), request, outgoing);
  }
}
