import type { Decision } from "../engine/decision.js";
import {
  denialResponse,
  httpAction,
  isCredentialHeader,
  keepAbortable,
  UNGUARDED_FETCH,
} from "../engine/http.js";
import { ForebearError } from "../errors.js";
import { recordUnattributed } from "../provenance/sources.js";
import { authorize, callFacts } from "../session/authorize.js";
import { tolerate } from "../session/observe.js";
import { assertLive, currentScope, fatal, inScope, type Scope } from "../session/scope.js";
import { refuseUncheckedRequests } from "./backstop.js";
import {
  asRedirected,
  checkIntegrity,
  firstHop,
  type Hop,
  MAX_REDIRECTS,
  networkError,
  nextHop,
  settingsOf,
} from "./redirect.js";

type Fetch = typeof fetch;

/** These name their own content, so fetching one sends nothing. */
const LOCAL_URL = /^(data|blob):/;
const CREDENTIAL_PARAMETER = /^(key|sig|code|pwd|passwd|jwt)$|signature|credential|(token|secret|password)$/;

let guard: Fetch | undefined;

/** Decisions are stored and logged, so they get no body, no headers and no credentials from the query. */
function describe({ method, url }: Request): string {
  const shown = new URL(url);
  for (const name of new Set(shown.searchParams.keys())) {
    const lowerCase = name.toLowerCase();
    if (isCredentialHeader(lowerCase) || CREDENTIAL_PARAMETER.test(lowerCase))
      shown.searchParams.set(name, "redacted");
  }
  shown.hash = "";
  return JSON.stringify({ method, url: shown.href });
}

async function checkAndSend(
  scope: Scope,
  { request, body }: Hop,
  init: RequestInit,
  send: Fetch,
): Promise<Response> {
  const { bound, options } = scope.session;
  const exact: RequestInit = { ...init, ...settingsOf(request), body, integrity: "", redirect: "manual" };
  const json = describe(request);
  const check = async (): Promise<Decision> => {
    assertLive(scope);
    // Outside a model call, tool body or graph node, nothing says what the request was computed from.
    const inputs = (await scope.computation?.current()) ?? [await recordUnattributed(scope.session, "fetch")];
    const action = httpAction(request, body, []);
    return (await authorize(scope, { tool: "fetch", json, inputs, request: action })).decision;
  };
  const decision = await tolerate(scope, check, { tool: "fetch", args: JSON.parse(json) });
  if (decision && !decision.proceed) return denialResponse(decision);

  if (decision?.transforms.length) {
    if (decision.verdict === "allow" && bound.send) {
      return bound
        .send(decision.inputs, new Request(request, exact), callFacts(scope))
        .catch((error: unknown) => {
          throw error instanceof ForebearError ? fatal(scope, error) : error;
        });
    }
    if (decision.verdict !== "deny" && options.mode !== "observe") {
      const why = bound.send
        ? "the engine applies them only to requests that need no approval"
        : "this engine cannot";
      return denialResponse(
        `the policy requires the transforms ${decision.transforms.join(", ")}, but ${why}`,
      );
    }
  }
  return inScope(undefined, () => send(request, exact));
}

/** Follows redirects itself, because `fetch` would follow them unchecked. */
async function fetchInSession(
  scope: Scope,
  first: Request,
  init: RequestInit,
  send: Fetch,
): Promise<Response> {
  first.signal.throwIfAborted();
  let hop = await firstHop(first);
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const response = keepAbortable(await checkAndSend(scope, hop, init, send), first, hop.request);
    const next = await nextHop(hop, response);
    if (!next) {
      if (first.integrity) await inScope(undefined, () => checkIntegrity(response, first.integrity, send));
      return redirects === 0 ? response : asRedirected(response, hop);
    }
    hop = next;
  }
  throw networkError("redirect count exceeded");
}

/**
 * Model clients retry a thrown error for a minute or more, and a 403 never. The run still ends with the error
 * itself, which is latched.
 */
function answerFailure(scope: Scope, error: unknown): Response {
  if (!(error instanceof ForebearError) || scope.computation?.tool !== undefined) throw error;
  try {
    scope.latch?.check();
  } catch {
    return denialResponse(`it could not be checked: ${error.message}`);
  }
  throw error;
}

/** Makes the global `fetch` check each request made in a session. Outside a session it is unchanged. */
export function guardFetch(): void {
  if (guard === globalThis.fetch) return;
  const send = globalThis.fetch;
  guard = async function fetch(input, init) {
    const scope = currentScope();
    if (!scope) return send(input, init);
    const request = new Request(input, init);
    if (LOCAL_URL.test(request.url)) return send(request);
    return fetchInSession(scope, request, { ...init }, send).catch((error) => answerFailure(scope, error));
  };
  globalThis.fetch = guard;

  const shared = globalThis as { [UNGUARDED_FETCH]?: Fetch };
  const unguarded = shared[UNGUARDED_FETCH] ?? send;
  shared[UNGUARDED_FETCH] = (input, init) => inScope(undefined, () => unguarded(input, init));
  refuseUncheckedRequests();
}
