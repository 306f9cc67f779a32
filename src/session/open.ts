import { randomUUID } from "node:crypto";
import type { Binding, Engine } from "../engine/engine.js";
import { loadPolicy } from "../policy/compile.js";
import { ActiveSession, failClosed, type Session } from "./active-session.js";
import { configuration, defaultEngine } from "./config.js";
import { checkOptions, has, invalidOption, isName } from "./option-rules.js";
import { checkSessionOptions, type SessionOptions } from "./options.js";
import { occupancy } from "./overlap.js";
import { keepInScope } from "./returned-stream.js";
import { currentScope, inScope, type Scope } from "./scope.js";

function refuseClaimedIdentity(owner: string, engine: Engine, options: Partial<SessionOptions>): void {
  if (!engine.authenticates) return;
  const given = (["principal", "roles", "tenant"] as const).find((name) => options[name] !== undefined);
  if (given)
    throw invalidOption(owner, `a remote engine takes ${given} from its authentication; leave it out`);
}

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
    const bound = await failClosed(() => engine.bind(binding));
    const session = new ActiveSession({ engine, bound, policy, options: { ...options }, occupy });
    release = session.hold();
    const scope = nestedScope(session, currentScope());
    const view: Session = { id: bound.key.id, tenant: bound.key.tenant, principal: bound.principal, engine };
    return keepInScope(scope, await inScope(scope, () => body(view)));
  } finally {
    vacate();
    await release?.();
  }
}

export interface SessionLocation {
  /** Default "default". */
  tenant?: string;
  engine?: Engine;
}

/** Removes a named session's graph, decisions, grants and approvals. Its marks no longer verify. */
export async function deleteSession(id: string, options: SessionLocation = {}): Promise<void> {
  if (!isName(id)) throw invalidOption("deleteSession", "id must be a string that is not empty");
  checkOptions("deleteSession", options, { tenant: [isName, "a name"], engine: [has("bind"), "an engine"] });
  const engine = options.engine ?? defaultEngine();
  refuseClaimedIdentity("deleteSession", engine, options);
  const key = { id, tenant: options.tenant ?? "default" };
  await engine.deleteSession(key);
  await configuration.ledger?.deleteSession?.(key);
}
