import type { Engine } from "../engine/engine.js";
import type { SessionKey } from "../engine/ledger.js";
import { configuration, defaultEngine } from "./config.js";
import { checkOptions, has, invalidOption, isName, type OptionRules } from "../lib/option-rules.js";
import { refuseClaimedIdentity } from "./options.js";

/**
 * Where a named session is kept. Default: the tenant "default" on the configured engine.
 *
 * @example
 * const location: SessionLocation = { tenant: "acme" };
 * await listDenials("ticket-42", location);
 */
export interface SessionLocation {
  /** Default "default". A remote engine takes it from its authentication. */
  tenant?: string;
  engine?: Engine;
}

export const LOCATION_RULES: OptionRules<SessionLocation> = {
  tenant: [isName, "a name"],
  engine: [has("bind"), "an engine"],
};

/** The key that `session()` gave this id, which is also its key in a configured ledger. */
export async function locateSession(
  owner: string,
  id: string,
  { tenant, engine = defaultEngine() }: SessionLocation,
): Promise<{ engine: Engine; key: SessionKey }> {
  if (!isName(id)) throw invalidOption(owner, "the session's id must be a string that is not empty");
  refuseClaimedIdentity(owner, engine, { tenant });
  return { engine, key: { id, tenant: tenant ?? (await engine.ownTenant?.()) ?? "default" } };
}

/**
 * Removes a named session's graph, decisions, grants and approvals. Its marks no longer verify.
 *
 * @example
 * await deleteSession("ticket-42", { tenant: "acme" });
 */
export async function deleteSession(id: string, options: SessionLocation = {}): Promise<void> {
  checkOptions("deleteSession", options, LOCATION_RULES);
  const { engine, key } = await locateSession("deleteSession", id, options);
  await engine.deleteSession(key);
  await configuration.ledger?.deleteSession?.(key);
}
