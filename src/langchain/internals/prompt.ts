import type { Computation } from "../../session/computation.js";
import { messageContent } from "../messages/content.js";
import { derive } from "../messages/identify.js";
import { Recorder, withoutMark } from "../messages/recorder.js";
import { type Message, toMessage } from "./message-objects.js";
import type { Run } from "./run.js";

/** What a model is sent: the distinct nodes of its messages, and those messages without their marks. */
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
  const nodes = sent.map((message) => recorder.nodeOf(message));
  const messages = sent.map((message, index) => withoutMark(message, nodes[index] !== undefined));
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
  return { nodes: [...new Set(nodes as string[])], messages };
}

/** A message's own fields when it was last sent. */
interface Sent extends Pick<Message, "id" | "name" | "content" | "status" | "tool_call_id" | "tool_calls"> {
  message: Message;
  extra: unknown;
  metadata: unknown;
}

const sentFields = (message: Message): Sent => ({
  message,
  id: message.id,
  name: message.name,
  content: message.content,
  status: message.status,
  tool_call_id: message.tool_call_id,
  tool_calls: message.tool_calls,
  extra: message.additional_kwargs,
  metadata: message.response_metadata,
});

const isAsSent = (message: Message, sent: Sent): boolean =>
  message === sent.message &&
  message.content === sent.content &&
  message.id === sent.id &&
  message.name === sent.name &&
  message.additional_kwargs === sent.extra &&
  message.response_metadata === sent.metadata &&
  (message.type === "ai"
    ? message.tool_calls === sent.tool_calls
    : message.status === sent.status && message.tool_call_id === sent.tool_call_id);

/**
 * The prompt of an agent whose model node has no middleware. It only grows from step to step, so only its new
 * messages are identified. Of the old ones, content is compared in full and other fields by identity. A deeper
 * edit can only be a tool body's, whose result carries that body's ancestry, or that of a middleware node,
 * after which the whole state is compared anyway.
 */
export class GrowingPrompt {
  readonly #sent: Sent[] = [];
  readonly #messages: Message[] = [];
  readonly #nodes: string[] = [];
  readonly #distinct = new Set<string>();

  #isPrefixOf(given: readonly unknown[], run: Run): boolean {
    for (let index = 0; index < this.#sent.length; index++) {
      const message = given[index] as Message;
      if (!isAsSent(message, this.#sent[index] as Sent)) return false;
      const isStatic = index === 0 && message.type === "system";
      if (typeof message.content !== "string" && !isStatic && run.recorder.nodeOf(message) === undefined)
        return false;
    }
    return true;
  }

  async identify(computation: Computation, given: readonly unknown[], run: Run): Promise<Prompt> {
    if (!this.#isPrefixOf(given, run)) {
      this.#sent.length = this.#messages.length = this.#nodes.length = 0;
      this.#distinct.clear();
    }
    const added = given.slice(this.#sent.length);
    const { nodes, messages } = await identifyPrompt(computation, added, run);
    for (const [index, message] of messages.entries()) {
      this.#sent.push(sentFields(toMessage(added[index])));
      this.#messages.push(message);
    }
    for (const node of nodes)
      if (!this.#distinct.has(node) && this.#distinct.add(node)) this.#nodes.push(node);
    return { nodes: this.#nodes.slice(), messages: this.#messages.slice() };
  }
}
