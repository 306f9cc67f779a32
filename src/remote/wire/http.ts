import type { HttpHeader } from "../generated/sasy/reference_monitor_pb.js";

/** Header text is one byte per character, as in `fetch`. */
export function toHeaders(headers: Iterable<[string, string]>): { key: Buffer; value: Buffer }[] {
  return Array.from(headers, ([key, value]) => ({
    key: Buffer.from(key, "latin1"),
    value: Buffer.from(value, "latin1"),
  }));
}

export function fromHeaders(headers: readonly HttpHeader[] = []): [string, string][] {
  const text = (bytes: Uint8Array = new Uint8Array()): string => Buffer.from(bytes).toString("latin1");
  return headers.map(({ key, value }) => [text(key), text(value)]);
}
