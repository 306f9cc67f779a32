/** SASY's three services. Each check is judged by the session's stored binding. */

import type { MessageInitShape } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import type { Caller } from "../../engine/host.js";
import { EngineError, PolicyError } from "../../errors.js";
import type { Action, Policy, Ruling } from "../../policy/types.js";
import { type Edge, type Event, Observability } from "../generated/sasy/observability_pb.js";
import {
  PolicyEngine,
  type SetPolicyRequest,
  type SetPolicyResponseSchema,
} from "../generated/sasy/policy_engine_pb.js";
import { RMProxy } from "../generated/sasy/reference_monitor_pb.js";
import { fromAction, fromFacts } from "../wire/actions.js";
import { someString } from "../wire/exact-text.js";
import { toGraph } from "../wire/graph.js";
import { toTrace } from "../wire/rulings.js";
import { type Identity, ROLES, requireRole } from "./identity.js";
import type { HttpProxy } from "./proxy.js";
import type { Router } from "./router.js";
import { fromSasyEvents, fromSasySnapshot } from "./sasy-snapshots.js";
import { DEFAULT_POLICY_SESSION, type Sessions } from "./sessions.js";
import { invalidOption } from "./validation.js";

const BACKENDS = ["", "souffle", "souffle-interpreted"];

const hasNul = (text: string): boolean => text.includes("\0");

function rejectNul(batch: unknown): void {
  if (someString(batch, hasNul)) throw new EngineError("rejected", "The batch holds a NUL character.");
}

function sessionId(id = ""): string {
  if (hasNul(id)) throw invalidOption("A session id cannot hold a NUL character.");
  return id;
}

/** The empty id is the tenant's global session. */
function idToWrite(caller: Identity, id = ""): string {
  if (id === "") requireRole(caller, ROLES.admin, "change the tenant's global session");
  return sessionId(id);
}

function namedId(id: string): string {
  if (id === "") throw invalidOption("session_id is required.");
  return sessionId(id);
}

/** The global session belongs to no one, so any member of the tenant may be judged in it. */
function checker(caller: Identity, id: string, entity: string | undefined): Caller {
  return { ...caller, admin: caller.admin || id === "", entity };
}

function targetOf({ scope }: SetPolicyRequest, caller: Identity): string {
  switch (scope?.target.case) {
    case "session":
      return idToWrite(caller, scope.target.value.sessionId);
    case "default":
      requireRole(caller, ROLES.admin, "set the tenant's default policy");
      return DEFAULT_POLICY_SESSION;
    case "force":
      requireRole(caller, ROLES.admin, "force a policy on every session");
      throw new EngineError(
        "unsupported",
        "This server has no force scope. Its operator can pin a policy instead.",
      );
    default:
      throw invalidOption("scope is required.");
  }
}

/** A policy that does not compile is an answer in this protocol, not a failure. */
function orDiagnostics(compile: () => Policy): Policy | string {
  try {
    return compile();
  } catch (error) {
    if (error instanceof PolicyError) return error.message;
    throw error;
  }
}

async function setPolicy(
  sessions: Sessions,
  request: SetPolicyRequest,
  caller: Identity,
): Promise<MessageInitShape<typeof SetPolicyResponseSchema>> {
  const { policySource, functorSource, backend, bindContentHash, bindProfileName } = request;
  const id = targetOf(request, caller);
  if (functorSource !== "") {
    requireRole(caller, ROLES.admin, "upload functors");
    return {
      accepted: false,
      message: "This server runs no uploaded code, so functor_source must be empty.",
    };
  }
  if (!BACKENDS.includes(backend))
    return { accepted: false, message: `There is no backend ${JSON.stringify(backend)}.` };
  if (bindProfileName !== "") throw new EngineError("no_policy", "This server has no policy profiles.");
  const policy =
    bindContentHash !== "" && policySource === ""
      ? sessions.installed(caller, bindContentHash)
      : orDiagnostics(() => sessions.admit(caller, policySource));
  if (policy === undefined)
    throw new EngineError("no_policy", "No installed policy has that hash. Send its source.");
  if (typeof policy === "string")
    return { accepted: false, message: "The policy does not compile.", errorOutput: policy };
  await sessions.host.bind(caller, id, policy, sessions.admitFacts(fromFacts(request.policyMetadata)));
  return { accepted: true, message: "The policy is bound.", policyId: policy.hash };
}

function addPolicyEngine(router: Router, sessions: Sessions): void {
  const { method } = PolicyEngine;
  const { host } = sessions;
  router.unary(method.setPolicy, { role: ROLES.user }, (request, caller) =>
    setPolicy(sessions, request, caller),
  );

  router.unary(method.endSession, { role: undefined }, async (request, caller) => ({
    wasActive: await host.unbind(caller, namedId(request.sessionId)),
  }));

  router.unary(method.updatePolicyMetadata, { role: ROLES.user }, async (request, caller) => {
    await host.addFacts(caller, namedId(request.sessionId), sessions.admitFacts(fromFacts(request.facts)));
    return { accepted: true };
  });

  router.unary(method.validatePolicy, { role: ROLES.user }, ({ policySource }, caller) => {
    const { maxPolicyBytes } = sessions.limits;
    if (Buffer.byteLength(policySource) > maxPolicyBytes) {
      throw invalidOption(`The policy passes the limit of ${maxPolicyBytes} bytes.`);
    }
    const policy = orDiagnostics(() => sessions.compile(caller, policySource));
    return typeof policy === "string"
      ? { valid: false, errorOutput: policy }
      : { valid: true, desugaredSource: policy.source };
  });

  router.unary(method.checkAuthorization, { role: ROLES.user }, async (request, caller) => {
    const id = sessionId(request.sessionId);
    const actions = request.actions.map(fromAction);
    const judged = checker(caller, id, request.entity);
    if (caller.roles.includes(ROLES.proxy) && request.roles.length > 0) judged.roles = request.roles;
    const rulings = await sessions.check(judged, id, request.currentNodeIds, actions);
    return {
      results: rulings.map((ruling, index) => ({
        index,
        authorized: ruling.verdict === "allow",
        trace: toTrace(actions[index] as Action, ruling),
        transformIds: ruling.transforms,
        denyIfUnauthorized: !ruling.passthrough,
      })),
    };
  });

  router.unary(method.health, { role: undefined }, () =>
    host.ping().then(
      () => ({ healthy: true, message: "Serving." }),
      () => ({ healthy: false, message: "The store cannot be reached." }),
    ),
  );
}

function addObservability(router: Router, sessions: Sessions): void {
  const { resolveSnapshots, resolveEvents, backwardSlice, forwardSlice } = Observability.method;
  for (const method of [resolveSnapshots, resolveEvents]) {
    router.unary(method, { role: ROLES.writer }, async (request, caller) => {
      const id = idToWrite(caller, request.sessionId);
      sessions.requireBatch(request.snapshots.length, "snapshots");
      const snapshots = request.snapshots.map((snapshot) =>
        fromSasySnapshot(snapshot, method === resolveSnapshots),
      );
      rejectNul(snapshots);
      return { ids: await sessions.host.resolve(caller, id, snapshots) };
    });
  }

  for (const method of [backwardSlice, forwardSlice]) {
    router.unary(method, { role: ROLES.reader }, async (request, caller) => {
      const { eventId, maxDepth } = request;
      if (!eventId) throw invalidOption("event_id is required.");
      const direction = method === forwardSlice ? "forward" : "backward";
      return toGraph(
        await sessions.host.slice(caller, sessionId(request.sessionId), eventId, maxDepth, direction),
      );
    });
  }
}

function addRegistration(router: Router, sessions: Sessions): void {
  const { registerEvents, registerDependencies, registerEventsWithDependencies } = Observability.method;
  const register = async (
    request: { events?: Event[]; edges?: Edge[]; sessionId?: string },
    caller: Identity,
  ): Promise<{ ids: string[] }> => {
    const { events = [], edges = [] } = request;
    const id = idToWrite(caller, request.sessionId);
    sessions.requireBatch(events.length + edges.length, "events and edges");
    const { ids, registration } = fromSasyEvents(events, edges);
    rejectNul(registration);
    await sessions.host.register(caller, id, registration);
    return { ids };
  };
  const route = { role: ROLES.writer };
  router.unary(registerEvents, route, register);
  router.unary(registerEventsWithDependencies, route, register);
  router.unary(registerDependencies, route, (request, caller) => register(request, caller).then(() => ({})));
}

function addReferenceMonitor(router: Router, sessions: Sessions, proxy: HttpProxy): void {
  const { checkToolCall, proxyHTTP } = RMProxy.method;
  const route = { role: ROLES.user, evaluationFailure: status.PERMISSION_DENIED };
  router.unary(checkToolCall, route, async (request, caller) => {
    const id = sessionId(request.sessionId);
    const action: Action = {
      kind: "tool",
      name: request.fnName,
      args: request.args,
      facts: fromFacts(request.metadata),
    };
    const rulings = await sessions.check(checker(caller, id, request.entity), id, request.inputNodeIds, [
      action,
    ]);
    const ruling = rulings[0] as Ruling;
    return {
      authorized: ruling.verdict === "allow",
      denialTrace: toTrace(action, ruling),
      transformIds: ruling.transforms,
    };
  });

  const maxRequestBytes = sessions.limits.maxMessageBytes;
  router.stream(proxyHTTP, { role: ROLES.user, maxRequestBytes }, (parts, caller, gone) => {
    const id = sessionId(parts[0]?.sessionId);
    const inputs = [...new Set(parts.flatMap((part) => part.inputNodeIds))];
    return proxy.forward(
      parts.map((part) => part.request),
      gone,
      (request) => sessions.host.send(checker(caller, id, parts[0]?.entity), id, inputs, request, []),
    );
  });
}

export function addSasyServices(router: Router, sessions: Sessions, proxy: HttpProxy): void {
  addPolicyEngine(router, sessions);
  addObservability(router, sessions);
  addRegistration(router, sessions);
  addReferenceMonitor(router, sessions, proxy);
}
