/**
 * Nodes under ids that their caller chose, whose edges may come later. A node of the graph never changes, so each
 * is a draft until something reads the graph. An edge that comes after that is refused, and never dropped.
 */

import { isDeepStrictEqual } from "node:util";
import type { NodeContent } from "../../policy/graph-view.js";
import type { InputEdge } from "../engine.js";
import { type Cell, cellsOf, type Node, type SessionGraph } from "./session-graph.js";
import { checkAlias, checkEdge, copyContent, quote, reject } from "./snapshot-rules.js";

export interface Draft {
  id: string;
  content: NodeContent;
  principal: string;
  inputs: InputEdge[];
}

export interface Registration {
  /** The fields of one whose id is known replace those that it had. */
  nodes: { id: string; content: NodeContent }[];
  edges: (InputEdge & { destination: string })[];
}

type Find = (id: string) => Draft | undefined;

/** `targets` and the drafts behind them, each after its inputs. It keeps its own stack, since chains are long. */
function inputsFirst(targets: Iterable<Draft>, find: Find): Set<Draft> {
  const [ordered, opened] = [new Set<Draft>(), new Set<Draft>()];
  const stack = [...targets].reverse();
  for (let draft = stack.at(-1); draft; draft = stack.at(-1)) {
    if (opened.has(draft)) {
      ordered.add(stack.pop() as Draft);
      continue;
    }
    opened.add(draft);
    for (const edge of draft.inputs) {
      const source = find(edge.source);
      if (!source || ordered.has(source)) continue;
      if (opened.has(source)) reject(`${quote(source.id)} depends on itself`);
      stack.push(source);
    }
  }
  return ordered;
}

const tooLate = (id: string): never => reject(`${quote(id)} has been read or checked, so it cannot change`);

function hasEdge({ inputs }: Node, edge: InputEdge): boolean {
  const cell = cellsOf(inputs).find(({ source }) => source.id === edge.source);
  const attributes = ["messageIndex", "proximal", "entity"] as const;
  return (
    cell !== undefined && attributes.every((name) => edge[name] === undefined || edge[name] === cell[name])
  );
}

/** The drafts that a registration makes or changes. It changes nothing itself. */
export function reviseDrafts(
  graph: SessionGraph,
  drafts: ReadonlyMap<string, Draft>,
  principal: string,
  { nodes, edges }: Registration,
): Draft[] {
  const revised = new Map<string, Draft>();
  const find: Find = (id) => revised.get(id) ?? drafts.get(id);
  for (const { id, content: given } of nodes) {
    checkAlias(id);
    const sealed = graph.find(id);
    const content = { ...(sealed ?? find(id))?.content, ...copyContent(given) };
    if (!sealed) revised.set(id, { id, content, principal, inputs: find(id)?.inputs ?? [] });
    else if (!isDeepStrictEqual(content, sealed.content)) tooLate(id);
  }
  const inputsOf = new Map<Draft, Map<string, InputEdge>>();
  for (const { destination, ...edge } of edges) {
    for (const end of [checkEdge(edge).source, destination])
      if (!find(end) && !graph.find(end))
        reject(`an edge names ${quote(end)}, which is not a node of this session`);
    const draft = find(destination);
    if (!draft) {
      if (!hasEdge(graph.find(destination) as Node, edge)) tooLate(destination);
      continue;
    }
    const inputs = inputsOf.get(draft) ?? new Map(draft.inputs.map((input) => [input.source, input]));
    inputsOf.set(draft, inputs.set(edge.source, { ...inputs.get(edge.source), ...edge }));
  }
  for (const [draft, inputs] of inputsOf) revised.set(draft.id, { ...draft, inputs: [...inputs.values()] });
  // Only an edge into an earlier draft can close a circle that leaves this registration.
  const isAllNew = [...revised.keys()].every((id) => !drafts.has(id));
  inputsFirst(revised.values(), isAllNew ? (id) => revised.get(id) : find);
  return [...revised.values()];
}

/** Makes each draft a node, under its own id. */
export function sealDrafts(graph: SessionGraph, drafts: ReadonlyMap<string, Draft>): void {
  for (const { id, content, principal, inputs } of inputsFirst(drafts.values(), (name) => drafts.get(name))) {
    let list: Cell | undefined;
    for (const edge of inputs.toSorted((a, b) => (a.messageIndex ?? 0) - (b.messageIndex ?? 0)))
      list = graph.extend(list, graph.find(edge.source) as Node, edge);
    graph.add(id, content, principal, list);
  }
}
