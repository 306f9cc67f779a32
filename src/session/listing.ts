import type { Decision } from "../engine/decision.js";
import type { Engine } from "../engine/engine.js";
import type { ListedDecision, ListedSession, ListQuery, Page } from "../engine/listing.js";
import { EngineError } from "../errors.js";
import {
  checkOptions,
  invalidOption,
  isBoolean,
  isName,
  type OptionRules,
  oneOf,
} from "../lib/option-rules.js";
import { defaultEngine } from "./config.js";
import { LOCATION_RULES, type SessionLocation } from "./location.js";
import { refuseClaimedIdentity } from "./options.js";

/**
 * What `listSessions` and `listDecisions` look for, and where. Each option that is given must hold.
 *
 * @example
 * const openRefunds: ListOptions = { tenant: "acme", tool: "refund", waiting: true, limit: 20 };
 */
export interface ListOptions extends SessionLocation {
  /** In place of `tenant`, for an operator's view of a store. A server shows a caller only its own tenant. */
  allTenants?: boolean;
  sessionId?: string;
  decisionId?: string;
  tool?: string;
  verdict?: Decision["verdict"];
  /** True: only requests for approval that paused a run and have no answer. */
  waiting?: boolean;
  /** From this time, and before that one. */
  since?: Date;
  until?: Date;
  /** Items in a page. Default: 50. At most 1,000. */
  limit?: number;
  /** The `next` of the page before, with the same other options. */
  after?: string | undefined;
}

const NAME = [isName, "a string that is not empty"] as const;
const FLAG = [isBoolean, "true or false"] as const;
const TIME = [
  (value: unknown) => value instanceof Date && !Number.isNaN(value.getTime()),
  "a valid Date",
] as const;

const RULES: OptionRules<ListOptions> = {
  ...LOCATION_RULES,
  allTenants: FLAG,
  sessionId: NAME,
  decisionId: NAME,
  tool: NAME,
  verdict: [oneOf("allow", "deny", "ask"), '"allow", "deny" or "ask"'],
  waiting: FLAG,
  since: TIME,
  until: TIME,
  limit: [Number.isInteger, "a whole number"],
  after: NAME,
};

function prepare(owner: string, options: ListOptions): [Engine, ListQuery] {
  checkOptions(owner, options, RULES);
  const { engine = defaultEngine(), tenant, allTenants, since, until, ...rest } = options;
  refuseClaimedIdentity(owner, engine, { tenant });
  if (allTenants && (tenant !== undefined || engine.authenticates))
    throw invalidOption(owner, "allTenants goes with neither tenant nor a remote engine");
  const times = { since: since?.getTime(), until: until?.getTime() };
  return [engine, { ...rest, ...times, tenant: allTenants ? undefined : (tenant ?? "default") }];
}

function unsupported(): never {
  throw new EngineError("unsupported", "This engine cannot list what it keeps.");
}

/**
 * One page of a tenant's sessions, the last written first. `since` and `until` are about that write, and the
 * options about decisions select the sessions that have such a decision. A session that is written to between
 * two pages moves to the front.
 *
 * @example
 * const { items } = await listSessions({ tenant: "acme", waiting: true });
 */
export async function listSessions(options: ListOptions = {}): Promise<Page<ListedSession>> {
  const [engine, query] = prepare("listSessions", options);
  return engine.listSessions?.(query) ?? unsupported();
}

/**
 * One page of the decisions that a tenant's sessions keep, newest first: denials and requests for approval, but
 * no plain allows. Following `next` gives each of them once, whatever is decided meanwhile.
 *
 * @example
 * const { items } = await listDecisions({ verdict: "deny", since: new Date(Date.now() - 3_600_000) });
 * for (const { sessionId, tool, reasons } of items) console.log(sessionId, tool, reasons[0]?.message);
 */
export async function listDecisions(options: ListOptions = {}): Promise<Page<ListedDecision>> {
  const [engine, query] = prepare("listDecisions", options);
  return engine.listDecisions?.(query) ?? unsupported();
}
