/** The two ways in which a message that is not yet a node becomes one: it came from outside, or was written inside. */

import type { Mark, Standing } from "./codec.js";
import type { Computation } from "./computation.js";
import { adoptHistory, matchHistory } from "./history.js";
import type { Draft, Recorder } from "./recorder.js";
import { inputsOfNew } from "./user-input.js";

const KINDS = {
  input: "input",
  answer: "an answer",
  result: "a tool's result",
  opaque: "a summary or the like",
};

/** The positions in `nodes` that are still empty. */
const gaps = (nodes: readonly (string | undefined)[]): number[] =>
  [...nodes.keys()].filter((index) => nodes[index] === undefined);

/**
 * Identifies messages that come from outside a run, and may change them. One whose mark holds is its old node.
 * An unmarked user or system message is new input, computed from `entry`. Any other is unattributed, unless
 * the session's `history` option finds more. `nameOf` says which one that is in a denial.
 */
export async function admit<Message extends object>(
  recorder: Recorder<Message>,
  messages: readonly Message[],
  entry: readonly string[],
  nameOf = (index: number): string => `message ${index + 1}`,
): Promise<string[]> {
  const { codec, session } = recorder;
  const nodes = await recorder.verify(messages);
  if (!nodes.includes(undefined)) return nodes as string[];
  const at = (index: number): Message => messages[index] as Message;
  for (const index of gaps(nodes)) codec.complete(at(index));
  if (session.history) await matchHistory(recorder, messages, nodes, entry.length === 0);
  const adopts = session.history === "adopt";
  const fresh = gaps(nodes).filter(
    (index) => codec.claimOf(at(index)).kind === "input" && (adopts || !codec.readMark(at(index))),
  );
  const contents = fresh.map((index) => codec.encode(at(index)));
  const inputs = await inputsOfNew(session, contents, entry);
  const marks = await recorder.describe(
    contents.map((content, position) => ({ content, standing: {}, inputs: inputs[position] as string[] })),
  );
  fresh.forEach((index, position) => (nodes[index] = recorder.mark(at(index), marks[position] as Mark)));
  if (adopts && nodes.includes(undefined)) await adoptHistory(recorder, messages, nodes, entry);
  const foreign = gaps(nodes);
  const envelopes = foreign.length > 0 ? await recorder.recordUnattributed(foreign.map(at)) : [];
  foreign.forEach((index, position) => {
    const { kind } = codec.claimOf(at(index));
    const fault = codec.hasMark(at(index)) ? "has a mark that does not hold" : "has no mark";
    nodes[index] = envelopes[position];
    session.lostMarks.set(nodes[index] as string, `${nameOf(index)} (${KINDS[kind]}) ${fault}`);
  });
  return nodes as string[];
}

async function standingOf<Message extends object>(
  recorder: Recorder<Message>,
  message: Message,
  read: readonly string[],
  output: string | undefined,
): Promise<Omit<Draft, "content">> {
  let former = recorder.formerNodeOf(message);
  const recorded = former === undefined ? undefined : recorder.contentOf(former);
  if (recorded && recorder.codec.isRenamed(message, recorded))
    return { standing: {}, inputs: [former as string] };
  // It once had an ancestry, and this session cannot tell which.
  if (former === undefined && recorder.codec.hasMark(message))
    [former] = await recorder.recordUnattributed([message], { sight: false });
  const inputs = former === undefined || read.includes(former) ? read : [...read, former];
  return { standing: { derived: true, ...(output !== undefined && { output }) }, inputs };
}

export interface DeriveOptions<Message> {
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
export async function derive<Message extends object>(
  recorder: Recorder<Message>,
  computation: Computation,
  messages: readonly Message[],
  { mark, reuse, answersFor }: DeriveOptions<Message>,
): Promise<string[]> {
  const nodes = await recorder.verify(messages);
  if (!nodes.includes(undefined)) return nodes as string[];
  const read = computation.inputs();
  const pending: (Draft & { index: number })[] = [];
  const accept = (index: number, found: Mark): void => {
    nodes[index] = mark ? recorder.mark(messages[index] as Message, found) : found.node;
  };
  for (const index of gaps(nodes)) {
    const message = messages[index] as Message;
    if (mark) recorder.codec.complete(message);
    const content = recorder.encode(message);
    const earlier = reuse?.get(content.metadata as string);
    if (earlier) accept(index, earlier);
    else
      pending.push({ index, content, ...(await standingOf(recorder, message, read, answersFor?.(message))) });
  }
  const marks = await recorder.describe(pending);
  pending.forEach(({ index, content, inputs }, position) => {
    const found = marks[position] as Mark;
    reuse?.set(content.metadata as string, found);
    accept(index, found);
    computation.consume(found.node, inputs);
  });
  return nodes as string[];
}

/** Records and marks `message` as the answer that `computation` gives to its request. */
export async function answerWith<Message extends object>(
  recorder: Recorder<Message>,
  computation: Computation,
  message: Message,
  standing: Standing,
): Promise<Message> {
  // A reply that was recorded before, as in a cache, brings the ancestry that it had.
  if (recorder.codec.hasMark(message))
    computation.consumeAll(await derive(recorder, computation, [message], { mark: false }));
  const inputs = computation.inputsFromRequest();
  computation.consume(await recorder.record(message, standing, inputs), inputs);
  return message;
}
