import { EngineError } from "../../errors.js";
import { pendingMigrations } from "../store/database.js";
import {
  DECISION_ENTRY,
  listDecision,
  type UnlistedDecision,
  unlistedValues,
} from "../store/database-rows.js";
import { inTransaction, type PostgresPool } from "./pool.js";

/** Any number that other users of the database are unlikely to pick. */
const MIGRATION_LOCK = 0x666f7265;

export const WRITTEN_AT_MS = "floor(extract(epoch FROM s.written_at) * 1000)::float8";

type Client = Pick<PostgresPool, "query">;

/** The log is read in pieces, so that no query runs into its timeout. Other entries come without their text. */
const LOG_PIECE = `
  SELECT l.session, l.position, CASE WHEN starts_with(l.entry, $3) THEN l.entry END AS entry,
    s.tenant, ${WRITTEN_AT_MS} AS written
  FROM (SELECT * FROM forebear_log WHERE (session, position) > ($1, $2) ORDER BY session, position LIMIT 1000) l
  JOIN forebear_sessions s ON s.key = l.session ORDER BY l.session, l.position`;

async function addDecisionTable(client: Client): Promise<void> {
  await client.query(
    `CREATE TABLE forebear_decisions (
       session text COLLATE "C" NOT NULL REFERENCES forebear_sessions ON DELETE CASCADE,
       id_hash text COLLATE "C" NOT NULL,
       first_position integer NOT NULL,
       position integer NOT NULL,
       decided_at float8 NOT NULL,
       tenant_hash text COLLATE "C" NOT NULL,
       tool_hash text NOT NULL,
       verdict text NOT NULL,
       waiting integer NOT NULL,
       PRIMARY KEY (session, id_hash)
     );
     CREATE INDEX forebear_decisions_by_time ON forebear_decisions (decided_at, session, first_position);
     CREATE INDEX forebear_decisions_by_tenant ON forebear_decisions (tenant_hash, decided_at, session, first_position);`,
  );
  const insert = listDecision("VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)");
  for (
    let last: Pick<UnlistedDecision, "session" | "position"> | undefined = { session: "", position: 0 };
    last;
  ) {
    const { rows } = await client.query(LOG_PIECE, [last.session, last.position, DECISION_ENTRY]);
    const piece = rows as UnlistedDecision[];
    for (const values of piece.filter(({ entry }) => entry).flatMap(unlistedValues))
      await client.query(insert, values);
    last = piece.at(-1);
  }
}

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
  addDecisionTable,
];

/** `to_regclass` would answer from a cache that can miss a table made while this connection awaited the lock. */
const HAS_SCHEMA =
  "SELECT FROM pg_tables WHERE tablename = 'forebear_schema' AND schemaname = ANY (current_schemas(false))";

async function pending(client: Client): Promise<Readonly<typeof MIGRATIONS>> {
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
    for (const step of await pending(client))
      await (typeof step === "string" ? client.query(step) : step(client));
    await client.query("UPDATE forebear_schema SET version = $1", [MIGRATIONS.length]);
    await client.query("COMMIT");
  });
}
