import { InstrumentationError } from "../errors.js";
import { refuse } from "../session/observe.js";
import { currentScope } from "../session/scope.js";

interface Dispatcher {
  dispatch(options: { origin?: string | URL }, handler: unknown): boolean;
}

/** Where each generation of undici, the client behind Node's `fetch`, keeps its default dispatcher. */
const GLOBAL_DISPATCHERS = [1, 2].map((generation) => Symbol.for(`undici.globalDispatcher.${generation}`));

const watched = new WeakSet<Dispatcher>();

function watch(dispatcher: Dispatcher): void {
  watched.add(dispatcher);
  const dispatch = dispatcher.dispatch.bind(dispatcher);
  dispatcher.dispatch = (options, handler) => {
    const scope = currentScope();
    if (!scope) return dispatch(options, handler);
    const error = new InstrumentationError(
      "unsupported_feature",
      `A request to ${String(options.origin)} was refused because it did not go through the guarded fetch. ` +
        "Its client probably kept the global fetch from before instrument({ http: true }). Make the client after " +
        "that call, or give it the option fetch: (input, init) => fetch(input, init).",
    );
    refuse(scope, error);
    return dispatch(options, handler);
  };
}

/**
 * Many clients keep the `fetch` that they found when they were made, and would slip past the guard. Checked
 * requests are sent from outside the session, so any that reaches the dispatcher inside one is unchecked.
 */
export function refuseUncheckedRequests(): void {
  // Node loads undici, and so makes the dispatcher, when one of its classes is first used.
  new Headers();
  for (const symbol of GLOBAL_DISPATCHERS) {
    const dispatcher = (globalThis as Record<symbol, Dispatcher | undefined>)[symbol];
    if (dispatcher && !watched.has(dispatcher)) watch(dispatcher);
  }
}
