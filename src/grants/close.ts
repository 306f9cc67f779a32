import { type CloseReason, type EvidenceSink, emitEvidence } from "../audit/evidence.js";
import type { GrantStatus } from "./grant.js";
import { type GrantHome, keys, loadGrant, loadGrants } from "./stored.js";

/**
 * Closes a grant unless it is closed, and returns its final state. That one write stops its descendants, whose
 * calls look at every ancestor. They are closed as well, so that a paused one does not stay open on the record.
 */
export async function closeGrant(
  home: GrantHome,
  grantId: string,
  reason: CloseReason,
  sinks: readonly EvidenceSink[],
): Promise<GrantStatus> {
  const closed = JSON.stringify({ reason, at: new Date().toISOString() });
  const earlier = await home.ledger.claim(home.session, keys.closed(grantId), closed);
  const status = await loadGrant(home, grantId);
  if (earlier !== undefined) return status;
  const { tenant, toolCalls, spentCents } = status;
  const sessionId = home.session.id;
  try {
    for (const child of status.mayRedelegate ? await loadGrants(home) : []) {
      if (child.parentGrantId !== grantId || child.closed) continue;
      await closeGrant(home, child.grantId, reason === "revoked" ? reason : "cancelled", sinks);
    }
  } finally {
    emitEvidence(sinks, {
      type: "delegation.closed",
      sessionId,
      tenant,
      grantId,
      reason,
      toolCalls,
      spentCents,
    });
  }
  return status;
}
