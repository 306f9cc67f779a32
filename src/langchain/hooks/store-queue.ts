import { currentScope } from "../../session/scope.js";
import { settings } from "../settings.js";
import { definer, patch } from "./patch.js";
import type { BatchedStore } from "./shapes.js";

/**
 * LangGraph queues a run's store operations, and sends them from the context in which the run began. A request
 * that the store makes, as for an embedding, must be checked with its caller's ancestry, so it skips the queue.
 */
export function hookStoreQueue(store: BatchedStore): void {
  patch(
    definer(store, "enqueueOperation") ?? store,
    "enqueueOperation",
    (original) =>
      function (this: BatchedStore, operation) {
        if (!settings.http || !currentScope()) return original.call(this, operation);
        return this.store.batch([operation]).then(([result]) => result);
      },
  );
}
