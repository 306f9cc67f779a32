import { hash } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Binding, EngineSession, Slice, Snapshot } from "../../engine/engine.js";
import type { SessionKey } from "../../engine/ledger.js";
import { EngineError, PolicyError } from "../../errors.js";
import type { Action, Fact, Ruling } from "../../policy/types.js";
import { type EventSnapshotSchema, Observability } from "../generated/sasy/observability_pb.js";
import { PolicyEngine } from "../generated/sasy/policy_engine_pb.js";
import { RMProxy } from "../generated/sasy/reference_monitor_pb.js";
import { toAction, toFacts } from "../wire/actions.js";
import { someString } from "../wire/exact-text.js";
import { fromGraph, toEvent } from "../wire/graph.js";
import { fromTrace } from "../wire/rulings.js";
import { checkedIds, endedError, onePerAction } from "./answers.js";
import { type Connection, hasCode, IDEMPOTENT, RESOLVING } from "./connection.js";
import { portableSource, REBOUND_REASON, TERMS_FACT } from "./portable-policy.js";
import { receiveResponse, toRequest } from "./send.js";

/** The protocol forbids NUL, and UTF-8 would alter half a surrogate pair, so that its mark never verified. */
function requireCarriable(what: string, value: unknown): void {
  if (!someString(value, (text) => text.includes("\0") || !text.isWellFormed())) return;
  throw new EngineError(
    "unsupported",
    `${what} holds a NUL character or half of a surrogate pair, which SASY's protocol cannot carry.`,
  );
}

function toSnapshot(snapshot: Snapshot): MessageInitShape<typeof EventSnapshotSchema> {
  const { alias, baseId } = snapshot;
  if ("contentHash" in snapshot) {
    return { event: { id: alias }, baseId, reuseDependencies: true, contentHash: snapshot.contentHash };
  }
  const { content, inputs } = snapshot;
  requireCarriable("A message", [alias, content]);
  const dependencies = inputs.map((input, messageIndex) => ({
    ...(typeof input === "string" ? { source: input, messageIndex, entity: content.entity } : input),
    destination: alias,
  }));
  return { event: toEvent(alias, content), baseId, dependencies };
}

/** A session on an engine that speaks SASY's protocol alone. */
export class SasySession implements EngineSession {
  readonly key: SessionKey;
  readonly principal = undefined;
  readonly ledger = undefined;
  readonly #connection: Connection;
  readonly #binding: Binding;
  /** Goes with each check of a named session, for the policy to compare with what is bound. */
  readonly #termsFacts: readonly Fact[];
  /** Ids that the engine has confirmed. It takes an unknown input for one without ancestors, so none may reach it. */
  readonly #nodes = new Set<string>();
  #ended = false;

  static async open(connection: Connection, binding: Binding): Promise<SasySession> {
    const { id, named, policy, facts } = binding;
    requireCarriable("The session's id, entity or facts", [id, binding.entity, facts]);
    const terms = hash("sha256", JSON.stringify([policy.hash, toFacts(facts)]));
    const termsFacts: Fact[] = named ? [[TERMS_FACT, terms]] : [];
    const { accepted, message, errorOutput } = await connection.call(
      PolicyEngine.method.setPolicy,
      {
        policySource: portableSource(policy),
        scope: { target: { case: "session", value: { sessionId: id } } },
        policyMetadata: toFacts([...facts, ...termsFacts]),
      },
      { ...IDEMPOTENT, timeoutMs: connection.settings.bindTimeoutMs },
    );
    if (!accepted) {
      throw new PolicyError(
        "unsupported",
        `The engine did not accept the policy: ${message}\n${errorOutput}`.trim(),
      );
    }
    return new SasySession(connection, binding, termsFacts);
  }

  private constructor(connection: Connection, binding: Binding, termsFacts: readonly Fact[]) {
    this.key = { tenant: "default", id: binding.id };
    this.#connection = connection;
    this.#binding = binding;
    this.#termsFacts = termsFacts;
  }

  async resolve(snapshots: readonly Snapshot[]): Promise<string[]> {
    const request = { sessionId: this.#open(), snapshots: snapshots.map(toSnapshot) };
    const { ids } = await this.#connection.call(Observability.method.resolveSnapshots, request, RESOLVING);
    for (const id of checkedIds(ids, snapshots)) this.#nodes.add(id);
    return ids;
  }

  async check(inputs: readonly string[], actions: readonly Action[]): Promise<Ruling[]> {
    const labelled = actions.map((action) => ({
      ...action,
      facts: [...(action.facts ?? []), ...this.#termsFacts],
    }));
    const rulings = await this.#rule(await this.#confirmed(inputs), labelled);
    if (rulings.some(({ reasons }) => reasons.some(({ message }) => message === REBOUND_REASON))) {
      throw new EngineError(
        "no_policy",
        `Another client has bound the session ${JSON.stringify(this.key.id)} to a different policy or facts. ` +
          "SASY's engine keeps one binding per session, so clients that share an id must agree.",
      );
    }
    return rulings;
  }

  async slice(node: string, maxDepth?: number): Promise<Slice> {
    const request = {
      sessionId: this.#open(),
      eventId: node,
      maxDepth: maxDepth === Infinity ? undefined : maxDepth,
    };
    return fromGraph(await this.#connection.call(Observability.method.backwardSlice, request, IDEMPOTENT));
  }

  /** ProxyHTTP has no place for facts, so the engine judges the request without them. */
  async send(inputs: readonly string[], request: Request): Promise<Response> {
    const connection = this.#connection;
    const message = {
      sessionId: this.#open(),
      entity: this.#binding.entity,
      inputNodeIds: await this.#confirmed(inputs),
      request: await toRequest(request),
    };
    return receiveResponse(request, () =>
      connection.stream(RMProxy.method.proxyHTTP, message, connection.settings.sendTimeoutMs),
    );
  }

  /** A named session stays bound, since another process may be using it. The engine keeps every graph. */
  async end(): Promise<void> {
    if (this.#ended) return;
    this.#ended = true;
    if (this.#binding.named) return;
    await this.#connection.call(PolicyEngine.method.endSession, { sessionId: this.key.id }, IDEMPOTENT);
  }

  #open(): string {
    if (this.#ended) throw endedError(this.key.id);
    return this.key.id;
  }

  async #confirmed(inputs: readonly string[]): Promise<string[]> {
    const ids = [...inputs];
    for (const id of ids) {
      if (this.#nodes.has(id)) continue;
      const found = await this.slice(id, 0).catch((error: unknown) => {
        if (this.#ended || !hasCode(error, "not_found")) throw error;
      });
      if (!found?.nodes.some((node) => node.id === id)) {
        throw new EngineError(
          "unknown_node",
          `The input ${JSON.stringify(id)} is not a node of this session.`,
        );
      }
      this.#nodes.add(id);
    }
    return ids;
  }

  async #rule(inputs: string[], actions: readonly Action[]): Promise<Ruling[]> {
    const scope = { sessionId: this.#open(), entity: this.#binding.entity };
    const [first] = actions;
    if (actions.length === 1 && first?.kind === "tool") {
      const { authorized, denialTrace, transformIds } = await this.#connection.call(
        RMProxy.method.checkToolCall,
        {
          ...scope,
          fnName: first.name,
          args: first.args,
          inputNodeIds: inputs,
          metadata: toFacts(first.facts),
        },
        IDEMPOTENT,
      );
      return [fromTrace(authorized, denialTrace, transformIds, false)];
    }
    const { results } = await this.#connection.call(
      PolicyEngine.method.checkAuthorization,
      { ...scope, currentNodeIds: inputs, actions: actions.map(toAction) },
      IDEMPOTENT,
    );
    const ordered = results
      .toSorted((a, b) => a.index - b.index)
      .filter(({ index }, position) => index === position);
    // The flag is also false when it is merely unset, which must not let a denied request through.
    const mayPass = this.#binding.policy.source.includes("AllowPassthrough");
    return onePerAction(ordered, actions).map(({ authorized, trace, transformIds, denyIfUnauthorized }) =>
      fromTrace(authorized, trace, transformIds, mayPass && !denyIfUnauthorized),
    );
  }
}
