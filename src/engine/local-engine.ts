import { EngineError } from "../errors.js";
import type { NodeContent } from "../policy/graph-view.js";
import type { Action, Fact, Policy, PolicyContext, Ruling } from "../policy/types.js";
import type { Decision } from "./decision.js";
import { type Credentials, Egress } from "./egress.js";
import type { Binding, Engine, EngineSession, Match, Quote, Slice, Snapshot, TaintScope } from "./engine.js";
import { resolveBatch } from "./graph/batch.js";
import { findMessages } from "./graph/matches.js";
import { findQuotes } from "./graph/quotes.js";
import type { SessionGraph } from "./graph/session-graph.js";
import { sliceGraph } from "./graph/slice.js";
import { quote } from "./graph/snapshot-rules.js";
import type { Ledger, SessionKey } from "./ledger.js";
import { pageOfDecisions, pageOfSessions } from "./listing.js";
import {
  bindingChange,
  checkLimits,
  copyFacts,
  decisionChange,
  type EngineLimits,
  enforceSize,
  findInputs,
  goneSession,
  readRecord,
  recordTaint,
} from "./operations.js";
import { withRuleText } from "./rule-text.js";
import { memoryStore } from "./store/memory-store.js";
import { sweepAbandoned } from "./store/retention.js";
import type { SessionState } from "./store/session-state.js";
import type { Store } from "./store/store.js";
import { warnOfUnknownOptions } from "./unknown-options.js";

/**
 * With none of these, the engine keeps sessions in memory, without limits.
 *
 * @example
 * const options: LocalEngineOptions = { store: sqliteStore("sessions.db"), limits: { maxNodes: 100_000 } };
 */
export interface LocalEngineOptions {
  /** Default: a new `memoryStore()`. Closing the engine closes it. */
  store?: Store;
  /** What the engine adds to an HTTP request, by the transform id that the policy applies. */
  credentials?: Credentials;
  limits?: EngineLimits;
}

interface Services {
  store: Store;
  limits: EngineLimits;
  egress: Egress;
}

type Context = PolicyContext & { principal: string };

class LocalSession implements EngineSession {
  readonly key: SessionKey;
  readonly principal: string;
  readonly #services: Services;
  readonly #policy: Policy;
  readonly #context: Context;
  readonly #named: boolean;
  readonly #incarnation: string;
  #ledger: Ledger | undefined;
  #ended = false;

  constructor(services: Services, key: SessionKey, binding: Binding, context: Context, incarnation: string) {
    this.key = key;
    this.principal = context.principal;
    this.#services = services;
    this.#policy = binding.policy;
    this.#context = context;
    this.#named = binding.named;
    this.#incarnation = incarnation;
  }

  /** The store's ledger, except that a late write cannot bring a deleted session's entries back. */
  get ledger(): Ledger {
    const { store } = this.#services;
    const { ledger } = store;
    const ifKept = async <T>(write: () => Promise<T>): Promise<T> => {
      await store.view(this.key, (state) => this.#kept(state));
      return write();
    };
    return (this.#ledger ??= {
      ...ledger,
      claim: (...args) => ifKept(() => ledger.claim(...args)),
      put: (...args) => ifKept(() => ledger.put(...args)),
      spend: (...args) => ifKept(() => ledger.spend(...args)),
    });
  }

  resolve(snapshots: readonly Snapshot[]): Promise<string[]> {
    return this.#grow((graph) => resolveBatch(graph, this.key, this.principal, snapshots));
  }

  carryTaint(scope: TaintScope): Promise<string | undefined> {
    return this.#grow((graph) => recordTaint(graph, this.key, this.principal, scope));
  }

  async findMessages(messages: readonly NodeContent[]): Promise<Match[]> {
    return this.#services.store.view(this.key, (state) => findMessages(this.#open(state).graph, messages));
  }

  async findQuotes(texts: readonly string[]): Promise<Quote[][]> {
    return this.#services.store.view(this.key, (state) =>
      texts.map((text) => findQuotes(this.#open(state).graph.nodes, text)),
    );
  }

  async check(inputs: readonly string[], actions: readonly Action[]): Promise<Ruling[]> {
    const { store, limits } = this.#services;
    return store.view(this.key, (state) => {
      const { graph } = this.#open(state);
      const current = findInputs(graph, inputs);
      return this.#policy.evaluate({
        graph,
        context: this.#context,
        current,
        actions,
        timeoutMs: limits.evaluationMs,
      });
    });
  }

  async slice(node: string, maxDepth?: number): Promise<Slice> {
    const { store, limits } = this.#services;
    return store.view(this.key, (state) =>
      sliceGraph(this.#open(state).graph, node, maxDepth, limits.maxSliceEdges),
    );
  }

  async saveDecision(decision: Decision): Promise<void> {
    const { store, limits } = this.#services;
    const change = decisionChange(withRuleText(decision, this.#policy));
    await store.update(this.key, (state) => {
      enforceSize(this.#open(state), limits, change);
      return { result: undefined, change };
    });
  }

  send(inputs: readonly string[], request: Request, facts: readonly Fact[]): Promise<Response> {
    return this.#services.egress.send(request, facts, (actions) => this.check(inputs, actions));
  }

  async end(): Promise<void> {
    if (this.#ended) return;
    this.#ended = true;
    if (!this.#named) await this.#services.store.delete(this.key, true);
  }

  async #grow<T>(add: (graph: SessionGraph) => T): Promise<T> {
    const { store, limits } = this.#services;
    return store.update(this.key, (state) => {
      const { graph } = this.#open(state);
      const known = graph.nodes.length;
      const result = add(graph);
      if (graph.nodes.length > known) enforceSize(state, limits);
      return { result };
    });
  }

  #kept(state: SessionState | undefined): SessionState {
    if (state?.incarnation === this.#incarnation) return state;
    throw goneSession(this.key.id);
  }

  #open(state: SessionState | undefined): SessionState {
    if (this.#ended) throw new EngineError("not_found", `The session ${quote(this.key.id)} has ended.`);
    return this.#kept(state);
  }
}

async function bind(services: Services, binding: Binding): Promise<EngineSession> {
  const { id, policy, named, principal = "local", roles = [], tenant = "default", entity } = binding;
  const key = { tenant, id };
  const context = { principal, roles: [...roles], tenant, entity, facts: copyFacts(binding.facts) };
  if (!named && services.store.durable) sweepAbandoned(services.store);
  const incarnation = await services.store.update(key, (state) => {
    if (state.owner !== undefined && state.owner !== principal) {
      throw new EngineError(
        "permission_denied",
        `The session ${quote(id)} belongs to another principal, so ${quote(principal)} cannot join it. ` +
          "Give each principal its own session id. To answer someone's request, keep their principal and pass `approver`.",
      );
    }
    const change = bindingChange(state, { policy, named, facts: context.facts }, context);
    if (change.binding) enforceSize(state, services.limits, change);
    return { result: state.incarnation, change };
  });
  return new LocalSession(services, key, binding, context, incarnation);
}

/**
 * An engine in this process. Engines that share a store share its sessions.
 *
 * @example
 * const engine = localEngine({ store: sqliteStore("sessions.db") });
 * await session({ id: "ticket-42", policy, engine }, () => agent.invoke({ messages }));
 */
export function localEngine(options: LocalEngineOptions = {}): Engine {
  warnOfUnknownOptions("localEngine", options, ["store", "credentials", "limits"]);
  const { store = memoryStore(), credentials, limits } = options;
  if (typeof store?.update !== "function") {
    throw new EngineError(
      "invalid_options",
      "store must come from memoryStore, sqliteStore or postgresStore.",
    );
  }
  const services = { store, limits: checkLimits(limits), egress: new Egress(credentials) };
  return {
    authenticates: false,
    bind: (binding) => bind(services, binding),
    readSession: (key) => readRecord(store, key),
    listSessions: (query) => pageOfSessions(store, query),
    listDecisions: (query) => pageOfDecisions(store, query),
    deleteSession: async (key) => store.delete(key),
    openLedger: async () => store.ledger,
    close: () => store.close(),
  };
}
