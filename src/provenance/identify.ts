import type { Computation } from "./computation.js";
import { ensureId, type Message } from "../langchain/codec/messages.js";
import { messageContent } from "../langchain/codec/content.js";
import { hasMark, type Mark, readMark } from "../langchain/codec/mark.js";
import { type Draft, Recorder } from "./recorder.js";

/** A summary that was written outside any session has no mark, yet a model wrote it. */
export const isUnmarkedSummary = (message: Message): boolean =>
  message.additional_kwargs?.lc_source !== undefined && !readMark(message);

const isFreshInput = (message: Message): boolean =>
  (message.type === "human" || message.type === "system") &&
  !readMark(message) &&
  !isUnmarkedSummary(message);

/** The positions in `nodes` that are still empty. */
const gaps = (nodes: readonly (string | undefined)[]): number[] =>
  [...nodes.keys()].filter((index) => nodes[index] === undefined);

/**
 * Identifies messages that come from outside a run, and may change them. One whose mark holds is its old node.
 * An unmarked user or system message is new input, computed from `entry`. Any other is unattributed.
 */
export async function admit(
  recorder: Recorder,
  messages: readonly Message[],
  entry: readonly string[],
): Promise<string[]> {
  const nodes = await recorder.verify(messages);
  const unknown = gaps(nodes);
  if (unknown.length === 0) return nodes as string[];
  const at = (index: number): Message => messages[index] as Message;
  for (const index of unknown) ensureId(at(index));
  const fresh = unknown.filter((index) => isFreshInput(at(index)));
  const marks = await recorder.describe(
    fresh.map((index) => ({ message: at(index), standing: {}, inputs: entry })),
  );
  fresh.forEach((index, position) => {
    const mark = marks[position] as Mark;
    recorder.mark(at(index), mark);
    nodes[index] = mark.node;
  });
  const foreign = gaps(nodes);
  const envelopes = foreign.length > 0 ? await recorder.recordUnattributed(foreign.map(at)) : [];
  foreign.forEach((index, position) => (nodes[index] = envelopes[position]));
  return nodes as string[];
}

/** Graphs give a model's answer the agent's name after the model has returned it. That is no edit. */
function isRenamedAnswer(recorder: Recorder, message: Message, former: string | undefined): boolean {
  const recorded = former === undefined ? undefined : recorder.contentOf(former);
  if (recorded?.role !== "llm") return false;
  return [undefined, recorded.agent].some(
    (name) => messageContent({ ...message, name }, {}).metadata === recorded.metadata,
  );
}

async function draftOf(
  recorder: Recorder,
  message: Message,
  read: readonly string[],
  output?: string,
): Promise<Draft> {
  let former = recorder.formerNodeOf(message);
  if (isRenamedAnswer(recorder, message, former))
    return { message, standing: {}, inputs: [former as string] };
  // It once had an ancestry, and this session cannot tell which.
  if (former === undefined && hasMark(message))
    [former] = await recorder.recordUnattributed([message], { sight: false });
  const inputs = former === undefined || read.includes(former) ? read : [...read, former];
  return { message, standing: { derived: true, ...(output !== undefined && { output }) }, inputs };
}

export interface DeriveOptions {
  /** Whether the messages may be changed. If so they get marks. */
  mark: boolean;
  /** Nodes derived earlier, by metadata, so that a rewrite that is repeated at every step is one node. */
  reuse?: Map<string, Mark> | undefined;
  /** The tool in whose place a new message answers, if any. */
  answersFor?: ((message: Message) => string | undefined) | undefined;
}

/**
 * Identifies messages that appear while `computation` runs, and counts them as read. One that is new or edited
 * was written there: it depends on all that was read, and is never the user's and never evidence.
 */
export async function derive(
  computation: Computation,
  messages: readonly Message[],
  { mark, reuse, answersFor }: DeriveOptions,
): Promise<string[]> {
  const recorder = Recorder.of(computation.session);
  const nodes = await recorder.verify(messages);
  if (!nodes.includes(undefined)) return nodes as string[];
  const read = computation.inputs();
  const pending: { index: number; key: string; draft: Draft }[] = [];
  const accept = (index: number, found: Mark): void => {
    nodes[index] = found.node;
    if (mark) recorder.mark(messages[index] as Message, found);
  };
  for (const index of gaps(nodes)) {
    const message = messages[index] as Message;
    if (mark) ensureId(message);
    const key = reuse ? (messageContent(message, {}).metadata as string) : "";
    const earlier = reuse?.get(key);
    if (earlier) accept(index, earlier);
    else pending.push({ index, key, draft: await draftOf(recorder, message, read, answersFor?.(message)) });
  }
  const marks = await recorder.describe(pending.map(({ draft }) => draft));
  pending.forEach(({ index, key, draft }, position) => {
    const found = marks[position] as Mark;
    reuse?.set(key, found);
    accept(index, found);
    computation.consume(found.node, draft.inputs);
  });
  return nodes as string[];
}
