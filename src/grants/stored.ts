/*
 * A grant's entries in the ledger, under `grant/<id>`:
 *
 *   (itself)               the grant as JSON, with the format's `version`
 *   /calls, /spend         counters that include descendants; spend is in ten-thousandths of a cent
 *   /closed                JSON with the reason and the time; set once
 *   /denied/<code>/<tool>  JSON of a `DeniedCall`
 *   /paused/<call>         counts the times that a call, already paid for, was interrupted
 *   /resumed/<call>        counts the times that it started again; at most the above
 */
import type { Ledger, SessionKey } from "../engine/ledger.js";
import { GrantError } from "../errors.js";
import type { DeniedCall, Grant, GrantStatus } from "./grant.js";

const VERSION = 1;
const PREFIX = "grant/";
const UNITS_PER_CENT = 10_000;

export const MAX_CENTS = Math.floor(Number.MAX_SAFE_INTEGER / UNITS_PER_CENT);

/** Where a tree of grants is kept. */
export interface GrantHome {
  ledger: Ledger;
  session: SessionKey;
}

export const keys = {
  grant: (id: string): string => PREFIX + id,
  calls: (id: string): string => `${PREFIX}${id}/calls`,
  spend: (id: string): string => `${PREFIX}${id}/spend`,
  closed: (id: string): string => `${PREFIX}${id}/closed`,
  denied: (id: string, { code, tool = "" }: DeniedCall): string => `${PREFIX}${id}/denied/${code}/${tool}`,
  paused: (id: string, call: string): string => `${PREFIX}${id}/paused/${call}`,
  resumed: (id: string, call: string): string => `${PREFIX}${id}/resumed/${call}`,
};

/** Costs round up and budgets down, after dropping the error of binary fractions (0.07 is 700 units). */
export function toUnits(cents: number, round: (units: number) => number): number {
  const units = cents * UNITS_PER_CENT;
  const nearest = Math.round(units);
  return Math.abs(units - nearest) <= nearest * Number.EPSILON * 4 ? nearest : round(units);
}

export const toCents = (units: number): number => units / UNITS_PER_CENT;

export function encodeGrant(grant: Grant): string {
  return JSON.stringify({ version: VERSION, ...grant });
}

function decodeGrant(text: string): Grant {
  const { version, ...grant } = JSON.parse(text) as Grant & { version: unknown };
  if (version === VERSION) return grant;
  const problem = `has format version ${JSON.stringify(version)}, and this release reads ${VERSION}`;
  throw new GrantError("invalid_grant", `Grant ${grant.grantId} ${problem}. Upgrade Forebear.`);
}

/** The grants among a session's ledger entries, oldest first. */
export function readGrants(entries: readonly (readonly [key: string, value: string])[]): GrantStatus[] {
  const grants = new Map<string, GrantStatus>();
  const rows = entries
    .filter(([key]) => key.startsWith(PREFIX))
    .map(([key, value]) => {
      const [, id = "", part] = key.split("/");
      return { id, part, value };
    });
  for (const { id, part, value } of rows) {
    if (part === undefined)
      grants.set(id, { ...decodeGrant(value), toolCalls: 0, spentCents: 0, denied: [] });
  }
  for (const { id, part, value } of rows) {
    const status = grants.get(id);
    if (!status) continue;
    if (part === "calls") status.toolCalls = Number(value);
    else if (part === "spend") status.spentCents = toCents(Number(value));
    else if (part === "closed") status.closed = JSON.parse(value);
    else if (part === "denied") status.denied.push(JSON.parse(value));
  }
  return [...grants.values()].sort(
    (a, b) => Date.parse(a.issuedAt) - Date.parse(b.issuedAt) || a.depth - b.depth,
  );
}

export async function loadGrants({ ledger, session }: GrantHome): Promise<GrantStatus[]> {
  return readGrants(await ledger.list(session, PREFIX));
}

export async function loadGrant({ ledger, session }: GrantHome, grantId: string): Promise<GrantStatus> {
  const grants = readGrants(await ledger.list(session, keys.grant(grantId)));
  const status = grants.find((grant) => grant.grantId === grantId);
  if (status) return status;
  throw new GrantError(
    "unknown_grant",
    `Session ${JSON.stringify(session.id)} has no grant ${JSON.stringify(grantId)}.`,
  );
}
