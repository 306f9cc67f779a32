/** The `forebear.v1` services. Each check is judged by the terms that its own client bound. */

import type { Decision } from "../../engine/decision.js";
import type { Input, Snapshot } from "../../engine/engine.js";
import { reject } from "../../engine/graph/snapshot-rules.js";
import type { Caller, Terms } from "../../engine/host.js";
import type { Ledger, SessionKey } from "../../engine/ledger.js";
import { pageOfDecisions, pageOfSessions } from "../../engine/listing.js";
import { EngineError } from "../../errors.js";
import {
  type CheckRequest,
  Engine,
  Ledger as LedgerService,
  type Prefix,
  type SessionRef,
  type Snapshot as WireSnapshot,
} from "../generated/forebear/v1/engine_pb.js";
import { fromAction, fromFacts } from "../wire/actions.js";
import { fromEdge, fromEvent, toGraph } from "../wire/graph.js";
import { fromQuery, toDecisionPage } from "../wire/listing.js";
import { MIB } from "../wire/method.js";
import { toRuling } from "../wire/rulings.js";
import { type Identity, ROLES, requireRole } from "./identity.js";
import type { HttpProxy } from "./proxy.js";
import type { Router } from "./router.js";
import { DEFAULT_POLICY_SESSION, type Sessions } from "./sessions.js";
import { invalidOption } from "./validation.js";

/** A prefix is a few bytes that stand for a long list, so the size of a message does not bound a batch's inputs. */
const MAX_INPUTS_FROM_PREFIXES = 2_000_000;

/** The caller and session of a call, in the order that the host's methods take them. */
type Target = [caller: Caller, id: string];

function target(identity: Identity, session: Pick<SessionRef, "id" | "incarnation"> | undefined): Target {
  if (!session?.id || session.id === DEFAULT_POLICY_SESSION)
    throw invalidOption("The session id is empty or reserved.");
  return [{ ...identity, incarnation: session.incarnation || undefined }, session.id];
}

function required<Value>(value: Value | undefined, name: string): Value {
  if (value === undefined) throw invalidOption(`${name} is required.`);
  return value;
}

async function expand(sessions: Sessions, at: Target, { node, length }: Prefix): Promise<string[]> {
  try {
    return await sessions.host.inputsOf(...at, node, length);
  } catch (cause) {
    // The client only names nodes that this session gave it, so this says nothing about a mark.
    if (!(cause instanceof EngineError) || cause.code !== "rejected") throw cause;
    throw new EngineError("unknown_node", "The inputs start from a node that this session does not have.", {
      cause,
    });
  }
}

async function fromSnapshots(sessions: Sessions, at: Target, given: WireSnapshot[]): Promise<Snapshot[]> {
  sessions.requireBatch(given.length, "snapshots");
  if (given.reduce((sum, { prefix }) => sum + (prefix?.length ?? 0), 0) > MAX_INPUTS_FROM_PREFIXES) {
    throw new EngineError("limit_exceeded", `The batch has more than ${MAX_INPUTS_FROM_PREFIXES} inputs.`);
  }
  const snapshots: Snapshot[] = [];
  for (const { event, baseId, contentHash, prefix, inputs } of given) {
    if (!event) reject("a snapshot has no event");
    const alias = event.id ?? "";
    if (contentHash) {
      snapshots.push({ alias, baseId: baseId ?? "", contentHash });
      continue;
    }
    const rest = inputs.map(
      ({ source, attributes }): Input => (attributes ? fromEdge(source, attributes) : source),
    );
    const first: Input[] = prefix ? await expand(sessions, at, prefix) : [];
    snapshots.push({ alias, content: fromEvent(event), inputs: first.concat(rest), baseId });
  }
  return snapshots;
}

async function readCheck(
  sessions: Sessions,
  request: CheckRequest,
  caller: Identity,
): Promise<{ at: Target; inputs: string[]; terms: Terms }> {
  const at = target(caller, request.session);
  const terms = request.terms
    ? sessions.learnTerms(caller, request.terms)
    : sessions.recallTerms(caller, request.termsId);
  const inputs = request.prefix
    ? (await expand(sessions, at, request.prefix)).concat(request.inputs)
    : request.inputs;
  return { at, inputs, terms };
}

/** Only the members that readers rely on are checked; the rest is the client's own record. */
function parseDecision(json: string): Decision {
  try {
    const decision: Decision = JSON.parse(json);
    const { id, tool, reasons, inputs } = decision;
    if (typeof id === "string" && typeof tool === "string" && Array.isArray(reasons) && Array.isArray(inputs))
      return decision;
  } catch {
    // Reported below.
  }
  throw invalidOption("decision_json is not a decision.");
}

function addEngine(router: Router, sessions: Sessions, proxy: HttpProxy): void {
  const { method } = Engine;
  const { host } = sessions;
  const maxRequestBytes = sessions.limits.maxMessageBytes;
  router.unary(method.identify, { role: undefined }, (_, { principal, tenant }) => ({ principal, tenant }));

  router.unary(method.bind, { role: ROLES.user }, async (request, identity) => {
    const [caller, id] = target(identity, { id: request.sessionId, incarnation: "" });
    const { id: termsId, policy, context } = sessions.learnTerms(identity, required(request.terms, "terms"));
    const incarnation = await host.bind(
      { ...caller, entity: context.entity },
      id,
      policy,
      context.facts,
      request.named,
    );
    return { identity: { principal: caller.principal, tenant: caller.tenant }, incarnation, termsId };
  });

  router.unary(method.resolve, { role: ROLES.writer }, async (request, caller) => {
    const at = target(caller, request.session);
    if (request.decisionJson !== undefined) {
      requireRole(caller, ROLES.user, "save a decision");
      await host.saveDecision(...at, parseDecision(request.decisionJson));
    }
    return { ids: await host.resolve(...at, await fromSnapshots(sessions, at, request.snapshots)) };
  });

  router.unary(method.carryTaint, { role: ROLES.writer }, async ({ session, from, except }, caller) => ({
    value: await host.carryTaint(...target(caller, session), { from: from?.ids, except }),
  }));

  router.unary(method.findMessages, { role: ROLES.writer }, async ({ session, messages }, caller) => {
    sessions.requireBatch(messages.length, "messages");
    return { matches: await host.findMessages(...target(caller, session), messages.map(fromEvent)) };
  });

  router.unary(method.findQuotes, { role: ROLES.writer }, async ({ session, texts }, caller) => {
    sessions.requireBatch(texts.length, "texts");
    const found = await host.findQuotes(...target(caller, session), texts);
    return { texts: found.map((quotes) => ({ quotes })) };
  });

  router.unary(method.check, { role: ROLES.user }, async (request, caller) => {
    const { at, inputs, terms } = await readCheck(sessions, request, caller);
    return {
      rulings: (await sessions.check(...at, inputs, request.actions.map(fromAction), terms)).map(toRuling),
    };
  });

  router.stream(
    method.send,
    { role: ROLES.user, maxRequestBytes },
    async function* ([message], caller, gone) {
      const { check, request, facts } = required(message, "A request");
      const { at, inputs, terms } = await readCheck(sessions, required(check, "check"), caller);
      yield* proxy.forward([request], gone, (outgoing) =>
        host.send(...at, inputs, outgoing, fromFacts(facts), terms),
      );
    },
  );

  router.unary(method.slice, { role: ROLES.reader }, async ({ session, node, maxDepth }, caller) =>
    toGraph(await host.slice(...target(caller, session), node, maxDepth)),
  );

  router.unary(method.saveDecision, { role: ROLES.user }, async ({ session, decisionJson }, caller) => {
    await host.saveDecision(...target(caller, session), parseDecision(decisionJson));
    return {};
  });

  router.stream(
    method.readSession,
    { role: undefined, maxRequestBytes },
    async function* ([session], identity) {
      const caller = identity.roles.includes(ROLES.auditor) ? { ...identity, admin: true } : identity;
      requireRole(caller, ROLES.reader, "call ReadSession");
      const record = await host.read(...target(caller, session));
      if (!record) return;
      // EndSession drops the owner and keeps the graph. That must not hand a whole conversation to the next comer.
      const [first] = record.nodes;
      if (first && first.principal !== caller.principal && !caller.admin) {
        throw new EngineError(
          "permission_denied",
          "Another principal began this session, so only an admin can read it all.",
        );
      }
      const bytes = Buffer.from(JSON.stringify(record));
      const pieceBytes = Math.min(MIB, Math.ceil(maxRequestBytes / 2));
      for (let start = 0; start < bytes.length; start += pieceBytes)
        yield { data: bytes.subarray(start, start + pieceBytes) };
    },
  );

  router.unary(method.deleteSession, { role: ROLES.user }, async ({ session, routine }, caller) => {
    await host.delete(...target(caller, session), routine);
    return {};
  });
}

function addLists(router: Router, { lists }: Sessions): void {
  const { listSessions, listDecisions } = Engine.method;
  router.unary(listSessions, { role: ROLES.auditor }, async (query, { tenant }) => {
    const { items, next } = await pageOfSessions(lists, { ...fromQuery(query), tenant });
    return { items: items.filter(({ id }) => id !== DEFAULT_POLICY_SESSION), next };
  });
  router.unary(listDecisions, { role: ROLES.auditor }, async (query, { tenant }) =>
    toDecisionPage(await pageOfDecisions(lists, { ...fromQuery(query), tenant })),
  );
}

function addLedger(router: Router, sessions: Sessions): void {
  const { method } = LedgerService;
  const route = { role: ROLES.user };
  const open = async (
    caller: Identity,
    session: SessionRef | undefined,
    use: "read" | "write",
  ): Promise<[Ledger, SessionKey]> => {
    const at = target(caller, session);
    return [await sessions.host.ledger(...at, use), { tenant: caller.tenant, id: at[1] }];
  };

  router.unary(method.claim, route, async ({ session, entry }, caller) => {
    const { key, value } = required(entry, "entry");
    const [ledger, sessionKey] = await open(caller, session, "write");
    return { value: await ledger.claim(sessionKey, key, value) };
  });

  router.unary(method.put, route, async ({ session, entry }, caller) => {
    const { key, value } = required(entry, "entry");
    const [ledger, sessionKey] = await open(caller, session, "write");
    await ledger.put(sessionKey, key, value);
    return {};
  });

  router.unary(method.read, route, async ({ session, keys }, caller) => {
    sessions.requireBatch(keys.length, "keys");
    const [ledger, sessionKey] = await open(caller, session, "read");
    return { values: (await ledger.read(sessionKey, keys)).map((value) => ({ value })) };
  });

  router.unary(method.list, route, async ({ session, prefix }, caller) => {
    const [ledger, sessionKey] = await open(caller, session, "read");
    return { entries: (await ledger.list(sessionKey, prefix)).map(([key, value]) => ({ key, value })) };
  });

  router.unary(method.spend, route, async ({ session, charges, unless }, caller) => {
    sessions.requireBatch(charges.length + unless.length, "keys");
    const [ledger, sessionKey] = await open(caller, session, "write");
    return { value: await ledger.spend(sessionKey, charges, unless) };
  });
}

export function addForebearServices(router: Router, sessions: Sessions, proxy: HttpProxy): void {
  addEngine(router, sessions, proxy);
  addLists(router, sessions);
  addLedger(router, sessions);
}
