import { PolicyError } from "../errors.js";

/**
 * Limits on one evaluation or compilation. Exceeding one is a `PolicyError` with the code `limit`.
 *
 * @example
 * await loadPolicy("policy.dl", { limits: { maxRows: 100_000, timeoutMs: 200 } });
 */
export interface Limits {
  /** Rows derived. Default 1,000,000. */
  maxRows?: number;
  /** Work, in units of about one row examined. Default 100,000,000, a few seconds' worth, or none with `timeoutMs`. */
  maxSteps?: number;
  /** Elapsed time, custom functors included. Default: none, so that a busy host decides as an idle one does. */
  timeoutMs?: number;
  /** Elapsed time of compiling. Default 10,000. */
  compileMs?: number;
}

export const MAX_SOURCE_LENGTH = 4 * 1024 * 1024;
/** Of parentheses, operators, negations and aggregates. */
export const MAX_NESTING = 200;
/** Conjunctions that the `;` of one rule may multiply out to. */
export const MAX_ALTERNATIVES = 4096;
/** Arguments, heads, columns or alternatives written side by side. */
export const MAX_LIST_LENGTH = 1000;
/** Literals in one conjunction. */
export const MAX_BODY_LENGTH = 500;
/** Terms and literals in the whole program, once `;` is multiplied out. */
export const MAX_PROGRAM_SIZE = 2_000_000;
/** Characters of all the symbols and records that one evaluation builds. */
export const MAX_BUILT_TEXT = 128 * 1024 * 1024;
/** Values that one evaluation takes from texts that give more than `FEW_VALUES` each. */
export const MAX_VALUES = 500_000;
export const FEW_VALUES = 1000;
export const MAX_DIAGNOSTICS = 100;

export function resolveLimits({
  maxRows = 1_000_000,
  timeoutMs,
  maxSteps = timeoutMs === undefined ? 100_000_000 : Infinity,
  compileMs = 10_000,
}: Limits = {}): Required<Limits> {
  for (const [name, value] of Object.entries({ maxRows, maxSteps, timeoutMs, compileMs })) {
    if (value !== undefined && (typeof value !== "number" || !(value > 0)))
      throw new PolicyError("limit", `${name} must be a positive number.`);
  }
  return { maxRows, maxSteps, timeoutMs: timeoutMs ?? Infinity, compileMs };
}
