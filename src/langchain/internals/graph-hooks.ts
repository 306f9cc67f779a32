import type { RunnableConfig } from "@langchain/core/runnables";
import { InstrumentationError } from "../../errors.js";
import { runInSession } from "../../session/open.js";
import { currentScope, inScope, type Scope } from "../../session/scope.js";
import { hasMark } from "../messages/mark.js";
import { settings } from "../settings.js";
import { agentOf, sessionOnly } from "./agents.js";
import { ambientOf } from "./ambient.js";
import { isApprovalRequest, pendingInterrupts } from "./approvals.js";
import { UNSCOPED } from "./backstop.js";
import { isMessage } from "./message-objects.js";
import { patch } from "./patch.js";
import { GUARDED_CHECKPOINT, guardRun } from "./run-guard.js";
import { type Graph, isToolNode, type Loop } from "./shapes.js";
import { hookToolNode } from "./tool-node-hooks.js";
import { isCommand } from "./updates.js";

function wasGuarded(loop: Loop): boolean {
  if (GUARDED_CHECKPOINT in loop.checkpointMetadata || pendingInterrupts(loop).some(isApprovalRequest))
    return true;
  return Object.values(loop.channels).some(
    (channel) =>
      channel.isAvailable() && [channel.get()].flat().some((item) => isMessage(item) && hasMark(item)),
  );
}

function refuseOutsideSession(graph: Graph, loop: Loop): void {
  const options = agentOf(graph)?.options;
  if (options && sessionOnly.has(options)) {
    throw new InstrumentationError(
      "no_session",
      "An agent from Forebear's createAgent runs only in a session. Wrap the call in session({ policy }, ...).",
    );
  }
  if (loop.checkpointer && (loop.isResuming || isCommand(loop.input)) && wasGuarded(loop)) {
    throw new InstrumentationError(
      "no_session",
      "This thread was started in a session, and resuming it outside one would run its pending tool calls " +
        "unchecked. Resume it in session({ policy, id }, ...) with the same id.",
    );
  }
}

/** Fixes a sub-run's entry inputs now, so that one started alongside cannot leak into it. */
function launching(scope: Scope, streamed: boolean): Scope {
  const ambient = ambientOf(scope);
  if (!scope.computation || ambient.launch) return scope;
  return { ...scope, adapter: { ...ambient, launch: { entry: scope.computation.inputs(), streamed } } };
}

export function hookGraphs(prototype: Graph): void {
  patch(
    prototype,
    "_runLoop",
    (original) =>
      async function (this: Graph, parameters) {
        for (const { bound } of Object.values(this.nodes)) if (isToolNode(bound)) hookToolNode(bound);
        const { loop, config } = parameters;
        const execute = (): Promise<void> => original.call(this, parameters);
        const scope = currentScope();
        if (scope) return guardRun(scope, this, loop, execute);
        const { session } = settings;
        if (session) {
          const options = typeof session === "function" ? session(config as RunnableConfig) : session;
          return runInSession(options, () => guardRun(currentScope() as Scope, this, loop, execute));
        }
        refuseOutsideSession(this, loop);
        if (settings.requireSession)
          loop.config.configurable = { ...loop.config.configurable, [UNSCOPED]: true };
        return execute();
      },
  );

  for (const method of ["invoke", "batch", "stream"] as const) {
    patch(
      prototype,
      method,
      (original) =>
        function (this: Graph, ...args) {
          const scope = currentScope();
          if (!scope) return original.apply(this, args);
          // `stream` settles once the run has begun and holds the session itself.
          const release = method === "invoke" ? undefined : scope.session.hold({ idle: true });
          const result = inScope(launching(scope, method === "stream"), () => original.apply(this, args));
          if (release) result.then(release, release);
          return result;
        },
    );
  }

  patch(
    prototype,
    "streamEvents",
    (original) =>
      function (this: Graph, ...args) {
        // It returns at once, and calls `stream` some microtasks later.
        const release = currentScope()?.session.hold({ idle: true });
        if (release) setImmediate(() => void release());
        return original.apply(this, args);
      },
  );
}
