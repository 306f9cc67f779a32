import { isPlainObject } from "../../lib/json.js";
import { type Json, stringify } from "../../policy/functors/json-text.js";
import type { Place } from "../input/input-error.js";
import { textAt } from "./message.js";

export interface SkippedKind extends Place {
  /** What one of them is, such as `a record of the type "summary"`. */
  what: string;
  count: number;
}

const MAX_KINDS = 20;

export function describeRecord(value: unknown): string {
  if (!isPlainObject(value)) return `a value such as ${stringify(value as Json).slice(0, 40)}`;
  const type = textAt(value, "type");
  if (type !== undefined) return `a record of the type ${JSON.stringify(type.slice(0, 40))}`;
  return `an object with the keys ${Object.keys(value).slice(0, 8).join(", ") || "(none)"}`;
}

/** Counts what a log holds and replay cannot use, with the place of the first of each kind. */
export class Skipped {
  readonly #kinds = new Map<string, SkippedKind>();
  count = 0;

  get kinds(): SkippedKind[] {
    return [...this.#kinds.values()].sort((first, second) => second.count - first.count);
  }

  add(description: string, { file, line }: Place): void {
    const what =
      this.#kinds.has(description) || this.#kinds.size < MAX_KINDS ? description : "something else";
    const kind = this.#kinds.get(what) ?? { what, count: 0, file, line };
    this.#kinds.set(what, kind);
    kind.count++;
    this.count++;
  }

  addUnknown(value: unknown, place: Place): void {
    this.add(describeRecord(value), place);
  }
}
