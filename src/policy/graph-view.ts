export type Role = "system" | "user" | "llm" | "agent";

/** A tool's name with its arguments as JSON text. */
export interface ToolRef {
  name: string;
  arguments: string;
}

/** What a node holds: the wire protocol's Event, less id and principal. Unset differs from empty. */
export interface NodeContent {
  text?: string;
  agent?: string;
  role?: Role;
  tools?: readonly ToolRef[];
  /** Evidence that this call's body succeeded. */
  derivedFrom?: ToolRef;
  entity?: string;
  metadata?: string;
}

/**
 * A node's inputs, last first. Lists with a common prefix share its cells, so a conversation's n²/2 edges
 * take O(n) cells. Cells are interned: equal lists of one graph are the same object.
 */
export interface InputList {
  readonly previous: InputList | undefined;
  readonly length: number;
  readonly source: GraphNode;
  readonly messageIndex: number | undefined;
  readonly proximal: boolean | undefined;
  readonly entity: string | undefined;
}

export interface GraphNode {
  readonly id: string;
  /** Position in `GraphView.nodes`; greater than that of each input. */
  readonly index: number;
  readonly content: NodeContent;
  /** Who recorded the node, and so its edges. */
  readonly principal: string;
  readonly inputs: InputList | undefined;
}

export interface NodeSet {
  readonly size: number;
  /** Constant time, or nearly so. */
  has(node: GraphNode): boolean;
  /** Visits members in index order, and stops and returns true as soon as `visit` does. */
  some(visit: (node: GraphNode) => boolean): boolean;
}

/** One session's graph as a policy reads it. It only grows, so indexes over it can be kept by a cursor. */
export interface GraphView {
  readonly nodes: readonly GraphNode[];
  find(id: string): GraphNode | undefined;
  /** Nodes with a path of one or more edges to one of `nodes`. Its cost does not grow with the history. */
  ancestors(nodes: readonly GraphNode[]): NodeSet;
  /** The same, but a path may start at a released node (see `NodeNotes`) and not pass through one. */
  unreleasedAncestors(nodes: readonly GraphNode[]): NodeSet;
}
