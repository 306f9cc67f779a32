/**
 * Lists through `forebear_decisions`, which has one row for each decision and points to its latest version in the
 * log. That table holds hashes and numbers only, since SQLite cannot wipe an index. The SQL suits both databases.
 */

import type { Decision } from "../decision.js";
import { filtersDecisions, isWaiting, type RowQuery, type RowSource } from "../listing.js";
import { type Database, type DecisionColumns, hashName } from "./database.js";
import { decode, encode } from "./database-ledger.js";
import type { Change } from "./session-state.js";

/** How every log entry that holds a decision starts. */
export const DECISION_ENTRY = '{"change":{"decision":';

const VERDICTS: readonly unknown[] = ["allow", "deny", "ask"];

const hashText = (text: string): string => hashName(encode(text));

/** `tenant` is JSON text, as in a `SessionRow`. */
export function decisionColumns(json: string, tenant: string, decidedAt: number): DecisionColumns {
  const decision = JSON.parse(json) as Decision;
  const { id, tool, verdict } = decision;
  const known = VERDICTS.includes(verdict) ? verdict : "";
  return [hashText(id), decidedAt, hashName(tenant), hashText(tool), known, Number(isWaiting(decision))];
}

const decisionIn = (entry: string): string =>
  (JSON.parse(entry) as { change: Required<Change> }).change.decision.json;

/** A decision in a log of schema version 1, which kept no time but that of the session's last write. */
export interface UnlistedDecision {
  session: string;
  position: number;
  entry: string;
  tenant: string;
  written: number;
}

/** The values for `listDecision`. None for a damaged entry, which must not keep other sessions from opening. */
export function unlistedValues({ session, position, entry, tenant, written }: UnlistedDecision): unknown[][] {
  try {
    return [[session, position, position, ...decisionColumns(decisionIn(entry), tenant, written)]];
  } catch {
    return [];
  }
}

/** `rows` gives a session's key, the entry's position twice, and `DecisionColumns`. */
export const listDecision = (rows: string): string => `
  INSERT INTO forebear_decisions
    (session, first_position, position, id_hash, decided_at, tenant_hash, tool_hash, verdict, waiting) ${rows}
  ON CONFLICT (session, id_hash) DO UPDATE SET position = excluded.position, tool_hash = excluded.tool_hash,
    verdict = excluded.verdict, waiting = excluded.waiting`;

/** Some SQL and the values of its question marks. It is left out if the first is undefined. */
type Condition = [sql: string, ...values: unknown[]];

const ifGiven = (text: string | undefined, convert: (text: string) => string): string | undefined =>
  text === undefined ? undefined : convert(text);

function allOf(conditions: Condition[]): Condition {
  const given = conditions.filter(([, value]) => value !== undefined);
  return [["TRUE", ...given.map(([sql]) => sql)].join(" AND "), ...given.flatMap(([, ...values]) => values)];
}

const ofDecision = ({ decisionId, tool, verdict, waiting }: RowQuery): Condition[] => [
  ["d.id_hash = ?", ifGiven(decisionId, hashText)],
  ["d.tool_hash = ?", ifGiven(tool, hashText)],
  ["d.verdict = ?", verdict],
  ["d.waiting = ?", waiting ? 1 : undefined],
];

const ofSession = ({ tenant, sessionId }: RowQuery): Condition[] => [
  ["s.tenant = ?", ifGiven(tenant, encode)],
  ["s.id = ?", ifGiven(sessionId, encode)],
];

const within = (time: string, { since, until }: RowQuery): Condition[] => [
  [`${time} >= ?`, since],
  [`${time} < ?`, until],
];

const count = (which: string): string =>
  `(SELECT CAST(count(*) AS integer) FROM forebear_decisions c WHERE c.session = p.key ${which})`;

interface Found {
  time: number;
  key: string;
  tenant: string;
  id: string;
}

function selectSessions(query: RowQuery, time: string): Condition {
  const [matching, ...matched] = allOf(ofDecision(query));
  const exists = `EXISTS (SELECT 1 FROM forebear_decisions d WHERE d.session = s.key AND ${matching})`;
  const [where, ...values] = allOf([
    ...ofSession(query),
    ...within(time, query),
    [exists, ...(filtersDecisions(query) ? matched : [])],
    [`(${time}, s.key) < (?, ?)`, ...(query.after?.slice(0, 2) ?? [])],
  ]);
  const sql = `
    SELECT p.*, ${count("")} AS decisions, ${count("AND c.verdict = 'deny'")} AS denials,
      ${count("AND c.waiting = 1")} AS waiting
    FROM (
      SELECT ${time} AS time, s.key, s.tenant, s.id FROM forebear_sessions s
      WHERE ${where} ORDER BY 1 DESC, 2 DESC LIMIT ?
    ) p ORDER BY p.time DESC, p.key DESC`;
  return [sql, ...values, query.limit];
}

function selectDecisions(query: RowQuery): Condition {
  const [where, ...values] = allOf([
    ["d.tenant_hash = ?", ifGiven(query.tenant, hashText)],
    ...ofSession(query),
    ...ofDecision(query),
    ...within("d.decided_at", query),
    ["(d.decided_at, d.session, d.first_position) < (?, ?, ?)", ...(query.after ?? [])],
  ]);
  const sql = `
    SELECT p.*, l.entry, ${count("AND c.first_position <= p.first")} AS number
    FROM (
      SELECT d.decided_at AS time, d.session AS key, d.first_position AS first, d.position, s.tenant, s.id
      FROM forebear_decisions d JOIN forebear_sessions s ON s.key = d.session
      WHERE ${where} ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT ?
    ) p JOIN forebear_log l ON l.session = p.key AND l.position = p.position
    ORDER BY p.time DESC, p.key DESC, p.first DESC`;
  return [sql, ...values, query.limit];
}

/** `run` lends the database for one piece of work. */
export function databaseRows(
  run: <T>(work: (database: Database) => T | Promise<T>) => Promise<T>,
): RowSource {
  return {
    sessions: (query) =>
      run(async (database) => {
        const [sql, ...values] = selectSessions(query, database.writtenAtMs);
        const rows = await database.select<Found & Record<"decisions" | "denials" | "waiting", number>>(
          sql,
          values,
        );
        return rows.map(({ time, key, tenant, id, ...counts }) => ({
          place: [time, key, 0],
          tenant: decode(tenant),
          id: decode(id),
          ...counts,
        }));
      }),
    decisions: (query) =>
      run(async (database) => {
        const [sql, ...values] = selectDecisions(query);
        const rows = await database.select<Found & { first: number; number: number; entry: string }>(
          sql,
          values,
        );
        return rows.map(({ time, key, first, tenant, id, number, entry }) => ({
          place: [time, key, first],
          tenant: decode(tenant),
          sessionId: decode(id),
          number,
          json: decisionIn(entry),
        }));
      }),
  };
}
