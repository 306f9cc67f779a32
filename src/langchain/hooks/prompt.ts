import type { Computation } from "../../provenance/computation.js";
import { messageContent } from "../codec/content.js";
import { derive } from "../../provenance/identify.js";
import { Recorder, withoutMark } from "../../provenance/recorder.js";
import { type Message, toMessage } from "../codec/messages.js";
import type { Run } from "./run.js";

/** What a model is sent: the nodes of its messages, and those messages without their marks. */
export interface Prompt {
  nodes: string[];
  messages: Message[];
}

/** The agent's own system prompt as it was given, if `message` is that and no middleware has changed it. */
function staticPrompt(run: Run, message: Message | undefined): Message | undefined {
  const prompt = run.agent?.systemPrompt;
  if (message?.type !== "system" || typeof prompt !== "string")
    return message === prompt ? message : undefined;
  const { content } = message;
  const text = Array.isArray(content) && content.length === 1 ? content[0]?.text : content;
  return text === prompt ? { type: "system", content: prompt } : undefined;
}

/** `run` is given for an agent's own model call. */
export async function identifyPrompt(
  computation: Computation,
  given: readonly unknown[],
  run?: Run,
): Promise<Prompt> {
  const { session } = computation;
  const recorder = Recorder.of(session);
  const sent = given.map(toMessage);
  const sightings = run?.lastPrompt ?? [];
  const nodes = recorder.recognize(sent, sightings);
  const messages = sent.map((message, index) => withoutMark(message, sightings[index]));
  const prompt = run && nodes[0] === undefined && staticPrompt(run, sent[0]);
  if (prompt) {
    nodes[0] = await (run.systemPrompt ??= session.add(
      "forebear:system",
      messageContent(prompt, {}),
      run.entry,
    ));
  }
  if (nodes.includes(undefined)) {
    const unknown = [...nodes.keys()].filter((index) => nodes[index] === undefined);
    const rewritten = unknown.map((index) => sent[index] as Message);
    const derived = await derive(computation, rewritten, { mark: false, reuse: run?.rewrites });
    if (run && rewritten.some(({ type }) => type !== "system")) run.mayBeEdited = true;
    unknown.forEach((index, position) => (nodes[index] = derived[position]));
    // Input lists share their prefixes, so a system prompt that may change at every step goes last.
    if (unknown[0] === 0 && rewritten[0]?.type === "system") nodes.push(nodes.shift());
  }
  return { nodes: nodes as string[], messages };
}

/** How many fields are noted of each message. They go in one flat list, which is quick to compare with. */
const FIELDS = 8;

function noteFields(fields: unknown[], message: Message): void {
  const isAi = message.type === "ai";
  fields.push(
    message,
    message.content,
    message.id,
    message.name,
    message.additional_kwargs,
    message.response_metadata,
    isAi ? message.tool_calls : message.status,
    isAi ? undefined : message.tool_call_id,
  );
}

function isAsNoted(message: Message, fields: readonly unknown[], at: number): boolean {
  return (
    Object.is(message, fields[at]) &&
    Object.is(message.content, fields[at + 1]) &&
    Object.is(message.id, fields[at + 2]) &&
    message.name === fields[at + 3] &&
    Object.is(message.additional_kwargs, fields[at + 4]) &&
    Object.is(message.response_metadata, fields[at + 5]) &&
    (message.type === "ai"
      ? Object.is(message.tool_calls, fields[at + 6])
      : message.status === fields[at + 6] && Object.is(message.tool_call_id, fields[at + 7]))
  );
}

/**
 * The prompt of an agent whose model node has no middleware. It only grows from step to step, so only its new
 * messages are identified. Of the old ones, content is compared in full and other fields by identity. A deeper
 * edit can only be a tool body's, whose result carries that body's ancestry, or that of a middleware node,
 * after which the whole state is compared anyway.
 */
export class GrowingPrompt {
  #fields: unknown[] = [];
  /** The messages whose content is a list of blocks, which can be edited in place. */
  #withBlocks: Message[] = [];
  #sent: Prompt = { nodes: [], messages: [] };

  #isPrefixOf(given: readonly unknown[], run: Run): boolean {
    for (let index = 0; index < this.#sent.messages.length; index++)
      if (!isAsNoted(given[index] as Message, this.#fields, index * FIELDS)) return false;
    return this.#withBlocks.every((message) => run.recorder.nodeOf(message) !== undefined);
  }

  async identify(computation: Computation, given: readonly unknown[], run: Run): Promise<Prompt> {
    if (!this.#isPrefixOf(given, run)) {
      this.#fields = [];
      this.#withBlocks = [];
      this.#sent = { nodes: [], messages: [] };
    }
    const sent = this.#sent;
    const added = given.slice(sent.messages.length).map(toMessage);
    const { nodes, messages } = await identifyPrompt(computation, added, run);
    for (const [index, message] of added.entries()) {
      const isStatic = sent.messages.length === 0 && message.type === "system";
      if (typeof message.content !== "string" && !isStatic) this.#withBlocks.push(message);
      noteFields(this.#fields, message);
      sent.messages.push(messages[index] as Message);
      sent.nodes.push(nodes[index] as string);
    }
    return { nodes: sent.nodes.slice(), messages: sent.messages.slice() };
  }
}
