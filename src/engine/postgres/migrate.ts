import { EngineError } from "../../errors.js";
import { pendingMigrations } from "../store/database.js";
import { inTransaction, type PostgresPool } from "./pool.js";

/** Any number that other users of the database are unlikely to pick. */
const MIGRATION_LOCK = 0x666f7265;

const MIGRATIONS = [
  `CREATE TABLE forebear_schema (version integer PRIMARY KEY);
   INSERT INTO forebear_schema VALUES (0);
   CREATE TABLE forebear_sessions (
     key text COLLATE "C" PRIMARY KEY,
     tenant text NOT NULL,
     id text NOT NULL,
     incarnation text,
     length integer NOT NULL DEFAULT 0,
     fence integer NOT NULL DEFAULT 0,
     unnamed boolean NOT NULL DEFAULT false,
     written_at timestamptz NOT NULL DEFAULT now()
   );
   CREATE TABLE forebear_log (
     session text COLLATE "C" REFERENCES forebear_sessions ON DELETE CASCADE,
     position integer,
     entry text NOT NULL,
     PRIMARY KEY (session, position)
   );
   CREATE TABLE forebear_ledger (
     session text COLLATE "C" REFERENCES forebear_sessions ON DELETE CASCADE,
     name_hash text COLLATE "C",
     name text NOT NULL,
     value text NOT NULL,
     PRIMARY KEY (session, name_hash)
   );`,
];

/** `to_regclass` would answer from a cache that can miss a table made while this connection awaited the lock. */
const HAS_SCHEMA =
  "SELECT FROM pg_tables WHERE tablename = 'forebear_schema' AND schemaname = ANY (current_schemas(false))";

async function pending(client: Pick<PostgresPool, "query">): Promise<readonly string[]> {
  if ((await client.query(HAS_SCHEMA)).rows.length === 0) return MIGRATIONS;
  const { rows } = await client.query("SELECT version FROM forebear_schema");
  return pendingMigrations(MIGRATIONS, (rows[0] as { version: number }).version);
}

/** Brings the schema up to date. If it is already, the role needs no right to change it. */
export async function migrate(pool: PostgresPool, mustExist: boolean): Promise<void> {
  const missing = (await pending(pool)).length;
  if (missing === 0) return;
  if (mustExist && missing === MIGRATIONS.length) {
    throw new EngineError(
      "storage",
      "Cannot open the PostgreSQL store: its search_path has no Forebear tables.",
    );
  }
  await inTransaction(pool, async (client) => {
    await client.query("SELECT pg_advisory_xact_lock($1)", [MIGRATION_LOCK]);
    for (const script of await pending(client)) await client.query(script);
    await client.query("UPDATE forebear_schema SET version = $1", [MIGRATIONS.length]);
    await client.query("COMMIT");
  });
}
