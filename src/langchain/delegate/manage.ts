import { EngineError } from "../../errors.js";
import { closeGrant } from "../../grants/close.js";
import type { Grant, GrantStatus } from "../../grants/grant.js";
import { type GrantHome, loadGrant, loadGrants } from "../../grants/stored.js";
import { configuration } from "../../session/config.js";
import { LOCATION_RULES, locateSession, type SessionLocation } from "../../session/location.js";
import { checkOptions, invalidOption, isName } from "../../lib/option-rules.js";
import { currentScope } from "../../session/scope.js";
import { grantOf, runningGrants } from "./lifetime.js";

/**
 * Names a session other than the current one.
 *
 * @example
 * const location: GrantLocation = { sessionId: "ticket-42", tenant: "acme" };
 */
export interface GrantLocation extends SessionLocation {
  sessionId: string;
}

async function locate(owner: string, location: GrantLocation | undefined): Promise<GrantHome> {
  const scope = currentScope();
  if (location === undefined) {
    if (!scope) throw invalidOption(owner, "outside a session, pass { sessionId }");
    return grantOf(scope)?.home ?? { ledger: scope.session.requireLedger(owner), session: scope.session.key };
  }
  checkOptions(owner, location, { sessionId: [isName, "a name"], ...LOCATION_RULES });
  if (location.sessionId === undefined) throw invalidOption(owner, "sessionId is required");
  const { engine, key } = await locateSession(owner, location.sessionId, location);
  const ledger = configuration.ledger ?? (await engine.openLedger());
  if (!ledger) throw new EngineError("unsupported", `${owner} needs a ledger, and this engine has none.`);
  return { ledger, session: key };
}

/**
 * A copy of the grant that the running code is under.
 *
 * @example
 * const mayRefund = currentGrant()?.tools.some(({ name }) => name === "refund") ?? true;
 */
export function currentGrant(): Grant | undefined {
  return structuredClone(grantOf(currentScope())?.grant);
}

/**
 * A session's grants, oldest first, with what each has used.
 *
 * @example
 * const grants = await listGrants({ sessionId: "ticket-42" });
 */
export async function listGrants(location?: GrantLocation): Promise<GrantStatus[]> {
  return loadGrants(await locate("listGrants", location));
}

/**
 * Denies every further call under a grant and its descendants, running or paused, in each process that shares
 * the ledger. Tool bodies that have started go on. An id that the session does not have is an error.
 *
 * @example
 * const location = { sessionId: "ticket-42" };
 * for (const { grantId } of await listGrants(location)) await revokeGrant(grantId, location);
 */
export async function revokeGrant(grantId: string, location?: GrantLocation): Promise<void> {
  if (!isName(grantId)) throw invalidOption("revokeGrant", "grantId must be a string that is not empty");
  const sinks = runningGrants.get(grantId) ?? currentScope()?.session.sinks ?? configuration.sinks;
  const home = await locate("revokeGrant", location);
  await loadGrant(home, grantId);
  await closeGrant(home, grantId, "revoked", sinks);
}
