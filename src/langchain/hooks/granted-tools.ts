import { InstrumentationError } from "../../errors.js";
import { fieldsOf } from "../../lib/option-rules.js";
import { currentScope, fatal } from "../../session/scope.js";
import { isToolSearch } from "../providers/table.js";
import { agentOfNode } from "./agents.js";
import { type GraphNode, MODEL_NODE, type Runnable, type Tool } from "./shapes.js";

interface ModelRequest {
  tools: Tool[];
}

/** Shows a model only the granted tools. With `describe`, their schemas carry the grant's constraints. */
function catalogMiddleware(name: string, describe: boolean): { name: string; wrapModelCall: unknown } {
  const shown = (tool: Tool): unknown[] => {
    const { type, schema, extras } = fieldsOf(tool);
    if (isToolSearch(type)) return [tool];
    // Middleware that defers a tool puts its description in its place.
    const implementation = "invoke" in tool ? tool : undefined;
    const view =
      (implementation ?? schema) ? currentScope()?.authority?.view(tool.name, implementation) : undefined;
    if (!view) return [];
    const deferred = fieldsOf(extras).defer_loading === true && { extras: { defer_loading: true } };
    // LangChain refuses another tool object under a registered name, but passes a description on as it is.
    return [
      describe && view.schema
        ? { name: tool.name, description: tool.description, schema: view.schema, ...deferred }
        : tool,
    ];
  };
  return {
    name,
    wrapModelCall: (request: ModelRequest, handler: (request: unknown) => unknown): unknown =>
      handler({ ...request, tools: request.tools.flatMap(shown) }),
  };
}

const twins = new WeakMap<Runnable, Runnable>();

/**
 * The model node to run in place of `node` under a grant. A built node takes no more middleware, so this is
 * that of a twin agent. It filters first, so that no tool selector sees a hidden tool, and again last.
 */
export function grantedModelNode(node: Runnable): Runnable {
  let twin = twins.get(node);
  if (twin) return twin;
  const agent = agentOfNode(node);
  if (!agent) {
    const problem =
      "An agent's graph that was taken before instrument() cannot run under a grant. Use the agent itself.";
    throw fatal(currentScope(), new InstrumentationError("unsupported_feature", problem));
  }
  const { options } = agent;
  const middleware = [
    catalogMiddleware("ForebearGrantedTools", false),
    ...(options.middleware ?? []),
    catalogMiddleware("ForebearGrantedSchemas", true),
  ];
  twin = (new agent.constructor({ ...options, middleware }).graph.nodes[MODEL_NODE] as GraphNode).bound;
  twins.set(node, twin);
  return twin;
}
