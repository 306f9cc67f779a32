/**
 * Names one session's data. An engine that authenticates its callers ignores `tenant`.
 *
 * @example
 * const key: SessionKey = { tenant: "acme", id: "ticket-42" };
 */
export interface SessionKey {
  readonly tenant: string;
  readonly id: string;
}

/** Adds `amount` to the counter at `key`, which starts at 0 and may not pass `limit`. All are integers. */
export interface Charge {
  key: string;
  amount: number;
  limit: number;
}

/**
 * A session's entries that must be claimed atomically or outlive a pause: grants, budgets and approvals.
 * Each method is atomic across every process that shares the store. Entries are deleted with their session.
 *
 * @example
 * // For an engine that has none, such as a SASY server.
 * const ledger: Ledger = sqliteStore("ledger.db").ledger;
 * configure({ ledger });
 */
export interface Ledger {
  /** Sets `key` unless it is set. Returns the value that was there, so `undefined` means this call won. */
  claim(session: SessionKey, key: string, value: string): Promise<string | undefined>;
  /** Sets `key`, whatever it held. */
  put(session: SessionKey, key: string, value: string): Promise<void>;
  /** A counter reads as its total in decimal. */
  read(session: SessionKey, keys: readonly string[]): Promise<(string | undefined)[]>;
  /** The entries whose key starts with `prefix`, ordered by key. */
  list(session: SessionKey, prefix: string): Promise<[key: string, value: string][]>;
  /**
   * Applies all of `charges` or none. Returns `undefined` on success; otherwise the first key of `unless`
   * that is set, or else the first counter that would pass its limit.
   */
  spend(
    session: SessionKey,
    charges: readonly Charge[],
    unless: readonly string[],
  ): Promise<string | undefined>;
  /**
   * Deletes the session from the ledger's own store, for a ledger that serves another engine.
   * `routine` is for the end of an unnamed session, whose wiping may wait a moment.
   */
  deleteSession?(session: SessionKey, routine?: boolean): Promise<void>;
}
