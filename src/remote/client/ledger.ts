import type { Ledger, SessionKey } from "../../engine/ledger.js";
import { Ledger as LedgerService } from "../generated/forebear/v1/engine_pb.js";
import { type Connection, IDEMPOTENT, ONCE } from "./connection.js";

const { claim, put, read, list, spend } = LedgerService.method;

/**
 * Writes are never retried: after a lost answer, a second try would lose its own claim or spend twice.
 * Once the session `bound` is deleted, writes to it fail, so that they cannot bring its entries back.
 */
export function remoteLedger(connection: Connection, bound?: { id: string; incarnation: string }): Ledger {
  const toWrite = ({ id }: SessionKey): { id: string } => (id === bound?.id ? bound : { id });
  return {
    async claim(session, key, value) {
      return (await connection.call(claim, { session: toWrite(session), entry: { key, value } }, ONCE)).value;
    },
    async put(session, key, value) {
      await connection.call(put, { session: toWrite(session), entry: { key, value } }, ONCE);
    },
    async read({ id }, keys) {
      const { values } = await connection.call(read, { session: { id }, keys: [...keys] }, IDEMPOTENT);
      return values.map(({ value }) => value);
    },
    async list({ id }, prefix) {
      const { entries } = await connection.call(list, { session: { id }, prefix }, IDEMPOTENT);
      return entries.map(({ key, value }) => [key, value]);
    },
    async spend(session, charges, unless) {
      const request = { session: toWrite(session), charges: [...charges], unless: [...unless] };
      return (await connection.call(spend, request, ONCE)).value;
    },
  };
}
