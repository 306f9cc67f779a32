import { isPlainObject } from "../../lib/json.js";
import { InputError, type Place } from "../input/input-error.js";
import { spansIn } from "./exports.js";
import { type Item, readItems } from "./json-stream.js";
import { at, type Conversation, decoded, firstAt, type Message, textAt, unnumbered } from "./message.js";
import { listIn, looksLikeMessage, readList, readNumbered, systemPromptIn } from "./payloads.js";
import { describeRecord, type Skipped } from "./skipped.js";
import { THREAD_KEYS } from "./span.js";
import { conversationsOf } from "./threads.js";
import { Traces } from "./traces.js";
import { Weave } from "./weave.js";

const EXPECTED =
  'expected messages of OpenAI, Anthropic, LangChain or the AI SDK (in a list, under "messages", or one on each ' +
  "line), a LangGraph thread's state, or traces of LangSmith, Langfuse or OpenTelemetry with their content";
/** Members under which a line of a log may hold its message. */
const WRAPPERS = ["message", "payload", "item", "data", "msg", "record"];
/** Coding agents mark the lines that pose as the user's and are not. */
const NOT_TYPED = ["isMeta", "isSynthetic", "isCompactSummary", "isSidechain", "parent_tool_use_id"];
const STATE_THREAD = ["config.configurable.thread_id", "checkpoint.thread_id", "metadata.thread_id"];

/** Wrappers are tried before the line, which may have the type "user" too, unless the line has a role of its own. */
function messageIn(line: unknown): unknown {
  const wrappers = firstAt(line, "role") === undefined ? WRAPPERS : [];
  return [...wrappers.map((key) => decoded(at(line, key))).filter(isPlainObject), line].find(
    looksLikeMessage,
  );
}

/** Reads the records of one file that are messages, or hold them. */
class MessageFile {
  readonly #file: string;
  readonly #skipped: Skipped;
  #count = 0;
  /** Conversations of one message on each line, by the thread that the lines name, with their numbers of lines. */
  readonly #open = new Map<string | undefined, { conversation: Conversation; lines: number }>();
  #array: number | undefined;
  /** Snapshots of one LangGraph thread, which follow one another. */
  #states: { conversation: Conversation; step: number }[] = [];

  constructor(file: string, skipped: Skipped) {
    this.#file = file;
    this.#skipped = skipped;
  }

  /** Yields the conversations that this record ends. */
  *add({ value, line, array }: Item): Generator<Conversation> {
    const place = { file: this.#file, line };
    const list = at(value, "role") === undefined || at(value, "messages") ? listIn(value) : undefined;
    if (list || array !== this.#array) yield* this.#endLines();
    this.#array = array;
    if (list) {
      const thread = textAt(value, ...STATE_THREAD);
      const isState =
        thread !== undefined && firstAt(value, "values", "checkpoint", "channel_values") !== undefined;
      if (!isState || thread !== this.#states[0]?.conversation.id) yield* this.#endStates();
      const conversation = this.#start(
        value,
        line,
        textAt(value, ...(isState ? [] : ["id"]), ...STATE_THREAD, ...THREAD_KEYS),
      );
      // OpenAI lists a conversation's items from the last.
      const isReversed =
        at(value, "object") === "list" &&
        at(list.at(-1), "role") !== "assistant" &&
        at(list[0], "role") === "assistant";
      const items = [
        ...(isReversed ? list.toReversed() : list),
        ...[at(value, "input") && at(value, "output")].flat().filter(looksLikeMessage),
      ];
      conversation.messages = [...systemPromptIn(value), ...readList(items, place, this.#skipped)];
      if (isState) this.#states.push({ conversation, step: Number(textAt(value, "metadata.step")) });
      else yield conversation;
    } else if (!this.#addLine(value, place)) {
      this.#skip(value, place);
    }
  }

  *end(): Generator<Conversation> {
    yield* this.#endLines();
    yield* this.#endStates();
  }

  #start(record: unknown, line: number, id: string | undefined): Conversation {
    const { messages: _, ...fields } = isPlainObject(record) ? record : {};
    this.#count++;
    return { id: id ?? String(this.#count), file: this.#file, line, messages: [], fields };
  }

  #addLine(value: unknown, place: Place & { line: number }): boolean {
    const message = messageIn(value);
    if (message === undefined) return false;
    const thread = textAt(value, ...THREAD_KEYS);
    const open = this.#open.get(thread) ?? { conversation: this.#start(value, place.line, thread), lines: 0 };
    this.#open.set(thread, open);
    const isPosing = NOT_TYPED.some((key) => at(value, key));
    const messages = readNumbered(message, ++open.lines, place);
    if (!messages) this.#skipped.addUnknown(value, place);
    for (const each of messages ?? [])
      open.conversation.messages.push(isPosing && each.role === "user" ? { ...each, derived: true } : each);
    return true;
  }

  /** A log has other lines too, but a conversation under an unknown name must not go unseen. */
  #skip(value: unknown, place: Place): void {
    const isTurns = (member: unknown): boolean => Array.isArray(member) && member.every(looksLikeMessage);
    if (
      isPlainObject(value) &&
      !("type" in value) &&
      Object.values(value).some(isTurns) &&
      this.#open.size === 0
    ) {
      throw new InputError(
        `expected an object with a "messages" list, but found ${describeRecord(value)}`,
        place,
      );
    }
    this.#skipped.addUnknown(value, place);
  }

  *#endLines(): Generator<Conversation> {
    for (const { conversation } of this.#open.values()) yield conversation;
    this.#open.clear();
  }

  /** A later snapshot may have lost messages to a summary, so all of them count. */
  *#endStates(): Generator<Conversation> {
    const states = this.#states.sort((first, second) => first.step - second.step || 0);
    const last = states.at(-1)?.conversation;
    this.#states = [];
    if (!last) return;
    if (states.length === 1) return yield last;
    const messages: Message[] = [];
    const weave = new Weave(messages);
    for (const { conversation } of states) weave.addPrompt(conversation.messages.map(unnumbered), () => true);
    yield { ...last, messages };
  }
}

const hasCalls = ({ messages }: Conversation): boolean => messages.some(({ calls }) => calls.length > 0);

function nothingRead(problem: string, skipped: Skipped, file: string | undefined): InputError {
  const kinds = skipped.kinds
    .slice(0, 3)
    .map(({ what, count }) => (count > 1 ? `${what} (${count} times)` : what));
  const found = kinds.length > 0 ? `, but found ${kinds.join("; ")}` : "";
  return new InputError(`${problem}: ${EXPECTED}${found}`, file === undefined ? undefined : { file });
}

/**
 * The conversations of these logs. Those of messages come one at a time, and those of traces when all files are
 * read. Unless `needsCalls` is false, it throws at the end if they hold no call: that is no all-clear.
 */
export async function* readConversations(
  files: readonly string[],
  skipped: Skipped,
  needsCalls = true,
): AsyncGenerator<Conversation> {
  const traces = new Traces(skipped);
  let foundCalls = false;
  for (const file of files) {
    const reader = new MessageFile(file, skipped);
    const skippedBefore = skipped.count;
    const found = { spans: false, conversations: false, calls: false };
    const note = function* (conversations: Iterable<Conversation>): Generator<Conversation> {
      for (const conversation of conversations) {
        found.conversations = true;
        found.calls ||= hasCalls(conversation);
        yield conversation;
      }
    };
    for await (const item of readItems(file)) {
      const spans = spansIn(item.value);
      for (const span of spans) traces.add(span, { file, line: item.line });
      if (spans.length > 0) found.spans = true;
      else yield* note(reader.add(item));
    }
    yield* note(reader.end());
    foundCalls ||= found.calls;
    if (found.spans || found.calls) continue;
    if (!found.conversations) throw nothingRead("the file holds no conversation", skipped, file);
    // Among many files, some are chats in which no tool was needed.
    if (needsCalls && skipped.count > skippedBefore)
      throw nothingRead("no tool call can be read", skipped, file);
    if (files.length > 1) skipped.add("a file with no tool call", { file });
  }
  const conversations = conversationsOf(traces.finish(), skipped);
  if (needsCalls && !foundCalls && !conversations.some(hasCalls))
    throw nothingRead("no tool call can be read", skipped, files.length === 1 ? files[0] : undefined);
  yield* conversations;
}
