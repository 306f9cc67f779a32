import { EngineError } from "../../errors.js";

export function invalidOption(message: string, cause?: unknown): EngineError {
  return new EngineError("invalid_options", message, { cause });
}

/** A misspelt name would leave a safeguard off without a word. */
export function requireKnownKeys(what: string, value: unknown, known: readonly string[]): void {
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw invalidOption(`${what} must be an object with the keys ${known.join(", ")}.`);
  }
  const unknown = Object.keys(value).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  throw invalidOption(
    `${what} has the unknown key ${JSON.stringify(unknown)}. The keys are ${known.join(", ")}.`,
  );
}

export function requireNames(what: string, value: unknown): void {
  if (value === undefined || (Array.isArray(value) && value.every((name) => typeof name === "string")))
    return;
  throw invalidOption(`${what} must be a list of strings.`);
}
