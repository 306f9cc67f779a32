import { EngineError, ForebearError } from "../../errors.js";
import { applyGrowth, type Growth, growthSince } from "../graph/growth.js";
import type { Ledger, SessionKey } from "../ledger.js";
import type { RowSource } from "../listing.js";
import { RecentCache } from "../recent-cache.js";
import type { Cursor, Database, NewEntry, SessionRow } from "./database.js";
import { ledgerTable, sessionRow } from "./database-ledger.js";
import { databaseRows, decisionColumns } from "./database-rows.js";
import { idleMilliseconds, startRetention } from "./retention.js";
import { type Change, SessionState } from "./session-state.js";
import { requirePositive, type Store, type StoreOptions, type Update } from "./store.js";
import { tableLedger } from "./table-ledger.js";

export interface DurableStoreOptions extends StoreOptions {
  /** Roughly how much memory recently used sessions may hold in this process. Default: 256 MiB. */
  cacheBytes?: number;
}

/** One row of a session's log. */
interface Entry {
  growth?: Growth;
  change?: Change;
}

/** A session as of the first `length` entries of its log. */
interface Replica extends Cursor {
  readonly state: SessionState;
}

const DEFAULT_CACHE_BYTES = 256 * 2 ** 20;
const EMPTY_SESSION_BYTES = 2048;
const EXPIRY_BATCH = 200;
/** A write is retried only because another process wrote a fence in that instant. */
const MAX_ATTEMPTS = 100;

const RETRY = Symbol("retry");

function newReplica(incarnation?: string): Replica {
  const state = new SessionState(incarnation);
  return { state, incarnation: state.incarnation, length: 0 };
}

function encodeEntry(entry: Entry, { tenant }: SessionRow): NewEntry {
  const { unbind, owner, binding, facts, decision, drafts, sealed } = entry.change ?? {};
  return {
    json: JSON.stringify(entry),
    fence: [unbind, owner, binding, facts, drafts, sealed].some((field) => field !== undefined),
    unnamed: binding && binding.unnamed === true,
    decision: decision && decisionColumns(decision.json, tenant, Date.now()),
  };
}

function replay(replica: Replica, entries: readonly string[], row: SessionRow): void {
  for (const json of entries) {
    try {
      const { growth, change } = JSON.parse(json) as Entry;
      if (growth) applyGrowth(replica.state.graph, growth);
      if (change) replica.state.apply(change);
    } catch {
      // The error is dropped because it may quote a message.
      throw new EngineError(
        "storage",
        `Entry ${replica.length + 1} of the stored session ${row.id} is damaged.`,
      );
    }
    replica.length++;
  }
}

/**
 * Keeps each session as a log in a database that other processes share, and recent sessions replayed in memory.
 * No answer comes from that cache alone: a read first catches up, and a write is appended only if the session
 * still has the incarnation, owner and binding that it was decided on.
 */
export class DurableStore implements Store {
  readonly durable = true;
  readonly ledger: Ledger = tableLedger(
    ledgerTable((work) => this.#run(work)),
    this,
  );
  readonly rows: RowSource = databaseRows((work) => this.#run(work));
  readonly #database: Database;
  readonly #cache: RecentCache<Replica>;
  /** The last work queued on each session. Taking turns hides a graph's unwritten nodes from every reader. */
  readonly #turns = new Map<string, Promise<unknown>>();
  readonly #running = new Set<Promise<unknown>>();
  readonly #stopRetention: () => void;
  #closing: Promise<void> | undefined;

  /** `open` is called once the options are known to be good. */
  constructor(open: () => Database, options: DurableStoreOptions) {
    requirePositive("cacheBytes", options.cacheBytes);
    requirePositive("retentionSeconds", options.retentionSeconds);
    this.#database = open();
    this.#cache = new RecentCache(Infinity, options.cacheBytes ?? DEFAULT_CACHE_BYTES);
    this.#stopRetention = startRetention(this, options);
  }

  async view<T>(key: SessionKey, read: (state: SessionState | undefined) => T): Promise<T> {
    const row = sessionRow(key);
    return this.#inTurn(row, async () => read((await this.#catchUp(row))?.state));
  }

  async update<T>(key: SessionKey, update: Update<T>): Promise<T> {
    const row = sessionRow(key);
    return this.#inTurn(row, async () => {
      // The first attempt trusts the cache, or that the session is new, so most writes take one round trip.
      let result = await this.#attempt(row, this.#cache.get(row.key), update, "maybe stale");
      for (let attempt = 0; result === RETRY && attempt < MAX_ATTEMPTS; attempt++) {
        result = await this.#attempt(row, await this.#catchUp(row), update, "current");
      }
      if (result !== RETRY) return result;
      throw new EngineError(
        "unavailable",
        `Other processes keep rebinding the session ${row.id}. Try again.`,
      );
    });
  }

  async delete(key: SessionKey, routine = false): Promise<void> {
    const row = sessionRow(key);
    await this.#inTurn(row, async () => {
      this.#cache.delete(row.key);
      await this.#call(async (database) => {
        await database.delete(row.key);
        await database.wipe?.(routine ? "soon" : "now");
      });
    });
  }

  async prune(idleSeconds: number): Promise<number> {
    return this.expire(idleMilliseconds(idleSeconds), "all");
  }

  expire(idleMs: number, which: "all" | "unnamed"): Promise<number> {
    return this.#run(async (database) => {
      let count = 0;
      for (;;) {
        const keys = await database.expire(idleMs, which, EXPIRY_BATCH);
        for (const key of keys) this.#cache.delete(key);
        count += keys.length;
        if (keys.length < EXPIRY_BATCH) break;
        await new Promise(setImmediate);
      }
      if (count > 0) await database.wipe?.("now");
      return count;
    });
  }

  ping(): Promise<void> {
    return this.#run((database) => database.ping());
  }

  close(): Promise<void> {
    this.#stopRetention();
    this.#closing ??= Promise.all(this.#running).then(() => {
      this.#cache.clear();
      return this.#call((database) => database.close());
    });
    return this.#closing;
  }

  async #attempt<T>(
    row: SessionRow,
    known: Replica | undefined,
    update: Update<T>,
    freshness: "maybe stale" | "current",
  ): Promise<T | typeof RETRY> {
    const replica = known ?? newReplica();
    const { graph } = replica.state;
    const before = graph.extent;
    let decided: ReturnType<Update<T>>;
    try {
      decided = update(replica.state);
    } catch (error) {
      graph.truncate(before);
      if (freshness === "current") throw error;
      return RETRY;
    }
    const { result, change } = decided;
    const growth = graph.nodes.length > before.nodes ? growthSince(graph, before) : undefined;
    if (!growth && !change) return freshness === "current" ? result : RETRY;
    let length: number | undefined;
    try {
      length = await this.#call((database) =>
        database.append(row, replica, encodeEntry({ growth, change }, row)),
      );
    } finally {
      // Unless this entry came next in the log, the graph must take it in the log's order.
      if (length !== replica.length + 1) graph.truncate(before);
    }
    if (length === undefined) return RETRY;
    if (length === replica.length + 1) {
      if (change) replica.state.apply(change);
      replica.length = length;
      this.#remember(row, replica);
    } else {
      await this.#catchUp(row);
    }
    return result;
  }

  async #catchUp(row: SessionRow): Promise<Replica | undefined> {
    const cached = this.#cache.get(row.key);
    const tail = await this.#call((database) => database.read(row.key, cached));
    const continues =
      cached !== undefined && tail?.incarnation === cached.incarnation && tail.length >= cached.length;
    if (continues && tail.length === cached.length) return cached;
    this.#cache.delete(row.key);
    if (!tail) return undefined;
    const replica = continues ? cached : newReplica(tail.incarnation);
    if (replica.length + tail.entries.length !== tail.length) {
      throw new EngineError("storage", `Entries of the stored session ${row.id} are missing.`);
    }
    replay(replica, tail.entries, row);
    this.#remember(row, replica);
    return replica;
  }

  #remember(row: SessionRow, replica: Replica): void {
    this.#cache.set(row.key, replica, EMPTY_SESSION_BYTES + replica.state.bytes);
  }

  async #call<T>(work: (database: Database) => T | Promise<T>): Promise<T> {
    try {
      return await work(this.#database);
    } catch (error) {
      throw error instanceof ForebearError ? error : this.#database.explain(error as Error);
    }
  }

  #run<T>(work: (database: Database) => T | Promise<T>): Promise<T> {
    return this.#whileOpen(() => this.#call(work));
  }

  #inTurn<T>({ key }: SessionRow, work: () => Promise<T>): Promise<T> {
    return this.#whileOpen(() => {
      const result = this.#turns.get(key)?.then(work) ?? work();
      const release = (): void => {
        if (this.#turns.get(key) === turn) this.#turns.delete(key);
      };
      const turn = result.then(release, release);
      this.#turns.set(key, turn);
      return result;
    });
  }

  /** Lets `close` wait for the work. */
  #whileOpen<T>(work: () => Promise<T>): Promise<T> {
    if (this.#closing) return Promise.reject(new EngineError("unavailable", "The store is closed."));
    const result = work();
    const forget = (): boolean => this.#running.delete(settled);
    const settled: Promise<unknown> = result.then(forget, forget);
    this.#running.add(settled);
    return result;
  }
}
