import { ToolMessage } from "@langchain/core/messages";
import type { Decision } from "../../engine/decision.js";
import { isPlainObject } from "../../lib/json.js";
import { isObject } from "../../lib/option-rules.js";
import type { Standing } from "../../provenance/codec.js";
import type { Computation } from "../../provenance/computation.js";
import { answerWithText } from "../../provenance/sources.js";
import { denialText, shownDenial } from "../../session/denial.js";
import { answerOf } from "./codec.js";
import { withoutMark } from "./mark.js";
import { copyMessage, isMessage, type Message, type ToolCall } from "./messages.js";
import { isCommand, replaceMessages } from "./updates.js";
import { messagesWithin } from "./values.js";

type Call = Pick<ToolCall, "id" | "name">;

export function errorMessage({ id, name }: Call, content: string, artifact?: unknown): Message {
  const fields = { content, name, tool_call_id: id as string, status: "error" as const };
  return new ToolMessage(artifact ? { ...fields, artifact } : fields) as unknown as Message;
}

/** The text is for the model. The artifact, which reaches none, is for a UI. */
export const denialMessage = (call: Call, decision: Decision): Message =>
  errorMessage(call, denialText(decision), { forebear: shownDenial(decision) });

/** No app puts a message deeper, and an outsider's data must not use up the stack. */
const MAX_DEPTH = 100;

/** `value` itself, unless it holds a marked message. */
function withoutMarks(value: unknown, seen = new Map<unknown, unknown>(), depth = 0): unknown {
  if (isMessage(value)) return withoutMark(value);
  if (depth > MAX_DEPTH || (!Array.isArray(value) && !isPlainObject(value))) return value;
  if (seen.has(value)) return seen.get(value);
  seen.set(value, value);
  let copy: Record<string, unknown> | undefined;
  for (const [key, item] of Object.entries(value)) {
    const unmarked = withoutMarks(item, seen, depth + 1);
    if (!Object.is(unmarked, item))
      (copy ??= Object.assign(Array.isArray(value) ? [] : {}, value as never))[key] = unmarked;
  }
  seen.set(value, copy ?? value);
  return copy ?? value;
}

/** LangChain writes out as JSON what a body returns to a tool call, such as a sub-agent's messages, for a model. */
export function forModel({ responseFormat }: { responseFormat?: string }, returned: unknown): unknown {
  const unmark = (content: unknown): unknown =>
    isObject(content) && !content.lc_direct_tool_output ? withoutMarks(content) : content;
  const hasArtifact = responseFormat === "content_and_artifact" && Array.isArray(returned);
  return hasArtifact ? returned.map((part, index) => (index === 0 ? unmark(part) : part)) : unmark(returned);
}

function textOf(value: unknown): string {
  try {
    return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
  } catch {
    return String(value);
  }
}

/** The message in `output` that answers a call. A `Command` may repeat the history, and a model may reuse an id. */
export function answerIn(output: unknown, callId: string | undefined): Message | undefined {
  let answer: Message | undefined;
  replaceMessages(output, (message) => {
    if (message.type === "tool" && message.tool_call_id === callId) answer = message;
    return message;
  });
  return answer;
}

export interface Outcome {
  name: string;
  json: string;
  callId: string | undefined;
  approvedBy: string | undefined;
  /** The result's agent label, if it is not to be the tool's name. */
  agent: string | undefined;
  /** What the body returned, and what LangChain made of that. */
  returned: unknown;
  output: unknown;
}

/** Records what a body gave. It is evidence of success unless it is a tool message with the status "error". */
export async function recordOutcome(
  body: Computation,
  outcome: Outcome,
): Promise<{ output: unknown; ok: boolean }> {
  const { name, json, callId, approvedBy, agent, returned } = outcome;
  const given = outcome.output;
  const isWhole = isMessage(given) && given.type === "tool";
  const found = isWhole ? given : answerIn(given, callId);
  // A message that the body made itself may be one that it hands to other calls too.
  const isOwn = isWhole && given !== (Array.isArray(returned) ? returned[0] : returned);
  const answer = found && (isOwn ? found : copyMessage(found));
  const output = isOwn ? given : replaceMessages(given, (message) => (message === found ? answer : message));
  const reports = answer ? [answer] : isCommand(output) ? messagesWithin(output.update) : [];
  const ok = !reports.some(
    (message) => message.status === "error" && (answer || message.tool_call_id === callId),
  );
  const standing: Standing = ok ? { tool: { name, arguments: json } } : { output: name };
  if (approvedBy !== undefined) standing.approvedBy = approvedBy;
  if (agent !== undefined) standing.agent = agent;
  if (answer) await answerOf(body, answer, standing);
  else await answerWithText(body, name, textOf(output), standing);
  return { output, ok };
}
