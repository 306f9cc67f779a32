import { hash } from "node:crypto";
import { contentDigest } from "../content-hash.js";
import { type Input, type InputEdge, NODE_ID_PREFIX, type Snapshot } from "../engine.js";
import type { SessionKey } from "../ledger.js";
import { hasIndex } from "./index-set.js";
import { type Cell, cellsOf, edgeKey, type Node, type SessionGraph } from "./session-graph.js";
import { checkAlias, checkEdge, copyContent, quote, reject } from "./snapshot-rules.js";

type FullSnapshot = Extract<Snapshot, { content: unknown }>;
type Reference = Extract<Snapshot, { contentHash: unknown }>;

const digestOf = (node: Node): string => (node.digest ??= contentDigest(node.content));

/** The same for equal sets of edges, whatever order they came in. */
function edgesDigest(list: Cell | undefined): string {
  if (!list || list.ordered) return list?.digest ?? "";
  const keys = cellsOf(list).map((cell) => edgeKey(cell.source, cell));
  return hash("sha256", `unordered\n${keys.sort().join("\n")}`, "base64");
}

/** Spells out each edge, in order of message index if each has its own, which lets the rolling hash serve. */
function explicitEdges(inputs: readonly Input[], entity: string | undefined): InputEdge[] {
  const edges = inputs.map((input, messageIndex) =>
    typeof input === "string" ? { source: input, messageIndex, entity } : checkEdge(input),
  );
  if (edges.some((edge) => edge.messageIndex === undefined)) return edges;
  return edges.sort((a, b) => (a.messageIndex as number) - (b.messageIndex as number));
}

/** Adds one batch to a graph. It stops at the first broken rule, and leaves undoing to its caller. */
class Batch {
  readonly #graph: SessionGraph;
  readonly #key: SessionKey;
  readonly #principal: string;
  readonly #snapshots = new Map<string, Snapshot>();
  readonly #resolved = new Map<string, Node>();

  constructor(graph: SessionGraph, key: SessionKey, principal: string) {
    this.#graph = graph;
    this.#key = key;
    this.#principal = principal;
  }

  resolve(snapshots: readonly Snapshot[]): string[] {
    for (const snapshot of snapshots) {
      checkAlias(snapshot?.alias);
      if (this.#snapshots.has(snapshot.alias)) reject(`the alias ${quote(snapshot.alias)} is repeated`);
      this.#snapshots.set(snapshot.alias, snapshot);
    }
    return snapshots.map((snapshot) => this.#resolveWithSources(snapshot).id);
  }

  /** Depth first with its own stack, since a batch may hold a long chain in reverse. */
  #resolveWithSources(target: Snapshot): Node {
    const stack = [target];
    let waiting: Set<Snapshot> | undefined;
    for (let snapshot = stack.at(-1); snapshot; snapshot = stack.at(-1)) {
      const node =
        this.#resolved.get(snapshot.alias) ??
        ("contentHash" in snapshot ? this.#verify(snapshot) : this.#record(snapshot));
      if (node) {
        this.#resolved.set(snapshot.alias, node);
        stack.pop();
        continue;
      }
      (waiting ??= new Set()).add(snapshot);
      for (const input of (snapshot as FullSnapshot).inputs) {
        const source = this.#snapshots.get(typeof input === "string" ? input : checkEdge(input).source);
        if (!source || this.#resolved.has(source.alias)) continue;
        if (waiting.has(source)) reject(`${quote(source.alias)} depends on itself`);
        stack.push(source);
      }
    }
    return this.#resolved.get(target.alias) as Node;
  }

  /** What every version of this alias starts with. */
  #origin(alias: string): string {
    const origin = ["sasy:event-origin:v1", this.#key.tenant, this.#key.id, this.#principal, alias];
    return `${NODE_ID_PREFIX}${hash("sha256", JSON.stringify(origin))}:`;
  }

  #base(baseId: string, origin: string, alias: string): Node {
    const base = this.#graph.find(baseId);
    if (base?.id.startsWith(origin)) return base;
    return reject(`the base of ${quote(alias)} is not a version of that alias in this session`);
  }

  #verify(reference: Reference): Node {
    const { alias, baseId, contentHash } = reference;
    if ("content" in reference || "inputs" in reference) {
      reject(`${quote(alias)} has a content hash as well as content or inputs`);
    }
    if (!ArrayBuffer.isView(contentHash) || contentHash.byteLength !== 32) {
      reject(`the content hash of ${quote(alias)} is not 32 bytes`);
    }
    const base = this.#base(baseId, this.#origin(alias), alias);
    if (Buffer.from(contentHash).toString("base64") !== digestOf(base)) {
      reject(`the content of ${quote(alias)} differs from its base`);
    }
    return base;
  }

  /** Undefined if a source in the batch must be resolved first. */
  #record({ alias, baseId, content: given, inputs }: FullSnapshot): Node | undefined {
    const content = copyContent(given);
    if (!Array.isArray(inputs)) reject(`the inputs of ${quote(alias)} are not an array`);
    const before = this.#graph.extent;
    const list = this.#list(alias, inputs, content.entity);
    if (list === "waiting") {
      this.#graph.truncate(before);
      return undefined;
    }
    const origin = this.#origin(alias);
    const digest = contentDigest(content);
    const edges = edgesDigest(list);
    const base = baseId === undefined ? undefined : this.#base(baseId, origin, alias);
    const id =
      base && digestOf(base) === digest && edgesDigest(base.inputs) === edges
        ? base.id
        : origin + hash("sha256", `sasy:event-version:v1,${baseId ?? ""},${digest},${edges}`);
    const known = this.#graph.find(id);
    if (!known) return this.#graph.add(id, content, this.#principal, list, digest);
    // The same edges in another order may have made cells that no node will use.
    this.#graph.truncate(before);
    return known;
  }

  #list(alias: string, inputs: readonly Input[], entity: string | undefined): Cell | undefined | "waiting" {
    const graph = this.#graph;
    const firstNewCell = graph.cells.length;
    let list = graph.follow(inputs, entity);
    const isBare = inputs.slice(list?.length).every((input) => typeof input === "string");
    const edges = isBare ? undefined : explicitEdges(inputs, entity);
    if (edges) list = undefined;
    let mayRepeat = false;
    for (let at = list?.length ?? 0; at < inputs.length; at++) {
      const edge = edges?.[at] ?? { source: inputs[at] as string, messageIndex: at, entity };
      const source = this.#snapshots.has(edge.source)
        ? this.#resolved.get(edge.source)
        : graph.find(edge.source);
      if (!source) {
        if (this.#snapshots.has(edge.source)) return "waiting";
        reject(`the input ${quote(String(edge.source))} is neither in the batch nor a node of this session`);
      }
      const longer = graph.extend(list, source, edge);
      mayRepeat ||= list !== undefined && longer.index >= firstNewCell && hasIndex(list.reach, source.index);
      list = longer;
    }
    if (mayRepeat && this.#repeatsSource(list, firstNewCell))
      reject(`${quote(alias)} has the same input twice`);
    return list;
  }

  /** Older cells were checked when they were made, so only a new one can be the repeat. */
  #repeatsSource(list: Cell | undefined, firstNewCell: number): boolean {
    const added = new Set<Node>();
    for (let cell = list; cell; cell = cell.previous) {
      if (added.has(cell.source)) return true;
      if (cell.index >= firstNewCell) added.add(cell.source);
    }
    return false;
  }
}

/** Applies all of a batch or none of it, and returns its ids in request order. Ids depend on no store. */
export function resolveBatch(
  graph: SessionGraph,
  key: SessionKey,
  principal: string,
  snapshots: readonly Snapshot[],
): string[] {
  const before = graph.extent;
  try {
    return new Batch(graph, key, principal).resolve(snapshots);
  } catch (error) {
    graph.truncate(before);
    throw error;
  }
}
