import { patch, unsupportedVersion } from "./patch.js";
import { type Agent, type AgentOptions, type Graph, MODEL_NODE, type Runnable } from "./shapes.js";

/** A compiled graph does not say what it was built from, so each agent is noted when it is used. */
const agents = new WeakMap<Runnable, Agent>();

/** The options of agents that may not run outside a session. `withConfig` keeps the object. */
export const sessionOnly = new WeakSet<AgentOptions>();

export const agentOfNode = (modelNode: Runnable): Agent | undefined => agents.get(modelNode);

export function agentOf({ nodes }: Graph): Agent | undefined {
  const node = nodes[MODEL_NODE];
  return node && agents.get(node.bound);
}

const hooked = new WeakSet<Agent>();

export function hookAgents(prototype: Agent): void {
  if (hooked.has(prototype)) return;
  // oxlint-disable-next-line typescript/unbound-method -- it is called with an explicit receiver
  const getGraph = Object.getOwnPropertyDescriptor(prototype, "graph")?.get;
  if (!getGraph) throw unsupportedVersion("ReactAgent.graph");
  const note = (agent: Agent): Graph => {
    const graph: Graph = getGraph.call(agent);
    const node = graph.nodes[MODEL_NODE];
    if (node) agents.set(node.bound, agent);
    return graph;
  };
  Object.defineProperty(prototype, "graph", {
    configurable: true,
    get(this: Agent) {
      return note(this);
    },
  });
  for (const method of ["invoke", "stream", "streamEvents"] as const) {
    patch(
      prototype,
      method,
      (original) =>
        function (this: Agent, ...args) {
          note(this);
          return original.apply(this, args);
        },
    );
  }
  hooked.add(prototype);
}
