import { randomUUID } from "node:crypto";
import type { Binding } from "../engine/engine.js";
import { loadPolicy } from "../policy/compile.js";
import { ActiveSession, type Session } from "./active-session.js";
import { defaultEngine } from "./config.js";
import { invalidOption } from "../lib/option-rules.js";
import { checkSessionOptions, refuseClaimedIdentity, type SessionOptions } from "./options.js";
import { occupancy } from "./overlap.js";
import { keepInScope } from "./returned-stream.js";
import { currentScope, failCurrent, inScope, type Scope } from "./scope.js";

/** A nested session stays under the grant, the latch and the tool body that it was opened in. */
function nestedScope(session: ActiveSession, outer: Scope | undefined): Scope {
  if (!outer) return { session };
  if (session.sharesGraphWith(outer.session)) return { ...outer, session };
  return { ...outer, session, computation: undefined, caller: outer.computation ?? outer.caller };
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
  const occupy = occupancy(engine, binding);
  const vacate = occupy();
  let release: (() => Promise<void>) | undefined;
  try {
    const bound = await engine.bind(binding).catch((error: unknown) => {
      throw failCurrent(error);
    });
    const session = new ActiveSession({
      engine,
      bound,
      policy,
      options: { ...options },
      occupy,
      fail: failCurrent,
    });
    release = session.hold();
    const scope = nestedScope(session, currentScope());
    const view: Session = { id: bound.key.id, tenant: bound.key.tenant, principal: bound.principal, engine };
    return keepInScope(scope, await inScope(scope, () => body(view)));
  } finally {
    vacate();
    await release?.();
  }
}
