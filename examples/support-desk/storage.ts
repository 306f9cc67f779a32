// All that outlives a request is in one place, so any process may serve any turn.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { BaseCheckpointSaver } from "@langchain/langgraph";
import { type Engine, localEngine } from "forebear";

export interface Refund {
  invoice: string;
  cents: number;
  /** The idempotency key of the call that paid it. */
  key: string | null;
}

export interface Storage {
  /** Forebear's graphs, grants, approvals and denials. */
  engine: Engine;
  /** LangGraph's conversations. */
  checkpointer: BaseCheckpointSaver;
  /** The app's own tables. Parameters are written $1, $2 and so on, and a statement must return rows. */
  query<Row>(sql: string, ...values: (string | number)[]): Promise<Row[]>;
  /** Gives the function that unlocks, or undefined if `name` is taken. A lock ends with its process. */
  tryLock(name: string): Promise<(() => Promise<void>) | undefined>;
  isLocked(name: string): Promise<boolean>;
  close(): Promise<void>;
}

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS refunds (
    tenant TEXT NOT NULL, invoice TEXT NOT NULL, cents INTEGER NOT NULL, PRIMARY KEY (tenant, invoice));
  CREATE TABLE IF NOT EXISTS sign_ins (token_hash TEXT PRIMARY KEY, staff TEXT NOT NULL, expires BIGINT NOT NULL)`;

/** Files in `directory`, for one process at a time. */
export async function openSqlite(directory: string): Promise<Storage> {
  const { SqliteSaver } = await import("@langchain/langgraph-checkpoint-sqlite");
  const { sqliteStore } = await import("forebear/sqlite");
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  const engine = localEngine({ store: sqliteStore(join(directory, "forebear.db")) });
  const checkpointer = SqliteSaver.fromConnString(join(directory, "desk.db"));
  const { db } = checkpointer;
  db.exec(SCHEMA);
  if (!db.prepare("SELECT 1 FROM pragma_table_info('refunds') WHERE name = 'idempotency_key'").get())
    db.exec("ALTER TABLE refunds ADD COLUMN idempotency_key TEXT");
  const locked = new Set<string>();
  return {
    engine,
    checkpointer,
    query: async <Row>(sql: string, ...values: (string | number)[]) =>
      db.prepare(sql).all(Object.fromEntries(values.map((value, at) => [at + 1, value]))) as Row[],
    async tryLock(name) {
      if (locked.has(name)) return undefined;
      locked.add(name);
      return async () => void locked.delete(name);
    },
    isLocked: async (name) => locked.has(name),
    async close() {
      await engine.close();
      db.close();
    },
  };
}

/** One database, for any number of replicas. */
export async function openPostgres(connectionString: string): Promise<Storage> {
  const { PostgresSaver } = await import("@langchain/langgraph-checkpoint-postgres");
  const { postgresStore } = await import("forebear/postgres");
  const { default: pg } = await import("pg");
  const settings = { connectionString, connectionTimeoutMillis: 10_000 };
  const report = (error: Error): void => console.error(`PostgreSQL: ${error.message}`);

  // A lock has a connection of its own: turns that held the pool's would starve their own queries.
  async function connect() {
    const client = new pg.Client(settings).on("error", report);
    await client.connect();
    return client;
  }

  const pool = new pg.Pool(settings).on("error", report);
  const setup = await connect();
  let checkpointer: InstanceType<typeof PostgresSaver>;
  try {
    // Replicas may start at the same moment, and neither step below allows for that.
    const { rows } = await setup.query("SELECT current_schema() AS schema, pg_advisory_lock(0)");
    checkpointer = new PostgresSaver(pool, undefined, { schema: rows[0].schema });
    await checkpointer.setup();
    await setup.query(SCHEMA);
    await setup.query("ALTER TABLE refunds ADD COLUMN IF NOT EXISTS idempotency_key TEXT");
  } finally {
    await setup.end();
  }

  const engine = localEngine({ store: postgresStore(pool) });
  return {
    engine,
    checkpointer,
    query: async (sql, ...values) => (await pool.query(sql, values)).rows,
    async tryLock(name) {
      const client = await connect();
      let won = false;
      try {
        const sql = "SELECT pg_try_advisory_lock(hashtext(current_schema()), hashtext($1)) AS won";
        won = (await client.query(sql, [name])).rows[0].won;
        return won ? () => client.end() : undefined;
      } finally {
        if (!won) await client.end();
      }
    },
    async isLocked(name) {
      const sql = `SELECT 1 FROM pg_locks JOIN pg_database ON oid = database AND datname = current_database()
        WHERE locktype = 'advisory' AND classid = hashtext(current_schema())::oid AND objid = hashtext($1)::oid`;
      return (await pool.query(sql, [name])).rows.length > 0;
    },
    async close() {
      await engine.close();
      await pool.end();
    },
  };
}
