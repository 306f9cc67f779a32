/** Calls that a model did not finish, or that its provider disowned. */

import { fieldsOf, isString } from "../../lib/option-rules.js";
import { type Message, replaceFields, type ToolCall } from "../codec/messages.js";
import { column } from "./table.js";
import { withdrawCalls } from "./withdrawal.js";

export { withdrawCalls };

const REASON_PATHS = column("reasonFields").flatMap((paths) => paths.map((path) => path.split(".")));

/** Joining chunks joins their texts, so a reason that two chunks give comes out twice. */
const anyOf = (reasons: string[][]): RegExp => new RegExp(`^(${reasons.flat().join("|")})+$`, "i");
const CUT_OFF = anyOf(column("cutOff"));
const REFUSED = anyOf(column("refused"));

/** What a provider says of an answer beside the message. A streamed answer has its finish reason only here. */
type GenerationInfo = Record<string, unknown> | undefined;

/** How an answer ended, if not by the model's own choice. */
function endingOf(message: Message, info: GenerationInfo): "was cut off" | "was refused" | undefined {
  const reasons: string[] = [];
  for (const fields of [info, message.response_metadata, message.additional_kwargs]) {
    for (const path of fields ? REASON_PATHS : []) {
      const reason = path.reduce<unknown>((value, name) => fieldsOf(value)[name], fields);
      if (isString(reason)) reasons.push(reason);
    }
  }
  if (message.additional_kwargs?.refusal || reasons.some((reason) => REFUSED.test(reason)))
    return "was refused";
  return reasons.some((reason) => CUT_OFF.test(reason)) ? "was cut off" : undefined;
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
 * The calls that may not run, with what the model had written of their arguments. LangChain completes streamed
 * JSON, so `{"amount":12` passes for a call of 12 where the model meant 1200.
 */
export function unfinishedCalls(message: Message, info?: GenerationInfo): Map<ToolCall, string> {
  const unfinished = new Map<ToolCall, string>();
  const calls = message.tool_calls ?? [];
  const ending = calls.length > 0 ? endingOf(message, info) : undefined;
  for (const call of calls) {
    const texts = streamedArguments(message, call);
    const broken = texts.find((text) => text !== "" && !isJson(text));
    // Without the raw text, the last call of an answer that was cut off cannot be told from a whole one.
    const doubtful = call === calls.at(-1) && !texts.some(Boolean) && !message.invalid_tool_calls?.length;
    if (broken !== undefined || ending === "was refused" || (ending && doubtful))
      unfinished.set(call, broken ?? texts[0] ?? "");
  }
  return unfinished;
}

/** Moves unfinished calls to `invalid_tool_calls`, and leaves a message that can be sent to its provider again. */
export function withdrawUnfinishedCalls(message: Message, info?: GenerationInfo): void {
  const unfinished = unfinishedCalls(message, info);
  const blocks = Array.isArray(message.content) ? message.content : [];
  // LangChain has set these aside already, but it would still send their raw form.
  const unparsed = [
    ...(message.invalid_tool_calls ?? []),
    ...(blocks.filter((block) => block?.type === "invalid_tool_call") as unknown as ToolCall[]),
  ];
  if (unfinished.size + unparsed.length === 0) return;
  const ending = endingOf(message, info) ?? (unfinished.size > 0 ? "was cut off" : undefined);
  if (!ending) return;
  const error =
    ending === "was refused"
      ? "The provider refused the answer that held this call."
      : "The model was cut off before it finished the arguments.";
  const invalid = [...unfinished].map(([{ id, name }, args]) => ({
    id,
    name,
    args,
    error,
    type: "invalid_tool_call",
  }));
  const withdrawn = new Set([...unfinished.keys(), ...unparsed]);
  withdrawCalls(message, withdrawn);
  setInvalid(message, [...(message.invalid_tool_calls ?? []), ...invalid]);
  const names = new Set([...withdrawn].map(({ name }) => name));
  fillIfEmpty(message, `The answer ${ending}, so ${[...names].join(", ")} did not run.`);
}

/** A chunk that comes back from a checkpoint parses its calls anew, so these are kept as text that is no JSON. */
function setInvalid(message: Message, calls: ToolCall[]): void {
  if (!message.tool_call_chunks) return replaceFields(message, { invalid_tool_calls: calls });
  const unparsable = calls.map(({ id, name, args }) => ({ id, name, args: `unfinished: ${String(args)}` }));
  const tool_call_chunks = [...message.tool_call_chunks, ...unparsable];
  const Chunk = message.constructor as new (fields: object) => Message;
  const { invalid_tool_calls } = new Chunk({ content: "", tool_call_chunks });
  replaceFields(message, { tool_call_chunks, invalid_tool_calls } as Partial<Message>);
}

/** Several providers reject a conversation that has an empty turn. */
function fillIfEmpty(message: Message, text: string): void {
  const { content, tool_calls: calls } = message;
  if (calls?.length) return;
  if (!Array.isArray(content)) return replaceFields(message, { content: content.trim() ? content : text });
  if (content.some((block) => isString(block?.text) && block.text.trim())) return;
  replaceFields(message, {
    content: [...content.filter((block) => block?.type !== "text"), { type: "text", text }],
  });
}
