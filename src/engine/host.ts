import { hash } from "node:crypto";
import { EngineError } from "../errors.js";
import type { NodeContent } from "../policy/graph-view.js";
import type { Action, Fact, Policy, PolicyContext, Ruling } from "../policy/types.js";
import type { Decision } from "./decision.js";
import { type Credentials, Egress } from "./egress.js";
import type { Match, Quote, SessionRecord, Slice, Snapshot, TaintScope } from "./engine.js";
import { resolveBatch } from "./graph/batch.js";
import { type Registration, reviseDrafts, sealDrafts } from "./graph/drafts.js";
import { findMessages } from "./graph/matches.js";
import { findQuotes } from "./graph/quotes.js";
import { cellsOf, SessionGraph } from "./graph/session-graph.js";
import { type Direction, missingNode, sliceGraph } from "./graph/slice.js";
import { quote, reject } from "./graph/snapshot-rules.js";
import type { Ledger, SessionKey } from "./ledger.js";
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
import { RecentCache } from "./recent-cache.js";
import { memoryStore } from "./store/memory-store.js";
import { sweepAbandoned } from "./store/retention.js";
import type { Change, SessionState } from "./store/session-state.js";
import type { Store, Update } from "./store/store.js";

/** An authenticated client. */
export interface Caller {
  principal: string;
  tenant: string;
  roles: readonly string[];
  /** Overrides ownership, within the tenant. */
  admin?: boolean;
  entity?: string;
  /** From `bind`. Calls fail with `not_found` once that session is deleted, even if its id is used again. */
  incarnation?: string;
}

/** What a check is judged by, in place of the stored binding. */
export interface Terms {
  policy: Policy;
  context: PolicyContext;
}

export interface Fallback {
  policy: Policy;
  facts: readonly Fact[];
}

interface SessionHostOptions {
  /** Compiles text from a client or the store. It must read no files: see `compileUploadedPolicy`. */
  compile: (source: string) => Policy;
  store?: Store;
  credentials?: Credentials;
  limits?: EngineLimits;
  /** For sessions with no binding. Without one, their checks fail with `no_policy`. */
  defaultPolicy?: Policy | ((tenant: string) => Fallback | undefined | Promise<Fallback | undefined>);
  /** Judges every check, whatever is bound. */
  pinnedPolicy?: Policy;
}

const MAX_CACHED_POLICIES = 256;
const MAX_CACHED_POLICY_CHARACTERS = 16 * 2 ** 20;

const keyOf = ({ tenant }: Caller, id: string): SessionKey => ({ tenant, id });

const mayUse = (caller: Caller, state: SessionState | undefined): boolean =>
  state?.owner === undefined || state.owner === caller.principal || caller.admin === true;

function admit(caller: Caller, id: string, state: SessionState | undefined): void {
  if (caller.incarnation !== undefined && caller.incarnation !== state?.incarnation) throw goneSession(id);
  if (!mayUse(caller, state)) {
    throw new EngineError("permission_denied", `The session ${quote(id)} belongs to another principal.`);
  }
}

/**
 * The engine as a stateless server uses it. Each call names its caller and session, and all that it needs is in
 * the store, so any replica can answer. The first principal to bind or write a session owns it.
 */
export class SessionHost {
  readonly #options: SessionHostOptions;
  readonly #store: Store;
  readonly #limits: EngineLimits;
  readonly #egress: Egress;
  readonly #policies = new RecentCache<Policy>(MAX_CACHED_POLICIES, MAX_CACHED_POLICY_CHARACTERS);
  /** Policies cache rows by context, so each session keeps its last one. */
  readonly #contexts = new WeakMap<SessionState, { context: PolicyContext; facts: (readonly Fact[])[] }>();

  constructor(options: SessionHostOptions) {
    this.#options = options;
    this.#store = options.store ?? memoryStore();
    this.#limits = checkLimits(options.limits);
    this.#egress = new Egress(options.credentials);
  }

  compile(source: string): Policy {
    const sourceHash = hash("sha256", source);
    const cached = this.#policies.get(sourceHash);
    if (cached) return cached;
    const policy = this.#options.compile(source);
    this.#policies.set(sourceHash, policy, source.length);
    this.#policies.set(policy.hash, policy, policy.source.length);
    return policy;
  }

  /** Among the operator's policies and those that this replica compiled lately. */
  findPolicy(policyHash: string): Policy | undefined {
    for (const policy of [this.#options.pinnedPolicy, this.#options.defaultPolicy]) {
      if (typeof policy === "object" && policy.hash === policyHash) return policy;
    }
    return this.#policies.get(policyHash);
  }

  /**
   * Keeps the graph and replaces the facts. Returns the session's incarnation.
   * A session that is not `named` is deleted in time even if its client never comes back.
   */
  async bind(
    caller: Caller,
    id: string,
    policy: Policy,
    facts: readonly Fact[],
    named = true,
  ): Promise<string> {
    if (!named) sweepAbandoned(this.#store);
    return this.#write(caller, id, (state) => ({
      result: state.incarnation,
      change: bindingChange(state, { policy, facts: copyFacts(facts), named }, caller),
    }));
  }

  async addFacts(caller: Caller, id: string, facts: readonly Fact[]): Promise<void> {
    await this.#write(caller, id, () => ({ result: undefined, change: { facts: copyFacts(facts) } }));
  }

  /** Drops the binding, facts and owner, and keeps the graph. False if there were none. */
  async unbind(caller: Caller, id: string): Promise<boolean> {
    return this.#store.update(keyOf(caller, id), (state) => {
      admit(caller, id, state);
      return state.owner === undefined ? { result: false } : { result: true, change: { unbind: true } };
    });
  }

  async resolve(caller: Caller, id: string, snapshots: readonly Snapshot[]): Promise<string[]> {
    return this.#write(caller, id, ({ graph }) => ({
      result: resolveBatch(graph, keyOf(caller, id), caller.principal, snapshots),
    }));
  }

  /** Keeps nodes and edges as drafts: see `Draft`. */
  async register(caller: Caller, id: string, registration: Registration): Promise<void> {
    await this.#write(caller, id, ({ graph, drafts }) => {
      const revised = reviseDrafts(graph, drafts, caller.principal, registration);
      return { result: undefined, change: revised.length > 0 ? { drafts: revised } : undefined };
    });
  }

  async carryTaint(caller: Caller, id: string, scope: TaintScope): Promise<string | undefined> {
    return this.#write(caller, id, ({ graph }) => ({
      result: recordTaint(graph, keyOf(caller, id), caller.principal, scope),
    }));
  }

  findMessages(caller: Caller, id: string, messages: readonly NodeContent[]): Promise<Match[]> {
    return this.#read(caller, id, (state) => findMessages(state?.graph ?? new SessionGraph(), messages));
  }

  findQuotes(caller: Caller, id: string, texts: readonly string[]): Promise<Quote[][]> {
    return this.#read(caller, id, (state) => texts.map((text) => findQuotes(state?.graph.nodes ?? [], text)));
  }

  async saveDecision(caller: Caller, id: string, decision: Decision): Promise<void> {
    const change = decisionChange(decision);
    await this.#write(caller, id, () => ({ result: undefined, change }));
  }

  async check(
    caller: Caller,
    id: string,
    inputs: readonly string[],
    actions: readonly Action[],
    terms?: Terms,
  ): Promise<Ruling[]> {
    const { pinnedPolicy, defaultPolicy } = this.#options;
    const evaluate = (fallback: Fallback | undefined): Promise<Ruling[] | undefined> =>
      this.#viewSealed(caller, id, (state) => {
        admit(caller, id, state);
        const policy = pinnedPolicy ?? terms?.policy ?? this.#boundPolicy(state) ?? fallback?.policy;
        if (!policy) return undefined;
        const graph = state?.graph ?? new SessionGraph();
        const context = terms?.context ?? this.#context(caller, state, state?.binding ? undefined : fallback);
        const current = findInputs(graph, inputs);
        return policy.evaluate({ graph, context, current, actions, timeoutMs: this.#limits.evaluationMs });
      });
    let rulings = await evaluate(
      typeof defaultPolicy === "object" ? { policy: defaultPolicy, facts: [] } : undefined,
    );
    if (!rulings && typeof defaultPolicy === "function")
      rulings = await evaluate(await defaultPolicy(caller.tenant));
    if (rulings) return rulings;
    throw new EngineError("no_policy", `The session ${quote(id)} has no policy, and there is no default.`);
  }

  send(
    caller: Caller,
    id: string,
    inputs: readonly string[],
    request: Request,
    facts: readonly Fact[],
    terms?: Terms,
  ): Promise<Response> {
    return this.#egress.send(request, facts, (actions) => this.check(caller, id, inputs, actions, terms));
  }

  /** Another owner's session looks the same as an empty one. */
  async slice(
    caller: Caller,
    id: string,
    node: string,
    maxDepth?: number,
    direction?: Direction,
  ): Promise<Slice> {
    return this.#viewSealed(caller, id, (state) => {
      if (!state || !mayUse(caller, state)) throw missingNode(node);
      admit(caller, id, state);
      return sliceGraph(state.graph, node, maxDepth, this.#limits.maxSliceEdges, direction);
    });
  }

  /** The first `length` inputs of a node, for clients that send a list as a known prefix and what follows it. */
  inputsOf(caller: Caller, id: string, node: string, length: number): Promise<string[]> {
    return this.#read(caller, id, (state) => {
      const cells = cellsOf(state?.graph.find(node)?.inputs);
      if (cells.length < length) reject(`this session has no node ${quote(node)} with ${length} inputs`);
      return cells.slice(0, length).map(({ source }) => source.id);
    });
  }

  read(caller: Caller, id: string): Promise<SessionRecord | undefined> {
    return readRecord(this.#store, keyOf(caller, id), (state) => admit(caller, id, state));
  }

  /** `routine` is for the end of an unnamed session: see `Store.delete`. */
  async delete(caller: Caller, id: string, routine = false): Promise<void> {
    await this.#read(caller, id, () => undefined);
    await this.#store.delete(keyOf(caller, id), routine);
  }

  /** The store's ledger, once the caller is known to own the session. Only reading it claims nothing. */
  async ledger(caller: Caller, id: string, use: "read" | "write" = "write"): Promise<Ledger> {
    const owner = await this.#read(caller, id, (state) => state?.owner);
    if (owner === undefined && use === "write")
      await this.#write(caller, id, () => ({ result: 0, change: {} }));
    return this.#store.ledger;
  }

  ping(): Promise<void> {
    return this.#store.ping();
  }

  close(): Promise<void> {
    return this.#store.close();
  }

  async #read<T>(caller: Caller, id: string, read: (state: SessionState | undefined) => T): Promise<T> {
    return this.#store.view(keyOf(caller, id), (state) => {
      admit(caller, id, state);
      return read(state);
    });
  }

  /** A view in which every draft from before this call is a node. `read` must admit the caller. */
  async #viewSealed<T>(caller: Caller, id: string, read: (state: SessionState | undefined) => T): Promise<T> {
    const key = keyOf(caller, id);
    const early = await this.#store.view(key, (state) =>
      state?.drafts.size && mayUse(caller, state) ? undefined : { result: read(state) },
    );
    if (early) return early.result;
    await this.#store.update(key, ({ graph, drafts }) => {
      sealDrafts(graph, drafts);
      return { result: undefined, change: drafts.size > 0 ? { sealed: true } : undefined };
    });
    return this.#store.view(key, read);
  }

  /** Applies ownership and the size limits to an update. */
  #write<T>(caller: Caller, id: string, update: Update<T>): T | Promise<T> {
    return this.#store.update(keyOf(caller, id), (state) => {
      admit(caller, id, state);
      const known = state.graph.nodes.length;
      const { result, change } = update(state);
      if (!change && state.graph.nodes.length === known) return { result };
      enforceSize(state, this.#limits, change);
      const claim: Change | undefined =
        state.owner === undefined ? { ...change, owner: caller.principal } : change;
      return { result, change: claim };
    });
  }

  #boundPolicy(state: SessionState | undefined): Policy | undefined {
    if (!state?.binding) return undefined;
    const { policyHash } = state.binding;
    return this.findPolicy(policyHash) ?? this.compile(state.policies.get(policyHash) as string);
  }

  #context(caller: Caller, state: SessionState | undefined, fallback: Fallback | undefined): PolicyContext {
    const { principal, roles, tenant, entity } = caller;
    const facts = [fallback?.facts ?? [], state?.facts ?? []].filter((list) => list.length > 0);
    const last = state && this.#contexts.get(state);
    const unchanged =
      last?.context.principal === principal &&
      last.context.entity === entity &&
      sameItems(last.context.roles, roles) &&
      sameItems(last.facts, facts);
    if (unchanged) return last.context;
    const context = { principal, roles: [...roles], tenant, entity, facts: facts.flat() };
    if (state) this.#contexts.set(state, { context, facts });
    return context;
  }
}

function sameItems<T>(a: readonly T[], b: readonly T[]): boolean {
  return a.length === b.length && a.every((item, at) => item === b[at]);
}
