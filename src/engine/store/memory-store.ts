import type { Ledger, SessionKey } from "../ledger.js";
import { warnOfUnknownOptions } from "../unknown-options.js";
import type { RowQuery, RowSource } from "../listing.js";
import { type KeptSession, memoryRows } from "./memory-rows.js";
import { idleMilliseconds, startRetention } from "./retention.js";
import { SessionState } from "./session-state.js";
import type { Store, StoreOptions, Update } from "./store.js";
import { tableLedger } from "./table-ledger.js";

interface Kept {
  state?: SessionState;
  ledger?: Map<string, string>;
  /** When each decision was first stored, by its id. */
  decidedAt?: Map<string, number>;
  writtenAt: number;
}

class MemoryStore implements Store {
  readonly durable = false;
  readonly #tenants = new Map<string, Map<string, Kept>>();
  readonly #stopRetention: () => void;

  readonly ledger: Ledger = tableLedger(
    {
      read: (session, keys) => this.#readLedger(session, keys),
      list: (session) => [...(this.#find(session)?.ledger ?? [])],
      edit: (session, keys, edit) => {
        const { result, writes } = edit(this.#readLedger(session, keys));
        for (const [key, value] of writes) (this.#write(session).ledger ??= new Map()).set(key, value);
        return result;
      },
    },
    this,
  );

  readonly rows: RowSource = memoryRows((query) => this.#sessions(query));

  constructor(options: StoreOptions) {
    this.#stopRetention = startRetention(this, options);
  }

  view<T>(key: SessionKey, read: (state: SessionState | undefined) => T): T {
    return read(this.#find(key)?.state);
  }

  update<T>(key: SessionKey, update: Update<T>): T {
    const state = this.#find(key)?.state ?? new SessionState();
    const before = state.graph.extent;
    try {
      const { result, change } = update(state);
      if (change) state.apply(change);
      if (change || state.graph.nodes.length > before.nodes) this.#write(key).state = state;
      if (change?.decision) this.#noteTime(key, change.decision.id);
      return result;
    } catch (error) {
      state.graph.truncate(before);
      throw error;
    }
  }

  delete({ tenant, id }: SessionKey): void {
    const sessions = this.#tenants.get(tenant);
    sessions?.delete(id);
    if (sessions?.size === 0) this.#tenants.delete(tenant);
  }

  async prune(idleSeconds: number): Promise<number> {
    return this.expire(idleMilliseconds(idleSeconds), "all");
  }

  async expire(idleMs: number, which: "all" | "unnamed"): Promise<number> {
    const cutoff = Date.now() - idleMs;
    let count = 0;
    for (const [tenant, sessions] of this.#tenants) {
      for (const [id, { writtenAt, state }] of sessions) {
        if (writtenAt > cutoff || (which === "unnamed" && !state?.binding?.unnamed)) continue;
        this.delete({ tenant, id });
        count++;
      }
    }
    return count;
  }

  async ping(): Promise<void> {}

  async close(): Promise<void> {
    this.#stopRetention();
  }

  #find({ tenant, id }: SessionKey): Kept | undefined {
    return this.#tenants.get(tenant)?.get(id);
  }

  #noteTime(key: SessionKey, decisionId: string): void {
    const times = (this.#write(key).decidedAt ??= new Map());
    if (!times.has(decisionId)) times.set(decisionId, Date.now());
  }

  #sessions(query: RowQuery): KeptSession[] {
    const only = <Value>(map: Map<string, Value>, key: string | undefined): [string, Value][] =>
      key === undefined ? [...map] : map.has(key) ? [[key, map.get(key) as Value]] : [];
    return only(this.#tenants, query.tenant).flatMap(([tenant, sessions]) =>
      only(sessions, query.sessionId).map(([id, { state, decidedAt, writtenAt }]) => ({
        tenant,
        id,
        writtenAt,
        decisions: [...(state?.decisions ?? [])].map(([key, json]) => ({
          json,
          at: decidedAt?.get(key) ?? writtenAt,
        })),
      })),
    );
  }

  #readLedger(session: SessionKey, keys: readonly string[]): (string | undefined)[] {
    const ledger = this.#find(session)?.ledger;
    return keys.map((key) => ledger?.get(key));
  }

  #write({ tenant, id }: SessionKey): Kept {
    let sessions = this.#tenants.get(tenant);
    if (!sessions) this.#tenants.set(tenant, (sessions = new Map()));
    let kept = sessions.get(id);
    if (!kept) sessions.set(id, (kept = { state: undefined, ledger: undefined, writtenAt: 0 }));
    kept.writtenAt = Date.now();
    return kept;
  }
}

/**
 * Keeps sessions in this process. Named ones stay until they are deleted, or expire by `retentionSeconds`.
 *
 * @example
 * configure({ engine: localEngine({ store: memoryStore({ retentionSeconds: 86_400 }) }) });
 */
export function memoryStore(options: StoreOptions = {}): Store {
  warnOfUnknownOptions("memoryStore", options, ["retentionSeconds"]);
  return new MemoryStore(options);
}
