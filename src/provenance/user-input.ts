import { randomUUID } from "node:crypto";
import type { Quote } from "../engine/engine.js";
import { findQuotes, LONG_PASSAGE_BYTES } from "../engine/graph/quotes.js";
import { EngineError } from "../errors.js";
import { Passages, type Span, without } from "../lib/passages.js";
import type { NodeContent } from "../policy/graph-view.js";
import { ATTACHMENT, blocksOf } from "../policy/node-text.js";
import { declare } from "./sources.js";
import type { SessionTrace } from "./trace.js";

/** The quotes in each text, and whether the engine found them. One that cannot leaves only this call's to go by. */
async function quotesIn(session: SessionTrace, texts: string[]): Promise<[Quote[][], byEngine: boolean]> {
  // Recording an arrival comes through here too, with no text, and must not wait for itself.
  if (!texts.some(Boolean)) return [[], false];
  await session.declareArrivals();
  try {
    const quotes = await session.bound.findQuotes?.(texts);
    if (quotes) return [quotes, true];
  } catch (error) {
    if (!(error instanceof EngineError) || error.code !== "unsupported") throw session.fail(error);
  }
  const declared = [...session.declared.values()];
  return [texts.map((text) => findQuotes(declared, text)), false];
}

/**
 * The inputs of new user and system messages that were computed from `entry`. Only a user's message with no inputs
 * is `UserInput`. So one that holds more than typed words is computed from those words, as a node of their own, and
 * from the source of each other part: an attachment, a declared text, or a model's answer that the app passed on.
 */
export async function inputsOfNew(
  session: SessionTrace,
  messages: readonly NodeContent[],
  entry: readonly string[],
): Promise<string[][]> {
  const blocks = messages.map((message) => blocksOf(message) ?? [{ text: message.text, isAttached: false }]);
  const typed = messages.map(({ role }, index) => {
    const own = role === "user" && entry.length === 0 ? blocks[index] : undefined;
    return own?.flatMap(({ text, isAttached }) => (isAttached ? [] : [text])).join("\n") ?? "";
  });
  const [quotes, byEngine] = await quotesIn(session, typed);
  const lists: string[][] = [];
  for (const [index, { agent }] of messages.entries()) {
    const inputs = new Set(entry);
    const reader = { consume: (node: string): void => void inputs.add(node) };
    for (const { text = "", isAttached } of blocks[index] ?? [])
      if (isAttached) await declare(session, reader, ATTACHMENT, text);
    const quoted = quotes[index] ?? [];
    const from = quoted.map(({ node }) => node);
    if (!byEngine) from.forEach(reader.consume);
    else if (from.length > 0) inputs.add((await session.taintOf({ from })) ?? (await session.join([])));
    const text = inputs.size > 0 ? without(typed[index] ?? "", quoted) : "";
    if (text) inputs.add(await session.add(randomUUID(), { text, role: "user", agent }, []));
    lists.push([...inputs]);
  }
  return lists;
}

/** Records what a person wrote other than as a message, such as the answer to an interrupt. */
export async function recordTyped(session: SessionTrace, text: string): Promise<string> {
  const content: NodeContent = { text, role: "user", agent: "forebear:answer" };
  const [inputs = []] = await inputsOfNew(session, [content], []);
  return session.add("forebear:answer", content, inputs);
}

/**
 * Records the answer of a model that the session's body called by itself, as for a summary, so that it is known if
 * it comes back as a user's message. `prompt` has the nodes that the model was sent, and `asked` the other text.
 */
export async function recordAside(
  session: SessionTrace,
  answer: string,
  prompt: readonly string[],
  asked: string,
): Promise<void> {
  // What it only repeats may be words of the user's that no run has been given yet. A short repeat is no quote anyway.
  const isLong = ({ start, end }: Span): boolean =>
    Buffer.byteLength(answer.slice(start, end)) >= LONG_PASSAGE_BYTES;
  const text = session.strict
    ? answer
    : without(answer, new Passages(answer).sharedWith(asked).filter(isLong));
  if (text)
    await session.add(randomUUID(), { text, role: "llm" }, [...new Set([...session.returned, ...prompt])]);
}
