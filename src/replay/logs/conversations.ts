import { messageOf } from "../../datalog/source.js";
import { isPlainObject } from "../../lib/json.js";
import { InputError } from "../input/input-error.js";
import { type Item, readItems } from "./json-stream.js";
import { looksLikeMessage, type Message, readMessage } from "./messages.js";

export interface Conversation {
  /** Its own `id`, or else its position in the file, from 1. */
  id: string;
  file: string;
  line: number;
  messages: Message[];
  /** The members beside `messages`, such as labels. */
  fields: Record<string, unknown>;
}

function toMessage(value: unknown, position: number, file: string, line: number): Message {
  try {
    return readMessage(value);
  } catch (error) {
    throw new InputError(
      `message ${position + 1} cannot be read: it ${messageOf(error).replace(/^The arguments hold/, "holds")}`,
      { file, line },
    );
  }
}

function toConversation({ value, line }: Item, file: string, position: number): Conversation {
  const { messages, ...fields } = isPlainObject(value) ? value : { messages: value };
  if (!Array.isArray(messages)) {
    const found = isPlainObject(value)
      ? `an object with the keys ${Object.keys(value).slice(0, 8).join(", ") || "(none)"}`
      : JSON.stringify(value).slice(0, 40);
    throw new InputError(
      `expected a list of messages, or an object with a "messages" list, but found ${found}`,
      { file, line },
    );
  }
  const { id } = fields as { id?: unknown };
  return {
    id: String(typeof id === "string" || typeof id === "number" ? id : position),
    file,
    line,
    messages: messages.map((message, index) => toMessage(message, index, file, line)),
    fields,
  };
}

/**
 * The conversations of a file, one at a time. Each is a list of messages or an object with a `messages` list; the
 * file holds one, a list of them, or one on each line. Bare messages on consecutive lines are one conversation.
 */
export async function* readConversations(file: string): AsyncGenerator<Conversation> {
  let count = 0;
  let open: { conversation: Conversation; array: number | undefined } | undefined;
  for await (const item of readItems(file)) {
    const isMessage = looksLikeMessage(item.value);
    if (open && open.array === item.array && (isMessage || item.array !== undefined)) {
      const { messages } = open.conversation;
      messages.push(toMessage(item.value, messages.length, file, item.line));
      continue;
    }
    if (open) yield open.conversation;
    open = undefined;
    count++;
    if (isMessage)
      open = {
        conversation: toConversation({ ...item, value: [item.value] }, file, count),
        array: item.array,
      };
    else yield toConversation(item, file, count);
  }
  if (open) yield open.conversation;
  if (count === 0) throw new InputError("the file holds no conversation", { file });
}
