/** The session graph as relations. Nothing is copied: edges and ancestors are read from the graph on demand. */

import { type Access, Depends, type View } from "../datalog/ir.js";
import { Cost } from "../datalog/order.js";
import { type Run, remember } from "../datalog/run.js";
import { indexKey, NO_ROWS, Table } from "../datalog/table.js";
import { Compound, type Datum, RECORD_TAG, type Tuple } from "../datalog/values.js";
import { type Check, messageRecord } from "./check.js";
import type { GraphNode, InputList, NodeSet } from "./graph-view.js";
import { readNotes } from "./node-notes.js";
import { isFromUser, isUnattributed, outputsOf, textsOf } from "./node-text.js";

const nodesOf = (run: Run): readonly GraphNode[] => (run as Check).query.graph.nodes;
const findNode = (run: Run, id: Datum | undefined): GraphNode | undefined =>
  (run as Check).query.graph.find(id as string);

type RowsOf = (node: GraphNode) => readonly Tuple[];

function byId(rowsOf: RowsOf): Access {
  return {
    rows(run, [id]) {
      const node = findNode(run, id);
      return node ? rowsOf(node) : NO_ROWS;
    },
  };
}

/** A relation with rows for some nodes. They are collected as the graph grows, and indexed. */
function sparse(rowsOf: RowsOf, scanCost: number = Cost.logScan): View {
  const newCollection = (): { table: Table; covered: number } => ({ table: new Table(), covered: 0 });
  return {
    depends: Depends.log,
    keyColumn: 0,
    cost: (bound) => (bound[0] ? Cost.few : bound.includes(true) ? Cost.logIndexed : scanCost),
    access({ bound }) {
      if (bound[0]) return byId(rowsOf);
      const key = indexKey(bound);
      return {
        rows(run, probe) {
          const collection = remember(run.store(Depends.log), rowsOf, newCollection);
          for (const nodes = nodesOf(run); collection.covered < nodes.length; collection.covered++) {
            run.spend(1);
            collection.table.rows.push(...rowsOf(nodes[collection.covered]!));
          }
          return collection.table.find(key, probe);
        },
      };
    },
  };
}

/** A relation (id, value) with a row for nearly every node, which would be wasteful to collect. */
function dense(valuesOf: (node: GraphNode) => readonly Datum[]): View {
  const rowsOf: RowsOf = (node) => valuesOf(node).map((value) => [node.id, value]);
  return {
    depends: Depends.log,
    keyColumn: 0,
    cost: ([hasId]) => (hasId ? Cost.few : Cost.wholeLog + 1),
    access: ({ bound }) =>
      bound[0]
        ? byId(rowsOf)
        : { some: (run, _, visit) => nodesOf(run).some((node) => rowsOf(node).some(visit)) },
  };
}

function ancestry(setOf: (check: Check) => NodeSet): View {
  return {
    depends: Depends.log | Depends.query,
    cost: ([hasId]) => (hasId ? Cost.lookup : Cost.wholeLog),
    access({ bound }) {
      if (!bound[0]) return { some: (run, _, visit) => setOf(run as Check).some(({ id }) => visit([id])) };
      return {
        rows(run, probe) {
          const node = findNode(run, probe[0]);
          return node && setOf(run as Check).has(node) ? [probe] : NO_ROWS;
        },
      };
    },
  };
}

/** Finds, in any input list, the last cell that names `source`. Each shared cell is examined once. */
function cellFinder(source: GraphNode, run: Run): (list: InputList | undefined) => InputList | undefined {
  const answers = new Map<InputList, InputList | undefined>();
  return (list) => {
    const passed: InputList[] = [];
    let cell = list;
    for (; cell && cell.source !== source && !answers.has(cell); cell = cell.previous) passed.push(cell);
    const answer = cell && cell.source !== source ? answers.get(cell) : cell;
    for (const each of passed) answers.set(each, answer);
    run.spend(passed.length + 1);
    return answer;
  };
}

/** Edges as (src, dst, value). `valueOf` gives undefined to leave an edge out. */
function edges(valueOf: (cell: InputList, destination: GraphNode) => Datum | undefined): View {
  return {
    depends: Depends.log,
    keyColumn: 1,
    olderColumn: 0,
    cost: ([hasSource, hasDestination]) =>
      hasDestination ? Cost.logSelected - 1 : hasSource ? Cost.logScan : Cost.quadratic,
    access: ({ bound: [hasSource, hasDestination] }) => ({
      some(run, probe, visit) {
        const source = hasSource ? findNode(run, probe[0]) : undefined;
        if (hasSource && !source) return false;
        const skipTo =
          source && !hasDestination ? cellFinder(source, run) : (list: InputList | undefined) => list;
        const visitInputs = (node: GraphNode | undefined): boolean => {
          for (let cell = skipTo(node?.inputs); cell; cell = skipTo(cell.previous)) {
            run.spend(1);
            const value = source && cell.source !== source ? undefined : valueOf(cell, node!);
            if (value !== undefined && visit([cell.source.id, node!.id, value])) return true;
          }
          return false;
        };
        return hasDestination ? visitInputs(findNode(run, probe[1])) : nodesOf(run).some(visitInputs);
      },
    }),
  };
}

/** (src, dst), both given: a path of one or more edges leads from src to dst. */
const PATHS: View = {
  depends: Depends.log,
  cost: () => Cost.computation,
  access: () => ({
    rows(run, probe) {
      const [source, destination] = [findNode(run, probe[0]), findNode(run, probe[1])];
      if (!source || !destination || source.index >= destination.index) return NO_ROWS;
      return (run as Check).query.graph.ancestors([destination]).has(source) ? [probe] : NO_ROWS;
    },
  }),
};

/** Numbers the input lists that an evaluation meets, so that rules can walk them. */
class ListNumbers {
  readonly lists: InputList[] = [];
  readonly #numbers = new Map<InputList, number>();

  of(list: InputList): number {
    return remember(this.#numbers, list, () => this.lists.push(list) - 1);
  }
}

function ofLists(rowsOf: (probe: Tuple, numbers: ListNumbers, run: Run) => readonly Tuple[]): View {
  const create = (): ListNumbers => new ListNumbers();
  return {
    depends: Depends.log | Depends.query,
    cost: () => Cost.few,
    access: () => ({ rows: (run, probe) => rowsOf(probe, remember(run.own, ListNumbers, create), run) }),
  };
}

const LIST_VIEWS = {
  _Inputs: ofLists(([id], numbers, run) => {
    const list = findNode(run, id)?.inputs;
    return list ? [[id!, numbers.of(list)]] : NO_ROWS;
  }),
  _EarlierInputs: ofLists(([list], numbers) => {
    const { previous } = numbers.lists[list as number]!;
    return previous ? [[list!, numbers.of(previous)]] : NO_ROWS;
  }),
  _LastInput: {
    ...ofLists(([, list], { lists }) => [[lists[list as number]!.source.id, list!]]),
    olderColumn: 0,
  },
} satisfies Record<string, View>;

const metadataRead = new WeakMap<GraphNode, readonly string[]>();

/** Kept once a rule has read it, since that of a `compact` node is put together at each reading. */
function metadataOf(node: GraphNode): readonly string[] {
  if (!metadataRead.has(node)) metadataRead.set(node, [node.content.metadata ?? []].flat());
  return metadataRead.get(node)!;
}

const nodesWhere = (holds: (node: GraphNode) => boolean, scanCost: number): View =>
  sparse((node) => (holds(node) ? [[node.id]] : NO_ROWS), scanCost);

/** The views whose rows tie a node to the checked call. A denial's causes are the nodes that they matched. */
export const ANCESTRY_VIEWS = {
  Current: {
    depends: Depends.query,
    cost: ([hasId]) => (hasId ? Cost.lookup : Cost.few),
    access: () => ({ rows: (run) => (run as Check).query.current.map(({ id }) => [id]) }),
  },
  _Ancestors: ancestry((check) => check.ancestors),
  _UnreleasedAncestors: ancestry((check) => check.unreleasedAncestors),
} satisfies Record<string, View>;

export const GRAPH_VIEWS: Record<string, View> = {
  ...ANCESTRY_VIEWS,
  ...LIST_VIEWS,
  _Path: PATHS,
  _RecordedPath: PATHS,
  Edge: edges(() => 0),
  EdgeData: edges(({ proximal, messageIndex }) =>
    proximal === undefined && messageIndex === undefined
      ? undefined
      : new Compound(RECORD_TAG, [proximal === undefined ? -1 : Number(proximal), messageIndex ?? -1]),
  ),
  EdgePrincipal: edges((_, { principal }) => principal || undefined),
  EdgeEntity: edges(({ entity }) => entity),
  SentMessage: dense(({ content, principal }) => [messageRecord(content, principal)]),
  MessageMetadata: dense(metadataOf),
  Contents: dense(textsOf),
  ToolResult: sparse(({ id, content: { derivedFrom } }) =>
    derivedFrom ? [[id, derivedFrom.name, derivedFrom.arguments]] : NO_ROWS,
  ),
  ToolOutput: sparse((node) => outputsOf(node).map((name) => [node.id, name])),
  ApprovedBy: sparse(({ id, content }) => {
    const { approvedBy } = readNotes(content);
    return approvedBy === undefined ? NO_ROWS : [[id, approvedBy]];
  }, Cost.logSelected),
  Released: nodesWhere(({ content }) => readNotes(content).released === true, Cost.logSelected),
  _Unattributed: nodesWhere(isUnattributed, Cost.logSelected),
  _FromUser: nodesWhere(isFromUser, Cost.logSelected + 1),
};
