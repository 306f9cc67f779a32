/** What `fetch` does around a redirect. The rules are the Fetch Standard's, as Node applies them. */

import { isCredentialHeader } from "../engine/http.js";

/** One request of a chain of redirects. The body is kept apart, since a request's can be read only once. */
export interface Hop {
  request: Request;
  body: ArrayBuffer | null;
  /** The body came as a stream, which `fetch` cannot send again. */
  isStreamed?: boolean;
  /** The chain has left its first origin. */
  hasLeft?: boolean;
}

export const MAX_REDIRECTS = 20;

const REDIRECT_STATUSES = new Set([301, 302, 303, 307, 308]);
const BODY_HEADER = /^content-(encoding|language|length|location|type)$/;
const REFERRER_POLICY =
  /^(no-referrer(-when-downgrade)?|(strict-)?origin(-when-cross-origin)?|same-origin|unsafe-url)$/;

/** What `fetch` itself throws. */
export const networkError = (reason: string): TypeError =>
  new TypeError("fetch failed", { cause: new Error(reason) });

/** What each hop inherits. A copy of a request that is given any option would lose its referrer. */
export function settingsOf(request: Request): RequestInit {
  const { method, headers, signal, cache, credentials, keepalive, mode, referrer, referrerPolicy } = request;
  return { method, headers, signal, cache, credentials, keepalive, mode, referrer, referrerPolicy };
}

/** A request does not say where its body came from, but only one with a stream cannot be made "no-cors". */
function takeBody(request: Request): { stream: Request["body"]; isStreamed: boolean } {
  try {
    const copy = new Request(request, { method: "POST", mode: "no-cors", cache: "default" });
    return { stream: copy.body, isStreamed: false };
  } catch {
    return { stream: request.body, isStreamed: true };
  }
}

export async function firstHop(request: Request): Promise<Hop> {
  if (!request.body) return { request, body: null };
  const { stream, isStreamed } = takeBody(request);
  // Through a pipe, so that aborting ends the wait for a stream that never ends.
  const piped = stream?.pipeThrough(new TransformStream(), { signal: request.signal });
  return { request, body: await new Response(piped).arrayBuffer(), isStreamed };
}

function target(location: string, base: string): URL {
  // Header values arrive as Latin-1, but servers write a location in UTF-8.
  const text = Buffer.from(location, "latin1").toString();
  const url = URL.canParse(text, base) ? new URL(text, base) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  throw networkError("the redirect is not to a plain http or https URL");
}

/** Undefined unless `response` is a redirect to follow, whose body is then discarded. */
export async function nextHop(hop: Hop, response: Response): Promise<Hop | undefined> {
  const { request } = hop;
  const { status } = response;
  const location = response.headers.get("location");
  if (!REDIRECT_STATUSES.has(status) || request.redirect === "manual") return undefined;
  if (location === null && request.redirect === "follow") return undefined;
  await response.body?.cancel();
  if (location === null || request.redirect === "error") throw networkError("unexpected redirect");
  if (hop.isStreamed && status !== 303) throw networkError("a streamed body cannot follow a redirect");

  const url = target(location, request.url);
  const leavesOrigin = url.origin !== new URL(request.url).origin;
  if (leavesOrigin && request.mode === "same-origin")
    throw networkError('request mode cannot be "same-origin"');
  const becomesGet =
    status === 303 ? !["GET", "HEAD"].includes(request.method) : status < 303 && request.method === "POST";
  const headers = [...request.headers].filter(
    ([name]) =>
      !(becomesGet && BODY_HEADER.test(name)) &&
      !(leavesOrigin && (isCredentialHeader(name) || name === "host")),
  );
  const method = becomesGet ? "GET" : request.method;
  const policies = response.headers.get("referrer-policy")?.split(/\s*,\s*/);
  const referrerPolicy = policies?.findLast((name) => REFERRER_POLICY.test(name)) ?? request.referrerPolicy;
  return {
    request: new Request(url, {
      ...settingsOf(request),
      method,
      headers,
      referrerPolicy: referrerPolicy as ReferrerPolicy,
    }),
    body: becomesGet ? null : hop.body,
    hasLeft: hop.hasLeft || leavesOrigin,
  };
}

/** Makes the last response of a chain, and each copy of it, say how it was reached. */
export function asRedirected(response: Response, last: Hop): Response {
  const clone = response.clone.bind(response);
  return Object.defineProperties(response, {
    redirected: { value: true },
    type: { value: last.hasLeft && response.type === "basic" ? "cors" : response.type },
    clone: { value: () => asRedirected(clone(), last) },
  });
}

/** A digest is that of the last response, so no hop is sent with it. `send` judges it, on a local copy. */
export async function checkIntegrity(
  response: Response,
  integrity: string,
  send: typeof fetch,
): Promise<void> {
  const copy = URL.createObjectURL(await response.clone().blob());
  try {
    await send(copy, { integrity });
  } finally {
    URL.revokeObjectURL(copy);
  }
}
