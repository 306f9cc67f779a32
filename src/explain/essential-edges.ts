import type { SessionRecord } from "../engine/engine.js";
import { EMPTY_SET, hasIndex, type IndexSet, union, withIndex } from "../engine/graph/index-set.js";

interface Reduced {
  /** The list's sources and their ancestors. */
  reach: IndexSet;
  /** The sources that are not ancestors of another source. */
  essential: readonly number[];
}

const EMPTY_LIST: Reduced = { reach: EMPTY_SET, essential: [] };

/**
 * For each node, the inputs that no other path leads from: the graph's transitive reduction.
 * It is worked out once per shared list, never per edge.
 */
export function essentialEdges({
  nodes,
  lists,
}: Pick<SessionRecord, "nodes" | "lists">): (readonly number[])[] {
  const reduced: Reduced[] = [];
  const at = (list: number | undefined): Reduced =>
    list === undefined ? EMPTY_LIST : (reduced[list] as Reduced);
  for (const { previous, source } of lists) {
    const before = at(previous);
    const behind = at(nodes[source]?.inputs).reach;
    reduced.push(
      hasIndex(before.reach, source)
        ? before
        : {
            reach: withIndex(union(before.reach, behind), source),
            essential: [...before.essential.filter((input) => !hasIndex(behind, input)), source],
          },
    );
  }
  return nodes.map(({ inputs }) => at(inputs).essential);
}
