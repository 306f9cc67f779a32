import { createHash } from "node:crypto";
import type { Place } from "../input/input-error.js";
import { decoded, type Message, textAt, unnumbered } from "./message.js";
import { attempt, readMessages, withToolRole } from "./messages.js";
import { contentOf } from "./parts.js";
import { answerIn, listIn, promptIn, readPayload, systemPromptIn } from "./payloads.js";
import { Skipped } from "./skipped.js";
import { type RawSpan, timeOf } from "./span.js";

/** A span with its payloads read. */
export interface Span extends Omit<RawSpan, "id" | "trace" | "start" | "inputs" | "outputs"> {
  id: string;
  place: Place;
  start: number;
  /** Of a model, its prompt. Of the span that a trace starts with, the messages that the app passed in. */
  input: Message[] | undefined;
  output: Message[] | undefined;
  /** The model gave an answer in no known form. */
  outputLost?: boolean;
  /** The ids by which OpenAI's Responses go on from an earlier answer without repeating it. */
  response?: string | undefined;
  previousResponse?: string | undefined;
}

export interface Trace {
  id: string;
  /** In the order in which they started. */
  spans: Span[];
}

const isGiven = (payload: unknown): boolean => payload !== undefined && payload !== null;

/** Prefers a payload that is structured: a tracer may give only the text of what another attribute has whole. */
function firstList(
  payloads: unknown[],
  find: (payload: unknown) => unknown[] | undefined,
): { list: unknown[]; payload: unknown } | undefined {
  const values = payloads.filter(isGiven).map(decoded);
  // JSON that was cut short is no text of the user's or the model's.
  const texts = values.filter((value) => typeof value === "string" && !/^\s*[[{]/.test(value));
  for (const payload of [...values.filter((value) => typeof value !== "string"), ...texts]) {
    const list = find(payload);
    if (list) return { list, payload };
  }
  return undefined;
}

function toolOutput(payload: unknown): Message {
  const [message] = attempt(() => readMessages(withToolRole(decoded(payload)))) ?? [];
  return message?.role === "agent" ? message : { role: "agent", ...contentOf(payload), calls: [] };
}

/** Gathers spans, which logs hold in any order and over several files. */
export class Traces {
  readonly #traces = new Map<string, Map<string, Span>>();
  /** Each prompt repeats the one before, so equal messages are kept once. */
  readonly #messages = new Map<string, Message>();
  readonly #skipped: Skipped;
  #count = 0;

  constructor(skipped: Skipped) {
    this.#skipped = skipped;
  }

  add({ inputs, outputs, trace, start, ...raw }: RawSpan, place: Place): void {
    const id = raw.id ?? String(++this.#count);
    const span: Span = {
      ...raw,
      id,
      place,
      start: timeOf(start) ?? Number.NaN,
      args: raw.kind === "tool" ? decoded(raw.args) : undefined,
      metadata: raw.parent === undefined ? raw.metadata : undefined,
      ...this.#readPayloads(raw, inputs, outputs, place),
    };
    const spans = this.#traces.get(trace ?? id) ?? new Map<string, Span>();
    this.#traces.set(trace ?? id, spans);
    // One span may come twice: as it starts and as it ends, or as a span and as log records.
    const known = Object.entries(spans.get(id) ?? {}).filter(([, value]) => value && value !== "other");
    spans.set(id, { ...span, ...Object.fromEntries(known) });
  }

  /** The earliest first. Where a log has no times, its own order holds. */
  finish(): Trace[] {
    const byStart = (first?: Span, second?: Span): number =>
      Number(first?.start) - Number(second?.start) || 0;
    return [...this.#traces]
      .map(([id, spans]) => ({ id, spans: [...spans.values()].sort(byStart) }))
      .sort((first, second) => byStart(first.spans[0], second.spans[0]));
  }

  #readPayloads(
    { kind, parent }: Pick<RawSpan, "kind" | "parent">,
    inputs: unknown[],
    outputs: unknown[],
    place: Place,
  ): Pick<Span, "input" | "output" | "outputLost" | "response" | "previousResponse"> {
    if (kind === "tool") {
      const payload = outputs.find(isGiven);
      return { input: undefined, output: payload === undefined ? undefined : [toolOutput(payload)] };
    }
    if (kind === "other") {
      // These are the app's own values, and need not be messages.
      const read = (payloads: unknown[]): Message[] | undefined => {
        const list = parent === undefined && firstList(payloads, listIn)?.list;
        return list ? attempt(() => this.#share(readPayload(list, place, new Skipped()))) : undefined;
      };
      return { input: read(inputs), output: read(outputs) };
    }
    const [prompt, answer] = [firstList(inputs, promptIn), firstList(outputs, answerIn)];
    const read = (list: unknown[]): Message[] => readPayload(list, place, this.#skipped);
    const system = systemPromptIn(prompt?.payload).map(unnumbered);
    return {
      input: prompt && this.#share([...system, ...read(prompt.list)]),
      output: answer && this.#share(read(answer.list)),
      outputLost: !answer && outputs.some(isGiven),
      response: textAt(answer?.payload, "id"),
      previousResponse: textAt(prompt?.payload, "previous_response_id"),
    };
  }

  #share(messages: Message[]): Message[] {
    return messages.map((message) => {
      const key = createHash("sha256").update(JSON.stringify(message)).digest("base64");
      if (!this.#messages.has(key)) this.#messages.set(key, message);
      return this.#messages.get(key) as Message;
    });
  }
}
