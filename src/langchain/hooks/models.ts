import { Computation } from "../../provenance/computation.js";
import { isObject } from "../../lib/option-rules.js";
import { isObserving, refuse, tolerate } from "../../session/observe.js";
import { assertLive, currentScope, inScope, isLive, type Scope } from "../../session/scope.js";
import { recordUnattributed } from "../../provenance/sources.js";
import { withFields } from "../../lib/with-fields.js";
import type { Mark } from "../../provenance/codec.js";
import { recorderOf } from "../codec/codec.js";
import { messageContent } from "../codec/content.js";
import { hasMark, withoutMark } from "../codec/mark.js";
import { ambientOf, scopeOf } from "./ambient.js";
import { asideEvents, noteAside, saidIn, streamAside } from "./asides.js";
import { hiddenInputOf } from "../providers/hidden-input.js";
import { hookModelEvents, noteUnfinished, settleUnfinished, watchAnswer } from "./model-answers.js";
import { copyMessage, ensureId, type Message, toMessage } from "../codec/messages.js";
import { readDefinitions } from "../tool-pins.js";
import { patch } from "./patch.js";
import { identifyPrompt } from "./prompt.js";
import type { CallOptions, ChatModel } from "./shapes.js";
import type { Task } from "../pauses/task.js";

/** A model call that is ready: what the model is handed, and the scope that its own code runs in. */
interface Prepared {
  messages: Message[];
  scope: Scope;
  /** Undefined if the call is not recorded. */
  call?: Computation;
}

/** A model at work. Its prompt can be long, so that is kept as a list and never copied into a set. */
class ModelCall extends Computation {
  readonly #prompt: string[];

  constructor(parent: Computation, prompt: string[]) {
    super(parent.session, [], { parent });
    this.#prompt = prompt;
  }

  override inputs(): string[] {
    const gained = super.inputs();
    return gained.length === 0 ? this.#prompt : [...new Set([...this.#prompt, ...gained])];
  }
}

/** The agent's model node, if that is the code that is calling a model. */
function modelNodeOf(scope: Scope): Task | undefined {
  const { task } = ambientOf(scope);
  return task?.modelName !== undefined && scope.computation === task.computation ? task : undefined;
}

/**
 * Whether the call is background work, such as a callback's, whose answer can reach no run any more. An agent's
 * own model call is never that: a sub-agent that has outlived its tool body is stopped here.
 */
function isLeftOver(scope: Scope): boolean {
  if (!modelNodeOf(scope) && !isLive(scope)) return true;
  assertLive(scope);
  return false;
}

/** Undefined if the call is not recorded. */
async function recordPrompt(
  scope: Scope,
  model: ChatModel,
  messages: readonly unknown[],
  options: CallOptions,
): Promise<Prepared | undefined> {
  const ambient = ambientOf(scope);
  const { run } = ambient;
  const { computation, session } = scope;
  if (!run || !computation || isLeftOver(scope)) return undefined;
  const modelNode = modelNodeOf(scope);
  const granted = scope.authority !== undefined;
  const request = { model, messages, options, agent: modelNode && run.agent, granted };
  const { sources, refusal } = hiddenInputOf(request);
  if (refusal) refuse(scope, refusal);
  for (const source of sources)
    computation.consume(await recordUnattributed(session, `provider tool:${source}`));
  if (session.policy.toolPins) await readDefinitions(computation, session.policy.toolPins, request);
  hookModelEvents(model);
  if (ambient.inModel) return undefined;

  const before = computation.inputs();
  const { nodes, messages: unmarked } = await (modelNode
    ? run.prompt.identify(computation, messages)
    : identifyPrompt(computation, messages));
  // An agent's model reads exactly what it is sent. Other code may have put anything that it read in the prompt.
  const seeds = new Set(modelNode?.seeds);
  const read = before.filter((node) => !seeds.has(node));
  const inputs = modelNode ? run.prompt.inputsWith(nodes, read) : [...new Set(nodes.concat(read))];
  const call = new ModelCall(computation, inputs);
  return {
    messages: unmarked,
    call,
    scope: scopeOf(scope, call, withFields(ambient, { inModel: true })),
  };
}

async function prepare(
  scope: Scope,
  model: ChatModel,
  messages: readonly unknown[],
  options: CallOptions = {},
): Promise<Prepared> {
  const recorded = await tolerate(scope, () => recordPrompt(scope, model, messages, options));
  return recorded ?? { messages: messages.map((message) => withoutMark(toMessage(message))), scope };
}

/** Answers that are already some run's. A cache or a scripted model hands one object to many. */
const taken = new WeakSet<Message>();

async function recordAnswer(
  scope: Scope,
  call: Computation,
  given: Message,
  info?: Record<string, unknown>,
): Promise<Message> {
  const { session, computation } = scope;
  ensureId(given);
  const answer = taken.has(given) || hasMark(given) ? copyMessage(given) : given;
  taken.add(answer);
  settleUnfinished(scope, answer, info);
  const recorder = recorderOf(session);
  const inputs = call.inputs();
  // The agent's node is about to name the answer. Recording it under that name saves recording it twice.
  const { name } = answer;
  const finalName = modelNodeOf(scope)?.modelName || name;
  const [mark] = await recorder.describe([
    { content: messageContent(withFields(answer, { name: finalName })), standing: {}, inputs },
  ]);
  answer.name = finalName;
  recorder.mark(answer, mark as Mark);
  answer.name = name;
  computation?.consume((mark as Mark).node, inputs);
  return answer;
}

type Result = Awaited<ReturnType<ChatModel["generate"]>>;

/** `result` has the answers to each of `calls`. */
async function recordAnswers(scope: Scope, calls: readonly Prepared[], result: Result): Promise<void> {
  if (isLeftOver(scope)) return;
  for (const [index, generations] of result.generations.entries()) {
    const call = (calls[index]?.call ?? calls[0]?.call) as Computation;
    for (const [position, generation] of generations.entries()) {
      if (!generation.message) continue;
      const message = await recordAnswer(scope, call, generation.message, generation.generationInfo);
      if (message !== generation.message)
        result.generations[index] = generations.with(position, { ...generation, message });
    }
  }
}

type Chunk = Message & { concat(other: Message): Chunk };

function promptOf(input: unknown): Message[] {
  if (isObject(input) && typeof input.toChatMessages === "function") return input.toChatMessages();
  return (Array.isArray(input) ? input : [input]).map(toMessage);
}

/** Streams a model's answer to code that will assemble it by itself, and so has read all that the model did. */
async function* streamAnswer<Piece>(
  scope: Scope,
  prepared: Promise<Prepared>,
  start: (messages: Message[]) => AsyncGenerator<Piece>,
): AsyncGenerator<Piece> {
  const { messages, call, scope: inner } = await prepared;
  const chunks = start(messages);
  if (call) scope.computation?.consumeAll(call.inputs());
  try {
    for (;;) {
      const step = await inScope(inner, () => chunks.next());
      if (step.done) return;
      yield step.value;
    }
  } finally {
    await chunks.return(undefined);
    if (call) scope.computation?.consumeAll(call.inputs());
  }
}

export function hookModels(prototype: ChatModel): void {
  patch(
    prototype,
    "generate",
    (original) =>
      async function (this: ChatModel, prompts, options, callbacks) {
        const scope = currentScope();
        if (!scope) return original.call(this, prompts, options, callbacks);
        const calls: Prepared[] = [];
        for (const prompt of prompts) calls.push(await prepare(scope, this, prompt, options));
        // Several prompts go out together, so their requests are checked with the inputs of all.
        const [first, ...others] = calls;
        for (const { call } of others) first?.call?.consumeAll(call?.inputs() ?? []);
        const unmarked = calls.map(({ messages }) => messages);
        let result: Result;
        try {
          result = await inScope(first?.scope ?? scope, () =>
            original.call(this, unmarked, options, callbacks),
          );
        } catch (error) {
          // An error can quote the prompt.
          if (first?.call) scope.computation?.consumeAll(first.call.inputs());
          if (!isObserving(scope)) scope.latch?.check();
          throw error;
        }
        // A model that wraps another may pass on nothing of its answer but the text.
        const watch = watchAnswer(
          first?.scope ?? scope,
          others.map(({ call }) => call),
        );
        for (const { message, generationInfo } of result.generations.flat())
          await watch(message, generationInfo);
        if (first?.call) await tolerate(scope, () => recordAnswers(scope, calls, result));
        for (const [index, generations] of scope.computation ? [] : result.generations.entries())
          for (const { message } of generations)
            if (message) await noteAside(scope, prompts[index] ?? [], saidIn(message));
        return result;
      },
  );

  patch(
    prototype,
    "_streamIterator",
    (original) =>
      function (this: ChatModel, input, options) {
        const scope = currentScope();
        if (!scope) return original.call(this, input, options);
        let answer: Chunk | undefined;
        const stream = async function* (model: ChatModel): AsyncGenerator<Message> {
          const prepared = prepare(scope, model, promptOf(input), options);
          const watch = watchAnswer(scope);
          for await (const chunk of streamAnswer(scope, prepared, (messages) =>
            original.call(model, messages, options),
          )) {
            // Text before the first call cannot make a call unfinished, and joining it would be slow.
            if (answer || chunk.tool_call_chunks?.length || !scope.computation)
              answer = answer?.concat(chunk) ?? (chunk as Chunk);
            await watch(chunk);
            yield chunk;
          }
          if (answer) noteUnfinished(scope, answer);
        };
        if (scope.computation) return stream(this);
        return streamAside(scope, promptOf(input), stream(this), () => (answer ? saidIn(answer) : ""));
      },
  );

  if (!("_streamChatModelEvents" in prototype)) return;
  patch(
    prototype,
    "streamEvents",
    (original) =>
      function (this: ChatModel, input, options, ...rest) {
        const scope = currentScope();
        // The numbered versions are Runnable's, and end in `_streamIterator`.
        if (!scope || options?.version === "v1" || options?.version === "v2")
          return original.call(this, input, options, ...rest);
        const events: ChatModel["_streamChatModelEvents"] = (messages, callOptions) => {
          const stream = streamAnswer(scope, prepare(scope, this, messages, options), (unmarked) =>
            this._streamChatModelEvents(unmarked, callOptions),
          );
          return scope.computation ? stream : asideEvents(scope, messages, stream);
        };
        const view = new Proxy(this, {
          get: (model, name) => (name === "_streamChatModelEvents" ? events : Reflect.get(model, name)),
        });
        return original.call(view, input, options, ...rest);
      },
  );
}
