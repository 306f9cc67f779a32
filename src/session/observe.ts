/**
 * Observe mode never stops the app. It works as enforcing does up to the first failure, which it reports. The latch
 * then makes each later step of that run fail at once, and so fall back on the framework's own behaviour: nothing is
 * recorded with an ancestry that may be too small.
 */

import { randomUUID } from "node:crypto";
import type { Decision } from "../engine/decision.js";
import { ForebearError } from "../errors.js";
import type { Reason } from "../policy/types.js";
import { notify } from "./listener.js";
import { fatal, inScope, Latch, type Scope } from "./scope.js";

/** The call that a report is about. */
export type Subject = Pick<Decision, "tool" | "args">;

/** Whether a failure is only reported. Under a grant it never is, since the grant could not hold. */
export const isObserving = ({ session, authority }: Scope): boolean => session.observes && !authority;

/** The causes that have been warned of lately, by session. */
const warned = new Set<string>();
const MAX_WARNED = 10_000;

/** Gives `error` as a decision's reason, with a warning. */
export function warnOf(scope: Scope, error: unknown): Reason {
  const code = error instanceof ForebearError ? error.code : "internal_error";
  return warnOnce(scope, { code, message: error instanceof Error ? error.message : String(error) });
}

/** There is one warning for each session and code. */
export function warnOnce({ session }: Scope, { code, message }: Reason): Reason {
  const cause = JSON.stringify([session.key.tenant, session.key.id, code]);
  if (!warned.has(cause)) {
    if (warned.size === MAX_WARNED) warned.clear();
    warned.add(cause);
    process.emitWarning(`Forebear is observing, and would have stopped here (${code}): ${message}`, {
      code: "FOREBEAR_OBSERVE",
    });
  }
  return { code, message };
}

const NO_CALL: Subject = { tool: "", args: {} };

/** Tells the app of a failure. One that concerns no single call is told once for each `session()` call. */
export function report(scope: Scope, error: unknown, subject?: Subject): Decision {
  const { session, agent } = scope;
  const reason = warnOf(scope, error);
  const decision: Decision = Object.freeze({
    id: randomUUID(),
    sessionId: session.key.id,
    ...(agent !== undefined && { agent }),
    ...(subject ?? NO_CALL),
    verdict: "deny",
    proceed: true,
    transforms: [],
    reasons: [reason],
    suggestions: [],
    inputs: [],
  });
  const isNew = !session.reported.has(reason.message);
  session.reported.add(reason.message);
  if (subject || isNew) {
    notify(scope, decision);
    // The store may be what failed.
    session.bound.saveDecision?.(decision).catch(() => undefined);
  }
  return decision;
}

/** Stops the run, unless it is only observed. For a refusal after which the guard can go on as usual. */
export function refuse(scope: Scope | undefined, error: unknown, subject?: Subject): void {
  if (!scope || !isObserving(scope)) throw fatal(scope, error);
  report(scope, error, subject);
}

/** Reports `error`, and runs `plain` with nothing more recorded. Unless the run is only observed, it throws `error`. */
export function fallBack<T>(scope: Scope, error: unknown, plain: () => T, subject?: Subject): T {
  if (!isObserving(scope)) throw error;
  report(scope, error, subject);
  const latch = scope.latch ?? new Latch();
  latch.trip(error);
  return inScope({ ...scope, latch }, plain);
}

/** Does work that is Forebear's alone. Undefined if it failed and was only reported. */
export function tolerate<T>(scope: Scope, work: () => Promise<T>, subject?: Subject): Promise<T | undefined> {
  if (!isObserving(scope)) return work();
  const attempt = async (): Promise<T> => {
    scope.latch?.check();
    return work();
  };
  return attempt().catch((error: unknown) => fallBack(scope, error, () => undefined, subject));
}

/** What `guarded` passes the app's own work through as it starts it. */
export type Started<T> = (work: Promise<T>) => Promise<T>;

const asItIs = <T>(work: T): T => work;

/**
 * Runs `guarded`, which is `plain` with the guard around it. If the guard fails and is only observed, the app's work
 * still runs, exactly once, and its own outcome stands.
 */
export function around<T>(
  scope: Scope,
  plain: () => Promise<T>,
  guarded: (started: Started<T>) => Promise<T>,
  subject?: Subject,
): Promise<T> {
  if (!isObserving(scope)) return guarded(asItIs);
  let outcome: Promise<T> | undefined;
  const attempt = async (): Promise<T> => guarded((work) => (outcome = work));
  return attempt().catch(async (error: unknown) => {
    if (!outcome) return fallBack(scope, error, plain, subject);
    const result = await outcome;
    return fallBack(scope, error, () => result);
  });
}
