import type { CallbackManagerForLLMRun } from "@langchain/core/callbacks/manager";
import {
  BaseChatModel,
  type BaseChatModelCallOptions,
  type BaseChatModelParams,
  type BindToolsInput,
} from "@langchain/core/language_models/chat_models";
import { AIMessage, AIMessageChunk, type BaseMessage, convertToChunk } from "@langchain/core/messages";
import { ChatGenerationChunk, type ChatResult } from "@langchain/core/outputs";
import type { Runnable } from "@langchain/core/runnables";
import { copyMessage, type Message } from "./langchain/codec/messages.js";

/**
 * A tool call that a `ScriptedModel` asks for. The tool need not exist.
 *
 * @example
 * const refund: ScriptedCall = { name: "refund", args: { amount: 80 } };
 */
export interface ScriptedCall {
  name: string;
  args?: Record<string, unknown>;
  /** Default: `call_<turn>_<position>`. */
  id?: string;
}

/**
 * An answer in text, one tool call, several at once, or a whole message.
 *
 * @example
 * const inParallel: ScriptedReply = [{ name: "read_inbox" }, { name: "read_calendar" }];
 */
export type ScriptedReply = string | ScriptedCall | ScriptedCall[] | AIMessage;

/**
 * What a step is told beside the messages.
 *
 * @example
 * const model = new ScriptedModel((_messages, { turn }: ScriptContext) => (turn < 3 ? { name: "search" } : "Done."));
 */
export interface ScriptContext {
  /** The tools that the model is shown. */
  tools: BindToolsInput[];
  /** How many answers the conversation already has. */
  turn: number;
}

/**
 * A step that works out its reply from what the model is sent.
 *
 * @example
 * const listTools: ScriptFunction = (_messages, { tools }) => `I have ${tools.length} tools.`;
 */
export type ScriptFunction = (
  messages: BaseMessage[],
  context: ScriptContext,
) => ScriptedReply | Promise<ScriptedReply>;

/**
 * One answer of a `ScriptedModel`, fixed or computed.
 *
 * @example
 * const script: ScriptStep[] = [{ name: "read_inbox" }, (messages) => `I read: ${messages.at(-1)?.text}`];
 */
export type ScriptStep = ScriptedReply | ScriptFunction;

interface ScriptedCallOptions extends BaseChatModelCallOptions {
  tools?: BindToolsInput[];
}

const PIECE = /[\s\S]{1,16}/gu;

function toMessage(reply: ScriptedReply, turn: number): AIMessage {
  if (typeof reply === "string") return new AIMessage(reply);
  if (AIMessage.isInstance(reply)) return reply;
  const calls = [reply].flat().map(({ name, args = {}, id }, position) => ({
    type: "tool_call" as const,
    id: id ?? `call_${turn}_${position}`,
    name,
    args: structuredClone(args),
  }));
  return new AIMessage({ content: "", tool_calls: calls });
}

function* toChunks({
  id,
  content,
  tool_calls: calls = [],
  response_metadata,
  additional_kwargs,
  usage_metadata,
}: AIMessage): Generator<AIMessageChunk> {
  for (const piece of typeof content === "string" ? (content.match(PIECE) ?? []) : [content]) {
    yield new AIMessageChunk({ id, content: piece });
  }
  for (const [index, call] of calls.entries()) {
    for (const [position, args] of (JSON.stringify(call.args).match(PIECE) ?? []).entries()) {
      const head = position === 0 && { id: call.id, name: call.name };
      yield new AIMessageChunk({
        id,
        content: "",
        tool_call_chunks: [{ type: "tool_call_chunk", index, args, ...head }],
      });
    }
  }
  yield new AIMessageChunk({ id, content: "", response_metadata, additional_kwargs, usage_metadata });
}

/**
 * A chat model that follows a script, and streams it when asked to. It keeps no state: a conversation that has
 * n answers gets step n, so one model serves concurrent runs, resumes and later turns.
 *
 * @example
 * const model = new ScriptedModel([{ name: "read_inbox" }, (messages) => `I read: ${messages.at(-1)?.text}`]);
 */
export class ScriptedModel extends BaseChatModel<ScriptedCallOptions> {
  readonly #script: readonly ScriptStep[] | ScriptFunction;

  /** `script` is a list of steps, or one function that gives every step. */
  constructor(script: readonly ScriptStep[] | ScriptFunction, fields: BaseChatModelParams = {}) {
    super(fields);
    this.#script = script;
  }

  _llmType(): string {
    return "scripted";
  }

  override bindTools(tools: BindToolsInput[], options?: Partial<ScriptedCallOptions>): Runnable {
    return this.withConfig({ ...options, tools });
  }

  /** The script answers with a call of the one tool that it is shown, whose arguments are the output. */
  override withStructuredOutput = ((...args: Parameters<BaseChatModel["withStructuredOutput"]>) => {
    // The inherited method accepts an answer only as a chunk.
    const bindTools = (tools: BindToolsInput[]): Runnable => this.bindTools(tools).pipe(convertToChunk);
    return super.withStructuredOutput.apply({ bindTools }, args);
  }) as BaseChatModel["withStructuredOutput"];

  async #reply(messages: BaseMessage[], tools: BindToolsInput[] = []): Promise<AIMessage> {
    const turn = messages.reduce((count, message) => count + Number(message.type === "ai"), 0);
    const step = typeof this.#script === "function" ? this.#script : this.#script[turn];
    if (step === undefined)
      throw new Error(`The script has no step ${turn}: it ended before the conversation did.`);
    // LangChain gives the message that a model returns an id and a name, and Forebear a mark.
    if (AIMessage.isInstance(step)) return copyMessage(step as unknown as Message) as unknown as AIMessage;
    return toMessage(typeof step === "function" ? await step(messages, { tools, turn }) : step, turn);
  }

  async _generate(messages: BaseMessage[], options: this["ParsedCallOptions"]): Promise<ChatResult> {
    const message = await this.#reply(messages, options.tools);
    return { generations: [{ text: typeof message.content === "string" ? message.content : "", message }] };
  }

  override async *_streamResponseChunks(
    messages: BaseMessage[],
    options: this["ParsedCallOptions"],
    runManager?: CallbackManagerForLLMRun,
  ): AsyncGenerator<ChatGenerationChunk> {
    for (const message of toChunks(await this.#reply(messages, options.tools))) {
      const text = typeof message.content === "string" ? message.content : "";
      const chunk = new ChatGenerationChunk({ text, message });
      yield chunk;
      await runManager?.handleLLMNewToken(text, undefined, undefined, undefined, undefined, { chunk });
    }
  }
}
