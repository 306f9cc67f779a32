import { EngineError } from "../../errors.js";
import type { Session } from "../../session/active-session.js";
import { configuration, defaultEngine } from "../../session/config.js";
import type { SessionLocation } from "../../session/open.js";
import { checkOptions, has, invalidOption, isName, oneOf } from "../../session/option-rules.js";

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
    tenant: [isName, "a name"],
    engine: [has("bind"), "an engine"],
    format: [oneOf("html", "text"), '"html" or "text"'],
  });
  const location = typeof session === "object" && session !== null ? session : { ...options, id: session };
  const { id, tenant = "default", engine = defaultEngine() } = location;
  if (!isName(id)) throw invalidOption("explainSession", "give a Session, or the id of one");
  const key = { tenant, id };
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
