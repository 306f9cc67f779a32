import { isDeepStrictEqual } from "node:util";
import { EngineError } from "../errors.js";
import type { Fact } from "../policy/types.js";
import type { Decision } from "./decision.js";
import type { Binding, SessionRecord, TaintScope } from "./engine.js";
import { resolveBatch } from "./graph/batch.js";
import type { Node, SessionGraph } from "./graph/session-graph.js";
import { storedNode } from "./graph/slice.js";
import { quote } from "./graph/snapshot-rules.js";
import { carryTaint } from "./graph/taint.js";
import type { SessionKey } from "./ledger.js";
import {
  type Change,
  draftBytes,
  factBytes,
  type SessionState,
  type StoredBinding,
} from "./store/session-state.js";
import { requirePositive, type Store } from "./store/store.js";
import { warnOfUnknownOptions } from "./unknown-options.js";

/**
 * Each is unlimited by default. A write that would pass one fails whole, with `limit_exceeded`.
 *
 * @example
 * const limits: EngineLimits = { maxNodes: 100_000, maxBytes: 256 * 2 ** 20 };
 */
export interface EngineLimits {
  /** Nodes in one session. */
  maxNodes?: number;
  /** Roughly the memory that one session holds: its characters, plus a few hundred per node and new edge. */
  maxBytes?: number;
  /** Edges in one slice. */
  maxSliceEdges?: number;
  /** Lowers the policy's own limit on the time of one check. */
  evaluationMs?: number;
}

export function checkLimits(limits: EngineLimits = {}): EngineLimits {
  warnOfUnknownOptions("`limits`", limits, ["maxNodes", "maxBytes", "maxSliceEdges", "evaluationMs"]);
  for (const [name, value] of Object.entries<number | undefined>({ ...limits })) {
    requirePositive(`limits.${name}`, value);
  }
  return { ...limits };
}

/** Throws if the session, with `change` applied, is too large. */
export function enforceSize(state: SessionState, limits: EngineLimits, change: Change = {}): void {
  const { maxNodes = Infinity, maxBytes = Infinity } = limits;
  const { policy, binding, facts = [], decision, drafts = [] } = change;
  const added =
    (policy?.source.length ?? 0) + factBytes(facts) + (decision?.json.length ?? 0) + draftBytes(drafts);
  const dropped = binding ? factBytes(state.facts) : 0;
  let limit: string | undefined;
  const pending = state.drafts.size + drafts.filter(({ id }) => !state.drafts.has(id)).length;
  if (state.graph.nodes.length + pending > maxNodes) limit = `${maxNodes} nodes`;
  else if (state.bytes + added - dropped > maxBytes) limit = `${maxBytes} bytes`;
  if (limit) {
    throw new EngineError(
      "limit_exceeded",
      `The session would pass its limit of ${limit}. Start a new session.`,
    );
  }
}

export function copyFacts(facts: readonly Fact[]): Fact[] {
  return facts.map(([rel, a, b]) => (b === undefined ? [rel, a] : [rel, a, b]));
}

/** Binding again to the same policy and facts is an empty change, which only renews the session's retention. */
export function bindingChange(
  state: SessionState,
  { policy, facts, named }: Pick<Binding, "policy" | "facts" | "named">,
  { principal, roles, entity }: Omit<StoredBinding, "policyHash">,
): Change {
  const binding: StoredBinding = { policyHash: policy.hash, principal, roles: [...roles] };
  if (entity !== undefined) binding.entity = entity;
  if (!named) binding.unnamed = true;
  if (state.binding && isDeepStrictEqual([state.binding, state.facts], [binding, facts])) return {};
  return {
    owner: state.owner ?? principal,
    policy: state.policies.has(policy.hash) ? undefined : { hash: policy.hash, source: policy.source },
    binding,
    facts,
  };
}

export function decisionChange(decision: Decision): Change {
  return { decision: { id: decision.id, json: JSON.stringify(decision) } };
}

export function goneSession(id: string): EngineError {
  return new EngineError("not_found", `The session ${quote(id)} was deleted or has expired.`);
}

export function findInputs(graph: SessionGraph, inputs: readonly string[]): Node[] {
  return inputs.map((id) => {
    const node = graph.find(id);
    if (node) return node;
    throw new EngineError("unknown_node", `The input ${quote(String(id))} is not a node of this session.`);
  });
}

export function recordTaint(
  graph: SessionGraph,
  key: SessionKey,
  principal: string,
  { from, except = [] }: TaintScope,
): string | undefined {
  return carryTaint(
    graph,
    from && findInputs(graph, from),
    findInputs(graph, except),
    (alias, content, inputs) =>
      resolveBatch(graph, key, principal, [{ alias, content, inputs }])[0] as string,
  );
}

function describe(state: SessionState): Omit<SessionRecord, "id" | "tenant" | "ledger"> {
  const { graph, binding } = state;
  return {
    nodes: graph.nodes.map((node) => ({
      ...storedNode(node),
      ...(node.inputs && { inputs: node.inputs.index }),
    })),
    lists: graph.cells.map(({ previous, source }) => ({
      ...(previous && { previous: previous.index }),
      source: source.index,
    })),
    decisions: [...state.decisions.values()].map((json) => JSON.parse(json) as Decision),
    ...(binding && {
      binding: {
        policySource: state.policies.get(binding.policyHash) as string,
        facts: copyFacts(state.facts),
        principal: binding.principal,
        roles: [...binding.roles],
        ...(binding.entity !== undefined && { entity: binding.entity }),
      },
    }),
  };
}

/** `admit` may throw to refuse the reader. */
export async function readRecord(
  store: Store,
  key: SessionKey,
  admit?: (state: SessionState) => void,
): Promise<SessionRecord | undefined> {
  const ledger = await store.ledger.list(key, "");
  const described = await store.view(key, (state) => {
    if (state) admit?.(state);
    return state && describe(state);
  });
  if (!described && ledger.length === 0) return undefined;
  return { id: key.id, tenant: key.tenant, nodes: [], lists: [], decisions: [], ledger, ...described };
}
