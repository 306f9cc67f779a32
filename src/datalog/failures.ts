import { PolicyError } from "../errors.js";
import { errorOf, type Source } from "./source.js";
import { Failure } from "./values.js";

/** The `PolicyError` for whatever stopped a compilation or an evaluation. A defect of ours passes through. */
export function toPolicyError(error: unknown, source: Source): unknown {
  if (error instanceof RangeError) {
    return new PolicyError(
      "limit",
      `The program is nested too deeply or its values too large: ${error.message}.`,
      { cause: error },
    );
  }
  if (!(error instanceof Failure)) return error;
  const { code, message, at, cause } = error;
  const options = cause === undefined ? undefined : { cause };
  return at < 0
    ? new PolicyError(code, message, options)
    : errorOf([source.diagnostic("error", code, message, at)], options);
}
