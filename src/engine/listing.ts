/** Finding sessions and decisions without knowing their ids. Stores give rows in order; pages are cut here. */

import { EngineError } from "../errors.js";
import type { Decision } from "./decision.js";
import type { Ledger } from "./ledger.js";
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

/**
 * Newest first. There is more for as long as `next` is set.
 *
 * @example
 * let page = await listDecisions({ limit: 100 });
 * while (page.next) page = await listDecisions({ limit: 100, after: page.next });
 */
export interface Page<Item> {
  items: Item[];
  next?: string;
}

/**
 * A session with the counts of its kept decisions, as `listSessions` gives it.
 *
 * @example
 * const describe = ({ id, denials, waiting }: ListedSession) => `${id}: ${denials} denied, ${waiting} waiting`;
 */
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

/**
 * A denial or a request for approval, as `listDecisions` gives it.
 *
 * @example
 * const linkTo = ({ sessionId, anchor }: ListedDecision) => `/explain/${encodeURIComponent(sessionId)}#${anchor}`;
 */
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

/** What lists read of a store. */
export interface ListSource {
  readonly rows: RowSource;
  readonly ledger: Ledger;
}

const DEFAULT_LIMIT = 50;
const MAX_LIMIT = 1000;
/** A request that had nobody to ask keeps its UUID, and is over. */
const PAUSED_REQUEST_ID = /^[0-9a-f]{32}$/;

export const isWaiting = ({ id, verdict, proceed, approval }: Decision): boolean =>
  verdict === "ask" && !proceed && !approval && PAUSED_REQUEST_ID.test(id);

/** Where the ledger keeps the answer to a request. session/approval.ts describes its entries. */
export const answerKey = ({ id }: { id: string }): string => `approval/${id}/answer`;

/** An answer reaches the ledger first, so after a failure in between, the stored request lacks it for good. */
export function withAnswer<D extends Decision>(request: D, entry: string | undefined): D {
  if (entry === undefined || !isWaiting(request)) return request;
  const { approved, by } = JSON.parse(entry) as NonNullable<Decision["approval"]>;
  return { ...request, approval: { approved, ...(by !== undefined && { by }) } };
}

export const filtersDecisions = ({ decisionId, tool, verdict, waiting }: RowQuery): boolean =>
  waiting === true || [decisionId, tool, verdict].some((value) => value !== undefined);

export function matches(decision: Decision, query: Omit<ListQuery, "after">): boolean {
  const { id, tool, verdict } = decision;
  return (
    id === (query.decisionId ?? id) &&
    tool === (query.tool ?? tool) &&
    verdict === (query.verdict ?? verdict) &&
    (!query.waiting || isWaiting(decision))
  );
}

const invalid = (problem: string): EngineError => new EngineError("invalid_options", problem);

const writePlace = ([time, session, order]: Place): string => `${time}.${order}.${session}`;

function readPlace(cursor: string): Place {
  const [, time, order, session] = /^(\d{1,15})\.(\d{1,9})\.([\w-]{43})$/.exec(cursor) ?? [];
  if (session === undefined) throw invalid("`after` must be the `next` of an earlier page.");
  return [Number(time), session, Number(order)];
}

/** `toItem` leaves a row out by giving undefined, and a later one takes its place. */
async function page<Row extends { place: Place }, Item>(
  { limit = DEFAULT_LIMIT, after, ...filter }: ListQuery,
  read: (query: RowQuery) => Promise<Row[]>,
  toItem: (row: Row) => Promise<Item | undefined>,
): Promise<Page<Item>> {
  if (!Number.isInteger(limit) || limit < 1 || limit > MAX_LIMIT)
    throw invalid(`limit must be a whole number from 1 to ${MAX_LIMIT}.`);
  if (![filter.since, filter.until].every((time) => time === undefined || Number.isFinite(time)))
    throw invalid("since and until must be times.");
  const items: Item[] = [];
  let place = after === undefined ? after : readPlace(after);
  for (;;) {
    const rows = await read({ ...filter, limit: limit + 1, after: place });
    for (const row of rows) {
      if (place && items.length === limit) return { items, next: writePlace(place) };
      const item = await toItem(row);
      if (item) items.push(item);
      place = row.place;
    }
    if (rows.length <= limit) return { items };
  }
}

async function listedDecision(ledger: Ledger, row: DecisionListRow): Promise<ListedDecision> {
  const { tenant, sessionId } = row;
  const stored = JSON.parse(row.json) as StoredDecision;
  const [answer] = isWaiting(stored) ? await ledger.read({ tenant, id: sessionId }, [answerKey(stored)]) : [];
  const decision = withAnswer(stored, answer);
  return {
    ...decision,
    tenant,
    sessionId,
    decidedAt: new Date(row.place[0]).toISOString(),
    waiting: isWaiting(decision),
    anchor: `finding-${row.number}`,
  };
}

/** The requests that a session's row counts as waiting, less those that the ledger has an answer to. */
async function unanswered({ rows, ledger }: ListSource, session: SessionListRow): Promise<Decision[]> {
  const { tenant, id, waiting: limit } = session;
  if (limit === 0) return [];
  const found = await rows.decisions({ tenant, sessionId: id, waiting: true, limit, after: undefined });
  const requests = found.map(({ json }) => JSON.parse(json) as Decision);
  const answers = await ledger.read({ tenant, id }, requests.map(answerKey));
  return requests.filter((_, at) => answers[at] === undefined);
}

export function pageOfSessions(source: ListSource, query: ListQuery): Promise<Page<ListedSession>> {
  return page(
    query,
    (checked) => source.rows.sessions(checked),
    async (row) => {
      const waiting = await unanswered(source, row);
      if (query.waiting && !waiting.some((request) => matches(request, query))) return undefined;
      const { place, ...session } = row;
      return { ...session, waiting: waiting.length, writtenAt: new Date(place[0]).toISOString() };
    },
  );
}

export function pageOfDecisions(
  { rows, ledger }: ListSource,
  query: ListQuery,
): Promise<Page<ListedDecision>> {
  return page(
    query,
    (checked) => rows.decisions(checked),
    async (row) => {
      const decision = await listedDecision(ledger, row);
      return matches(decision, query) ? decision : undefined;
    },
  );
}
