import type { Action, Fact, Ruling } from "../policy/types.js";

/** The `ActionMetadata` relation that gives a request's method. */
const METHOD_FACT = "forebear.http_method";

/** Where the fetch guard leaves the function that it replaced. It is global so that all copies of Forebear agree. */
export const UNGUARDED_FETCH = Symbol.for("forebear.unguardedFetch");

/** Marks a 403 as Forebear's own answer. */
const DENIAL_HEADER = "x-forebear-denied";

const CREDENTIAL_HEADER =
  /authorization|cookie|(api|app|application|access|auth|functions|private|secret|subscription)[-_]?key|(^|[-_])(auth|authentication|token|secret|password)$/;

export const isCredentialHeader = (lowerCaseName: string): boolean => CREDENTIAL_HEADER.test(lowerCaseName);

/** For a request that has been checked already, or is Forebear's own. */
export function unguardedFetch(input: RequestInfo | URL, init?: RequestInit): Promise<Response> {
  const original = (globalThis as { [UNGUARDED_FETCH]?: typeof fetch })[UNGUARDED_FETCH];
  return (original ?? fetch)(input, init);
}

/** A request as a policy sees it. Credentials are blanked, since a rule could copy them into a reason. */
export function httpAction(
  request: Request,
  body: ArrayBuffer | null,
  facts: readonly Fact[],
): Action & { kind: "http" } {
  const isMethod = ([rel]: Fact): boolean => rel === METHOD_FACT;
  return {
    kind: "http",
    url: request.url,
    body: body ? Buffer.from(body).toString() : "",
    headers: [...request.headers].map(([name, value]) => [
      name,
      isCredentialHeader(name) ? "[redacted]" : value,
    ]),
    facts: [...facts.filter((fact) => !isMethod(fact)), [METHOD_FACT, request.method]],
  };
}

function describeRuling({ reasons, suggestions }: Pick<Ruling, "reasons" | "suggestions">): string {
  const advice = suggestions.length > 0 ? ` Suggested: ${suggestions.join("; ")}` : "";
  return (reasons.map(({ message }) => message).join("; ") || "no allow rule matched") + advice;
}

/** In the error shape that model clients know, so that they show the reason and do not retry. */
export function denialResponse(why: string | Pick<Ruling, "reasons" | "suggestions">): Response {
  const message = `Forebear denied the request: ${typeof why === "string" ? why : describeRuling(why)}`;
  return Response.json(
    { error: { type: "forebear_denied", message } },
    { status: 403, statusText: "Forbidden", headers: { [DENIAL_HEADER]: "true" } },
  );
}

const requestsByBody = new WeakMap<ReadableStream, Request[]>();

/**
 * A request follows its caller's abort signal only until it is garbage collected. This keeps a copy that was
 * made along the way for as long as the response is read, so that aborting still ends the stream.
 */
export function keepAbortable(response: Response, ...requests: Request[]): Response {
  const { body } = response;
  if (body) requestsByBody.set(body, [...(requestsByBody.get(body) ?? []), ...requests]);
  return response;
}
