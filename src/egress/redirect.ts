import { isCredentialHeader } from "../engine/http.js";

/** One request of a chain of redirects. The body is kept apart, since a request's can be read only once. */
export interface Hop {
  request: Request;
  body: ArrayBuffer | null;
}

/** This and the rules below are the Fetch Standard's. */
export const MAX_REDIRECTS = 20;

const REDIRECT_STATUSES = new Set([301, 302, 303, 307, 308]);
const BODY_HEADER = /^content-(encoding|language|length|location|type)$/;

/** What `fetch` itself throws. */
export const networkError = (reason: string): TypeError =>
  new TypeError("fetch failed", { cause: new Error(reason) });

function target(location: string, base: string): URL {
  // Header values arrive as Latin-1, but servers write a location in UTF-8.
  const text = Buffer.from(location, "latin1").toString();
  const url = URL.canParse(text, base) ? new URL(text, base) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  throw networkError("the redirect is not to a plain http or https URL");
}

/** Undefined unless `response` is a redirect, whose body is then discarded. */
export async function nextHop({ request, body }: Hop, response: Response): Promise<Hop | undefined> {
  const { status } = response;
  const location = response.headers.get("location");
  if (!REDIRECT_STATUSES.has(status) || location === null) return undefined;
  await response.body?.cancel();

  const url = target(location, request.url);
  const leavesOrigin = url.origin !== new URL(request.url).origin;
  const becomesGet = status === 303 ? request.method !== "HEAD" : status < 303 && request.method === "POST";
  const headers = [...request.headers].filter(
    ([name]) =>
      !(becomesGet && BODY_HEADER.test(name)) &&
      !(leavesOrigin && (isCredentialHeader(name) || name === "host")),
  );
  const method = becomesGet ? "GET" : request.method;
  return {
    request: new Request(url, { method, headers, signal: request.signal }),
    body: becomesGet ? null : body,
  };
}
