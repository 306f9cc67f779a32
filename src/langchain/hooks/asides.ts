/**
 * A model call that is part of no run, as for a summary. Its answer gets no mark, and so is unattributed as a
 * message. Its text is recorded, to be known if it comes back in a user's.
 */

import { fieldsOf, isString } from "../../lib/option-rules.js";
import { oneAtATime, whileArriving } from "../../provenance/arrivals.js";
import { admit } from "../../provenance/identify.js";
import { recordAside } from "../../provenance/user-input.js";
import { textsIn } from "../../provenance/values.js";
import { tolerate } from "../../session/observe.js";
import { isLive, type Scope } from "../../session/scope.js";
import { recorderOf } from "../codec/codec.js";
import { type Message, toMessage } from "../codec/messages.js";

/** The text or the reasoning in a content block, or in a piece of one. */
function textIn(block: unknown): string {
  const { text, reasoning, thinking } = fieldsOf(block);
  return [text, reasoning, thinking].filter(isString).join("");
}

/** Text blocks run on, as in a message's `text`. Reasoning stands apart, or it would join a word of theirs. */
function textOf({ content }: Message): string {
  if (isString(content)) return content;
  const reasoning = content.filter((block) => !isString(block?.text)).map(textIn);
  return [textsIn(content.map((block) => block?.text)).join(""), ...reasoning.filter(Boolean)].join("\n");
}

/** The app may pass on one field of a structured answer, or all as JSON. */
const formsOf = (args: unknown): string[] =>
  args === undefined ? [] : [...textsIn(args), JSON.stringify(args)];

export const saidIn = (answer: Message): string =>
  [textOf(answer), ...(answer.tool_calls ?? []).flatMap(({ args }) => formsOf(args))].join("\n");

/** What one of a model's events adds to its answer. */
function saidInEvent(event: unknown): string {
  const { event: kind, delta, content } = fieldsOf(event);
  if (kind === "content-block-finish") return ["", ...formsOf(fieldsOf(content).args), ""].join("\n");
  return textIn(kind === "content-block-start" ? content : delta);
}

export async function noteAside(scope: Scope, prompt: readonly unknown[], said: string): Promise<void> {
  if (!isLive(scope)) return;
  await tolerate(scope, async () => {
    const { session } = scope;
    const recorder = recorderOf(session);
    const sent = recorder.copies(prompt.map(toMessage));
    const nodes = await recorder.verify(sent);
    const unknown = sent.filter((_, index) => nodes[index] === undefined);
    // Unmarked answers may be the app's own examples, which only these options hold against it.
    if (session.strict || session.history) {
      const history = unknown.filter((message) => recorder.codec.claimOf(message).kind !== "input");
      nodes.push(...(await admit(recorder, history, [], () => "a message that your code gave a model")));
    }
    const asked = unknown.filter(({ type }) => type === "human");
    await recordAside(session, said, nodes.filter(isString), asked.map(textOf).join("\n"));
  });
}

/** For an answer that streams. `saidSoFar` gives the text of the pieces that have been read. */
export function streamAside<Piece>(
  scope: Scope,
  prompt: readonly unknown[],
  pieces: AsyncIterable<Piece>,
  saidSoFar: () => string,
): AsyncGenerator<Piece> {
  let noted = "";
  const note = oneAtATime(async () => {
    const said = saidSoFar();
    if (said !== noted) await noteAside(scope, prompt, said);
    noted = said;
  });
  return whileArriving(scope.session, pieces, note);
}

/** The same for a model's events. */
export function asideEvents(
  scope: Scope,
  prompt: readonly unknown[],
  events: AsyncIterable<unknown>,
): AsyncGenerator {
  let said = "";
  async function* heard(): AsyncGenerator {
    for await (const event of events) {
      said += saidInEvent(event);
      yield event;
    }
  }
  return streamAside(scope, prompt, heard(), () => said);
}
