import type { SessionRecord } from "../engine/engine.js";
import type { Policy } from "../policy/types.js";
import { InputError } from "./input/input-error.js";
import { Recorder } from "./recorder.js";
import { type SessionFlags, sessionTerms } from "./input/terms.js";
import { readConversations } from "./logs/conversations.js";
import type { Conversation } from "./logs/message.js";
import { Skipped } from "./logs/skipped.js";
import { replayMessages } from "./run.js";

interface LoadOptions extends SessionFlags {
  file: string;
  /** An id, or a position from 1. Default: the file's only conversation. */
  conversation?: string | undefined;
  policy: Policy;
}

async function findConversation(file: string, wanted: string | undefined): Promise<Conversation> {
  let byPosition: Conversation | undefined;
  let count = 0;
  for await (const conversation of readConversations([file], new Skipped(), false)) {
    if (conversation.id === wanted) return conversation;
    if (String(++count) === (wanted ?? "1")) byPosition = conversation;
    if (wanted === undefined && count > 1) {
      throw new InputError(
        "the file holds several conversations; choose one with --conversation ID or its position",
        { file },
      );
    }
  }
  if (byPosition) return byPosition;
  throw new InputError(
    `none of its ${count} conversations has the id or position ${JSON.stringify(wanted)}`,
    { file },
  );
}

/** Replays one recorded conversation into the record of a session, which has each decision that is not an allow. */
export async function loadConversation(options: LoadOptions): Promise<SessionRecord> {
  const terms = await sessionTerms(options);
  const { id, messages } = await findConversation(options.file, options.conversation);
  const recorder = await Recorder.open(options.policy, terms, id);
  await replayMessages(recorder, messages, options.policy.strict);
  return (await recorder.engine.readSession(recorder.session.key)) as SessionRecord;
}
