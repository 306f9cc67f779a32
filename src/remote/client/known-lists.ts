import type { Input, Snapshot } from "../../engine/engine.js";

/** Enough for the conversations that one session runs side by side. */
const KEPT_LISTS = 32;
/** A shorter prefix saves less than it costs to name. */
const SHORTEST_PREFIX = 4;

interface KnownList {
  node: string;
  sources: readonly string[];
}

function sharedLength(known: readonly string[], inputs: readonly Input[]): number {
  let length = 0;
  while (length < known.length && known[length] === inputs[length]) length++;
  return length;
}

/** The input lists that the server has lately stored for a session, so that the next can be sent as a difference. */
export class KnownLists {
  /** Oldest first. */
  #lists: KnownList[] = [];

  split<Item extends Input>(
    inputs: readonly Item[],
  ): { prefix?: { node: string; length: number }; rest: Item[] } {
    let prefix: { node: string; length: number } | undefined;
    for (const { node, sources } of this.#lists) {
      const length = sharedLength(sources, inputs);
      if (length >= (prefix?.length ?? SHORTEST_PREFIX)) prefix = { node, length };
    }
    return { prefix, rest: inputs.slice(prefix?.length) };
  }

  /** Takes note of a batch that the server accepted, and the ids that it gave. */
  learn(snapshots: readonly Snapshot[], ids: readonly string[]): void {
    let idOfAlias: Map<string, string | undefined> | undefined;
    snapshots.forEach((snapshot, position) => {
      if (!("inputs" in snapshot) || snapshot.inputs.length < SHORTEST_PREFIX) return;
      if (!snapshot.inputs.every((input) => typeof input === "string")) return;
      const aliases = (idOfAlias ??= new Map(snapshots.map(({ alias }, index) => [alias, ids[index]])));
      const sources = snapshot.inputs.map((source) => aliases.get(source) ?? source);
      this.#lists = this.#lists.filter((list) => sharedLength(list.sources, sources) < list.sources.length);
      this.#lists.push({ node: ids[position] as string, sources });
      if (this.#lists.length > KEPT_LISTS) this.#lists.shift();
    });
  }
}
