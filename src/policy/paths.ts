import type { GraphNode, GraphView, InputList } from "./graph-view.js";

/** For each of `sources`, the ids along a path from it to one of `targets`. */
export function pathsTo(
  targets: readonly GraphNode[],
  sources: readonly GraphNode[],
  graph: GraphView,
): Map<GraphNode, string[]> {
  const paths = new Map<GraphNode, string[]>();
  const pending: { node: GraphNode; sought: GraphNode[]; tail: string[] }[] = [];

  /** Hands each source on to the first of `candidates` that it is an ancestor of. */
  function distribute(
    candidates: readonly GraphNode[],
    sought: readonly GraphNode[],
    tail: readonly string[],
  ): void {
    let remaining = sought;
    for (const node of candidates) {
      if (!remaining.some(({ index }) => index < node.index)) continue;
      const ancestors = graph.ancestors([node]);
      const behind = remaining.filter((source) => ancestors.has(source));
      if (behind.length > 0) pending.push({ node, sought: behind, tail: [node.id, ...tail] });
      remaining = remaining.filter((source) => !behind.includes(source));
    }
  }

  const isIndirect = (source: GraphNode): boolean => !paths.has(source);
  for (const source of sources) if (targets.includes(source)) paths.set(source, [source.id]);
  distribute(targets, sources.filter(isIndirect), []);
  for (const { node, sought, tail } of pending) {
    for (const source of sought) if (hasInput(node.inputs, source)) paths.set(source, [source.id, ...tail]);
    const indirect = sought.filter(isIndirect);
    // Going through the oldest input that descends from a source keeps the path short.
    if (indirect.length > 0)
      distribute(
        inputsOf(node).sort((a, b) => a.index - b.index),
        indirect,
        tail,
      );
  }
  return paths;
}

/** For each node, a list known to hold it. A later list usually extends that one, and is searched only up to it. */
const knownHolders = new WeakMap<GraphNode, InputList>();

function hasInput(inputs: InputList | undefined, source: GraphNode): boolean {
  const holder = knownHolders.get(source);
  let cell = inputs;
  while (cell && cell !== holder && cell.source !== source) cell = cell.previous;
  if (cell) knownHolders.set(source, inputs!);
  return cell !== undefined;
}

function inputsOf(node: GraphNode): GraphNode[] {
  const inputs: GraphNode[] = [];
  for (let cell = node.inputs; cell; cell = cell.previous) inputs.push(cell.source);
  return inputs;
}
