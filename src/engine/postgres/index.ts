import pg from "pg";
import { EngineError } from "../../errors.js";
import { DurableStore, type DurableStoreOptions } from "../store/durable-store.js";
import { requirePositive, type Store } from "../store/store.js";
import { warnOfUnknownOptions } from "../unknown-options.js";
import type { PostgresPool } from "./pool.js";
import { PostgresDatabase } from "./postgres-database.js";

export type { PostgresPool } from "./pool.js";

/**
 * The options of `postgresStore`, with `retentionSeconds` and `cacheBytes`.
 *
 * @example
 * const options: PostgresStoreOptions = { cacheBytes: 2 ** 30, timeoutMs: 3000 };
 */
export interface PostgresStoreOptions extends DurableStoreOptions {
  /** For connecting and for each query. A pool that you pass keeps its own settings. Default: 10,000. */
  timeoutMs?: number;
  /** Fail instead of making the tables. Default: false. */
  mustExist?: boolean;
}

function connect(
  connection: string | PostgresPool,
  { timeoutMs = 10_000, mustExist = false }: PostgresStoreOptions,
): PostgresDatabase {
  if (typeof connection === "string" && connection !== "") {
    const pool = new pg.Pool({
      connectionString: connection,
      connectionTimeoutMillis: timeoutMs,
      query_timeout: timeoutMs,
      keepAlive: true,
      allowExitOnIdle: true,
      fallback_application_name: "forebear",
    });
    return new PostgresDatabase(pool, { ownsPool: true, mustExist });
  }
  // A single pg.Client has the same methods, but cannot lend connections for transactions.
  if (typeof connection === "object" && connection !== null && "totalCount" in connection) {
    return new PostgresDatabase(connection, { ownsPool: false, mustExist });
  }
  throw new EngineError("invalid_options", "postgresStore needs a connection string or a pg.Pool.");
}

/**
 * Keeps sessions in PostgreSQL, for any number of processes. It connects and makes its tables on first use. While
 * the database is down, each call fails with `unavailable`. A pool that you pass stays yours to end. Needs `pg`.
 *
 * @example
 * configure({ engine: localEngine({ store: postgresStore("postgres://app@db.internal/agents") }) });
 */
export function postgresStore(connection: string | PostgresPool, options: PostgresStoreOptions = {}): Store {
  warnOfUnknownOptions("postgresStore", options, [
    "retentionSeconds",
    "cacheBytes",
    "mustExist",
    "timeoutMs",
  ]);
  requirePositive("timeoutMs", options.timeoutMs);
  return new DurableStore(() => connect(connection, options), options);
}
