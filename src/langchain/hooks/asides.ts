/**
 * A model call that is part of no run, as for a summary. Its answer gets no mark, and so is unattributed as a
 * message. Its text is recorded, to be known if it comes back in a user's.
 */

import { fieldsOf, isString } from "../../lib/option-rules.js";
import { admit } from "../../provenance/identify.js";
import { recordAside } from "../../provenance/user-input.js";
import { textsIn } from "../../provenance/values.js";
import { tolerate } from "../../session/observe.js";
import { isLive, type Scope } from "../../session/scope.js";
import { recorderOf } from "../codec/codec.js";
import { type Message, toMessage } from "../codec/messages.js";

const textOf = ({ content }: Message): string =>
  isString(content) ? content : textsIn(content.map((block) => block?.text)).join("");

export const saidIn = (answer: Message): string =>
  [textOf(answer), ...textsIn(answer.tool_calls?.map(({ args }) => args))].join("\n");

/** What one of a model's events adds to its answer. */
function saidInEvent(event: unknown): string {
  const { event: kind, delta, content } = fieldsOf(event);
  const { text } = fieldsOf(kind === "content-block-start" ? content : delta);
  if (kind !== "content-block-finish") return isString(text) ? text : "";
  return ["", ...textsIn(fieldsOf(content).args), ""].join("\n");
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

/** Notes what `saidSoFar` gives when `pieces` end, and before that whenever the app may have passed a part on. */
export async function* streamAside<Piece>(
  scope: Scope,
  prompt: readonly unknown[],
  pieces: AsyncIterable<Piece>,
  saidSoFar: () => string,
): AsyncGenerator<Piece> {
  let noted = "";
  let noting = Promise.resolve();
  const note = (): Promise<void> => {
    const said = saidSoFar();
    if (said !== noted) noting = noting.then(() => noteAside(scope, prompt, said));
    noted = said;
    return noting;
  };
  scope.session.arriving.add(note);
  try {
    yield* pieces;
  } finally {
    await note();
    scope.session.arriving.delete(note);
  }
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
