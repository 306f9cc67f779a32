import type { SessionRecord } from "../engine/engine.js";
import { EngineError } from "../errors.js";
import type { Session } from "../session/active-session.js";
import { configuration } from "../session/config.js";
import { LOCATION_RULES, locateSession, type SessionLocation } from "../session/location.js";
import { checkOptions, invalidOption, isName, oneOf } from "../lib/option-rules.js";
import type { Explanation } from "./explanation.js";

/**
 * Where `explainSession` finds the session, and what it makes of it.
 *
 * @example
 * const options: ExplainOptions = { tenant: "acme", format: "text" };
 */
export interface ExplainOptions extends SessionLocation {
  /** Default: "html". */
  format?: "html" | "text";
}

async function readRecord(
  owner: string,
  session: Session | string,
  options: SessionLocation,
): Promise<SessionRecord | undefined> {
  const id = typeof session === "string" ? session : session?.id;
  if (!isName(id)) throw invalidOption(owner, "give a Session, or the id of one");
  const { engine, key } =
    typeof session === "string"
      ? await locateSession(owner, id, options)
      : { engine: session.engine, key: { tenant: session.tenant, id } };
  const record = await engine.readSession(key);
  return record && { ...record, ledger: (await configuration.ledger?.list(key, "")) ?? record.ledger };
}

/**
 * Describes a session as one self-contained HTML page, or its denials as text. Give the `Session` while its body
 * runs, or at any time the id of a named one. The page holds the session's messages: guard it like them.
 *
 * @example
 * console.log(await explainSession("ticket-42", { format: "text" }));
 */
export async function explainSession(
  session: Session | string,
  options: ExplainOptions = {},
): Promise<string> {
  checkOptions("explainSession", options, {
    ...LOCATION_RULES,
    format: [oneOf("html", "text"), '"html" or "text"'],
  });
  const record = await readRecord("explainSession", session, options);
  if (!record) {
    const id = JSON.stringify(typeof session === "string" ? session : session.id);
    throw new EngineError(
      "not_found",
      `There is no session ${id}. One without an id can be explained only until it ends.`,
    );
  }
  const { render } = await import("./render.js");
  return render(record, options.format ?? "html");
}

/**
 * Each denial and request for approval of a session, oldest first, with the text that it came from, for an app to
 * show in its own words. A session that does not exist has none.
 *
 * @example
 * for (const { summary, anchor } of await explainDecisions("ticket-42")) console.log(summary, `/explain#${anchor}`);
 */
export async function explainDecisions(
  session: Session | string,
  options: SessionLocation = {},
): Promise<Explanation[]> {
  checkOptions("explainDecisions", options, LOCATION_RULES);
  const record = await readRecord("explainDecisions", session, options);
  return record ? (await import("./render.js")).toExplanations(record) : [];
}
