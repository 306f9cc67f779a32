import { Unreadable } from "../../datalog/values.js";
import { textsOf } from "../node-text.js";
import type { ToolDescription } from "./descriptions.js";
import type { Message } from "./history.js";
import { APP, hasFields, type Passage, type Reading, readAnswer, readPlain, UNKNOWN } from "./passages.js";
import { costOfReading } from "./records.js";
import type { Value } from "./values.js";

/** In characters. A check that would read more treats the rest as too large, so no result can make it time out. */
const BUDGET = 8_000_000;
const KEPT = 500_000;

/** Reads the messages of one session that may hold a value, and keeps the latest readings. */
export class Reader {
  readonly #kept = new Map<Message, { reading: Reading; source: ToolDescription; size: number }>();
  #keptSize = 0;
  #budget = BUDGET;

  startCheck(): void {
    this.#budget = BUDGET;
  }

  /** The passages of `message` that have `value`. Undefined if it is too large or too tangled to tell. */
  find(value: Value, message: Message, source: ToolDescription): Reading | undefined {
    try {
      const reading = this.#read(message, source);
      const holds = ({ author, text, prose }: Passage): boolean =>
        value.isIn(prose) || (author.is === "site" && value.isLinkedFrom(author.name, text));
      return reading && { ...reading, passages: reading.passages.filter(holds) };
    } catch (error) {
      if (error instanceof Unreadable || error instanceof RangeError) return undefined;
      throw error;
    }
  }

  #read(message: Message, source: ToolDescription): Reading | undefined {
    const { node, from, sketch } = message;
    const texts = textsOf(node);
    const text = texts.at(-1) ?? "";
    const call = node.content.derivedFrom;
    const kept = this.#kept.get(message);
    const isKept = kept?.source === source;
    const cost = isKept ? text.length / 8 : call && hasFields(source) ? costOfReading(text) : text.length;
    if (!sketch || cost > this.#budget) return undefined;
    this.#budget -= cost;
    const reading = isKept
      ? kept.reading
      : call
        ? readAnswer(source, call.arguments, texts)
        : readPlain(from === "system" ? APP : UNKNOWN, text);
    this.#forget(message);
    this.#kept.set(message, { reading, source, size: text.length });
    this.#keptSize += text.length;
    for (const oldest of this.#kept.keys()) {
      if (this.#keptSize <= KEPT) break;
      this.#forget(oldest);
    }
    return reading;
  }

  #forget(message: Message): void {
    this.#keptSize -= this.#kept.get(message)?.size ?? 0;
    this.#kept.delete(message);
  }
}
