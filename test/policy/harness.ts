import { compilePolicy, PolicyError } from "forebear";
import type { Input } from "../../src/engine/engine.js";
import { resolveBatch } from "../../src/engine/graph/batch.js";
import { SessionGraph } from "../../src/engine/graph/session-graph.js";
import type { NodeContent } from "../../src/policy/graph-view.js";
import type { Action, Fact, Policy, PolicyContext, Ruling } from "../../src/policy/types.js";

export const ALLOW_ALL = "IsAuthorized(idx) :- Actions(idx, _).";

export const call = (name: string, args: unknown = {}, facts?: Fact[]): Action => ({
  kind: "tool",
  name,
  args: typeof args === "string" ? args : JSON.stringify(args),
  facts,
});

/** A policy over the engine's own graph, for tests that need more control than `session` gives. */
export class Harness {
  readonly graph = new SessionGraph();
  readonly policy: Policy;
  context: PolicyContext = { principal: "alice", roles: [], tenant: "acme", entity: undefined, facts: [] };

  constructor(policy: string | Policy, context: Partial<PolicyContext> = {}) {
    this.policy = typeof policy === "string" ? compilePolicy(policy) : policy;
    this.context = { ...this.context, ...context };
  }

  add(content: NodeContent, inputs: Input[] = []): string {
    const snapshot = { alias: `m${this.graph.nodes.length}`, content, inputs };
    return resolveBatch(this.graph, { tenant: "acme", id: "test" }, "alice", [snapshot])[0]!;
  }

  result(name: string, text = "", inputs: Input[] = []): string {
    return this.add({ role: "agent", text, derivedFrom: { name, arguments: "{}" } }, inputs);
  }

  request(...inputs: Input[]): string {
    return this.add({ role: "llm", text: "" }, inputs);
  }

  checkAll(actions: Action[], ...current: string[]): Ruling[] {
    const { graph, context } = this;
    return this.policy.evaluate({ graph, context, actions, current: current.map((id) => graph.find(id)!) });
  }

  check(action: Action, ...current: string[]): Ruling {
    return this.checkAll([action], ...current)[0]!;
  }
}

export function errorFrom(work: () => unknown): PolicyError {
  try {
    work();
  } catch (error) {
    if (error instanceof PolicyError) return error as PolicyError;
    throw error;
  }
  throw new Error("Nothing was thrown");
}
