/** Makes conversations of traces: those of one thread are one conversation, with its sub-agents. */

import { isPlainObject } from "../../lib/json.js";
import { type Conversation, type Message, type RequestedCall, readCall } from "./message.js";
import type { Skipped } from "./skipped.js";
import type { Span, Trace } from "./traces.js";
import { Weave, type WovenCall } from "./weave.js";

const hasContent = ({ kind, input, output }: Span): boolean =>
  kind === "model" && (input ?? output) !== undefined;

/** The spans around each span, the nearest first. */
function* outerSpans(span: Span, byId: Map<string, Span>): Generator<Span> {
  let outer = byId.get(span.parent ?? "");
  // The count ends a cycle.
  for (let left = byId.size; outer && left > 0; left--, outer = byId.get(outer.parent ?? "")) yield outer;
}

/** An export of only the top of each trace still has the messages that the run ended with. */
function modelCalls({ spans }: Trace, byId: Map<string, Span>): Set<Span> {
  const calls = new Set(spans.filter(hasContent));
  // Two tracers may each record one call, one inside the other.
  for (const call of calls) for (const outer of outerSpans(call, byId)) calls.delete(outer);
  const top = calls.size === 0 && spans.find(({ kind, output }) => kind === "other" && output?.length);
  if (!top) return calls;
  const { input = [], output = [] } = top;
  const hasHistory = output.some(({ role }) => role === "user");
  Object.assign(top, {
    kind: "model",
    input: hasHistory ? output : [...input, ...output],
    output: undefined,
  });
  return calls.add(top);
}

/** A user's message comes into a run at its start, or after an answer. Any other was written by the app. */
function wasTyped(prompt: Message[], index: number, isFirst: boolean, passedIn: Message[]): boolean {
  const typed = passedIn.filter(({ role }) => role === "user");
  if (typed.some(({ text }) => text === prompt[index]?.text)) return true;
  const isHistory = isFirst && index < prompt.findLastIndex(({ role }) => role === "llm");
  if (isHistory || typed.length > 0) return isHistory;
  const before = prompt.slice(0, index).findLast(({ role, source }) => role !== "user" && !source);
  return isFirst || (before?.role === "llm" && before.calls.length === 0);
}

/**
 * The call that a tool's span stands for, if none of the calls that were `asked` for can be it: the app's own code
 * ran the tool, or the tracer leaves calls out of its messages.
 */
function unaskedCall(
  { name: label, output, callId, args }: Span,
  asked: RequestedCall[],
): RequestedCall | undefined {
  // Some tracers name the span after the tool's class.
  const name = output?.[0]?.name ?? label?.replace(/^(execute_tool )?(Dynamic\w*Tool$)?/, "");
  const id = callId ?? output?.[0]?.callId;
  const wasAsked = asked.some((call) => (id && call.id ? call.id === id : call.name === name));
  return name && !wasAsked && isPlainObject(args) ? readCall({ id, name, args }) : undefined;
}

class Thread {
  readonly conversation: Conversation;
  readonly #top: Weave;
  /** What each of OpenAI's Responses had in view, by its id. */
  readonly #responses = new Map<string | undefined, number[]>();
  readonly #skipped: Skipped;

  constructor(id: string, { place, name, metadata }: Span, skipped: Skipped) {
    this.conversation = {
      id,
      file: place.file,
      line: place.line ?? 1,
      messages: [],
      fields: { id, name, metadata },
    };
    this.#top = new Weave(this.conversation.messages);
    this.#skipped = skipped;
  }

  add({ spans }: Trace, calls: Set<Span>, byId: Map<string, Span>): void {
    const passedIn = spans.flatMap(({ kind, input }) => (kind === "other" && input) || []);
    const runs = new Map<Span, WovenCall | undefined>();
    const inside = new Map<Span, Weave>();
    const asked = [
      ...new Set([...calls].flatMap(({ input = [], output = [] }) => [...input, ...output])),
    ].flatMap((message) => message.calls);
    let isFirst = true;
    const addRun = (tool: Span, weave: Weave): WovenCall | undefined => {
      const known = weave.addRun(tool, tool.output?.[0]);
      // Before any prompt, a call would seem to have read nothing, and pass.
      const call = known || isFirst ? undefined : unaskedCall(tool, asked);
      if (!call) return known;
      weave.addCall(call);
      asked.push(...(call.id === undefined ? [] : [call]));
      return weave.addRun({ ...tool, name: call.name }, tool.output?.[0]);
    };
    /** Enters each tool around the span, and the span itself if it is one. Returns the agent that it is part of. */
    const enter = (span: Span): Weave => {
      let weave = this.#top;
      for (const tool of [span, ...outerSpans(span, byId)].filter(({ kind }) => kind === "tool").reverse()) {
        if (!runs.has(tool)) runs.set(tool, addRun(tool, weave));
        const within = runs.get(tool);
        // With no call to go by, the sub-agent's task may repeat anything that its caller has read.
        if (within && !inside.has(tool)) inside.set(tool, new Weave(this.conversation.messages, within));
        weave = inside.get(tool) ?? weave;
      }
      return weave;
    };

    for (const span of spans) {
      if (span.kind === "tool") enter(span);
      if (span.kind === "model" && !span.input)
        this.#skipped.add("a model call whose prompt was not recorded, or was cut short", span.place);
      if (!calls.has(span)) continue;
      if (span.outputLost && !span.failed)
        this.#skipped.add("a model call whose answer cannot be read", span.place);
      const weave = enter(span);
      const isInTool = [...outerSpans(span, byId)].some(({ kind }) => kind === "tool");
      const { input = [], output = [], response, previousResponse } = span;
      const before = previousResponse === undefined ? [] : this.#responses.get(previousResponse);
      const prompt = weave.addPrompt(
        input,
        (index) => !isInTool && wasTyped(input, index, isFirst, passedIn),
        before,
      );
      const seen = weave.addAnswer(output, prompt);
      if (response?.startsWith("resp")) this.#responses.set(response, seen);
      isFirst &&= isInTool;
    }
    for (const [tool, call] of runs) {
      if (!call && !this.#top.addRun(tool, tool.output?.[0]))
        this.#skipped.add("a tool's run that no recorded message asks for", tool.place);
    }
  }
}

/** A name for each call among `messages` that another conversation is unlikely to share. */
function callNames(messages: Message[]): string[] {
  let request = "";
  return messages.flatMap(({ role, text, calls }) => {
    if (role === "user") request = text;
    return calls.map(({ id, name, arguments: args }) => JSON.stringify([request, id, name, args]));
  });
}

export function conversationsOf(traces: Trace[], skipped: Skipped): Conversation[] {
  const threads = new Map<string, Thread>();
  /** A trace that names no thread goes on from the one that made a call of its history, or the response it names. */
  const makers = new Map<string | undefined, Thread>();
  for (const trace of traces) {
    const byId = new Map(trace.spans.map((span) => [span.id, span]));
    const calls = modelCalls(trace, byId);
    const [first] = calls;
    const named = trace.spans.find(({ thread }) => thread !== undefined)?.thread;
    const { input = [], output, previousResponse } = first ?? {};
    // With no output, the input is all that the run ended with, and the run began at the last request.
    const lastRequest = input.findLastIndex(({ role }) => role === "user");
    const history = output ? input : input.slice(0, Math.max(0, lastRequest));
    const earlier = [...callNames(history), previousResponse]
      .map((name) => makers.get(name))
      .findLast(Boolean);
    let thread = named === undefined ? earlier : threads.get(named);
    if (!thread) {
      thread = new Thread(named ?? trace.id, trace.spans[0] as Span, skipped);
      threads.set(named ?? `trace ${trace.id}`, thread);
    }
    thread.add(trace, calls, byId);
    for (const { input = [], output, response } of calls) {
      const names = callNames([...input, ...(output ?? [])]);
      const made = output ? names.slice(callNames(input).length) : names;
      for (const name of response === undefined ? made : [...made, response]) makers.set(name, thread);
    }
  }
  return [...threads.values()]
    .map(({ conversation }) => conversation)
    .filter(({ messages }) => messages.length > 0);
}
