import { AsyncLocalStorage } from "node:async_hooks";
import { InstrumentationError } from "../errors.js";
import type { Authority } from "../grants/authority.js";
import type { ActiveSession } from "./active-session.js";
import type { Computation } from "../provenance/computation.js";

/**
 * The first fatal error of a run and its sub-runs. Retry middleware and `try` blocks can swallow an error,
 * so every later step looks here and throws it again.
 */
export class Latch {
  #failure: { error: unknown } | undefined;

  get isTripped(): boolean {
    return this.#failure !== undefined;
  }

  trip(error: unknown): void {
    this.#failure ??= { error };
  }

  check(): void {
    if (this.#failure) throw this.#failure.error;
  }
}

/** What surrounds the code that is running now. */
export interface Scope {
  readonly session: ActiveSession;
  /** The tool body or graph node that is running. */
  readonly computation?: Computation | undefined;
  /** The computation of another session that this session was opened in. */
  readonly caller?: Computation | undefined;
  readonly authority?: Authority | undefined;
  readonly latch?: Latch | undefined;
  readonly agent?: string | undefined;
  /** A framework adapter's own state. It is inherited by nested sessions. */
  readonly adapter?: unknown;
}

const storage = new AsyncLocalStorage<Scope | undefined>();

export const currentScope = (): Scope | undefined => storage.getStore();

export const inScope = <T>(scope: Scope | undefined, work: () => T): T => storage.run(scope, work);

/** `action` names what needs the session, such as "record()". */
export function requireScope(action: string): Scope {
  const scope = storage.getStore();
  if (scope) return scope;
  throw new InstrumentationError(
    "no_session",
    `${action} needs a session. Wrap it in session({ policy }, ...), or pass a default session to instrument().`,
  );
}

/** Latches `error` on the run, and returns it for the caller to throw. */
export function fatal(scope: Scope | undefined, error: unknown): unknown {
  scope?.latch?.trip(error);
  return error;
}

/** Latches `error` on the run that is at work. */
export const failCurrent = (error: unknown): unknown => fatal(currentScope(), error);

/** False for work that has outlived its tool body, graph node or session, as a background callback may. */
export const isLive = ({ session, computation, caller }: Scope): boolean =>
  session.open && ((computation ?? caller)?.open ?? true);

/** Throws if the scope may start nothing more: its run has failed, or its body or session has ended. */
export function assertLive(scope: Scope): void {
  scope.latch?.check();
  (scope.computation ?? scope.caller)?.assertOpen();
  scope.session.assertOpen();
}
