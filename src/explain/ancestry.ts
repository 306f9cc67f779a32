import type { SessionRecord } from "../engine/engine.js";
import type { Message } from "./message.js";

/** What a call was computed from. */
export interface Ancestry {
  /** Oldest first, with what an earlier run read in place of its copy. */
  messages: Message[];
  /** A shortest path from one of `messages` to the call. */
  pathFrom(source: Message): Message[];
}

/** A path as a reader follows it: from the message that has the text, past the nodes that have none. */
export function readablePath(path: readonly Message[], messages: readonly Message[]): Message[] {
  const originals = path.map((step) => messages[step.original ?? step.index] as Message);
  const steps = [...new Set(originals)];
  return steps.filter((step, at) => at === 0 || !step.isBookkeeping);
}

/** Walks each shared input list once. */
export function ancestryOf(
  inputs: readonly Message[],
  messages: readonly Message[],
  { nodes, lists }: Pick<SessionRecord, "nodes" | "lists">,
): Ancestry {
  const towardsCall = new Map<number, number | undefined>(inputs.map(({ index }) => [index, undefined]));
  const walked = new Set<number>();
  const reach = (source: number | undefined, reader: number): void => {
    if (source !== undefined && !towardsCall.has(source)) towardsCall.set(source, reader);
  };
  for (const reader of towardsCall.keys()) {
    reach(messages[reader]?.original, reader);
    let list = nodes[reader]?.inputs;
    for (; list !== undefined && !walked.has(list); list = lists[list]?.previous) {
      walked.add(list);
      reach(lists[list]?.source, reader);
    }
  }
  return {
    messages: messages.filter(({ index, isBookkeeping }) => towardsCall.has(index) && !isBookkeeping),
    pathFrom({ index }) {
      const path: Message[] = [];
      for (let at: number | undefined = index; at !== undefined; at = towardsCall.get(at))
        path.push(messages[at] as Message);
      return readablePath(path, messages);
    },
  };
}
