import { randomUUID } from "node:crypto";
import type { Fact } from "../../policy/types.js";
import type { Draft } from "../graph/drafts.js";
import { SessionGraph } from "../graph/session-graph.js";

export interface StoredBinding {
  policyHash: string;
  principal: string;
  roles: readonly string[];
  entity?: string;
  /** Nothing will rejoin the session, so it may be deleted if it is abandoned. */
  unnamed?: true;
}

/** A change to a session other than to its graph. It is stored as JSON, and applied in the order of its fields. */
export interface Change {
  /** Drops the binding, facts and owner. */
  unbind?: true;
  owner?: string;
  /** The text of a policy that this session has not used before. */
  policy?: { hash: string; source: string };
  /** Replaces the binding and drops the facts. */
  binding?: StoredBinding;
  /** Appended. */
  facts?: readonly Fact[];
  decision?: { id: string; json: string };
  /** Each replaces the draft with its id. */
  drafts?: readonly Draft[];
  /** Drops the drafts, which this same write has added to the graph. */
  sealed?: true;
}

const NO_FACTS: readonly Fact[] = [];
const FACT_BYTES = 64;

export const factBytes = (facts: readonly Fact[]): number =>
  facts.reduce((sum, [rel, a, b = ""]) => sum + FACT_BYTES + rel.length + a.length + b.length, 0);

export const draftBytes = (drafts: readonly Draft[]): number =>
  drafts.reduce((sum, draft) => sum + JSON.stringify(draft).length, 0);

/** All that is known of one session apart from its ledger. */
export class SessionState {
  /** Tells this session from an earlier or later one with the same id. */
  readonly incarnation: string;
  readonly graph = new SessionGraph();
  owner: string | undefined;
  binding: StoredBinding | undefined;
  /** Replaced, never changed, so that rows built from it can be cached. */
  facts = NO_FACTS;
  /** Policy sources by hash. */
  readonly policies = new Map<string, string>();
  /** Decisions as JSON text by id, oldest first. */
  readonly decisions = new Map<string, string>();
  readonly drafts = new Map<string, Draft>();
  #draftBytes = 0;
  #factBytes = 0;
  #textBytes = 0;

  constructor(incarnation: string = randomUUID()) {
    this.incarnation = incarnation;
  }

  /** An estimate of the memory held. */
  get bytes(): number {
    return this.graph.extent.bytes + this.#factBytes + this.#textBytes + this.#draftBytes;
  }

  apply({ unbind, owner, policy, binding, facts, decision, drafts = [], sealed }: Change): void {
    if (unbind) this.owner = undefined;
    if (unbind || binding) {
      this.binding = binding;
      this.facts = NO_FACTS;
      this.#factBytes = 0;
    }
    if (owner !== undefined) this.owner = owner;
    if (policy) this.#keep(this.policies, policy.hash, policy.source);
    if (facts?.length) {
      this.facts = [...this.facts, ...facts];
      this.#factBytes += factBytes(facts);
    }
    if (decision) this.#keep(this.decisions, decision.id, decision.json);
    for (const draft of drafts) this.drafts.set(draft.id, draft);
    this.#draftBytes = sealed ? 0 : this.#draftBytes + draftBytes(drafts);
    if (sealed) this.drafts.clear();
  }

  #keep(texts: Map<string, string>, key: string, text: string): void {
    this.#textBytes += text.length - (texts.get(key)?.length ?? 0);
    texts.set(key, text);
  }
}
