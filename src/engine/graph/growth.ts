import type { NodeContent } from "../../policy/graph-view.js";
import type { Cell, Extent, Node, SessionGraph } from "./session-graph.js";

/** A cell adds an edge from the node `source` to the list `previous`. Both are indexes. */
interface StoredCell {
  previous?: number;
  source: number;
  messageIndex?: number;
  proximal?: boolean;
  entity?: string;
}

/**
 * What one batch added to a graph, as stores keep it. Indexes are those of the writer's graph. Those below
 * `firstNode` and `firstCell` mean the same to every reader, since all replay one log. The others are local to
 * the batch, because another process may have written in between. So writers never wait for each other.
 */
export interface Growth {
  firstNode: number;
  firstCell: number;
  cells: StoredCell[];
  nodes: { id: string; content: NodeContent; principal: string; inputs?: number }[];
}

export function growthSince(graph: SessionGraph, extent: Extent): Growth {
  return {
    firstNode: extent.nodes,
    firstCell: extent.cells,
    cells: graph.cells.slice(extent.cells).map(({ previous, source, messageIndex, proximal, entity }) => ({
      previous: previous?.index,
      source: source.index,
      messageIndex,
      proximal,
      entity,
    })),
    nodes: graph.nodes
      .slice(extent.nodes)
      .map(({ id, content, principal, inputs }) => ({ id, content, principal, inputs: inputs?.index })),
  };
}

function locate<T>(index: number, first: number, shared: readonly T[], local: readonly T[]): T {
  const found = index < first ? shared[index] : local[index - first];
  if (found === undefined) throw new RangeError("a batch refers to something that was never recorded");
  return found;
}

/** Replays a batch. Nodes and lists that the graph already has are not added again. */
export function applyGrowth(graph: SessionGraph, growth: Growth): void {
  const nodes: Node[] = [];
  const cells: Cell[] = [];
  const listAt = (index: number | undefined): Cell | undefined =>
    index === undefined ? undefined : locate(index, growth.firstCell, graph.cells, cells);
  for (const { id, content, principal, inputs } of growth.nodes) {
    // Each cell was made just before the first node that needs it.
    for (const cell of growth.cells.slice(cells.length, Math.max(0, (inputs ?? -1) + 1 - growth.firstCell))) {
      const source = locate(cell.source, growth.firstNode, graph.nodes, nodes);
      cells.push(graph.extend(listAt(cell.previous), source, cell));
    }
    nodes.push(graph.add(id, content, principal, listAt(inputs)));
  }
}
