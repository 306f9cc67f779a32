import { setTimeout as sleep } from "node:timers/promises";
import type Sqlite from "better-sqlite3";
import { EngineError } from "../../errors.js";
import { type Cursor, type Database, hashName, type NewEntry, type SessionRow } from "../store/database.js";
import type { LedgerEdit, LedgerEntry } from "../store/table-ledger.js";
import { BUSY_TIMEOUT_MS, isBusy, LIST_DECISION } from "./open.js";
import { paddingBytes } from "./padding.js";

const WIPE_DELAY_MS = 1000;
const WIPE_RETRY_MS = 20;

function prepareStatements(connection: Sqlite.Database) {
  const prepare = <Row>(sql: string) => connection.prepare<unknown[], Row>(sql);
  return {
    head: prepare<Cursor & { fence: number }>(
      "SELECT incarnation, length, fence FROM forebear_sessions WHERE key = ? AND length > 0",
    ),
    entries: prepare<string>(
      "SELECT entry FROM forebear_log WHERE session = ? AND position > ? ORDER BY position",
    ).pluck(),
    touch: prepare(
      `INSERT INTO forebear_sessions (key, written_at, padding, tenant, id) VALUES (?, ?, zeroblob(?), ?, ?)
       ON CONFLICT (key) DO UPDATE SET written_at = excluded.written_at`,
    ),
    advance: prepare(
      `UPDATE forebear_sessions
       SET incarnation = ?, length = ?, fence = ?, unnamed = coalesce(?, unnamed), written_at = ? WHERE key = ?`,
    ),
    append: prepare("INSERT INTO forebear_log VALUES (?, ?, zeroblob(?), ?)"),
    listDecision: prepare(LIST_DECISION),
    value: prepare<string>("SELECT value FROM forebear_ledger WHERE session = ? AND name_hash = ?").pluck(),
    list: prepare<LedgerEntry>(
      "SELECT name, value FROM forebear_ledger WHERE session = ? AND instr(name, ?) = 1",
    ).raw(),
    put: prepare("INSERT OR REPLACE INTO forebear_ledger VALUES (?, ?, zeroblob(?), ?, ?)"),
    delete: prepare("DELETE FROM forebear_sessions WHERE key = ?"),
    expire: prepare<string>(
      `DELETE FROM forebear_sessions
       WHERE key IN (SELECT key FROM forebear_sessions WHERE written_at <= ? AND unnamed >= ? LIMIT ?) RETURNING key`,
    ).pluck(),
  };
}

export class SqliteDatabase implements Database {
  readonly writtenAtMs = "s.written_at";
  readonly #connection: Sqlite.Database;
  readonly #statements: ReturnType<typeof prepareStatements>;
  readonly #transaction: Sqlite.Transaction<(work: () => unknown) => unknown>;
  readonly #pageBytes: number;
  #wipeTimer: NodeJS.Timeout | undefined;

  constructor(connection: Sqlite.Database) {
    this.#connection = connection;
    this.#pageBytes = connection.pragma("page_size", { simple: true }) as number;
    this.#statements = prepareStatements(connection);
    this.#transaction = connection.transaction((work: () => unknown) => work());
  }

  read(key: string, seen: Cursor | undefined): (Cursor & { entries: string[] }) | undefined {
    const { head, entries } = this.#statements;
    const latest = head.get(key);
    if (!latest) return undefined;
    if (latest.incarnation === seen?.incarnation && latest.length === seen.length)
      return { ...latest, entries: [] };
    return this.#atomically("deferred", () => {
      const now = head.get(key);
      const continues = now && now.incarnation === seen?.incarnation && now.length >= seen.length;
      return now && { ...now, entries: entries.all(key, continues ? seen.length : 0) };
    });
  }

  append(session: SessionRow, seen: Cursor, entry: NewEntry): number | undefined {
    const { key } = session;
    const { head, advance, append, listDecision } = this.#statements;
    return this.#atomically("immediate", () => {
      const { incarnation = seen.incarnation, length = 0, fence = 0 } = head.get(key) ?? {};
      if (incarnation !== seen.incarnation || length < seen.length || fence > seen.length) return undefined;
      const position = length + 1;
      const unnamed = entry.unnamed === undefined ? null : Number(entry.unnamed);
      if (length === 0) this.#touch(session);
      advance.run(incarnation, position, entry.fence ? position : fence, unnamed, Date.now(), key);
      append.run(key, position, paddingBytes(this.#pageBytes, entry.json), entry.json);
      if (entry.decision) listDecision.run(key, position, position, ...entry.decision);
      return position;
    });
  }

  readLedger(key: string, names: readonly string[]): (string | undefined)[] {
    return this.#atomically("deferred", () =>
      names.map((name) => this.#statements.value.get(key, hashName(name))),
    );
  }

  listLedger(key: string, prefix: string): LedgerEntry[] {
    return this.#statements.list.all(key, prefix);
  }

  editLedger<T>(session: SessionRow, names: readonly string[], edit: LedgerEdit<T>): T {
    const { key } = session;
    const { value, put } = this.#statements;
    // A power cut that loses a node makes a message unattributed; one that lost a claim could repeat a payment.
    this.#connection.exec("PRAGMA synchronous = FULL");
    try {
      return this.#atomically("immediate", () => {
        const { result, writes } = edit(names.map((name) => value.get(key, hashName(name))));
        if (writes.length > 0) this.#touch(session);
        for (const entry of writes)
          put.run(key, hashName(entry[0]), paddingBytes(this.#pageBytes, ...entry), ...entry);
        return result;
      });
    } finally {
      this.#connection.exec("PRAGMA synchronous = NORMAL");
    }
  }

  select<Row>(sql: string, values: readonly unknown[]): Row[] {
    return this.#connection.prepare(sql).all(...values) as Row[];
  }

  delete(key: string): void {
    this.#statements.delete.run(key);
  }

  expire(idleMs: number, which: "all" | "unnamed", limit: number): string[] {
    return this.#statements.expire.all(Date.now() - idleMs, Number(which === "unnamed"), limit);
  }

  /** `secure_delete` zeroes deleted rows, but only in the write-ahead log, which also keeps their old pages. */
  async wipe(when: "now" | "soon"): Promise<void> {
    if (when === "soon") {
      this.#wipeTimer ??= setTimeout(() => this.#wipeInBackground(), WIPE_DELAY_MS).unref();
      return;
    }
    for (const deadline = Date.now() + BUSY_TIMEOUT_MS; !this.#emptyLog(); await sleep(WIPE_RETRY_MS)) {
      if (Date.now() < deadline) continue;
      void this.wipe("soon");
      throw new EngineError(
        "unavailable",
        "The session is deleted, but its content stays in SQLite's files until another connection ends its transaction.",
      );
    }
  }

  ping(): void {
    this.#statements.head.get("");
  }

  close(): void {
    clearTimeout(this.#wipeTimer);
    try {
      if (this.#wipeTimer) this.#emptyLog();
    } finally {
      this.#connection.close();
    }
  }

  explain(cause: Error): EngineError {
    const message = `The SQLite store ${this.#connection.name} failed: ${cause.message}`;
    return new EngineError(isBusy(cause) ? "unavailable" : "storage", message, { cause });
  }

  #touch({ key, tenant, id }: SessionRow): void {
    this.#statements.touch.run(key, Date.now(), paddingBytes(this.#pageBytes, tenant, id), tenant, id);
  }

  #atomically<T>(mode: "deferred" | "immediate", work: () => T): T {
    return this.#transaction[mode](work) as T;
  }

  #wipeInBackground(): void {
    this.#wipeTimer = undefined;
    try {
      if (!this.#emptyLog()) void this.wipe("soon");
    } catch (error) {
      process.emitWarning(this.explain(error as Error).message, "ForebearWarning");
    }
  }

  /** False if another connection is in the way. The wait is short, because it blocks this whole process. */
  #emptyLog(): boolean {
    this.#connection.pragma(`busy_timeout = ${WIPE_RETRY_MS}`);
    try {
      return this.#connection.pragma("wal_checkpoint(TRUNCATE)", { simple: true }) === 0;
    } finally {
      this.#connection.pragma(`busy_timeout = ${BUSY_TIMEOUT_MS}`);
    }
  }
}
