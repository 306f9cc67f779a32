import { readFileSync } from "node:fs";
import { EngineError } from "../../errors.js";

/** A certificate or key in PEM form, or the path of a file that holds one. */
export type Pem = string | URL | Uint8Array;

/** `what` names the option for an error message. */
export function readPem(pem: Pem, what: string): Buffer {
  const inline = pem instanceof Uint8Array || (typeof pem === "string" && pem.includes("-----BEGIN"));
  let bytes: Buffer;
  try {
    bytes = inline ? Buffer.from(pem as Uint8Array) : readFileSync(pem as string | URL);
  } catch (cause) {
    throw new EngineError("invalid_options", `Cannot read ${what}: ${(cause as Error).message}`, { cause });
  }
  if (!bytes.includes("-----BEGIN"))
    throw new EngineError("invalid_options", `Cannot use ${what}: it is not PEM.`);
  return bytes;
}
