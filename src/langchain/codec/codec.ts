/** LangChain's messages as provenance sees them. The other files of this folder translate each way. */

import type { Claim, Codec, Standing } from "../../provenance/codec.js";
import type { Computation } from "../../provenance/computation.js";
import { answerWith, type DeriveOptions, derive } from "../../provenance/identify.js";
import { Recorder } from "../../provenance/recorder.js";
import type { SessionTrace } from "../../provenance/trace.js";
import { traceFinder } from "../providers/traces.js";
import { messageContent, watchedFields } from "./content.js";
import { hasMark, readMark, withoutMark, writeMark } from "./mark.js";
import { copyMessage, ensureId, isMessage, type Message } from "./messages.js";
import { asRestored, asStored, messagesWithin } from "./values.js";

/** A summary that was written outside any session has no mark, yet a model wrote it. */
export const isUnmarkedSummary = (message: Message): boolean =>
  message.additional_kwargs?.lc_source !== undefined && !readMark(message);

function claimOf(message: Message): Claim {
  const { type, name, tool_call_id: id, tool_calls: calls = [] } = message;
  if (type === "tool") return { kind: "result", calls, answers: { id, name } };
  if (message.additional_kwargs?.lc_source !== undefined) return { kind: "opaque", calls };
  if (type === "ai") return { kind: traceFinder()(message) ? "opaque" : "answer", calls };
  if (type !== "human" && type !== "system") return { kind: "opaque", calls };
  return { kind: readMark(message)?.standing.derived ? "answer" : "input", calls };
}

const CODEC: Codec<Message> = {
  isMessage,
  within: (value) => messagesWithin(value),
  asStored,
  asRestored,
  encode: messageContent,
  watched: watchedFields,
  claimOf,
  isRenamed: (message, { role, agent, metadata }) =>
    role === "llm" &&
    [undefined, agent].some((name) => messageContent({ ...message, name }).metadata === metadata),
  copy: copyMessage,
  complete: ensureId,
  hasMark,
  readMark,
  writeMark,
  withoutMark,
};

const recorders = new WeakMap<SessionTrace, Recorder<Message>>();

export function recorderOf(session: SessionTrace): Recorder<Message> {
  let recorder = recorders.get(session);
  if (!recorder) recorders.set(session, (recorder = new Recorder(session, CODEC)));
  return recorder;
}

export const deriveIn = (
  computation: Computation,
  messages: readonly Message[],
  options: DeriveOptions<Message>,
): Promise<string[]> => derive(recorderOf(computation.session), computation, messages, options);

export const answerOf = (computation: Computation, message: Message, standing: Standing): Promise<Message> =>
  answerWith(recorderOf(computation.session), computation, message, standing);
