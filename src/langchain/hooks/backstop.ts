import type { AsyncLocalStorage } from "node:async_hooks";
import { InstrumentationError } from "../../errors.js";
import { isObserving, refuse } from "../../session/observe.js";
import { currentScope } from "../../session/scope.js";
import { CONFIG, STORAGE } from "../adapter.js";
import { settings } from "../settings.js";
import { ambientOf } from "./ambient.js";
import { patch, unsupportedVersion } from "./patch.js";
import { type Config, taskIdOf } from "./shapes.js";

/** Set in the config of a run that the hooks saw and left alone, so that it is told from one they never saw. */
export const UNSCOPED = "__forebear_unscoped";

type Context = { extra?: { [CONFIG]?: Config } } | undefined;

/** Whether `config` is that of a graph node which should be guarded and is not. */
function escapes(config: Config, enclosing: Config | undefined): boolean {
  const id = taskIdOf(config);
  // Only the entry into a node counts. Code in an unguarded node may open a session of its own.
  if (id === undefined || id === taskIdOf(enclosing) || config.metadata?.langgraph_node === undefined)
    return false;
  const scope = currentScope();
  if (!scope) return Boolean(settings.session ?? settings.requireSession) && !config.configurable?.[UNSCOPED];
  // An observed run that has failed goes on unguarded, and has been reported.
  if (scope.latch?.isTripped && isObserving(scope)) return false;
  const { run, task } = ambientOf(scope);
  const path = config.metadata.langgraph_path;
  const isFunctionalTask = Array.isArray(path) && path.at(-1) === true;
  return !run || (task !== undefined && !isFunctionalTask && !task.isWithin(id));
}

/**
 * Every copy of LangChain in a process enters each graph node through one shared AsyncLocalStorage. That is
 * where a copy that was loaded late gets its hooks, and where one that cannot be reached is stopped.
 */
export function installBackstop(hookLoadedCopies: () => void): void {
  const storage = (globalThis as { [STORAGE]?: AsyncLocalStorage<Context> })[STORAGE];
  if (!storage) throw unsupportedVersion("shared AsyncLocalStorage");
  patch(
    storage,
    "run",
    (original) =>
      function (this: typeof storage, context: Context, ...rest: [() => never]) {
        hookLoadedCopies();
        const config = context?.extra?.[CONFIG];
        if (config && escapes(config, this.getStore()?.extra?.[CONFIG])) {
          const problem =
            "This graph comes from a copy of @langchain/langgraph that Forebear cannot reach, so it would run " +
            "unchecked. Install one version of it (npm dedupe), and in a bundle import it as an ES module.";
          refuse(currentScope(), new InstrumentationError("unguarded_graph", problem));
        }
        return original.call(this, context, ...rest);
      } as typeof original,
  );
}
