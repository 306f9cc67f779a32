import { closeSync, existsSync, openSync } from "node:fs";
import { fileURLToPath } from "node:url";
import Sqlite from "better-sqlite3";
import { EngineError } from "../../errors.js";
import { pendingMigrations } from "../store/database.js";
import {
  DECISION_ENTRY,
  listDecision,
  type UnlistedDecision,
  unlistedValues,
} from "../store/database-rows.js";
import { PAGE_BYTES } from "./padding.js";

export const BUSY_TIMEOUT_MS = 10_000;

export const LIST_DECISION = listDecision("VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)");

function addDecisionTable(connection: Sqlite.Database): void {
  connection.exec(
    `CREATE TABLE forebear_decisions (
       session TEXT NOT NULL REFERENCES forebear_sessions ON DELETE CASCADE,
       id_hash TEXT NOT NULL,
       first_position INTEGER NOT NULL,
       position INTEGER NOT NULL,
       decided_at INTEGER NOT NULL,
       tenant_hash TEXT NOT NULL,
       tool_hash TEXT NOT NULL,
       verdict TEXT NOT NULL,
       waiting INTEGER NOT NULL,
       PRIMARY KEY (session, id_hash)
     );
     CREATE INDEX forebear_decisions_by_time ON forebear_decisions (decided_at, session, first_position);
     CREATE INDEX forebear_decisions_by_tenant ON forebear_decisions (tenant_hash, decided_at, session, first_position);`,
  );
  const insert = connection.prepare(LIST_DECISION);
  const decisionsOf = connection.prepare<unknown[], UnlistedDecision>(
    `SELECT l.session, l.position, l.entry, s.tenant, s.written_at AS written
     FROM forebear_log l JOIN forebear_sessions s ON s.key = l.session
     WHERE l.session = ? AND l.entry GLOB ? ORDER BY l.position`,
  );
  for (const { key } of connection.prepare<[], { key: string }>("SELECT key FROM forebear_sessions").all()) {
    for (const values of decisionsOf.all(key, `${DECISION_ENTRY}*`).flatMap(unlistedValues))
      insert.run(...values);
  }
}

/** Whatever comes from a session stands after a `padding` column and in no index: see `paddingBytes`. */
const MIGRATIONS = [
  `CREATE TABLE forebear_schema (version INTEGER NOT NULL);
   INSERT INTO forebear_schema VALUES (0);
   CREATE TABLE forebear_sessions (
     key TEXT PRIMARY KEY,
     incarnation TEXT,
     length INTEGER NOT NULL DEFAULT 0,
     fence INTEGER NOT NULL DEFAULT 0,
     unnamed INTEGER NOT NULL DEFAULT 0,
     written_at INTEGER NOT NULL,
     padding BLOB NOT NULL,
     tenant TEXT NOT NULL,
     id TEXT NOT NULL
   );
   CREATE TABLE forebear_log (
     session TEXT NOT NULL REFERENCES forebear_sessions ON DELETE CASCADE,
     position INTEGER NOT NULL,
     padding BLOB NOT NULL,
     entry TEXT NOT NULL,
     PRIMARY KEY (session, position)
   );
   CREATE TABLE forebear_ledger (
     session TEXT NOT NULL REFERENCES forebear_sessions ON DELETE CASCADE,
     name_hash TEXT NOT NULL,
     padding BLOB NOT NULL,
     name TEXT NOT NULL,
     value TEXT NOT NULL,
     PRIMARY KEY (session, name_hash)
   );`,
  addDecisionTable,
];

export const isBusy = (error: unknown): boolean =>
  error instanceof Sqlite.SqliteError && error.code.startsWith("SQLITE_BUSY");

function schemaVersion(connection: Sqlite.Database): number {
  const exists = connection.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'forebear_schema'").get();
  return exists ? (connection.prepare("SELECT version FROM forebear_schema").pluck().get() as number) : 0;
}

function migrate(connection: Sqlite.Database): void {
  for (const step of pendingMigrations(MIGRATIONS, schemaVersion(connection))) {
    if (typeof step === "string") connection.exec(step);
    else step(connection);
  }
  connection.prepare("UPDATE forebear_schema SET version = ?").run(MIGRATIONS.length);
}

/** SQLite does not wait for this lock, and replicas that start together all want it. */
function useWriteAheadLog(connection: Sqlite.Database): void {
  for (const deadline = Date.now() + BUSY_TIMEOUT_MS; ; ) {
    try {
      connection.pragma("journal_mode = WAL");
      return;
    } catch (error) {
      if (!isBusy(error) || Date.now() > deadline) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    }
  }
}

/** The file holds whatever agents read, so only its owner may. SQLite gives its side files the same mode. */
function createPrivately(file: string): void {
  try {
    closeSync(openSync(file, "wx", 0o600));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
}

/** Opens or makes the database and brings its schema up to date. */
export function openSqlite(path: string | URL, mustExist: boolean): Sqlite.Database {
  const file = path instanceof URL ? fileURLToPath(path) : path;
  if (typeof file !== "string" || file.trim() === "") {
    throw new EngineError("invalid_options", "sqliteStore needs the path of a database file.");
  }
  let connection: Sqlite.Database | undefined;
  try {
    if (mustExist && !existsSync(file)) throw new Error("there is no such file");
    if (file !== ":memory:") createPrivately(file);
    connection = new Sqlite(file, { timeout: BUSY_TIMEOUT_MS });
    const version = schemaVersion(connection);
    if (mustExist && version === 0) throw new Error("it is not a Forebear store");
    const outdated = pendingMigrations(MIGRATIONS, version).length > 0;
    connection.pragma(`page_size = ${PAGE_BYTES}`);
    useWriteAheadLog(connection);
    connection.exec("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON");
    if (outdated) connection.transaction(migrate).immediate(connection);
    return connection;
  } catch (cause) {
    connection?.close();
    throw new EngineError("storage", `Cannot open the SQLite store ${file}: ${(cause as Error).message}`, {
      cause,
    });
  }
}
