import { hash, randomBytes } from "node:crypto";
import type { SessionKey } from "../engine/ledger.js";
import { invalidOption } from "../lib/option-rules.js";
import type { Computation } from "../provenance/computation.js";
import { requireScope } from "./scope.js";

/** The arguments of each tool body that has started, as JSON text. */
export const startedBodies = new WeakMap<Computation, string>();

/** `key` is that of the call's body. It ends in a count of attempts, which must not tell them apart here. */
export function idempotencyKeyOf({ tenant, id }: SessionKey, key: string, json: string): string {
  return hash("sha256", JSON.stringify([tenant, id, key.replace(/\/\d+$/, ""), json])).slice(0, 32);
}

/**
 * In a tool body: 32 hex digits that name this call with these arguments. They are the same when the call is
 * retried, resumed from its checkpoint or run again after a crash, in any process, and differ for each call that a
 * model asks for. Equal calls that one graph node or tool body makes by itself count as retries.
 *
 * @example
 * const refund = tool(({ charge }) => payments.refund(charge, { idempotencyKey: idempotencyKey() }), fields);
 */
export function idempotencyKey(): string {
  const { session, computation } = requireScope("idempotencyKey()");
  for (let body = computation; body; body = body.parent) {
    const json = startedBodies.get(body);
    if (json !== undefined) return idempotencyKeyOf(session.key, body.key, json);
  }
  // An observed body also runs when its call could not be checked.
  if (session.observes) return randomBytes(16).toString("hex");
  throw invalidOption("idempotencyKey", "call it in the body of a tool");
}
