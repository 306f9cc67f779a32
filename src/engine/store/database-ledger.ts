import { hash } from "node:crypto";
import type { SessionKey } from "../ledger.js";
import type { Database, SessionRow } from "./database.js";
import type { LedgerEntry, LedgerTable } from "./table-ledger.js";

/** JSON escapes NUL and lone surrogates, which the databases would refuse or alter. */
export const encode = (text: string): string => JSON.stringify(text);
export const decode = (json: string): string => JSON.parse(json) as string;
const decodeAll = (values: (string | undefined)[]): (string | undefined)[] =>
  values.map((json) => (json === undefined ? undefined : decode(json)));

export function sessionRow(session: SessionKey): SessionRow {
  const [tenant, id] = [encode(session.tenant), encode(session.id)];
  return { key: hash("sha256", `${tenant},${id}`, "base64url"), tenant, id };
}

/** `run` lends the database for one piece of work. */
export function ledgerTable(
  run: <T>(work: (database: Database) => T | Promise<T>) => Promise<T>,
): LedgerTable {
  return {
    read: (session, keys) =>
      run(async (database) =>
        decodeAll(await database.readLedger(sessionRow(session).key, keys.map(encode))),
      ),
    list: (session, prefix) =>
      run(async (database) => {
        // Half a surrogate pair is escaped and a whole one is not, so a prefix must not end in the first half.
        const opening = encode(prefix.replace(/[\ud800-\udbff]$/, "")).slice(0, -1);
        const entries = await database.listLedger(sessionRow(session).key, opening);
        return entries.map((entry) => entry.map(decode) as LedgerEntry);
      }),
    edit: (session, keys, edit) =>
      run((database) =>
        database.editLedger(sessionRow(session), keys.map(encode), (values) => {
          const { result, writes } = edit(decodeAll(values));
          return { result, writes: writes.map((entry) => entry.map(encode) as LedgerEntry) };
        }),
      ),
  };
}
