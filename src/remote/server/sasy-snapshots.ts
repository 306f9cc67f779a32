import { contentHash } from "../../engine/content-hash.js";
import type { Snapshot } from "../../engine/engine.js";
import { quote, reject } from "../../engine/graph/snapshot-rules.js";
import type { EventSnapshot } from "../generated/sasy/observability_pb.js";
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
