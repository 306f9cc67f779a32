/**
 * Makes one conversation of many prompts. Each prompt repeats earlier messages, or some of them, so every message is
 * kept once, and each answer depends on exactly the prompt that it was given.
 */

import { type Message, OpenCalls, type RequestedCall } from "./message.js";

/** A call of the conversation. */
export interface WovenCall {
  call: RequestedCall;
  /** Position of the message that asks for it. */
  request: number;
  /** Position of its answer. */
  answer?: number;
  /** What the tool's own span says that it answered. Present once that span is seen. */
  ran?: { output: Message | undefined };
}

const callKey = ({ name, arguments: args }: RequestedCall): string => JSON.stringify([name, args]);

/** Tracers drop ids and reasoning from one copy of a message and not another, so neither is compared. */
function keysOf({ role, text, calls, source }: Message): string[] {
  return calls.length > 0 ? calls.map(callKey) : [`${source ?? role} ${text}`];
}

/** One agent's part of a conversation: the top agent's, or that of a sub-agent inside one tool call. */
export class Weave {
  readonly #messages: Message[];
  /** The call that a sub-agent runs in. */
  readonly #within: WovenCall | undefined;
  /** By key, each time that it occurred: a message's position, or a call. */
  readonly #known = new Map<string, (number | WovenCall)[]>();
  readonly #calls: WovenCall[] = [];
  readonly #own: number[] = [];

  /** Adds to `messages`. */
  constructor(messages: Message[], within?: WovenCall) {
    this.#messages = messages;
    this.#within = within;
  }

  /**
   * The positions of a prompt's messages, after those `before` it. `isTyped` says of a user's message that is new
   * whether a user wrote it.
   */
  addPrompt(
    prompt: readonly Message[],
    isTyped: (index: number) => boolean,
    before: number[] = [],
  ): number[] {
    const positions = [...before];
    const open = new OpenCalls<number>();
    const woven = new Map<RequestedCall, WovenCall>();
    // Of equal messages, a prompt that was trimmed has the last ones.
    const next = new Map<string, number>();
    for (const key of prompt.flatMap(keysOf))
      next.set(key, (next.get(key) ?? this.#known.get(key)?.length ?? 0) - 1);
    const recall = (key: string): number | WovenCall | undefined => {
      const index = Math.max(0, next.get(key) as number);
      next.set(key, index + 1);
      return this.#known.get(key)?.[index];
    };

    for (const [index, message] of prompt.entries()) {
      if (message.role === "agent" && message.source === undefined) {
        const taken = open.take(message);
        const call = taken
          ? woven.get(taken.call)
          : (this.#findCall(message, ({ answer }) => answer === undefined) ??
            this.#calls.findLast(({ ran }) => ran?.output?.text === message.text));
        if (call) {
          positions.push(this.#answer(call, message));
          continue;
        }
      }
      let found = keysOf(message).map(recall);
      if (found.includes(undefined)) {
        const derived = message.role === "user" && (message.derived || !isTyped(index));
        const calls = message.calls.filter((_, at) => found[at] === undefined);
        const added = this.#add(
          { ...message, calls, derived: derived || message.derived === true },
          positions,
        );
        found = found.map((known) => known ?? added.shift());
      }
      for (const [at, known] of (found as (number | WovenCall)[]).entries()) {
        positions.push(typeof known === "number" ? known : known.request);
        if (typeof known === "number") continue;
        const call = { ...(message.calls[at] as RequestedCall) };
        open.add(call, index);
        woven.set(call, known);
      }
    }
    return [...new Set(positions)];
  }

  /** Returns the positions of the prompt and the answer. */
  addAnswer(answer: readonly Message[], prompt: number[]): number[] {
    const positions = [...prompt];
    for (const message of answer) {
      const isResult = message.role === "agent" && message.source === undefined;
      const call = isResult && this.#findCall(message, ({ answer }) => answer === undefined);
      if (call) this.#answer(call, message);
      else this.#add(message, positions);
      positions.push(this.#messages.length - 1);
    }
    if (this.#within && answer.length > 0) (this.#within.call.reads ??= []).push(this.#messages.length - 1);
    return positions;
  }

  /** Notes that a tool ran. Undefined if no message asked for it. */
  addRun(
    tool: Pick<Message, "callId" | "name" | "failed">,
    output: Message | undefined,
  ): WovenCall | undefined {
    const found = this.#findCall({ ...tool, callId: tool.callId ?? output?.callId }, ({ ran }) => !ran);
    if (!found) return undefined;
    found.ran = { output };
    found.call.failed = tool.failed === true || output?.failed === true;
    return found;
  }

  /** Adds a call that no message shows. Whoever made it may have read anything so far. */
  addCall(call: RequestedCall): void {
    this.#add({ role: "llm", text: "", calls: [call], derived: true }, []);
  }

  #findCall(
    { callId, name }: Pick<Message, "callId" | "name">,
    isFree: (call: WovenCall) => boolean,
  ): WovenCall | undefined {
    const matches = (each: WovenCall): boolean =>
      isFree(each) &&
      (callId !== undefined && each.call.id !== undefined
        ? each.call.id === callId
        : each.call.name === name);
    const request = this.#calls.findLast(matches)?.request;
    return this.#calls.find((each) => each.request === request && matches(each));
  }

  #answer(woven: WovenCall, message: Message): number {
    return (woven.answer ??= this.#push({ ...message, answers: woven.call }));
  }

  #push(message: Message): number {
    this.#own.push(this.#messages.length);
    return this.#messages.push(message) - 1;
  }

  /** What a message that a program wrote may repeat: also results that no prompt has shown yet. */
  #everything(): number[] {
    for (const call of this.#calls) if (call.ran?.output) this.#answer(call, call.ran.output);
    return [...(this.#within ? [this.#within.request] : []), ...this.#own];
  }

  /** Returns what each of its keys now stands for. */
  #add(message: Message, prompt: number[]): (number | WovenCall)[] {
    const calls = message.calls.map((call) => ({ ...call }));
    const inputs = message.derived ? this.#everything() : [...new Set(prompt)];
    const request = this.#push({ ...message, calls, inputs });
    const woven = calls.map((call) => ({ call, request }));
    this.#calls.push(...woven);
    return keysOf(message).map((key, index) => {
      const known = this.#known.get(key) ?? [];
      this.#known.set(key, known);
      known.push(woven[index] ?? request);
      return woven[index] ?? request;
    });
  }
}
