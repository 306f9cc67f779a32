import type { Decision } from "../engine/decision.js";
import { LOCATION_RULES, locateSession, type SessionLocation } from "./location.js";
import { checkOptions } from "../lib/option-rules.js";

export interface Denial extends Decision {
  /** Selects this denial on the page of `explainSession`: end the page's address with `#` and this. */
  anchor: string;
}

/**
 * The calls of a named session that a policy or grant denied, oldest first, whichever process or sub-agent made
 * them. Those of observe mode have `proceed` set. A session that does not exist has none.
 */
export async function listDenials(sessionId: string, options: SessionLocation = {}): Promise<Denial[]> {
  checkOptions("listDenials", options, LOCATION_RULES);
  const { engine, key } = await locateSession("listDenials", sessionId, options);
  const record = await engine.readSession(key);
  // The page numbers requests for approval too.
  return (record?.decisions ?? [])
    .filter(({ verdict, proceed }) => verdict !== "allow" || !proceed)
    .map((decision, at) => ({ ...decision, anchor: `finding-${at + 1}` }))
    .filter(({ verdict }) => verdict !== "ask");
}
