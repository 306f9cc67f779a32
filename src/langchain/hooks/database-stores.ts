/**
 * PostgresStore and RedisStore inherit no method that could be hooked, and an app may hold one that no graph is
 * given. So their classes are fetched, though only once their driver shows that the app has loaded them.
 */

import { createRequire } from "node:module";
import type { Store } from "./shapes.js";
import { hookStores } from "./stores.js";

const STORES = [
  { specifier: "@langchain/langgraph-checkpoint-postgres/store", name: "PostgresStore", driver: "pg" },
  { specifier: "@langchain/langgraph-checkpoint-redis/store", name: "RedisStore", driver: "redis" },
];

type Exports = Record<string, { prototype: Store } | undefined>;

/** Gives a function that hooks the store if the time has come. Undefined if it is not installed. */
function watch({ specifier, name, driver }: (typeof STORES)[number]): (() => Promise<void>) | undefined {
  const hook = (exports: Exports | undefined): void => exports?.[name] && hookStores(exports[name].prototype);
  try {
    const { cache, resolve } = createRequire(import.meta.url);
    const commonJsPath = resolve(specifier);
    const driverPath = createRequire(commonJsPath).resolve(driver);
    let imported: Promise<void> | undefined;
    return async () => {
      hook(cache[commonJsPath]?.exports);
      if (cache[driverPath]) await (imported ??= import(/* webpackIgnore: true */ specifier).then(hook));
    };
  } catch {
    return undefined;
  }
}

let watches: ReturnType<typeof watch>[] | undefined;

/** Runs a session's body once they are hooked. */
export async function withDatabaseStores<T>(body: () => T | Promise<T>): Promise<T> {
  for (const hookIfLoaded of (watches ??= STORES.map(watch))) await hookIfLoaded?.();
  return body();
}
