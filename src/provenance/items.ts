/** A stored item carries its writer's ancestry to its readers. One that this session did not write is unattributed. */

import type { Computation } from "./computation.js";
import { admit } from "./identify.js";
import type { Recorder } from "./recorder.js";
import { outputSoFar, recordUnattributed } from "./sources.js";
import { recallOrigin, rememberOrigin, subjectOf } from "./values.js";

export interface Item {
  namespace: string[];
  key: string;
  value: unknown;
}

/** Without a `reader`, the session's own body has read it. */
export async function readItem<Message extends object>(
  { session, codec }: Recorder<Message>,
  reader: Computation | undefined,
  { namespace, key, value }: Item,
): Promise<void> {
  const origin = await recallOrigin(session, subjectOf(["store", namespace, key], value, codec.asStored));
  const place = `store:${[...namespace, key].join("/")}`;
  // The body may hand it to a run, which only a strict session follows.
  const unknown = !origin && (reader ?? session.strict) ? [await recordUnattributed(session, place)] : [];
  if (reader) reader.consumeAll(origin ?? unknown);
  else for (const node of origin ?? unknown) session.returned.add(node);
}

export async function writeItem<Message extends object>(
  recorder: Recorder<Message>,
  writer: Computation | undefined,
  { namespace, key, value }: Item,
): Promise<void> {
  const { session, codec } = recorder;
  const known = writer ? (await outputSoFar(writer)).inputs() : [...session.returned];
  const held = writer ? [] : await admit(recorder, recorder.copies(codec.within(value)), []);
  const inputs = [...new Set([...known, ...held])];
  const origin = inputs.length > 1 ? [await session.join(inputs, "state")] : inputs;
  // A store in memory gives a value back as it is, and a database as JSON. For most values those are the same.
  const subjects = [value, asJson(value)].map((form) =>
    subjectOf(["store", namespace, key], form, codec.asStored),
  );
  for (const subject of new Set(subjects)) await rememberOrigin(session, subject, origin);
}

function asJson(value: unknown): unknown {
  try {
    return JSON.parse(JSON.stringify(value));
  } catch {
    return value;
  }
}
