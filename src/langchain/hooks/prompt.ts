import { Distinct } from "../../lib/distinct.js";
import type { Computation } from "../../provenance/computation.js";
import type { Flow } from "../../provenance/flow.js";
import type { Sightings } from "../../provenance/recorder.js";
import { deriveIn, recorderOf } from "../codec/codec.js";
import { messageContent } from "../codec/content.js";
import { withoutMark } from "../codec/mark.js";
import { type Message, toMessage } from "../codec/messages.js";
import type { AgentOptions } from "./shapes.js";

/** What a model is sent: the nodes of its messages, and those messages without their marks. */
export interface Prompt {
  nodes: string[];
  messages: Message[];
}

/** The agent's own system prompt as it was given, if `message` is that and no middleware has changed it. */
function staticPrompt(
  prompt: AgentOptions["systemPrompt"],
  message: Message | undefined,
): Message | undefined {
  if (message?.type !== "system" || typeof prompt !== "string")
    return message === prompt ? message : undefined;
  const { content } = message;
  const text = Array.isArray(content) && content.length === 1 ? content[0]?.text : content;
  return text === prompt ? { type: "system", content: prompt } : undefined;
}

/** The prompt of any model call but an agent's own. */
export async function identifyPrompt(computation: Computation, given: readonly unknown[]): Promise<Prompt> {
  const sent = given.map(toMessage);
  return { nodes: await deriveIn(computation, sent, { mark: false }), messages: sent.map(withoutMark) };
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

/** The prompts of one run's model node. Each is much like the one before, so the work on it is kept. */
export class AgentPrompt {
  readonly #flow: Flow;
  readonly #agent: AgentOptions | undefined;
  /** No middleware can rewrite it. */
  readonly #onlyGrows: boolean;
  readonly #sightings: Sightings = [];
  readonly #distinct = new Distinct();
  #systemPrompt: Promise<string> | undefined;
  #fields: unknown[] = [];
  /** The messages whose content is a list of blocks, which can be edited in place. */
  #withBlocks: Message[] = [];
  #sent: Prompt = { nodes: [], messages: [] };

  constructor(flow: Flow, agent: AgentOptions | undefined) {
    this.#flow = flow;
    this.#agent = agent;
    this.#onlyGrows = agent !== undefined && !agent.middleware?.some(({ wrapModelCall }) => wrapModelCall);
  }

  /** What an answer to `nodes` is computed from. `read` is what the model node has read by itself. */
  inputsWith(nodes: readonly string[], read: readonly string[]): string[] {
    const { entry, stateInputs, surroundings } = this.#flow;
    return this.#distinct.of(entry.concat(nodes, stateInputs, surroundings, read));
  }

  /**
   * Of a prompt that only grows, only the new messages are identified. Of the old ones, content is compared in full
   * and other fields by identity. A deeper edit can only be a tool body's, whose result carries that body's
   * ancestry, or that of a middleware node, after which the whole state is compared anyway.
   */
  async identify(computation: Computation, given: readonly unknown[]): Promise<Prompt> {
    if (!this.#onlyGrows) return this.#identifyAll(computation, given.map(toMessage));
    if (!this.#isPrefixOf(given)) {
      this.#fields = [];
      this.#withBlocks = [];
      this.#sent = { nodes: [], messages: [] };
    }
    const sent = this.#sent;
    const added = given.slice(sent.messages.length).map(toMessage);
    const { nodes, messages } = await this.#identifyAll(computation, added);
    for (const [index, message] of added.entries()) {
      const isStatic = sent.messages.length === 0 && message.type === "system";
      if (typeof message.content !== "string" && !isStatic) this.#withBlocks.push(message);
      noteFields(this.#fields, message);
      sent.messages.push(messages[index] as Message);
      sent.nodes.push(nodes[index] as string);
    }
    return { nodes: sent.nodes.slice(), messages: sent.messages.slice() };
  }

  #isPrefixOf(given: readonly unknown[]): boolean {
    for (let index = 0; index < this.#sent.messages.length; index++)
      if (!isAsNoted(given[index] as Message, this.#fields, index * FIELDS)) return false;
    const recorder = recorderOf(this.#flow.session);
    return this.#withBlocks.every((message) => recorder.nodeOf(message) !== undefined);
  }

  async #identifyAll(computation: Computation, sent: readonly Message[]): Promise<Prompt> {
    const flow = this.#flow;
    const { session } = flow;
    const recorder = recorderOf(session);
    const nodes = recorder.recognize(sent, this.#sightings);
    const messages = sent.map((message, index) => recorder.withoutMark(message, this.#sightings[index]));
    const prompt = nodes[0] === undefined && staticPrompt(this.#agent?.systemPrompt, sent[0]);
    if (prompt)
      nodes[0] = await (this.#systemPrompt ??= session.add(
        "forebear:system",
        messageContent(prompt),
        flow.entry,
      ));
    if (nodes.includes(undefined)) {
      const unknown = [...nodes.keys()].filter((index) => nodes[index] === undefined);
      const rewritten = unknown.map((index) => sent[index] as Message);
      const derived = await deriveIn(computation, rewritten, { mark: false, reuse: flow.rewrites });
      if (rewritten.some(({ type }) => type !== "system")) flow.mayBeEdited = true;
      unknown.forEach((index, position) => (nodes[index] = derived[position]));
      // Input lists share their prefixes, so a system prompt that may change at every step goes last.
      if (unknown[0] === 0 && rewritten[0]?.type === "system") nodes.push(nodes.shift());
    }
    return { nodes: nodes as string[], messages };
  }
}
