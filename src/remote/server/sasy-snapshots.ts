import { randomUUID } from "node:crypto";
import { contentHash } from "../../engine/content-hash.js";
import type { Snapshot } from "../../engine/engine.js";
import type { Registration } from "../../engine/graph/drafts.js";
import { quote, reject } from "../../engine/graph/snapshot-rules.js";
import type { Edge, Event, EventSnapshot } from "../generated/sasy/observability_pb.js";
import { fromEdge, fromEvent } from "../wire/graph.js";

/** Applies the rules on a snapshot's wire shape. The engine applies those on the graph. */
export function fromSasySnapshot(snapshot: EventSnapshot, allowCompact: boolean): Snapshot {
  const { event, baseId, dependencies, reuseDependencies, contentHash: givenHash } = snapshot;
  if (!event) reject("a snapshot has no event");
  const alias = event.id ?? "";
  const content = fromEvent(event);
  if (givenHash) {
    if (!allowCompact) reject("ResolveEvents takes no content_hash");
    if (!reuseDependencies || Object.keys(content).length > 0) {
      reject(`the content_hash of ${quote(alias)} needs reuse_dependencies and an event with only its id`);
    }
  }
  if (reuseDependencies) {
    if (baseId === undefined || dependencies.length > 0) {
      reject(`${quote(alias)} reuses dependencies, so it needs a base_id and no edges`);
    }
    return { alias, baseId, contentHash: givenHash ?? contentHash(content) };
  }
  const inputs = dependencies.map((edge) => {
    if (edge.destination !== alias) reject(`an edge of ${quote(alias)} has another destination`);
    return fromEdge(edge.source, edge);
  });
  return { alias, content, inputs, baseId };
}

/** An event with no content is not kept, and its id is "". If there are only such events, there are no ids. */
export function fromSasyEvents(
  events: readonly Event[],
  edges: readonly Edge[],
): { ids: string[]; registration: Registration } {
  const given = events.map((event) => {
    const content = fromEvent(event);
    return { id: Object.keys(content).length > 0 ? event.id || randomUUID() : "", content };
  });
  const nodes = given.filter(({ id }) => id !== "");
  return {
    ids: nodes.length > 0 ? given.map(({ id }) => id) : [],
    registration: {
      nodes,
      edges: edges.map((edge) => ({ ...fromEdge(edge.source, edge), destination: edge.destination })),
    },
  };
}
