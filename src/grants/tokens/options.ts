import { createPrivateKey, createPublicKey, KeyObject } from "node:crypto";
import { InstrumentationError } from "../../errors.js";

export function invalidOption(field: string, problem: string): InstrumentationError {
  return new InstrumentationError("invalid_options", `${field} ${problem}.`);
}

export function requireText(field: string, value: unknown): string {
  if (typeof value === "string" && value !== "") return value;
  throw invalidOption(field, "must be a string that is not empty");
}

export function requireSeconds(field: string, value: number): number {
  if (Number.isFinite(value) && value >= 1) return value;
  throw invalidOption(field, "must be a finite number of at least 1");
}

/** Tokens and keys travel over HTTPS, or stay on this machine. */
export function requireSecureUrl(field: string, value: string | URL): URL {
  if (!URL.canParse(String(value))) throw invalidOption(field, "must be an absolute URL");
  const url = new URL(value);
  const isLoopback = ["localhost", "127.0.0.1", "[::1]"].includes(url.hostname);
  if (url.protocol === "https:" || (url.protocol === "http:" && isLoopback)) return url;
  throw invalidOption(field, "must use https, or http on loopback");
}

export function scopesOf(scope: unknown): string[] {
  return [scope]
    .flat()
    .flatMap((names) => (typeof names === "string" ? names.split(" ").filter(Boolean) : []));
}

/** A string is PEM. `expected` says in words what `field` takes. */
export function requireKey(
  field: string,
  given: KeyObject | CryptoKey | string,
  type: "private" | "public",
  expected: string,
): KeyObject {
  const refusal = invalidOption(field, `must be ${expected}`);
  const fromPem = type === "private" ? createPrivateKey : createPublicKey;
  let key: KeyObject;
  try {
    key =
      typeof given === "string" ? fromPem(given) : given instanceof KeyObject ? given : KeyObject.from(given);
  } catch (cause) {
    throw Object.assign(refusal, { cause });
  }
  if (key.type !== type) throw refusal;
  return key;
}
