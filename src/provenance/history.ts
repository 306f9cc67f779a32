/** The `history` option: what becomes of a message that comes back without a mark that holds. */

import { EngineError } from "../errors.js";
import { withFields } from "../lib/with-fields.js";
import type { Claim } from "./codec.js";
import { BATCH, type Recorder } from "./recorder.js";
import { declare } from "./sources.js";

/** For each message, the tool that it says it is the result of: by its own name, or by the call that it answers. */
function claimedTools(claims: readonly Claim[]): (string | undefined)[] {
  const called = new Map<string | undefined, string>();
  return claims.map(({ kind, calls, answers }) => {
    for (const { id, name } of calls) called.set(id, name);
    return kind === "result" ? answers?.name || called.get(answers?.id) || undefined : undefined;
  });
}

/**
 * Fills the gaps in `nodes` with what the session recorded with the same content. Input at the end of the list is
 * new, and so is all input that is not `ownInput`, since the code that passed it in may have written it.
 */
export async function matchHistory<Message extends object>(
  recorder: Recorder<Message>,
  messages: readonly Message[],
  nodes: (string | undefined)[],
  ownInput: boolean,
): Promise<void> {
  const { codec, session } = recorder;
  const claims = messages.map((message) => codec.claimOf(message));
  const tools = claimedTools(claims);
  const end = claims.findLastIndex(({ kind }) => kind !== "input");
  const sought = [...nodes.keys()].filter(
    (at) => nodes[at] === undefined && at <= end && (ownInput || claims[at]?.kind !== "input"),
  );
  const matches = await session.failClosed(async () => {
    if (!session.bound.findMessages)
      throw new EngineError(
        "unsupported",
        "This engine cannot match history by content. Use Forebear's own.",
      );
    const found = [];
    for (let start = 0; start < sought.length; start += BATCH) {
      const contents = sought.slice(start, start + BATCH).map((at) => {
        const content = session.stamp(codec.encode(messages[at] as Message));
        return withFields(content, { agent: tools[at] ?? content.agent });
      });
      found.push(...(await session.bound.findMessages(contents)));
    }
    return found;
  });
  const known = matches.flatMap(({ meant }) => meant ?? []);
  const taints = new Map<string, string | undefined>();
  for (const [position, { nodes: from, meant }] of matches.entries()) {
    if (from.length === 0) continue;
    const key = `${meant === undefined},${from.join()}`;
    if (from.length > 1 && !taints.has(key))
      taints.set(key, await session.taintOf({ from, except: meant === undefined ? [] : known }));
    const parts = [meant, taints.get(key)].filter((node) => node !== undefined);
    const at = sought[position] as number;
    nodes[at] = parts.length === 1 ? (parts[0] as string) : await session.join(parts, "match");
    recorder.identify(messages[at] as Message, nodes[at]);
  }
}

/**
 * Fills the gaps in `nodes` with messages that are taken at their word. Each depends on all before it, and is
 * recorded as if middleware had written it, so it taints and is never evidence.
 */
export async function adoptHistory<Message extends object>(
  recorder: Recorder<Message>,
  messages: readonly Message[],
  nodes: (string | undefined)[],
  entry: readonly string[],
): Promise<void> {
  const claims = messages.map((message) => recorder.codec.claimOf(message));
  const tools = claimedTools(claims);
  const answered = new Set(claims.map(({ answers }, at) => JSON.stringify([answers?.id, tools[at]])));
  let behind = [...entry];
  let unanswered: string[] = [];
  for (const [at, { kind, calls }] of claims.entries()) {
    const [message, output] = [messages[at] as Message, tools[at]];
    if (nodes[at] === undefined && (kind === "answer" || output !== undefined)) {
      // A result that was left out has been read all the same.
      for (const tool of unanswered)
        await declare(recorder.session, { consume: (node) => behind.push(node) }, tool, "");
      nodes[at] = await recorder.record(message, { derived: true, ...(output && { output }) }, behind);
      [behind, unanswered] = [[], []];
    }
    behind.push(nodes[at] ?? ((await recorder.recordUnattributed([message], { sight: false }))[0] as string));
    for (const { id, name } of calls) if (!answered.has(JSON.stringify([id, name]))) unanswered.push(name);
  }
}
