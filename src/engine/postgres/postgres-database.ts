import { EngineError } from "../../errors.js";
import { type Cursor, type Database, hashName, type NewEntry, type SessionRow } from "../store/database.js";
import { listDecision } from "../store/database-rows.js";
import type { LedgerEdit, LedgerEntry } from "../store/table-ledger.js";
import { migrate, WRITTEN_AT_MS } from "./migrate.js";
import { ignoreError, inTransaction, type PostgresPool } from "./pool.js";

const READ = `
  SELECT s.incarnation, s.length, l.entry FROM forebear_sessions s
  LEFT JOIN forebear_log l ON l.session = s.key
    AND l.position > CASE WHEN s.incarnation = $2 AND s.length >= $3 THEN $3 ELSE 0 END
  WHERE s.key = $1 AND s.length > 0 ORDER BY l.position`;

/** `listed` is the number of the first parameter of the entry's `DecisionColumns`, if it has them. */
function appendAfter(advance: string, listed: number | undefined): string {
  const columns =
    listed &&
    ["text", "float8", "text", "text", "text", "integer"].map((type, at) => `$${listed + at}::${type}`);
  const list = columns
    ? `, listed AS (${listDecision(`SELECT $1, length, length, ${columns.join()} FROM advanced`)})`
    : "";
  return `
    WITH advanced AS (${advance} RETURNING s.length)${list}
    INSERT INTO forebear_log SELECT $1, length, $3 FROM advanced RETURNING position`;
}

/** The ledger may have made the session's row before its log has an entry. */
const START = `
  INSERT INTO forebear_sessions AS s (key, incarnation, length, fence, unnamed, tenant, id)
  VALUES ($1, $2, 1, $4::boolean::integer, coalesce($5, false), $6, $7)
  ON CONFLICT (key) DO UPDATE
  SET incarnation = $2, length = 1, fence = excluded.fence, unnamed = excluded.unnamed, written_at = now()
  WHERE s.length = 0`;

const APPEND = `
  UPDATE forebear_sessions s
  SET length = length + 1, fence = CASE WHEN $4 THEN length + 1 ELSE fence END,
    unnamed = coalesce($5, unnamed), written_at = now()
  WHERE key = $1 AND incarnation = $2 AND $6 BETWEEN fence AND length`;

const LOCK_SESSION = `
  INSERT INTO forebear_sessions (key, tenant, id) VALUES ($1, $2, $3)
  ON CONFLICT (key) DO UPDATE SET written_at = now()`;

const READ_LEDGER = "SELECT name, value FROM forebear_ledger WHERE session = $1 AND name_hash = ANY ($2)";

const LIST_LEDGER = "SELECT name, value FROM forebear_ledger WHERE session = $1 AND starts_with(name, $2)";

const WRITE_LEDGER = `
  INSERT INTO forebear_ledger SELECT $1, * FROM unnest($2::text[], $3::text[], $4::text[])
  ON CONFLICT (session, name_hash) DO UPDATE SET value = excluded.value`;

const EXPIRE = `
  WITH idle AS (
    SELECT key FROM forebear_sessions
    WHERE extract(epoch FROM now() - written_at) * 1000 >= $1 AND (unnamed OR $2) LIMIT $3 FOR UPDATE SKIP LOCKED
  )
  DELETE FROM forebear_sessions WHERE key IN (SELECT key FROM idle) RETURNING key`;

/** SQLSTATE classes that pass: lost connections, deadlocks, exhausted resources and shutdowns. */
const TRANSIENT_STATE = /^(08|25P03|40|53|57)/;

const SERIALIZATION_FAILURE = "40001";

interface LedgerRow {
  name: string;
  value: string;
}

function inOrder(names: readonly string[], rows: readonly LedgerRow[]): (string | undefined)[] {
  const values = new Map(rows.map(({ name, value }) => [name, value]));
  return names.map((name) => values.get(name));
}

export class PostgresDatabase implements Database {
  readonly writtenAtMs = WRITTEN_AT_MS;
  readonly #pool: PostgresPool;
  readonly #ownsPool: boolean;
  readonly #mustExist: boolean;
  #migration: Promise<void> | undefined;

  constructor(pool: PostgresPool, { ownsPool, mustExist }: { ownsPool: boolean; mustExist: boolean }) {
    this.#pool = pool;
    this.#ownsPool = ownsPool;
    this.#mustExist = mustExist;
    pool.on("error", ignoreError);
  }

  async read(key: string, seen: Cursor | undefined): Promise<(Cursor & { entries: string[] }) | undefined> {
    const rows = await this.#query<Cursor & { entry: string | null }>(READ, [
      key,
      seen?.incarnation,
      seen?.length,
    ]);
    if (!rows[0]) return undefined;
    const { incarnation, length } = rows[0];
    return { incarnation, length, entries: rows.flatMap(({ entry }) => entry ?? []) };
  }

  async append({ key, tenant, id }: SessionRow, seen: Cursor, entry: NewEntry): Promise<number | undefined> {
    const [advance, rest] = seen.length === 0 ? [START, [tenant, id]] : [APPEND, [seen.length]];
    const values = [key, seen.incarnation, entry.json, entry.fence, entry.unnamed, ...rest];
    const sql = appendAfter(advance, entry.decision && values.length + 1);
    return (await this.#query<{ position: number }>(sql, [...values, ...(entry.decision ?? [])]))[0]
      ?.position;
  }

  async readLedger(key: string, names: readonly string[]): Promise<(string | undefined)[]> {
    return inOrder(names, await this.#query<LedgerRow>(READ_LEDGER, [key, names.map(hashName)]));
  }

  async listLedger(key: string, prefix: string): Promise<LedgerEntry[]> {
    return (await this.#query<LedgerRow>(LIST_LEDGER, [key, prefix])).map(({ name, value }) => [name, value]);
  }

  async editLedger<T>(
    { key, tenant, id }: SessionRow,
    names: readonly string[],
    edit: LedgerEdit<T>,
  ): Promise<T> {
    await this.#migrated();
    return inTransaction(this.#pool, async (client) => {
      await client.query(LOCK_SESSION, [key, tenant, id]);
      const held =
        names.length === 0 ? [] : (await client.query(READ_LEDGER, [key, names.map(hashName)])).rows;
      const { result, writes } = edit(inOrder(names, held as LedgerRow[]));
      if (writes.length > 0) {
        const written = writes.map(([name]) => name);
        await client.query(WRITE_LEDGER, [
          key,
          written.map(hashName),
          written,
          writes.map(([, value]) => value),
        ]);
      }
      await client.query(writes.length > 0 ? "COMMIT" : "ROLLBACK");
      return result;
    });
  }

  select<Row>(sql: string, values: readonly unknown[]): Promise<Row[]> {
    let number = 0;
    return this.#query(
      sql.replaceAll("?", () => `$${++number}`),
      [...values],
    );
  }

  async delete(key: string): Promise<void> {
    await this.#query("DELETE FROM forebear_sessions WHERE key = $1", [key]);
  }

  async expire(idleMs: number, which: "all" | "unnamed", limit: number): Promise<string[]> {
    return (await this.#query<{ key: string }>(EXPIRE, [idleMs, which === "all", limit])).map(
      ({ key }) => key,
    );
  }

  async ping(): Promise<void> {
    await this.#query("SELECT FROM forebear_schema", []);
  }

  async close(): Promise<void> {
    if (this.#ownsPool) await this.#pool.end();
    else this.#pool.off("error", ignoreError);
  }

  explain(cause: Error & { code?: string; severity?: string }): EngineError {
    const refusedByServer = cause.severity !== undefined && !TRANSIENT_STATE.test(cause.code ?? "");
    // A refused connection to a name with several addresses has a code but no message.
    const problem = cause.message || cause.code;
    // No `cause`: the driver's errors can quote a row or the connection string.
    return refusedByServer
      ? new EngineError("storage", `The PostgreSQL store failed: ${problem} (SQLSTATE ${cause.code})`)
      : new EngineError("unavailable", `The PostgreSQL store is unavailable: ${problem}`);
  }

  /** A failure is forgotten, so that a process that starts before its database recovers when that arrives. */
  #migrated(): Promise<void> {
    this.#migration ??= migrate(this.#pool, this.#mustExist).catch((error: unknown) => {
      this.#migration = undefined;
      throw error;
    });
    return this.#migration;
  }

  /**
   * A lone statement takes one round trip, at the database's default isolation. If a stricter default than it
   * needs rolls it back, it runs again at a level that waits for other writers instead.
   */
  async #query<Row>(sql: string, values: unknown[]): Promise<Row[]> {
    await this.#migrated();
    try {
      return (await this.#pool.query(sql, values)).rows as Row[];
    } catch (error) {
      if ((error as { code?: string }).code !== SERIALIZATION_FAILURE) throw error;
      return inTransaction(this.#pool, async (client) => {
        const { rows } = await client.query(sql, values);
        await client.query("COMMIT");
        return rows as Row[];
      });
    }
  }
}
