import type { Decision } from "../engine/decision.js";
import { withFields } from "../lib/with-fields.js";
import type { Computation } from "../provenance/computation.js";
import { recordStart } from "../provenance/sources.js";
import type { PauseChannel } from "./approval.js";
import { type Authorization, authorize, type Proposal } from "./authorize.js";
import { startedBodies } from "./idempotency.js";
import { assertLive, inScope, type Scope } from "./scope.js";

export interface Call extends Omit<Proposal, "inputs" | "key" | "request"> {
  /** Notes what the body is about to read or write by ways of its own. Only an allowed call gets here. */
  prepare?(): Promise<void> | undefined;
  /** Starts the body, with exactly the arguments that `json` shows. */
  start(): unknown;
}

/** A body that has started. Its framework may still be at work on the result, so it tells `authorization` of the end. */
export interface Ran {
  status: "ran";
  result: Promise<unknown>;
  approvedBy: string | undefined;
  authorization: Authorization;
}

export type Outcome =
  | Ran
  | { status: "denied"; decision: Decision }
  /** Throwing `interruption` makes the run wait for a person. */
  | { status: "paused"; interruption: unknown };

/**
 * The only way to a tool's body. `scope.computation` stands for that body, and has read what the call was computed
 * from. A failure to check is thrown, and stops the run.
 */
export async function guardCall(scope: Scope, call: Call): Promise<Outcome> {
  const body = scope.computation as Computation;
  let paused: Outcome | undefined;
  const channel = call.pause;
  const pause: PauseChannel | undefined = channel && {
    ...channel,
    interruption: (...request) =>
      (paused = { status: "paused", interruption: channel.interruption(...request) }).interruption,
  };
  let authorization: Authorization;
  try {
    const inputs = await body.current();
    authorization = await authorize(scope, withFields(call, { inputs, key: body.key, pause }));
  } catch (error) {
    if (paused?.status === "paused" && paused.interruption === error) return paused;
    throw error;
  }
  const { decision } = authorization;
  if (!decision.proceed) return { status: "denied", decision };
  try {
    if (scope.session.strict) await recordStart(body);
    await call.prepare?.();
    // The check may have taken long.
    assertLive(scope);
    call.signal?.throwIfAborted();
  } catch (error) {
    // A body that never started gives its approval back.
    await authorization.finish("interrupted");
    throw error;
  }
  startedBodies.set(body, call.json);
  const approvedBy = decision.approval && (decision.approval.by ?? scope.session.bound.principal);
  return { status: "ran", result: inScope(scope, async () => call.start()), approvedBy, authorization };
}
