import type { PrimitiveType, Value } from "./host.js";
import { MAX_BUILT_TEXT } from "./limits.js";

/** Why an evaluation stops. It becomes a `PolicyError` on its way out. */
export class Failure extends Error {
  readonly code: "evaluation" | "limit";
  /** The place in the program, filled in by the innermost step that knows one. */
  at = -1;

  constructor(code: Failure["code"], message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** A text is too large or too deep for what a rule asks of it. Whoever wrote it may be an outsider. */
export class Unreadable extends Failure {
  /** Completes "A text ...", and repeats nothing of the text. */
  readonly problem: string;
  /** The values of the rules that were reading it, from which a host can tell whose text it is. */
  readonly context: Datum[] = [];

  constructor(problem: string, options?: ErrorOptions) {
    super("limit", `A text ${problem}.`, options);
    this.problem = problem;
  }
}

/** Unlike the other limits, this one says nothing about the text that was being read. */
export class OutOfTime extends Failure {}

export const RECORD_TAG = 0;
export const NIL_TAG = -1;

/** A record, `nil`, or a branch of an algebraic type. Compared by content. */
export class Compound {
  readonly tag: number;
  readonly fields: readonly Datum[];
  #key: string | undefined;

  constructor(tag: number, fields: readonly Datum[]) {
    this.tag = tag;
    this.fields = fields;
  }

  /** The same text for equal compounds of one type, and only for those. */
  get key(): string {
    if (this.#key !== undefined) return this.#key;
    let key = `${this.tag}(`;
    for (const field of this.fields)
      key += typeof field === "string" ? `${field.length}:${field}` : `${keyOf(field)},`;
    if (key.length > MAX_BUILT_TEXT / 8) throw new Unreadable("makes a record too large");
    this.#key = `${key})`;
    return this.#key;
  }
}

export type Datum = Value | Compound;
export type Tuple = readonly Datum[];

/** A primitive that stands for `datum` in a Map that holds one type. */
export const keyOf = (datum: Datum): Value => (typeof datum === "object" ? datum.key : datum);

export function same(a: Datum, b: Datum): boolean {
  if (a === b) return true;
  return typeof a === "object" && typeof b === "object" && a.tag === b.tag && a.key === b.key;
}

export function sameTuple(a: Tuple, b: Tuple): boolean {
  for (let column = 0; column < a.length; column++) if (!same(a[column]!, b[column]!)) return false;
  return true;
}

export function isOfType(value: unknown, type: PrimitiveType): value is Value {
  if (type === "symbol") return typeof value === "string";
  if (type === "float") return Number.isFinite(value);
  return Number.isSafeInteger(value) && (type === "number" || (value as number) >= 0);
}

/** Orders two values of one type. Symbols go by their UTF-8 bytes, as in Soufflé. */
export function compareValues(a: Value, b: Value): number {
  if (typeof a === "number") return a - (b as number);
  const other = b as string;
  let index = 0;
  while (index < a.length && a.charCodeAt(index) === other.charCodeAt(index)) index++;
  return (a.codePointAt(index) ?? -1) - (other.codePointAt(index) ?? -1);
}
