import type { Decision } from "../../engine/decision.js";
import { defaultEngine } from "../../session/config.js";
import type { SessionLocation } from "../../session/open.js";
import { checkOptions, has, invalidOption, isName } from "../../session/option-rules.js";

export interface Denial extends Decision {
  /** Selects this denial on the page of `explainSession`: end the page's address with `#` and this. */
  anchor: string;
}

/**
 * The calls of a named session that a policy or grant denied, oldest first, whichever process or sub-agent made
 * them. Those of observe mode have `proceed` set. A session that does not exist has none.
 */
export async function listDenials(sessionId: string, options: SessionLocation = {}): Promise<Denial[]> {
  if (!isName(sessionId)) throw invalidOption("listDenials", "the id must be a string that is not empty");
  checkOptions("listDenials", options, { tenant: [isName, "a name"], engine: [has("bind"), "an engine"] });
  const { tenant = "default", engine = defaultEngine() } = options;
  const record = await engine.readSession({ tenant, id: sessionId });
  // The page numbers requests for approval too.
  return (record?.decisions ?? [])
    .filter(({ verdict, proceed }) => verdict !== "allow" || !proceed)
    .map((decision, at) => ({ ...decision, anchor: `finding-${at + 1}` }))
    .filter(({ verdict }) => verdict !== "ask");
}
