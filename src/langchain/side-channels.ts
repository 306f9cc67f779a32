import type { BaseMessage } from "@langchain/core/messages";
import { invalidOption } from "../lib/option-rules.js";
import { tolerate } from "../session/observe.js";
import { assertLive, requireScope, type Scope } from "../session/scope.js";
import { copyMessage, isMessage, type Message, toMessage } from "./codec/messages.js";
import { admit } from "../provenance/identify.js";
import { recorderOf } from "./codec/codec.js";

async function admitCopies(owner: string, scope: Scope, messages: readonly BaseMessage[]): Promise<string[]> {
  if (!Array.isArray(messages)) throw invalidOption(owner, "expected a list of messages");
  assertLive(scope);
  const recorder = recorderOf(scope.session);
  const copies = recorder.copies(messages.map(toMessage));
  // A user's message that a tool body brings in was not typed by this run's user.
  return admit(recorder, copies, scope.computation?.inputs() ?? []);
}

/**
 * Counts `messages` as read by the current tool body or graph node. Call it for messages that arrive by a way
 * that Forebear does not see, such as a variable, a cache or a database.
 *
 * @example
 * const recall = tool(() => consumeMessages([earlier]).then(() => earlier.text), fields);
 */
export async function consumeMessages(messages: readonly BaseMessage[]): Promise<void> {
  const scope = requireScope("consumeMessages()");
  await tolerate(scope, async () => {
    if (!scope.computation)
      throw invalidOption("consumeMessages", "call it in a tool body; between runs, use derivedFrom()");
    scope.computation.consumeAll(await admitCopies("consumeMessages", scope, messages));
  });
}

/**
 * Gives a marked copy of `message` that has the ancestry of `sources`. Use it when the app itself builds a
 * message from an earlier answer. The copy does not count as the user's own words.
 *
 * @example
 * const next = await derivedFrom([earlier], new HumanMessage(`Translate: ${earlier.text}`));
 */
export async function derivedFrom<M extends BaseMessage>(
  sources: readonly BaseMessage[],
  message: M,
): Promise<M> {
  const scope = requireScope("derivedFrom()");
  if (!isMessage(message)) throw invalidOption("derivedFrom", "the second argument must be a message object");
  const derived = await tolerate(scope, () => deriveCopy(scope, sources, message as unknown as Message));
  return (derived ?? message) as M;
}

async function deriveCopy(scope: Scope, sources: readonly BaseMessage[], given: Message): Promise<Message> {
  const recorder = recorderOf(scope.session);
  const nodes = await admitCopies("derivedFrom", scope, sources);
  const [former] = await recorder.verify(recorder.copies([given]));
  const inputs = [
    ...new Set([...nodes, ...(former ? [former] : []), ...(scope.computation?.inputs() ?? [])]),
  ];
  const copy = copyMessage(given);
  const node = await recorder.record(copy, { derived: true }, inputs);
  scope.computation?.consume(node);
  return copy;
}
