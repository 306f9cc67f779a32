/** Outside text that reaches a session's own body over time, where the app may pass it on as a user's message. */

import { isObject, isString } from "../lib/option-rules.js";
import { declareAll } from "./sources.js";
import type { SessionTrace } from "./trace.js";
import { textsIn } from "./values.js";

/** A word that follows another. Declared by itself, it would be taken from each user who types it. */
const TOKEN = /^\s+\p{L}+$/u;

/** Each call of the result starts `work` when the last has ended, well or not. */
export function oneAtATime(work: () => Promise<void>): () => Promise<void> {
  let last = Promise.resolve();
  return () => (last = last.then(work, work));
}

/** Passes `values` on, and has `declare` called whenever the app may have passed on a part, and when they end. */
export async function* whileArriving<Value>(
  session: SessionTrace,
  values: AsyncIterable<Value>,
  declare: () => Promise<void>,
): AsyncGenerator<Value> {
  const end = (): Promise<void> => declare().then(() => void session.arriving.delete(declare));
  let hasFailed = false;
  session.arriving.add(declare);
  try {
    yield* values;
  } catch (error) {
    hasFailed = true;
    throw error;
  } finally {
    // A failure to declare must not hide the stream's own. It stays in `arriving`, to be tried again.
    await (hasFailed ? Promise.allSettled([end()]) : end());
  }
}

/** Each string in `value` with its place: its key, and the `id` of the nearest object that has one. */
function* placedTexts(value: unknown): Generator<[place: string, text: string]> {
  const seen = new Set<object>();
  const pending: [id: string, key: string, value: unknown][] = [["", "", value]];
  for (const [outerId, key, next] of pending) {
    if (isString(next)) yield [`${outerId} ${key}`, next];
    else if (isObject(next) && !ArrayBuffer.isView(next) && !seen.has(next)) {
      seen.add(next);
      const id = isString(next.id) ? next.id : outerId;
      for (const entry of Object.entries(next)) pending.push([id, ...entry]);
    }
  }
}

/** Collects what one request gives. Nothing is recorded until `declare`, so `add` can serve an event listener. */
export class Arrivals {
  readonly #session: SessionTrace;
  readonly #source: string;
  /** What the request held. A text that the other side only repeats is still its writer's. */
  readonly #sent: ReadonlySet<string>;
  readonly #seen: Set<string>;
  readonly #fresh: string[] = [];
  /** The pieces at each place, and the places that have got more since the last `declare`. */
  readonly #pieces = new Map<string, string[]>();
  readonly #grown = new Set<string[]>();

  constructor(session: SessionTrace, source: string, sent: unknown) {
    this.#session = session;
    this.#source = source;
    this.#sent = new Set(textsIn(sent));
    this.#seen = new Set(this.#sent);
  }

  /** With `inPieces`, a text may be spread over many values, as a model's answer is over its tokens. */
  add(value: unknown, inPieces: boolean): void {
    for (const [place, text] of placedTexts(value)) {
      if (!inPieces || !TOKEN.test(text)) this.#note(text);
      if (!inPieces) continue;
      const pieces = this.#pieces.get(place) ?? [];
      pieces.push(text);
      this.#pieces.set(place, pieces);
      this.#grown.add(pieces);
    }
  }

  #note(text: string): void {
    if (this.#seen.has(text)) return;
    this.#seen.add(text);
    this.#fresh.push(text);
  }

  /** Resolves when all that has come so far is recorded. */
  readonly declare: () => Promise<void> = oneAtATime(async () => {
    for (const pieces of this.#grown) {
      // A field that each value repeats is no text in pieces.
      if (pieces.some((piece) => piece !== pieces[0]) && !pieces.every((piece) => this.#sent.has(piece)))
        this.#note(pieces.join(""));
    }
    this.#grown.clear();
    const texts = [...this.#fresh];
    await declareAll(this.#session, undefined, this.#source, texts);
    this.#fresh.splice(0, texts.length);
  });
}
