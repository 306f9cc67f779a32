import { EngineError } from "../../errors.js";
import type { Charge, Ledger, SessionKey } from "../ledger.js";
import type { Store } from "./store.js";

export type LedgerEntry = [key: string, value: string];
type LedgerValues = (string | undefined)[];
export type LedgerEdit<T> = (values: LedgerValues) => { result: T; writes: LedgerEntry[] };

/** What a store provides for a ledger to be built on it. */
export interface LedgerTable {
  read(session: SessionKey, keys: readonly string[]): LedgerValues | Promise<LedgerValues>;
  /** In any order. It may include other entries too. */
  list(session: SessionKey, prefix: string): LedgerEntry[] | Promise<LedgerEntry[]>;
  /** Reads `keys` and applies the writes that `edit` returns, with no other edit of the session in between. */
  edit<T>(session: SessionKey, keys: readonly string[], edit: LedgerEdit<T>): T | Promise<T>;
}

function requireStrings(...values: readonly unknown[]): void {
  if (values.every((value) => typeof value === "string")) return;
  throw new EngineError("invalid_options", "Ledger keys and values must be strings.");
}

function counterValue(key: string, text = "0"): number {
  if (/^-?\d+$/.test(text)) return Number(text);
  throw new EngineError("invalid_options", `The ledger entry ${JSON.stringify(key)} is not a counter.`);
}

function spending(charges: readonly Charge[], unless: readonly string[]): LedgerEdit<string | undefined> {
  return (values) => {
    const blocker = unless.find((_, at) => values[at] !== undefined);
    if (blocker !== undefined) return { result: blocker, writes: [] };
    const totals = new Map<string, number>();
    for (const [at, { key, amount, limit }] of charges.entries()) {
      const total = (totals.get(key) ?? counterValue(key, values[unless.length + at])) + amount;
      if (total > limit || !Number.isSafeInteger(total)) return { result: key, writes: [] };
      totals.set(key, total);
    }
    return { result: undefined, writes: [...totals].map(([key, total]) => [key, String(total)]) };
  };
}

/** @internal The ledger's rules, the same for every store. */
export function tableLedger(table: LedgerTable, store: Pick<Store, "delete">): Ledger {
  return {
    deleteSession: async (session, routine) => store.delete(session, routine),
    async claim(session, key, value) {
      requireStrings(key, value);
      return table.edit(session, [key], ([held]) => ({
        result: held,
        writes: held === undefined ? [[key, value]] : [],
      }));
    },
    async put(session, key, value) {
      requireStrings(key, value);
      await table.edit(session, [], () => ({ result: undefined, writes: [[key, value]] }));
    },
    async read(session, keys) {
      return table.read(session, keys);
    },
    async list(session, prefix) {
      const entries = await table.list(session, prefix);
      return entries.filter(([key]) => key.startsWith(prefix)).sort(([a], [b]) => (a < b ? -1 : 1));
    },
    async spend(session, charges, unless) {
      for (const { key, amount, limit } of charges) {
        requireStrings(key);
        if (Number.isSafeInteger(amount) && (Number.isInteger(limit) || limit === Infinity)) continue;
        throw new EngineError("invalid_options", `The charge to ${JSON.stringify(key)} is not in integers.`);
      }
      return table.edit(session, [...unless, ...charges.map(({ key }) => key)], spending(charges, unless));
    },
  };
}
