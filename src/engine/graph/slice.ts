import { EngineError } from "../../errors.js";
import type { Slice, StoredNode } from "../engine.js";
import { type Cell, cellsOf, type Node, type SessionGraph } from "./session-graph.js";
import { quote } from "./snapshot-rules.js";

/** A copy, so that whoever reads it cannot change the graph. */
export function storedNode({ id, content, principal }: Node): StoredNode {
  const { tools, derivedFrom } = content;
  return {
    id,
    content: {
      ...content,
      ...(tools && { tools: tools.map((tool) => ({ ...tool })) }),
      ...(derivedFrom && { derivedFrom: { ...derivedFrom } }),
    },
    principal,
  };
}

export function missingNode(id: string): EngineError {
  return new EngineError("not_found", `This session has no node ${quote(id)}.`);
}

function withinDepth(start: Node, maxDepth: number): Set<Node> {
  const found = new Set([start]);
  const walked = new Set<object>();
  let frontier = [start];
  for (let depth = 0; depth < maxDepth && frontier.length > 0; depth++) {
    const next: Node[] = [];
    for (const node of frontier) {
      for (let cell = node.inputs; cell && !walked.has(cell); cell = cell.previous) {
        walked.add(cell);
        if (!found.has(cell.source)) next.push(cell.source);
        found.add(cell.source);
      }
    }
    frontier = next;
  }
  return found;
}

function descendants(graph: SessionGraph, start: Node, maxDepth: number): Set<Node> {
  const depths = new Map([[start, 0]]);
  /** For each list, the least depth among its sources. Lists share their cells, so each is worked out once. */
  const nearest = new Map<Cell | undefined, number>([[undefined, Infinity]]);
  for (const node of graph.nodes.slice(start.index + 1)) {
    const unseen: Cell[] = [];
    for (let cell = node.inputs; cell && !nearest.has(cell); cell = cell.previous) unseen.push(cell);
    for (const cell of unseen.reverse())
      nearest.set(cell, Math.min(nearest.get(cell.previous) as number, depths.get(cell.source) ?? Infinity));
    const depth = (nearest.get(node.inputs) as number) + 1;
    if (depth < Infinity && depth <= maxDepth) depths.set(node, depth);
  }
  return new Set(depths.keys());
}

export type Direction = "backward" | "forward";

/** A node and its ancestors, or else its descendants, in recording order, with every edge between them. */
export function sliceGraph(
  graph: SessionGraph,
  id: string,
  maxDepth = Infinity,
  maxEdges = Infinity,
  direction: Direction = "backward",
): Slice {
  const start = graph.find(id);
  if (!start) throw missingNode(id);
  const members =
    direction === "forward" ? descendants(graph, start, maxDepth) : withinDepth(start, maxDepth);
  const nodes = [...members].sort((a, b) => a.index - b.index);
  const edges: Slice["edges"] = [];
  for (const node of nodes) {
    for (const { source, messageIndex, proximal, entity } of cellsOf(node.inputs)) {
      if (!members.has(source)) continue;
      const edge: Slice["edges"][number] = { source: source.id, destination: node.id };
      if (messageIndex !== undefined) edge.messageIndex = messageIndex;
      if (proximal !== undefined) edge.proximal = proximal;
      if (entity !== undefined) edge.entity = entity;
      edges.push(edge);
    }
    if (edges.length > maxEdges) {
      throw new EngineError(
        "limit_exceeded",
        `The slice has more than ${maxEdges} edges, which is the limit.`,
      );
    }
  }
  return { nodes: nodes.map(storedNode), edges };
}
