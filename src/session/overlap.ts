import type { Binding, Engine } from "../engine/engine.js";
import { InstrumentationError } from "../errors.js";

type Terms = Record<"policy" | "facts" | "principal" | "roles", string>;

const occupied = new WeakMap<Engine, Map<string, { terms: Terms; calls: number }>>();

const asSet = (items: readonly unknown[]): string =>
  [...new Set(items.map((i) => JSON.stringify(i)))].sort().join();

/**
 * Returns a function that counts one call as at work on the binding's id until its result is called. It
 * throws if another call at work there has other terms, since an engine may keep only one binding per id.
 */
export function occupancy(engine: Engine, binding: Binding): () => () => void {
  if (!binding.named) return () => () => undefined;
  const sessions = occupied.get(engine) ?? new Map<string, { terms: Terms; calls: number }>();
  occupied.set(engine, sessions);
  const key = JSON.stringify([binding.tenant ?? "default", binding.id]);
  const terms: Terms = {
    policy: binding.policy.hash,
    facts: asSet(binding.facts.map(([relation, a, b = ""]) => [relation, a, b])),
    principal: binding.principal ?? "local",
    roles: asSet(binding.roles ?? []),
  };
  return () => {
    const entry = sessions.get(key) ?? { terms, calls: 0 };
    const differing = (Object.keys(terms) as (keyof Terms)[]).find(
      (name) => terms[name] !== entry.terms[name],
    );
    if (differing) {
      throw new InstrumentationError(
        "session_conflict",
        `Session ${JSON.stringify(binding.id)} is in use by a call that differs in its ${differing}. ` +
          "Overlapping calls on one id must agree on policy, facts, principal and roles.",
      );
    }
    entry.calls++;
    sessions.set(key, entry);
    return () => {
      if (--entry.calls === 0) sessions.delete(key);
    };
  };
}
