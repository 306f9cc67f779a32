import { GrantError } from "../errors.js";

/** A model may read this message as a tool's error, so `problem` names fields and never a constraint's values. */
export function invalidGrant(field: string, problem: string): GrantError {
  return new GrantError("invalid_grant", `Invalid grant: ${field} ${problem}.`, { field });
}

export function rejectUnknownFields(value: object, known: readonly string[], prefix = ""): void {
  const unknown = Object.keys(value).find((key) => !known.includes(key));
  if (unknown !== undefined) throw invalidGrant(prefix + unknown, `is not one of ${known.join(", ")}`);
}
