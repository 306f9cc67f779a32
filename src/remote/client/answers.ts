/** Checks on what an engine answers. A short or malformed answer must stop the run, never pass for an allow. */

import { NODE_ID_PREFIX, type Snapshot } from "../../engine/engine.js";
import { EngineError } from "../../errors.js";

export function checkedIds(ids: string[], snapshots: readonly Snapshot[]): string[] {
  const fits = (id: string, position: number): boolean => {
    const snapshot = snapshots[position] as Snapshot;
    return "contentHash" in snapshot ? id === snapshot.baseId : id.startsWith(NODE_ID_PREFIX);
  };
  if (ids.length === snapshots.length && ids.every(fits)) return ids;
  throw new EngineError("internal", "The engine's answer does not have the right node id for each message.");
}

export function onePerAction<Result>(results: Result[], actions: readonly unknown[]): Result[] {
  if (results.length === actions.length) return results;
  throw new EngineError(
    "internal",
    `The engine gave ${results.length} answers for ${actions.length} actions.`,
  );
}

export function endedError(id: string): EngineError {
  return new EngineError("not_found", `The session ${JSON.stringify(id)} has ended.`);
}
