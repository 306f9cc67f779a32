import { recallOrigin, rememberOrigin } from "../../session/origins.js";
import { assertLive, currentScope, type Scope } from "../../session/scope.js";
import { recordUnattributed } from "../../session/unattributed.js";
import { patch } from "./patch.js";
import type { Store, StoreItem } from "./shapes.js";
import { subjectOf } from "./state-values.js";

const subjectOfItem = ({ namespace, key, value }: StoreItem): string =>
  subjectOf(["store", namespace, key], value);

async function read({ session, computation }: Scope, items: readonly StoreItem[]): Promise<void> {
  for (const item of computation ? items : []) {
    const origin = await recallOrigin(session, subjectOfItem(item));
    const place = `store:${[...item.namespace, item.key].join("/")}`;
    computation?.consumeAll(origin ?? [await recordUnattributed(session, place)]);
  }
}

/** An item carries its writer's ancestry to its readers. One that this session did not write is unattributed. */
export function hookStores(prototype: Store): void {
  patch(
    prototype,
    "put",
    (original) =>
      async function (this: Store, namespace, key, value, ...rest) {
        const scope = currentScope();
        if (scope) {
          assertLive(scope);
          const { session, computation, caller } = scope;
          // What another session's tool body writes through this one cannot be traced here.
          const inputs =
            computation?.inputs() ?? (caller ? [await recordUnattributed(session, "another session")] : []);
          const origin = inputs.length > 1 ? [await session.join(inputs, "state")] : inputs;
          await rememberOrigin(session, subjectOfItem({ namespace, key, value }), origin);
        }
        return original.call(this, namespace, key, value, ...rest);
      },
  );
  patch(
    prototype,
    "get",
    (original) =>
      async function (this: Store, ...args) {
        const scope = currentScope();
        const item = await original.apply(this, args);
        if (scope && item) await read(scope, [item]);
        return item;
      },
  );
  patch(
    prototype,
    "search",
    (original) =>
      async function (this: Store, ...args) {
        const scope = currentScope();
        const items = await original.apply(this, args);
        if (scope) await read(scope, items);
        return items;
      },
  );
}
