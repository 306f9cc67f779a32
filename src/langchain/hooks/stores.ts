import type { Computation } from "../../provenance/computation.js";
import { recallOrigin, rememberOrigin } from "../../provenance/values.js";
import { currentScope, isLive, type Scope } from "../../session/scope.js";
import { recordUnattributed } from "../../provenance/sources.js";
import { admit } from "../../provenance/identify.js";
import { copySighted, Recorder } from "../../provenance/recorder.js";
import { definer, patch } from "./patch.js";
import type { Store, StoreItem } from "./shapes.js";
import { messagesWithin, subjectOf } from "../codec/values.js";
import { outputSoFar } from "../codec/tool-results.js";

const subjectOfItem = ({ namespace, key, value }: StoreItem): string =>
  subjectOf(["store", namespace, key], value);

async function read(scope: Scope | undefined, items: readonly StoreItem[]): Promise<void> {
  if (!scope || !isLive(scope)) return;
  // A session that a tool body opens hands what it reads to that body.
  const computation = scope.computation ?? scope.caller;
  const { session } = computation ?? scope;
  for (const item of items) {
    const place = `store:${[...item.namespace, item.key].join("/")}`;
    const origin = await recallOrigin(session, subjectOfItem(item));
    if (computation) computation.consumeAll(origin ?? [await recordUnattributed(session, place)]);
    else for (const node of origin ?? []) session.returned.add(node);
  }
}

/** A tool may store what it fetched before it has a result, so the item is an output of that tool. */
async function sourcesOf(writer: Computation): Promise<string[]> {
  return (writer.tool === undefined ? writer : await outputSoFar(writer, writer.tool)).inputs();
}

/** An item that is not noted here, as one that a late callback writes, is unattributed when it is read. */
async function write(scope: Scope | undefined, item: StoreItem): Promise<void> {
  if (!scope || !isLive(scope) || scope.caller) return;
  const { session, computation } = scope;
  const known = computation ? await sourcesOf(computation) : [...session.returned];
  const held = computation
    ? []
    : await admit(Recorder.of(session), messagesWithin(item.value).map(copySighted), []);
  const inputs = [...new Set([...known, ...held])];
  const origin = inputs.length > 1 ? [await session.join(inputs, "state")] : inputs;
  await rememberOrigin(session, subjectOfItem(item), origin);
}

/** An item carries its writer's ancestry to its readers. One that this session did not write is unattributed. */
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
