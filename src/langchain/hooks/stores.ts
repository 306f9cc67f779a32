import { readItem, writeItem } from "../../provenance/items.js";
import { currentScope, isLive, type Scope } from "../../session/scope.js";
import { recorderOf } from "../codec/codec.js";
import { definer, patch } from "./patch.js";
import type { Store, StoreItem } from "./shapes.js";

async function read(scope: Scope | undefined, items: readonly StoreItem[]): Promise<void> {
  if (!scope || !isLive(scope)) return;
  // A session that a tool body opens hands what it reads to that body.
  const reader = scope.computation ?? scope.caller;
  for (const item of items) await readItem(recorderOf((reader ?? scope).session), reader, item);
}

/** An item that is not noted here, as one that a late callback writes, is unattributed when it is read. */
async function write(scope: Scope | undefined, item: StoreItem): Promise<void> {
  if (scope && isLive(scope) && !scope.caller)
    await writeItem(recorderOf(scope.session), scope.computation, item);
}

export function hookStores(store: Store): void {
  // A store may define any of them itself, as PostgresStore does.
  const ownerOf = (method: keyof Store): Store => definer(store, method) ?? store;
  patch(
    ownerOf("put"),
    "put",
    (original) =>
      async function (this: Store, namespace, key, value, ...rest) {
        await write(currentScope(), { namespace, key, value });
        return original.call(this, namespace, key, value, ...rest);
      },
  );
  patch(
    ownerOf("get"),
    "get",
    (original) =>
      async function (this: Store, ...args) {
        const scope = currentScope();
        const item = await original.apply(this, args);
        if (item) await read(scope, [item]);
        return item;
      },
  );
  patch(
    ownerOf("search"),
    "search",
    (original) =>
      async function (this: Store, ...args) {
        const scope = currentScope();
        const items = await original.apply(this, args);
        await read(scope, items);
        return items;
      },
  );
}
