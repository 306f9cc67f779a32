/** Finds the messages in what holds them: a request, a response, a thread's state. */

import { messageOf } from "../../datalog/source.js";
import { isPlainObject } from "../../lib/json.js";
import { InputError, type Place } from "../input/input-error.js";
import { at, decoded, firstAt, type Message, unnumbered } from "./message.js";
import { attempt, readMessages, withToolRole } from "./messages.js";
import type { Skipped } from "./skipped.js";

const LIST_PATHS = [
  "messages",
  "values.messages",
  "channel_values.messages",
  "checkpoint.channel_values.messages",
  "state.messages",
  "outputs.messages",
  "output.messages",
  "contents",
  "input",
  "items",
  "history",
  "data",
];
const SYSTEM_PATHS = ["system", "instructions", "systemInstruction.parts", "system_instruction.parts"];

/** For message `number` of a log, from 1. */
export function readNumbered(value: unknown, number: number, place: Place): Message[] | undefined {
  try {
    return readMessages(value)?.map((message) => ({ ...message, number }));
  } catch (error) {
    const cause = messageOf(error).replace(/^The arguments hold/, "holds");
    throw new InputError(`message ${number} cannot be read: it ${cause}`, place);
  }
}

export const looksLikeMessage = (value: unknown): boolean =>
  at(value, "role") !== undefined || attempt(() => readMessages(value)) !== undefined;

/** The list of messages that a value is or holds. */
export function listIn(value: unknown): unknown[] | undefined {
  if (Array.isArray(value)) return value;
  for (const path of LIST_PATHS) {
    const list = decoded(at(value, path));
    // The other names are too common to go by alone.
    if (Array.isArray(list) && (path.endsWith("messages") || list.some(looksLikeMessage))) return list;
  }
  return undefined;
}

/** Anthropic, Gemini and OpenAI's Responses keep the system prompt beside the messages. */
export function systemPromptIn(value: unknown): Message[] {
  const content = firstAt(value, ...SYSTEM_PATHS);
  const messages = content === undefined ? [] : attempt(() => readMessages({ role: "system", content }));
  return (messages ?? []).map((message) => ({ ...message, number: 0 }));
}

export function readList(list: unknown[], place: Place, skipped: Skipped): Message[] {
  return list.flatMap((value, index) => {
    const messages = readNumbered(value, index + 1, place);
    if (!messages) skipped.addUnknown(value, place);
    return messages ?? [];
  });
}

/** What a model was sent. Undefined if the trace does not have it as messages. */
export function promptIn(payload: unknown): unknown[] | undefined {
  const value = decoded(payload);
  const text = typeof value === "string" ? value : firstAt(value, "messages", "input", "prompt");
  if (typeof text === "string" && !listIn(value)) return attempt(() => JSON.parse(text)) ? undefined : [text];
  // LangChain sends a batch of one prompt.
  return listIn(value)?.flat();
}

/** What a model answered. Of several choices, agents take the first. */
export function answerIn(payload: unknown): unknown[] | undefined {
  const value = decoded(payload);
  if (typeof value === "string") return [{ role: "assistant", content: value }];
  if (Array.isArray(value)) return value.some(looksLikeMessage) ? value : undefined;
  if (!isPlainObject(value)) return undefined;
  if (looksLikeMessage(value)) return [value];
  const choices = firstAt(value, "generations", "choices", "candidates");
  const choice: unknown = Array.isArray(choices) ? choices.flat()[0] : undefined;
  const found =
    firstAt(choice, "message", "content") ??
    firstAt(value, "output.message", "message", "messages", "output");
  if (found !== undefined) return [found].flat();
  const bare = choice ?? value;
  return firstAt(bare, "content", "text", "tool_calls") === undefined
    ? undefined
    : [{ ...bare, role: "assistant" }];
}

/** The messages of a prompt or an answer in a trace. A bare text is the user's, as LangChain takes it. */
export function readPayload(list: unknown[], place: Place, skipped: Skipped): Message[] {
  const values = list.map((value) =>
    typeof value === "string" ? { role: "user", content: value } : withToolRole(value),
  );
  return readList(values, place, skipped).map(unnumbered);
}
