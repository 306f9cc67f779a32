import { DurableStore, type DurableStoreOptions } from "../store/durable-store.js";
import type { Store } from "../store/store.js";
import { warnOfUnknownOptions } from "../unknown-options.js";
import { openSqlite } from "./open.js";
import { SqliteDatabase } from "./sqlite-database.js";

/**
 * The options of `sqliteStore`, with `retentionSeconds` and `cacheBytes`.
 *
 * @example
 * const options: SqliteStoreOptions = { retentionSeconds: 30 * 24 * 3600, mustExist: true };
 */
export interface SqliteStoreOptions extends DurableStoreOptions {
  /** Fail instead of making a new database. Default: false. */
  mustExist?: boolean;
}

/**
 * Keeps sessions in a SQLite file on a local disk, which processes on one machine may share. It opens, makes or
 * migrates the file at once, and throws an `EngineError` if it cannot. Needs `better-sqlite3`.
 *
 * @example
 * configure({ engine: localEngine({ store: sqliteStore("sessions.db") }) });
 */
export function sqliteStore(path: string | URL, options: SqliteStoreOptions = {}): Store {
  warnOfUnknownOptions("sqliteStore", options, ["retentionSeconds", "cacheBytes", "mustExist"]);
  return new DurableStore(() => new SqliteDatabase(openSqlite(path, options.mustExist === true)), options);
}
