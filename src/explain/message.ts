import type { ToolRef } from "../policy/graph-view.js";

type MessageKind =
  | ("system" | "user" | "task" | "model" | "derived")
  | ("result" | "error" | "refusal" | "declared" | "unattributed")
  | ("start" | "copy" | "join");

/** A node of the graph, as a reader is shown it. */
export interface Message {
  /** Position in the session, from 0. Readers see it counted from 1. */
  index: number;
  id: string;
  kind: MessageKind;
  /** The agent in whose conversation it stands. */
  agent: string;
  /** What it is, such as "search result". */
  label: string;
  /** The tool that it answers for, or the source that it was declared to have. */
  tool?: string;
  text: string;
  /** The start of the text and of the calls. */
  preview: string;
  calls: readonly ToolRef[];
  /** The call that it answers, if that succeeded. */
  resultOf: ToolRef | undefined;
  notes: string[];
  /** Its inputs, less those that another input was computed from. */
  parents: readonly number[];
  /** It carries ancestry, and says nothing of its own. */
  isBookkeeping: boolean;
  /** For a copy, the message whose taint it carries into a later run. */
  original: number | undefined;
  /** The model output whose call it was made in. */
  request: number | undefined;
  /** The task that opened its conversation, if that is a sub-agent's. */
  task: number | undefined;
}
