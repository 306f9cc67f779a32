import { canonicalJson } from "../../lib/canonical.js";
import { fieldsOf, isString } from "../../lib/option-rules.js";
import { withFields } from "../../lib/with-fields.js";
import { type Message, replaceFields, type ToolCall } from "../codec/messages.js";
import { column } from "./table.js";

const CALL_TYPES = new Set<unknown>(column("callTypes").flat());

function repeats(item: unknown, { id, name, args }: ToolCall): boolean {
  const { type, id: itemId, call_id: callId = itemId, functionCall, function: raw } = fieldsOf(item);
  if (!CALL_TYPES.has(type) && !raw) return false;
  if (!functionCall) return callId === id;
  // Gemini's calls have no id until LangChain gives them one.
  const called = fieldsOf(functionCall);
  if (called.id !== undefined) return called.id === id;
  return called.name === name && canonicalJson(called.args ?? {}) === canonicalJson(args ?? {});
}

/** OpenAI rejects a reasoning item that comes without the item which followed it. */
const isReasoningItem = (item: unknown): boolean =>
  fieldsOf(item).type === "reasoning" && isString(fieldsOf(item).id);

function without<Item>(items: readonly Item[], calls: readonly ToolCall[]): Item[] {
  const kept = items.filter((item) => !calls.some((call) => repeats(item, call)));
  while (kept.length < items.length && isReasoningItem(kept.at(-1))) kept.pop();
  return kept;
}

/** A copy of `fields` whose lists `names` lack `calls`. An empty list goes, because providers reject one. */
function withoutIn(
  fields: Record<string, unknown> | undefined,
  names: string[],
  calls: readonly ToolCall[],
): Record<string, unknown> {
  const copy: Record<string, unknown> = withFields(fields, {});
  for (const name of names) {
    const items = copy[name];
    if (!Array.isArray(items)) continue;
    const kept = without(items, calls);
    if (kept.length > 0) copy[name] = kept;
    else delete copy[name];
  }
  return copy;
}

/**
 * Takes `withdrawn` out of every field of `message` that holds them. Clients send their provider's own form of a
 * call back with the conversation, and a provider rejects a call that has no answer.
 */
export function withdrawCalls(message: Message, withdrawn: ReadonlySet<ToolCall>): void {
  if (withdrawn.size === 0) return;
  const calls = [...withdrawn];
  const { content, tool_call_chunks: chunks } = message;
  const left = message.tool_calls?.filter((call) => !withdrawn.has(call));
  const extra = withoutIn(message.additional_kwargs, ["tool_calls", "tool_outputs"], calls);
  if (!left?.length && isReasoningItem(extra.reasoning)) delete extra.reasoning;
  replaceFields(message, {
    tool_calls: left,
    content: Array.isArray(content) ? without(content, calls) : content,
    additional_kwargs: extra,
    response_metadata: withoutIn(message.response_metadata, ["output"], calls),
    // A chunk that is rebuilt parses its calls from these again.
    ...(chunks && { tool_call_chunks: chunks.filter(({ id }) => !calls.some((call) => call.id === id)) }),
  });
}
