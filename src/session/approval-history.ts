import type { Decision } from "../engine/decision.js";
import { answerKey, withAnswer } from "../engine/listing.js";
import { checkOptions } from "../lib/option-rules.js";
import { configuration } from "./config.js";
import { withAnchors } from "./denials.js";
import { LOCATION_RULES, locateSession, type SessionLocation } from "./location.js";

/**
 * A request for approval, and what has become of its call.
 *
 * @example
 * const mayHavePaid = ({ state }: ApprovalRecord) => state === "succeeded" || state === "outcome_unknown";
 */
export interface ApprovalRecord extends Decision {
  /**
   * `outcome_unknown`: the call was started, and is still running or lost its process. It may have taken effect.
   * `approved`: it has yet to start, or the session kept no record of its start.
   */
  state: "unanswered" | "rejected" | "approved" | "outcome_unknown" | "succeeded" | "failed";
  /** What `idempotencyKey()` gave its body, once that has started. */
  idempotencyKey?: string;
  /** Selects this request on the page of `explainSession`. */
  anchor: string;
}

/** A resume that came too late to start a call is a decision of its own, but no request. */
export const isRepeat = ({ reasons }: Decision): boolean =>
  reasons.some(({ code }) => code === "approval_used");

/** Reads the entries that approval.ts describes, for a request that has been through `withAnswer`. */
export function progressOf(
  { id, approval }: Decision,
  ledger: ReadonlyMap<string, string>,
): Pick<ApprovalRecord, "state" | "idempotencyKey"> {
  const entry = (name: string): string | undefined => ledger.get(`approval/${id}/${name}`);
  if (!approval?.approved) return { state: approval ? "rejected" : "unanswered" };
  let start = 0;
  while (entry(`paused/${start}`) !== undefined) start++;
  const idempotencyKey = entry(`claim/${start}`);
  if (!idempotencyKey) return { state: "approved" };
  const ended = entry("ended");
  const state = ended === undefined ? "outcome_unknown" : ended === "success" ? "succeeded" : "failed";
  return { state, idempotencyKey };
}

/**
 * Each request for approval of a named session, oldest first, with its answer and how far its call got. A checkpoint
 * still lists a call as pending if its process died after the approval, and this tells such a call from one that waits.
 *
 * @example
 * for (const { state, idempotencyKey } of await approvalHistory("ticket-42"))
 *   if (state === "outcome_unknown") console.log(await payments.find(idempotencyKey));
 */
export async function approvalHistory(
  sessionId: string,
  options: SessionLocation = {},
): Promise<ApprovalRecord[]> {
  checkOptions("approvalHistory", options, LOCATION_RULES);
  const { engine, key } = await locateSession("approvalHistory", sessionId, options);
  const record = await engine.readSession(key);
  if (!record) return [];
  const ledger = new Map((await configuration.ledger?.list(key, "approval/")) ?? record.ledger);
  return withAnchors(record.decisions)
    .filter(({ verdict, proceed, approval }) => verdict === "ask" && (approval || !proceed))
    .filter((decision) => !isRepeat(decision))
    .map((decision) => withAnswer(decision, ledger.get(answerKey(decision))))
    .map((decision) => ({ ...decision, ...progressOf(decision, ledger) }));
}
