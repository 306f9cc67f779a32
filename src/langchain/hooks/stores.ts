/** Tells provenance of each item that passes through a store's methods. */

import { fieldsOf } from "../../lib/option-rules.js";
import { withFields } from "../../lib/with-fields.js";
import { type Item, readItem, writeItem } from "../../provenance/items.js";
import { tolerate } from "../../session/observe.js";
import { currentScope, inScope, isLive, type Scope } from "../../session/scope.js";
import { recorderOf } from "../codec/codec.js";
import { ambientOf } from "./ambient.js";
import { definer, patch } from "./patch.js";
import type { BatchedStore, Store } from "./shapes.js";

/** The last three are PostgresStore's own. */
const METHODS = ["put", "batch", "get", "search", "textSearch", "vectorSearch", "hybridSearch"] as const;

const itemsAmong = (values: unknown): Item[] =>
  [values].flat(2).filter((item): item is Item => Boolean(fieldsOf(item).value && fieldsOf(item).namespace));

function itemsWritten(method: string, [first, key, value]: unknown[]): Item[] {
  return itemsAmong(method === "put" ? { namespace: first, key, value } : method === "batch" && first);
}

async function traced(scope: Scope, written: Item[], operate: () => Promise<unknown>): Promise<unknown> {
  const { session, computation, caller } = scope;
  // An item that is not noted, as one that a late callback writes, is unattributed when it is read.
  for (const item of isLive(scope) && !caller ? written : [])
    await tolerate(scope, () => writeItem(recorderOf(session), computation, item));
  const adapter = withFields(ambientOf(scope), { inStore: true });
  const result = await inScope(withFields(scope, { adapter }), operate);
  // A session that a tool body opens hands what it reads to that body.
  const reader = computation ?? caller;
  for (const item of isLive(scope) ? itemsAmong(result) : [])
    await tolerate(scope, () => readItem(recorderOf((reader ?? scope).session), reader, item));
  return result;
}

/** Hooks the class of `store`. One that inherits a hooked method has the rest hooked when that is first called. */
export function hookStores(store: Store): void {
  for (const method of METHODS) {
    const owner = definer(store, method);
    if (!owner) continue;
    patch(
      owner,
      method,
      (original) =>
        function (this: Store, ...args) {
          const scope = currentScope();
          if (!scope || ambientOf(scope).inStore) return original.apply(this, args);
          hookStores(this);
          return traced(scope, itemsWritten(method, args), () => original.apply(this, args));
        },
    );
  }
}

/**
 * LangGraph queues a run's store operations, and sends them from the context in which the run began. They, and any
 * request that the store makes for them, belong to their caller, so in a session they skip the queue.
 */
export function hookStoreQueue(store: BatchedStore): void {
  patch(
    definer(store, "enqueueOperation") ?? store,
    "enqueueOperation",
    (original) =>
      function (this: BatchedStore, operation) {
        if (!currentScope()) return original.call(this, operation);
        return this.store.batch([operation]).then((results) => (results as unknown[])[0]);
      },
  );
}
