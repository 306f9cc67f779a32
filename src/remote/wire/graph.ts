import type { MessageInitShape } from "@bufbuild/protobuf";
import type { InputEdge, Slice } from "../../engine/engine.js";
import { EngineError } from "../../errors.js";
import type { NodeContent, Role, ToolRef } from "../../policy/graph-view.js";
import type {
  Edge,
  Event,
  EventSchema,
  Graph,
  GraphSchema,
  Tool,
} from "../generated/sasy/observability_pb.js";

/** By their number on the wire. */
const ROLES: readonly Role[] = ["system", "user", "llm", "agent"];

/** Leaves out unset members, so that a value is the same after a round trip. */
export function withoutUnset<Value extends object>(value: Value): Value {
  const kept: Partial<Value> = {};
  for (const key in value) if (value[key] !== undefined) kept[key] = value[key];
  return kept as Value;
}

export function toEvent(
  id: string,
  content: NodeContent,
  principal?: string,
): MessageInitShape<typeof EventSchema> {
  const { text, agent, role, tools, derivedFrom, entity, metadata } = content;
  return {
    id,
    text,
    agent,
    role: role === undefined ? undefined : (ROLES.indexOf(role) as Event["role"]),
    tools: tools?.map(toTool),
    derivedFrom: derivedFrom && toTool(derivedFrom),
    entity,
    metadata,
    principal,
  };
}

const toTool = (tool: ToolRef): ToolRef => ({ name: tool.name, arguments: tool.arguments });

const fromTool = (tool: Tool): ToolRef => ({ name: tool.name ?? "", arguments: tool.arguments ?? "" });

export function fromEvent(event: Event): NodeContent {
  const role = event.role === undefined ? undefined : ROLES[event.role];
  if (event.role !== undefined && !role) throw new EngineError("rejected", `There is no role ${event.role}.`);
  return withoutUnset({
    text: event.text,
    agent: event.agent,
    role,
    tools: event.tools.length > 0 ? event.tools.map(fromTool) : undefined,
    derivedFrom: event.derivedFrom && fromTool(event.derivedFrom),
    entity: event.entity,
    metadata: event.metadata,
  });
}

export function fromEdge(source: string, { messageIndex, proximal, entity }: Edge): InputEdge {
  return withoutUnset({ source, messageIndex, proximal, entity });
}

export function toGraph({ nodes, edges }: Slice): MessageInitShape<typeof GraphSchema> {
  const principals = new Map(nodes.map((node) => [node.id, node.principal]));
  return {
    nodes: nodes.map((node) => toEvent(node.id, node.content, node.principal)),
    edges: edges.map((edge) => ({ ...edge, principal: principals.get(edge.destination) })),
  };
}

export function fromGraph({ nodes, edges }: Graph): Slice {
  return {
    nodes: nodes.map((event) =>
      withoutUnset({ id: event.id ?? "", content: fromEvent(event), principal: event.principal }),
    ),
    edges: edges.map((edge) => ({ ...fromEdge(edge.source, edge), destination: edge.destination })),
  };
}
