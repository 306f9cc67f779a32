/**
 * Taint without evidence. An edge from a tool's result would give both, so its taint is carried by a copy that
 * has its text and its `ToolOutput`, and neither its `ToolResult` nor its inputs.
 */

import type { GraphNode, NodeContent } from "../../policy/graph-view.js";
import { readNotes, withNotes } from "../../policy/node-notes.js";
import { blockMetadata, blocksOf, isUnattributed, outputsOf } from "../../policy/node-text.js";
import { cellsOf, type Node, type SessionGraph } from "./session-graph.js";

const AGENT = "forebear:earlier";

/** Where outside text entered a graph. It is brought up to date as the graph grows. */
interface SourceIndex {
  covered: number;
  sources: Node[];
  /** By the id of the original. */
  copies: Map<string, Node>;
  /** For a delegating tool's answer that only repeats released findings, those findings. */
  findings: Map<Node, Node>;
}

const indexes = new WeakMap<SessionGraph, SourceIndex>();

function indexOf(graph: SessionGraph): SourceIndex {
  let index = indexes.get(graph);
  if (!index)
    indexes.set(graph, (index = { covered: 0, sources: [], copies: new Map(), findings: new Map() }));
  for (const node of graph.nodes.slice(index.covered)) {
    const { copyOf } = readNotes(node.content);
    const tool = node.content.derivedFrom?.name;
    if (copyOf !== undefined) index.copies.set(copyOf, node);
    else if (outputsOf(node).length > 0 || isUnattributed(node)) index.sources.push(node);
    if (tool === undefined) continue;
    const cell = cellsOf(node.inputs).find(({ source }) => source.released && source.content.agent === tool);
    if (cell) index.findings.set(node, cell.source);
  }
  index.covered = graph.nodes.length;
  return index;
}

type Test = (node: GraphNode) => boolean;

/** Whether a node is among `ends` or behind them at all, and whether by a path that passes no release. */
function reachOf(graph: SessionGraph, ends: readonly Node[]): { isReached: Test; isOpen: Test } {
  const own = new Set<GraphNode>(ends);
  const [all, unreleased] = [graph.ancestors(ends), graph.unreleasedAncestors(ends)];
  return {
    isReached: (node) => own.has(node) || all.has(node),
    isOpen: (node) => own.has(node) || unreleased.has(node),
  };
}

function copyOf(source: Node): NodeContent {
  const { text = "", entity } = source.content;
  const notes = { output: outputsOf(source)[0], copyOf: source.id };
  const metadata = withNotes(notes, blocksOf(source.content) && blockMetadata(text));
  return { text, role: "agent", agent: AGENT, metadata, ...(entity !== undefined && { entity }) };
}

type Add = (alias: string, content: NodeContent, inputs: readonly string[]) => string;

/** Does the work of `EngineSession.carryTaint`. `add` records a node. */
export function carryTaint(
  graph: SessionGraph,
  from: readonly Node[] | undefined,
  except: readonly Node[],
  add: Add,
): string | undefined {
  const { sources, copies, findings } = indexOf(graph);
  const behindFindings = graph.ancestors([...findings.values()]);
  const wanted = reachOf(graph, from ?? sources.filter((source) => !behindFindings.has(source)));
  const known = reachOf(graph, except);
  const open: string[] = [];
  const released: string[] = [];
  for (const source of sources) {
    const copy = copies.get(source.id);
    const holds = (test: Test): boolean => test(source) || (copy !== undefined && test(copy));
    if (!holds(wanted.isReached)) continue;
    const isOpen = holds(wanted.isOpen) && !findings.has(source);
    if (holds(isOpen ? known.isOpen : known.isReached)) continue;
    (isOpen ? open : released).push(copy?.id ?? add(`${AGENT}:copy`, copyOf(source), []));
  }
  const empty = { text: "", role: "agent", agent: AGENT } as const;
  if (released.length > 0)
    open.push(add(AGENT, { ...empty, metadata: withNotes({ released: true }) }, released));
  return open.length > 0 ? add(AGENT, empty, open) : undefined;
}
