import { hash } from "node:crypto";
import { EngineError } from "../../errors.js";
import type { LedgerEdit, LedgerEntry } from "./table-ledger.js";

/** A session as a database names it. Every string given to a `Database` is free of NUL and lone surrogates. */
export interface SessionRow {
  /** A hash of tenant and id, so that ids of any length can be indexed. */
  key: string;
  /** These two are JSON text, kept for operators. */
  tenant: string;
  id: string;
}

/** How much of a session's log a process has seen. */
export interface Cursor {
  incarnation: string;
  length: number;
}

export type DecisionColumns = [
  idHash: string,
  decidedAt: number,
  tenantHash: string,
  toolHash: string,
  verdict: string,
  waiting: number,
];

export interface NewEntry {
  json: string;
  /** It changes the owner, binding, facts or drafts, so entries decided without seeing it may not follow it. */
  fence: boolean;
  /** Present if it changes whether the session is unnamed. */
  unnamed: boolean | undefined;
  /** Present if it holds a decision, which is listed in the same transaction. */
  decision: DecisionColumns | undefined;
}

type Result<T> = T | Promise<T>;

/** What SQLite and PostgreSQL each provide: an append-only log and a ledger table per session. */
export interface Database {
  /** The entries after `seen`, or all of them if it is not a place in this log. Undefined if the log is empty. */
  read(key: string, seen: Cursor | undefined): Result<(Cursor & { entries: string[] }) | undefined>;
  /**
   * Returns the log's new length. Returns undefined, having written nothing, if the session is of another
   * incarnation or has a fence after `seen`. A cursor of length 0 starts a log.
   */
  append(session: SessionRow, seen: Cursor, entry: NewEntry): Result<number | undefined>;
  readLedger(key: string, names: readonly string[]): Result<(string | undefined)[]>;
  listLedger(key: string, prefix: string): Result<LedgerEntry[]>;
  editLedger<T>(session: SessionRow, names: readonly string[], edit: LedgerEdit<T>): Result<T>;
  /** Runs a query in which each question mark stands for a value. */
  select<Row>(sql: string, values: readonly unknown[]): Result<Row[]>;
  /** SQL for the time of the last write to the session `s`, in milliseconds since 1970. */
  readonly writtenAtMs: string;
  delete(key: string): Result<void>;
  /** Deletes up to `limit` idle sessions and returns their keys. */
  expire(idleMs: number, which: "all" | "unnamed", limit: number): Result<string[]>;
  /** Removes what deletions left in files: before it returns, or else `soon`. */
  wipe?(when: "now" | "soon"): Result<void>;
  ping(): Result<void>;
  close(): Result<void>;
  /** Turns the driver's error into one of ours. */
  explain(error: Error): EngineError;
}

/** Ledger entries are indexed by this, since a name may be too long for an index, or hold a secret. */
export const hashName = (name: string): string => hash("sha256", name, "base64url");

/** The steps that bring a database at `version` up to date. Step n makes version n + 1, and never changes. */
export function pendingMigrations<Step>(migrations: readonly Step[], version: number): readonly Step[] {
  if (version <= migrations.length) return migrations.slice(version);
  throw new EngineError(
    "storage",
    `The database has schema version ${version}, and this release of Forebear reads up to ${migrations.length}. ` +
      "Upgrade Forebear. Nothing was changed.",
  );
}
