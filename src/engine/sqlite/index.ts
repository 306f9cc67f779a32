import { DurableStore, type DurableStoreOptions } from "../store/durable-store.js";
import type { Store } from "../store/store.js";
import { warnOfUnknownOptions } from "../unknown-options.js";
import { openSqlite } from "./open.js";
import { SqliteDatabase } from "./sqlite-database.js";

export interface SqliteStoreOptions extends DurableStoreOptions {
  /** Fail instead of making a new database. Default: false. */
  mustExist?: boolean;
}

/** Keeps sessions in a SQLite file, which processes on one machine may share. Needs `better-sqlite3`. */
export function sqliteStore(path: string | URL, options: SqliteStoreOptions = {}): Store {
  warnOfUnknownOptions("sqliteStore", options, ["retentionSeconds", "cacheBytes", "mustExist"]);
  return new DurableStore(() => new SqliteDatabase(openSqlite(path, options.mustExist === true)), options);
}
