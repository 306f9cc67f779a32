import type { Decision } from "../engine/decision.js";
import { LOCATION_RULES, locateSession, type SessionLocation } from "./location.js";
import { checkOptions } from "../lib/option-rules.js";

/**
 * A refused call, as `listDenials` gives it.
 *
 * @example
 * const linkTo = ({ sessionId, anchor }: Denial) => `/explain/${encodeURIComponent(sessionId)}#${anchor}`;
 */
export interface Denial extends Decision {
  /** Selects this denial on the page of `explainSession`: end the page's address with `#` and this. */
  anchor: string;
}

/** The decisions that the explain page shows: denials and requests for approval, numbered together. */
export const withAnchors = <D extends Decision>(decisions: readonly D[]): (D & { anchor: string })[] =>
  decisions
    .filter(({ verdict, proceed }) => verdict !== "allow" || !proceed)
    .map((decision, at) => ({ ...decision, anchor: `finding-${at + 1}` }));

/**
 * The calls of a named session that a policy or grant denied, oldest first, whichever process or sub-agent made
 * them. Those of observe mode have `proceed` set. A session that does not exist has none.
 *
 * @example
 * for (const { tool, reasons } of await listDenials("ticket-42")) console.log(tool, reasons[0]?.message);
 */
export async function listDenials(sessionId: string, options: SessionLocation = {}): Promise<Denial[]> {
  checkOptions("listDenials", options, LOCATION_RULES);
  const { engine, key } = await locateSession("listDenials", sessionId, options);
  const record = await engine.readSession(key);
  return withAnchors(record?.decisions ?? []).filter(({ verdict }) => verdict !== "ask");
}
