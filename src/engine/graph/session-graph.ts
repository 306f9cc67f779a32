import { hash } from "node:crypto";
import { compact } from "../../policy/compact-content.js";
import type { GraphNode, GraphView, InputList, NodeContent, NodeSet } from "../../policy/graph-view.js";
import { readNotes } from "../../policy/node-notes.js";
import { commonPrefix } from "../../lib/common-prefix.js";
import { EMPTY_SET, hasIndex, type IndexSet, sizeOf, someIndex, union, withIndex } from "./index-set.js";

export interface Node extends GraphNode {
  readonly inputs: Cell | undefined;
  readonly released: boolean;
  /** The content hash in base64, once something has needed it. */
  digest: string | undefined;
}

/** A place in the trie of input lists. Most have one longer list, which is found without a lookup. */
interface Fork {
  next: Cell | undefined;
  branches: Map<string, Cell> | undefined;
}

export interface Cell extends InputList, Fork {
  readonly previous: Cell | undefined;
  readonly source: Node;
  /** Position in `SessionGraph.cells`. */
  readonly index: number;
  /** A rolling hash of the list's edges. */
  readonly digest: string;
  /** Each edge has a greater message index than the one before, so the edges have no other order. */
  readonly ordered: boolean;
  /** The list's sources and their ancestors. */
  readonly reach: IndexSet;
  /** The same, stopping at released nodes. It is `reach` itself while there are none. */
  readonly unreleasedReach: IndexSet;
}

interface EdgeAttributes {
  readonly messageIndex?: number | undefined;
  readonly proximal?: boolean | undefined;
  readonly entity?: string | undefined;
}

/** How large a graph was at one moment. */
export interface Extent {
  readonly nodes: number;
  readonly cells: number;
  /** An estimate of the memory held: one per character, plus a fixed cost per node and cell. */
  readonly bytes: number;
}

const TRAIL_FROM = 16;
const NODE_BYTES = 400;
const CELL_BYTES = 250;

function contentLength({ text, agent, tools, derivedFrom, entity, metadata }: NodeContent): number {
  let length = (text?.length ?? 0) + (agent?.length ?? 0) + (entity?.length ?? 0) + (metadata?.length ?? 0);
  for (const tool of tools ?? []) length += tool.name.length + tool.arguments.length;
  return length + (derivedFrom ? derivedFrom.name.length + derivedFrom.arguments.length : 0);
}

/** Tells an edge from every other edge into the same node. */
export function edgeKey(source: GraphNode, { messageIndex, proximal, entity }: EdgeAttributes): string {
  return `${source.id},${messageIndex},${proximal},${JSON.stringify(entity)}`;
}

const branchKey = (source: Node, { messageIndex, proximal, entity }: EdgeAttributes): string =>
  `${source.index},${messageIndex},${proximal},${JSON.stringify(entity)}`;

class Ancestors implements NodeSet {
  readonly #nodes: readonly GraphNode[];
  readonly #set: IndexSet;

  constructor(nodes: readonly GraphNode[], set: IndexSet) {
    this.#nodes = nodes;
    this.#set = set;
  }

  get size(): number {
    return sizeOf(this.#set);
  }

  has(node: GraphNode): boolean {
    return hasIndex(this.#set, node.index);
  }

  some(visit: (node: GraphNode) => boolean): boolean {
    return someIndex(this.#set, (index) => visit(this.#nodes[index] as GraphNode));
  }
}

/** One session's nodes and input lists. It validates nothing: see `resolveBatch`. */
export class SessionGraph implements GraphView {
  readonly nodes: Node[] = [];
  readonly cells: Cell[] = [];
  readonly #byId = new Map<string, Node>();
  readonly #root: Fork = { next: undefined, branches: undefined };
  /** The last long list that was followed, as arrays, which are far quicker to go along than linked cells. */
  #trail: { entity?: string | undefined; ids: string[]; cells: Cell[] } = { ids: [], cells: [] };
  #bytes = 0;

  get extent(): Extent {
    return { nodes: this.nodes.length, cells: this.cells.length, bytes: this.#bytes };
  }

  find(id: string): Node | undefined {
    return this.#byId.get(id);
  }

  ancestors(nodes: readonly GraphNode[]): NodeSet {
    let set = EMPTY_SET;
    for (const { inputs } of nodes as readonly Node[]) if (inputs) set = union(set, inputs.reach);
    return new Ancestors(this.nodes, set);
  }

  unreleasedAncestors(nodes: readonly GraphNode[]): NodeSet {
    let set = EMPTY_SET;
    for (const { inputs, released } of nodes as readonly Node[]) {
      if (inputs && !released) set = union(set, inputs.unreleasedReach);
    }
    return new Ancestors(this.nodes, set);
  }

  /**
   * A known list that `inputs`, bare ids of a node with this entity, start with: the longest, unless they are few.
   * It is the only work per model call that grows with the history.
   */
  follow(inputs: readonly unknown[], entity: string | undefined): Cell | undefined {
    if (inputs.length < TRAIL_FROM) return undefined;
    if (this.#trail.entity !== entity) this.#trail = { entity, ids: [], cells: [] };
    const { ids, cells } = this.#trail;
    ids.length = cells.length = commonPrefix(ids, inputs);
    for (let at = ids.length; at < inputs.length; at++) {
      const fork = cells.at(-1) ?? this.#root;
      const source =
        fork.next?.source.id === inputs[at] ? fork.next?.source : this.find(inputs[at] as string);
      const cell = source && this.#longer(fork, source, { messageIndex: at, entity });
      if (!cell) break;
      ids.push(inputs[at] as string);
      cells.push(cell);
    }
    return cells.at(-1);
  }

  #longer({ next, branches }: Fork, source: Node, edge: EdgeAttributes): Cell | undefined {
    const isNext =
      next?.source === source &&
      next.messageIndex === edge.messageIndex &&
      next.proximal === edge.proximal &&
      next.entity === edge.entity;
    return isNext ? next : branches?.get(branchKey(source, edge));
  }

  /** The list `previous` with one more edge. Equal lists are one object. */
  extend(previous: Cell | undefined, source: Node, edge: EdgeAttributes): Cell {
    const fork = previous ?? this.#root;
    const known = this.#longer(fork, source, edge);
    if (known) return known;
    const cell = this.#addCell(previous, source, edge);
    if (fork.next) (fork.branches ??= new Map()).set(branchKey(source, edge), cell);
    else fork.next = cell;
    return cell;
  }

  /** Returns the node with this id, adding it if it is new. */
  add(id: string, content: NodeContent, principal: string, inputs: Cell | undefined, digest?: string): Node {
    let node = this.#byId.get(id);
    if (node) return node;
    const released = readNotes(content).released === true;
    node = { id, index: this.nodes.length, content: compact(content), principal, inputs, released, digest };
    this.nodes.push(node);
    this.#byId.set(id, node);
    this.#bytes += NODE_BYTES + contentLength(content);
    return node;
  }

  /** Undoes a batch that failed. No policy may have read the graph since `extent` was taken. */
  truncate(extent: Extent): void {
    if ((this.#trail.cells.at(-1)?.index ?? -1) >= extent.cells) this.#trail = { ids: [], cells: [] };
    for (const node of this.nodes.splice(extent.nodes)) this.#byId.delete(node.id);
    for (const cell of this.cells.splice(extent.cells)) {
      const fork = cell.previous ?? this.#root;
      if (fork.next === cell) fork.next = undefined;
      else fork.branches?.delete(branchKey(cell.source, cell));
    }
    this.#bytes = extent.bytes;
  }

  #addCell(previous: Cell | undefined, source: Node, edge: EdgeAttributes): Cell {
    const before = previous?.reach ?? EMPTY_SET;
    const behind = source.inputs?.reach ?? EMPTY_SET;
    const unreleasedBefore = previous?.unreleasedReach ?? EMPTY_SET;
    const unreleasedBehind = source.released ? EMPTY_SET : (source.inputs?.unreleasedReach ?? EMPTY_SET);
    const reach = withIndex(union(before, behind), source.index);
    const cell: Cell = {
      previous,
      source,
      next: undefined,
      messageIndex: edge.messageIndex,
      proximal: edge.proximal,
      entity: edge.entity,
      length: (previous?.length ?? 0) + 1,
      index: this.cells.length,
      digest: hash("sha256", `${previous?.digest ?? ""},${edgeKey(source, edge)}`, "base64"),
      ordered: (previous?.ordered ?? true) && (edge.messageIndex ?? -1) > (previous?.messageIndex ?? -1),
      reach,
      unreleasedReach:
        before === unreleasedBefore && behind === unreleasedBehind
          ? reach
          : withIndex(union(unreleasedBefore, unreleasedBehind), source.index),
      branches: undefined,
    };
    this.cells.push(cell);
    this.#bytes += CELL_BYTES + (edge.entity?.length ?? 0);
    return cell;
  }
}

/** A list's cells, first to last. */
export function cellsOf(list: Cell | undefined): Cell[] {
  const cells: Cell[] = [];
  for (let cell = list; cell; cell = cell.previous) cells.push(cell);
  return cells.reverse();
}
