import { isObject, isString } from "../../lib/option-rules.js";
import { type Message, replaceFields, type ToolCall } from "../codec/messages.js";

const REASON_FIELDS = [
  "finish_reason",
  "finishReason",
  "normalized_finish_reason",
  "stop_reason",
  "stopReason",
  "done_reason",
];
const CUT_SHORT = /^(length|max_tokens|max_output_tokens|model_context_window_exceeded|content_filter)$/i;

/** What a provider says of an answer beside the message. A streamed answer has its finish reason only here. */
type GenerationInfo = Record<string, unknown> | undefined;

function wasCutShort(message: Message, info: GenerationInfo): boolean {
  const saysSo = (fields: GenerationInfo): boolean =>
    fields !== undefined &&
    (fields.status === "incomplete" ||
      REASON_FIELDS.some((name) => isString(fields[name]) && CUT_SHORT.test(fields[name])));
  return saysSo(info) || saysSo(message.response_metadata) || saysSo(message.additional_kwargs);
}

/** The argument texts that were streamed for `call`. Several if the model gave several calls one id. */
function streamedArguments({ tool_call_chunks: chunks = [] }: Message, call: ToolCall): string[] {
  const groups = new Map<unknown, { id?: string | undefined; text: string }>();
  for (const chunk of chunks) {
    if (chunk.isCustomTool) continue;
    const key = chunk.index === undefined ? chunk.id : chunk.index;
    let group = groups.get(key);
    if (group?.id && chunk.id && group.id !== chunk.id) {
      groups.set({}, group);
      group = undefined;
    }
    groups.set(key, { id: group?.id || chunk.id, text: (group?.text ?? "") + (chunk.args ?? "") });
  }
  return [...groups.values()].filter(({ id }) => id === call.id).map(({ text }) => text.trim());
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/**
 * The calls whose arguments the model did not finish, with what it had written. LangChain completes streamed
 * JSON, so `{"amount":12` passes for a call of 12 where the model meant 1200.
 */
export function unfinishedCalls(message: Message, info?: GenerationInfo): Map<ToolCall, string> {
  const unfinished = new Map<ToolCall, string>();
  const calls = message.tool_calls ?? [];
  for (const call of calls) {
    const texts = streamedArguments(message, call);
    const broken = texts.find((text) => text !== "" && !isJson(text));
    // Without the raw text, the last call of an answer that was cut short cannot be told from a whole one.
    const doubtful = call === calls.at(-1) && !texts.some(Boolean) && !message.invalid_tool_calls?.length;
    if (broken !== undefined || (doubtful && wasCutShort(message, info))) unfinished.set(call, broken ?? "");
  }
  return unfinished;
}

/** Takes `calls` out of every field of `message` that holds them. */
export function withdrawCalls(message: Message, calls: ReadonlySet<ToolCall>): void {
  if (calls.size === 0) return;
  const ids = new Set([...calls].map((call) => call.id));
  const repeatsOne = (block: unknown): boolean =>
    isObject(block) && block.type === "tool_call" && ids.has(block.id as string);
  replaceFields(message, {
    tool_calls: message.tool_calls?.filter((call) => !calls.has(call)),
    content: Array.isArray(message.content)
      ? message.content.filter((block) => !repeatsOne(block))
      : message.content,
    // A chunk that is rebuilt parses its calls from these again.
    ...(message.tool_call_chunks && {
      tool_call_chunks: message.tool_call_chunks.filter(({ id }) => !ids.has(id)),
    }),
  });
}

/** Moves unfinished calls to `invalid_tool_calls`, as an answer that was not streamed has them. */
export function withdrawUnfinishedCalls(message: Message, info?: GenerationInfo): void {
  const unfinished = unfinishedCalls(message, info);
  if (unfinished.size === 0) return;
  const invalid = [...unfinished].map(([{ id, name }, args]) => ({
    id,
    name,
    args,
    error: "The model was cut off before it finished the arguments.",
    type: "invalid_tool_call",
  }));
  withdrawCalls(message, new Set(unfinished.keys()));
  replaceFields(message, { invalid_tool_calls: [...(message.invalid_tool_calls ?? []), ...invalid] });
}
