import type { RunnableConfig } from "@langchain/core/runnables";
import { InstrumentationError } from "../../errors.js";
import { around, tolerate } from "../../session/observe.js";
import { runInSession } from "../../session/open.js";
import { currentScope, inScope, type Scope } from "../../session/scope.js";
import { hasMark } from "../codec/mark.js";
import { settings } from "../settings.js";
import { agentOf, sessionOnly } from "./agents.js";
import { ambientOf, tracked } from "./ambient.js";
import { isApprovalRequest, pendingInterrupts } from "../pauses/approvals.js";
import { UNSCOPED } from "./backstop.js";
import { withDatabaseStores } from "./database-stores.js";
import { markOutput } from "./nodes.js";
import { patch } from "./patch.js";
import { reducersCoerce } from "./reducers.js";
import { guardRun } from "./run-guard.js";
import { type Graph, GUARDED_CHECKPOINT, isAgentGraph, isToolNode, type Loop } from "./shapes.js";
import { hookStoreQueue, hookStores } from "./stores.js";
import { hookToolNode } from "./tool-nodes.js";
import { isCommand, messagesOf } from "../codec/updates.js";

async function wasGuarded(graph: Graph, loop: Loop): Promise<boolean> {
  if (pendingInterrupts(loop).some(isApprovalRequest)) return true;
  if (isAgentGraph(graph)) {
    const { messages } = loop.channels;
    return messagesOf(messages?.isAvailable() && messages.get()).some(hasMark);
  }
  // `updateState` writes a checkpoint without the flag.
  let metadata: Record<string, unknown> | undefined = loop.checkpointMetadata;
  let parent = loop.prevCheckpointConfig;
  while (
    metadata &&
    !(GUARDED_CHECKPOINT in metadata) &&
    parent &&
    ["update", "fork"].includes(String(metadata.source))
  ) {
    ({ metadata, parentConfig: parent } = (await loop.checkpointer?.getTuple(parent)) ?? {});
  }
  return metadata !== undefined && GUARDED_CHECKPOINT in metadata;
}

async function refuseOutsideSession(graph: Graph, loop: Loop): Promise<void> {
  const options = agentOf(graph)?.options;
  if (options && sessionOnly.has(options)) {
    throw new InstrumentationError(
      "no_session",
      "An agent from Forebear's createAgent runs only in a session. Wrap the call in session({ policy }, ...).",
    );
  }
  if (loop.checkpointer && (loop.isResuming || isCommand(loop.input)) && (await wasGuarded(graph, loop))) {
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
  // What a tool body or node posts to a thread is its own writing, not that thread's user's.
  patch(
    prototype,
    "bulkUpdateState",
    (original) =>
      async function (this: Graph, config, steps) {
        const scope = currentScope();
        const computation = scope?.computation ?? scope?.caller;
        if (!scope || !computation?.open) return original.call(this, config, steps);
        const coerces = reducersCoerce(this.channels);
        const mark = async (update: { values?: unknown }): Promise<object> => ({
          ...update,
          values: await markOutput(computation, update.values, { coerces }),
        });
        const markStep = async (step: (typeof steps)[number]): Promise<typeof step> => ({
          ...step,
          updates: await Promise.all(step.updates.map(mark)),
        });
        return original.call(
          this,
          config,
          (await tolerate(scope, () => Promise.all(steps.map(markStep)))) ?? steps,
        );
      },
  );

  patch(
    prototype,
    "_runLoop",
    (original) =>
      async function (this: Graph, parameters) {
        for (const { bound } of Object.values(this.nodes)) if (isToolNode(bound)) hookToolNode(bound);
        const { loop, config } = parameters;
        if (loop.store) {
          hookStores(loop.store.store);
          hookStoreQueue(loop.store);
        }
        const execute = (): Promise<void> => original.call(this, parameters);
        const guard = (scope: Scope): Promise<void> =>
          around(scope, execute, (started) => guardRun(scope, this, loop, () => started(execute())));
        const scope = currentScope();
        if (scope) return tracked(scope, guard(scope));
        const { session } = settings;
        if (session) {
          const options = typeof session === "function" ? await session(config as RunnableConfig) : session;
          return runInSession(options, () => withDatabaseStores(() => guard(currentScope() as Scope)));
        }
        await refuseOutsideSession(this, loop);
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
