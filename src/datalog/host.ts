/** What a host adds to the language: functors, and relations computed from their inputs. */

export type PrimitiveType = "symbol" | "number" | "unsigned" | "float";

/** A symbol is a string. A number or unsigned is a safe integer: any other result is an evaluation error. */
export type Value = string | number;

/**
 * A symbol parameter that the implementation takes in parsed form. The evaluator calls `parse` at load for a
 * constant and otherwise remembers the result, so a message's JSON is parsed once. Share one `Parsed` object
 * among the functors that read the same format. `parse` is pure and its result is never changed. If it
 * throws, that is a load error for a constant and an evaluation error otherwise.
 */
export interface Parsed<Form = unknown> {
  parse(text: string): Form;
}

export type Parameter = PrimitiveType | Parsed;

/** Called as `@name(...)`. Pure. If it throws, the evaluation fails. */
export interface Functor {
  readonly parameters: readonly Parameter[];
  readonly result: PrimitiveType;
  /** A boolean stands for 1 or 0. */
  readonly call: (...args: never[]) => Value | boolean;
}

/** A relation whose first columns must be bound and whose other columns follow from them. Pure. */
export interface Generator {
  readonly inputs: readonly Parameter[];
  /** Empty for a test, which gives `[[]]` or `[]`. */
  readonly outputs: readonly PrimitiveType[];
  /** The output columns of each row. A repeated row counts once. */
  readonly rows: (...inputs: never[]) => readonly (readonly Value[])[];
}
