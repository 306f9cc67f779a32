import { EngineError } from "../errors.js";
import type { Session } from "../session/active-session.js";
import { configuration } from "../session/config.js";
import { LOCATION_RULES, locateSession, type SessionLocation } from "../session/location.js";
import { checkOptions, invalidOption, isName, oneOf } from "../lib/option-rules.js";

export interface ExplainOptions extends SessionLocation {
  /** Default: "html". */
  format?: "html" | "text";
}

/**
 * Describes a session as one self-contained HTML page, or its denials as text. Give the `Session` while its body
 * runs, or at any time the id of a named one. The page holds the session's messages: guard it like them.
 */
export async function explainSession(
  session: Session | string,
  options: ExplainOptions = {},
): Promise<string> {
  checkOptions("explainSession", options, {
    ...LOCATION_RULES,
    format: [oneOf("html", "text"), '"html" or "text"'],
  });
  const id = typeof session === "string" ? session : session?.id;
  if (!isName(id)) throw invalidOption("explainSession", "give a Session, or the id of one");
  const { engine, key } =
    typeof session === "string"
      ? await locateSession("explainSession", id, options)
      : { engine: session.engine, key: { tenant: session.tenant, id } };
  const record = await engine.readSession(key);
  if (!record) {
    throw new EngineError(
      "not_found",
      `There is no session ${JSON.stringify(id)}. One without an id can be explained only until it ends.`,
    );
  }
  const ledger = (await configuration.ledger?.list(key, "")) ?? record.ledger;
  const { render } = await import("./render.js");
  return render({ ...record, ledger }, options.format ?? "html");
}
