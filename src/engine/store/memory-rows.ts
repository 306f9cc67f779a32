import type { Decision } from "../decision.js";
import type { SessionKey } from "../ledger.js";
import {
  filtersDecisions,
  isWaiting,
  matches,
  type Place,
  type RowQuery,
  type RowSource,
} from "../listing.js";
import { sessionRow } from "./database-ledger.js";

export interface KeptSession extends SessionKey {
  writtenAt: number;
  /** Oldest first. */
  decisions: { json: string; at: number }[];
}

function descending([time, session, order]: Place, other: Place): number {
  if (session === other[1]) return other[0] - time || other[2] - order;
  return other[0] - time || (session < other[1] ? 1 : -1);
}

function firstRows<Row extends { place: Place }>(rows: Row[], query: RowQuery): Row[] {
  const { since = -Infinity, until = Infinity, after, limit } = query;
  return rows
    .filter(({ place }) => place[0] >= since && place[0] < until && (!after || descending(after, place) < 0))
    .sort((a, b) => descending(a.place, b.place))
    .slice(0, limit);
}

/** Lists by going through all that `find` gives: the sessions with the query's tenant and id. */
export function memoryRows(find: (query: RowQuery) => KeptSession[]): RowSource {
  return {
    async sessions(query) {
      const rows = find(query).flatMap((session) => {
        const decisions = session.decisions.map(({ json }) => JSON.parse(json) as Decision);
        if (filtersDecisions(query) && !decisions.some((decision) => matches(decision, query))) return [];
        return {
          place: [session.writtenAt, sessionRow(session).key, 0] as Place,
          tenant: session.tenant,
          id: session.id,
          decisions: decisions.length,
          denials: decisions.filter(({ verdict }) => verdict === "deny").length,
          waiting: decisions.filter(isWaiting).length,
        };
      });
      return firstRows(rows, query);
    },
    async decisions(query) {
      const rows = find(query).flatMap((session) => {
        const [{ tenant, id: sessionId }, { key }] = [session, sessionRow(session)];
        return session.decisions
          .map(({ json, at }, index) => ({
            place: [at, key, index] as Place,
            tenant,
            sessionId,
            number: index + 1,
            json,
          }))
          .filter(({ json }) => matches(JSON.parse(json) as Decision, query));
      });
      return firstRows(rows, query);
    },
  };
}
