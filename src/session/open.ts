import { randomUUID } from "node:crypto";
import type { Binding, EngineSession } from "../engine/engine.js";
import { loadPolicy } from "../policy/compile.js";
import { ActiveSession, type Session } from "./active-session.js";
import { defaultEngine } from "./config.js";
import { invalidOption } from "../lib/option-rules.js";
import { checkSessionOptions, refuseClaimedIdentity, type SessionOptions } from "./options.js";
import { fallBack } from "./observe.js";
import { occupancy } from "./overlap.js";
import { keepInScope } from "./returned-stream.js";
import { currentScope, failCurrent, inScope, type Scope } from "./scope.js";

/** A nested session stays under the grant, the latch and the tool body that it was opened in. */
function nestedScope(session: ActiveSession, outer: Scope | undefined): Scope {
  if (!outer) return { session };
  if (session.sharesGraphWith(outer.session)) return { ...outer, session };
  return { ...outer, session, computation: undefined, caller: outer.computation ?? outer.caller };
}

/** Stands for a session that could not be bound. */
function unbound({ id, tenant = "default", principal }: Binding, error: unknown): EngineSession {
  const fail = (): Promise<never> => Promise.reject(error as Error);
  return {
    key: { id, tenant },
    principal,
    ledger: undefined,
    resolve: fail,
    check: fail,
    slice: fail,
    end: fail,
  };
}

export async function runInSession<T>(
  options: SessionOptions,
  body: (s: Session) => T | Promise<T>,
): Promise<T> {
  checkSessionOptions(options);
  if (typeof body !== "function") throw invalidOption("session", "the second argument must be a function");
  const engine = options.engine ?? defaultEngine();
  refuseClaimedIdentity("session", engine, options);
  const { id, principal, roles, tenant, entity, facts = [] } = options;
  const policy =
    typeof options.policy === "string" || options.policy instanceof URL
      ? await loadPolicy(options.policy)
      : options.policy;
  const binding: Binding = {
    id: id ?? randomUUID(),
    named: id !== undefined,
    policy,
    facts: facts.map((fact) => [...fact]),
    principal,
    roles: roles && [...roles],
    tenant,
    entity,
  };
  const outer = currentScope();
  const observes = options.mode === "observe" && (!outer?.latch || outer.session.observes);
  const fields = { engine, policy, options: { ...options }, observes, fail: failCurrent };
  const enter = async (scope: Scope): Promise<T> => {
    const { key, principal } = scope.session.bound;
    const release = scope.session.hold();
    try {
      const result = await inScope(scope, () => body({ id: key.id, tenant: key.tenant, principal, engine }));
      await scope.session.declareArrivals();
      return keepInScope(scope, result);
    } finally {
      await release();
    }
  };

  const occupy = occupancy(engine, binding);
  let vacate: (() => void) | undefined;
  let bound: EngineSession;
  try {
    vacate = occupy();
    bound = await engine.bind(binding).catch((error: unknown) => {
      throw failCurrent(error);
    });
  } catch (error) {
    vacate?.();
    if (!observes) throw error;
    const session = new ActiveSession({
      ...fields,
      bound: unbound(binding, error),
      occupy: () => () => undefined,
    });
    return fallBack(nestedScope(session, outer), error, () => enter(currentScope() as Scope));
  }
  try {
    return await enter(nestedScope(new ActiveSession({ ...fields, bound, occupy }), outer));
  } finally {
    vacate();
  }
}
