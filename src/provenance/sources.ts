import type { NodeContent } from "../policy/graph-view.js";
import type { ActiveSession } from "../session/active-session.js";

const PROVENANCE = '"s:provenance":"unattributed external input"';

/** The envelope by which policies know input of unknown origin. `value` and `message` are JSON texts. */
export function unattributedContent(value: string, agent: string, message?: string): NodeContent {
  const whole = message === undefined ? "" : `"s:langchain_message":${message},`;
  const content: NodeContent = { text: `{${whole}${PROVENANCE},"s:value":${value}}`, role: "user", agent };
  return message === undefined ? content : { ...content, metadata: message };
}

/** Records something other than a message whose origin is unknown. `source` says what it is. */
export function recordUnattributed(session: ActiveSession, source: string, value = source): Promise<string> {
  return session.add("forebear:unattributed", unattributedContent(JSON.stringify(value), source), []);
}
