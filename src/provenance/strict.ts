/**
 * In a strict session, taint follows the session and not the data: whatever it has read taints each later run,
 * however the app carried the text. So a path that no hook sees is closed, and hooks only add precision.
 */

import type { Flow } from "./flow.js";
import type { SessionTrace } from "./trace.js";
import { recallOrigin, rememberOrigin } from "./values.js";

/** For a loop of the app's own: the taint of all that was read before it began, or before the last run ended. */
export function earlierReads(session: SessionTrace): Promise<string | undefined> | undefined {
  if (!session.strict) return undefined;
  return (session.earlier ??= session.taintOf({}).catch((error: unknown) => {
    session.earlier = undefined;
    throw error;
  }));
}

/** Keeps one top-level run tainted by the rest of its session. */
export class SessionTaint {
  readonly #flow: Flow;
  /** What this same run had read before a pause. Its sub-agents and parallel calls are still apart. */
  #own: readonly string[] = [];
  #restarts = -1;

  constructor(flow: Flow) {
    this.#flow = flow;
  }

  /** Call it before each step. Taint that the run has by real ancestry is not copied until that ancestry is cut. */
  refresh(): Promise<void> | undefined {
    const flow = this.#flow;
    if (this.#restarts === flow.restarts) return undefined;
    this.#restarts = flow.restarts;
    return flow.session
      .taintOf({ except: [...flow.frontier.inputs(), ...this.#own] })
      .then((taint) => flow.surround(taint === undefined ? [] : [taint]));
  }

  /** `pause` names the point at which the run has stopped. */
  async suspend(pause: string): Promise<void> {
    const { session, everything, surroundings } = this.#flow;
    await rememberOrigin(session, `read before ${pause}`, [...everything.inputs(), ...this.#own]);
    await rememberOrigin(session, `around ${pause}`, surroundings);
  }

  /** Only for a resume that brings no text, which could have come from one of the run's own branches. */
  async resume(pause: string): Promise<void> {
    const { session } = this.#flow;
    this.#own = (await recallOrigin(session, `read before ${pause}`)) ?? [];
    this.#flow.surround((await recallOrigin(session, `around ${pause}`)) ?? []);
  }
}
