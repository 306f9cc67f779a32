/** Finding sessions and decisions without knowing their ids. Stores give rows in order; pages are cut here. */

import { EngineError } from "../errors.js";
import type { Decision } from "./decision.js";
import type { StoredDecision } from "./rule-text.js";

/** Each member that is given must hold. A session matches those about decisions if one of its decisions does. */
export interface ListQuery {
  /** Absent: every tenant. An engine that authenticates its callers ignores it. */
  tenant?: string | undefined;
  sessionId?: string | undefined;
  decisionId?: string | undefined;
  tool?: string | undefined;
  verdict?: Decision["verdict"] | undefined;
  /** Only requests for approval that paused a run and have no answer. */
  waiting?: boolean | undefined;
  /** From this time and before that one, in milliseconds since 1970. A session's time is its last write. */
  since?: number | undefined;
  until?: number | undefined;
  /** Default: 50. At most 1,000. */
  limit?: number | undefined;
  /** The `next` of the page before. */
  after?: string | undefined;
}

/** Newest first. There is more for as long as `next` is set. */
export interface Page<Item> {
  items: Item[];
  next?: string;
}

/** A session with the counts of its kept decisions, as `listSessions` gives it. */
export interface ListedSession {
  tenant: string;
  id: string;
  /** When it was last opened or written to, in ISO 8601. */
  writtenAt: string;
  /** How many decisions it keeps, how many of them are denials, and how many wait for an answer. */
  decisions: number;
  denials: number;
  waiting: number;
}

/** A denial or a request for approval, as `listDecisions` gives it. */
export interface ListedDecision extends StoredDecision {
  tenant: string;
  /** When it was first stored, in ISO 8601. An answer does not move it. */
  decidedAt: string;
  /** It paused a run, and no answer has been stored. */
  waiting: boolean;
  /** Selects it on the page of `explainSession`: end the page's address with `#` and this. */
  anchor: string;
}

/** Where a row stands in a list, which descends by each of these in turn. */
export type Place = [time: number, session: string, order: number];

/** A query that has been checked. A store gives up to `limit` rows that follow `after`. */
export type RowQuery = Omit<ListQuery, "limit" | "after"> & { limit: number; after: Place | undefined };

export interface SessionListRow extends Omit<ListedSession, "writtenAt"> {
  place: Place;
}

export interface DecisionListRow {
  place: Place;
  tenant: string;
  sessionId: string;
  /** Its place among its session's decisions, from 1. */
  number: number;
  json: string;
}

export interface RowSource {
  sessions(query: RowQuery): Promise<SessionListRow[]>;
  decisions(query: RowQuery): Promise<DecisionListRow[]>;
}

const DEFAULT_LIMIT = 50;
const MAX_LIMIT = 1000;
/** A request that had nobody to ask keeps its UUID, and is over. */
const PAUSED_REQUEST_ID = /^[0-9a-f]{32}$/;

export const isWaiting = ({ id, verdict, proceed, approval }: Decision): boolean =>
  verdict === "ask" && !proceed && !approval && PAUSED_REQUEST_ID.test(id);

export const filtersDecisions = ({ decisionId, tool, verdict, waiting }: RowQuery): boolean =>
  waiting === true || [decisionId, tool, verdict].some((value) => value !== undefined);

const invalid = (problem: string): EngineError => new EngineError("invalid_options", problem);

function readPlace(cursor: string): Place {
  const [, time, order, session] = /^(\d{1,15})\.(\d{1,9})\.([\w-]{43})$/.exec(cursor) ?? [];
  if (session === undefined) throw invalid("`after` must be the `next` of an earlier page.");
  return [Number(time), session, Number(order)];
}

async function page<Row extends { place: Place }, Item>(
  { limit = DEFAULT_LIMIT, after, ...filter }: ListQuery,
  read: (query: RowQuery) => Promise<Row[]>,
  toItem: (row: Row) => Item,
): Promise<Page<Item>> {
  if (!Number.isInteger(limit) || limit < 1 || limit > MAX_LIMIT)
    throw invalid(`limit must be a whole number from 1 to ${MAX_LIMIT}.`);
  if (![filter.since, filter.until].every((time) => time === undefined || Number.isFinite(time)))
    throw invalid("since and until must be times.");
  const rows = await read({
    ...filter,
    limit: limit + 1,
    after: after === undefined ? after : readPlace(after),
  });
  const items = rows.slice(0, limit).map(toItem);
  if (rows.length <= limit) return { items };
  const [time, session, order] = (rows[limit - 1] as Row).place;
  return { items, next: `${time}.${order}.${session}` };
}

export function pageOfSessions(source: RowSource, query: ListQuery): Promise<Page<ListedSession>> {
  return page(
    query,
    (checked) => source.sessions(checked),
    ({ place: [time], ...session }) => ({ ...session, writtenAt: new Date(time).toISOString() }),
  );
}

export function pageOfDecisions(source: RowSource, query: ListQuery): Promise<Page<ListedDecision>> {
  return page(
    query,
    (checked) => source.decisions(checked),
    ({ place: [time], tenant, sessionId, number, json }) => {
      const decision = JSON.parse(json) as StoredDecision;
      const decidedAt = new Date(time).toISOString();
      return {
        ...decision,
        tenant,
        sessionId,
        decidedAt,
        waiting: isWaiting(decision),
        anchor: `finding-${number}`,
      };
    },
  );
}
