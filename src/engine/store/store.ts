import { EngineError } from "../../errors.js";
import type { Ledger, SessionKey } from "../ledger.js";
import type { RowSource } from "../listing.js";
import type { Change, SessionState } from "./session-state.js";

/**
 * Decides a write. It may add to `state.graph`, which the store undoes if it throws or the write fails, and
 * must change nothing else itself. A store runs it again if `state` turns out to have been stale.
 */
export type Update<T> = (state: SessionState) => { result: T; change?: Change };

/**
 * Where an engine keeps sessions. Make one with `memoryStore`, `sqliteStore` or `postgresStore`.
 *
 * @example
 * const store: Store = sqliteStore("sessions.db");
 * console.log(`Deleted ${await store.prune(30 * 24 * 3600)} sessions that were idle for 30 days.`);
 */
export interface Store {
  /** Grants, budgets and approvals. It also serves an engine that has no ledger of its own. */
  readonly ledger: Ledger;
  /** Deletes every session that nothing has written to for `idleSeconds`, and returns how many there were. */
  prune(idleSeconds: number): Promise<number>;
  /** Releases connections and files. */
  close(): Promise<void>;
  /** @internal Calls `read` with the session as it is now. `read` must not keep its graph. */
  view<T>(key: SessionKey, read: (state: SessionState | undefined) => T): T | Promise<T>;
  /** @internal Atomic. The session is created by the first update that writes something. */
  update<T>(key: SessionKey, update: Update<T>): T | Promise<T>;
  /** @internal A `routine` deletion may put off wiping files for a moment, to do it once for many. */
  delete(key: SessionKey, routine?: boolean): void | Promise<void>;
  /** @internal What `prune` does, for all sessions or the unnamed ones. */
  expire(idleMs: number, which: "all" | "unnamed"): Promise<number>;
  /** @internal What lists are made from. */
  readonly rows: RowSource;
  /** @internal Whether sessions outlive this process. */
  readonly durable: boolean;
  /** @internal Fails unless the store can be reached. */
  ping(): Promise<void>;
}

/**
 * What every store takes.
 *
 * @example
 * const forOneDay: StoreOptions = { retentionSeconds: 86_400 };
 */
export interface StoreOptions {
  /** Deletes sessions, in the background, once nothing has written to them for this long. Default: never. */
  retentionSeconds?: number;
}

export function requirePositive(name: string, value: number | undefined): void {
  if (value === undefined || (typeof value === "number" && value > 0)) return;
  throw new EngineError("invalid_options", `${name} must be a positive number, not ${String(value)}.`);
}
