/** The nodes by which outside text enters a graph, other than as a tool's message. */

import { randomUUID } from "node:crypto";
import type { NodeContent } from "../policy/graph-view.js";
import { withNotes } from "../policy/node-notes.js";
import { blocksOf } from "../policy/node-text.js";
import type { Standing } from "./codec.js";
import { Computation } from "./computation.js";
import type { SessionTrace } from "./trace.js";

const PROVENANCE = '"s:provenance":"unattributed external input"';
const SHORTEST_FIELD = 8;

function envelope(json: string, agent: string | undefined, message?: string): NodeContent {
  const whole = message === undefined ? "" : `"s:langchain_message":${message},`;
  const content: NodeContent = { text: `{${whole}${PROVENANCE},"s:value":${json}}`, role: "user", agent };
  return message === undefined ? content : { ...content, metadata: message };
}

/** The envelope by which policies know text of unknown origin. */
export const unattributedText = (text: string, agent: string): NodeContent =>
  envelope(JSON.stringify(text), agent);

/** The same for a whole message. */
export function unattributedMessage(message: NodeContent): NodeContent {
  const { text = "", agent, metadata } = message;
  return envelope(blocksOf(message) ? text : JSON.stringify(text), agent, metadata);
}

/** Records something other than a message whose origin is unknown. `source` says what it is. */
export function recordUnattributed(session: SessionTrace, source: string, text = source): Promise<string> {
  return session.add("forebear:unattributed", unattributedText(text, source), []);
}

/** Undefined for the session's own body, which may hand what it has read to any run that it starts later. */
type Reader = Pick<Computation, "consume"> | undefined;

function read(session: SessionTrace, reader: Reader, id: string, content: NodeContent): void {
  if (reader) return reader.consume(id);
  if (session.declared.has(id)) return;
  session.returned.add(id);
  session.declared.set(id, { id, index: session.declared.size, content, principal: "", inputs: undefined });
}

/** Records text whose origin is known and not trusted, as an output of `source` that is no evidence. */
export async function declare(
  session: SessionTrace,
  reader: Reader,
  source: string,
  text: string,
): Promise<void> {
  const metadata = withNotes({ output: source, declared: true });
  const content: NodeContent = { text, role: "agent", agent: source, metadata };
  read(session, reader, await session.add("forebear:declared", content, []), content);
}

/** Declares the strings of a structured value. A short one, such as "en" or "billing", a user may well type too. */
export async function declareAll(
  session: SessionTrace,
  reader: Reader,
  source: string,
  texts: readonly string[],
): Promise<void> {
  for (const text of texts) if (text.length >= SHORTEST_FIELD) await declare(session, reader, source, text);
}

/** Counts something of unknown origin as read, as `declare` does a text. */
export async function recordUnknown(session: SessionTrace, reader: Reader, source: string): Promise<void> {
  read(session, reader, await recordUnattributed(session, source), unattributedText(source, source));
}

/** Records an answer of `tool` that is no message: a plain value, an error or a command. */
export async function answerWithText(
  body: Computation,
  tool: string,
  text: string,
  standing: Standing = { output: tool },
): Promise<string> {
  const inputs = body.inputsFromRequest();
  const metadata = withNotes(standing);
  const { agent = tool } = standing;
  const content: NodeContent = { text, role: "agent", agent, derivedFrom: standing.tool, metadata };
  const node = await body.session.add(randomUUID(), content, inputs);
  body.consume(node, inputs);
  return node;
}

/**
 * Makes a tool's body that tool's output from now on: it may pass on what it has fetched, or lose it in a crash,
 * before it has a result.
 */
export async function recordStart(body: Computation): Promise<string> {
  const { session, tool, request } = body;
  const content: NodeContent = {
    text: "",
    role: "agent",
    agent: tool,
    metadata: withNotes({ output: tool }),
  };
  body.start ??= await session.add(randomUUID(), content, request === undefined ? [] : [request]);
  body.consume(body.start);
  return body.start;
}

/** What `work` hands to a store or a stream. Unlike `recordStart`, this leaves its own inputs as they are. */
export async function outputSoFar(work: Computation): Promise<Computation> {
  if (work.tool === undefined || work.start !== undefined) return work;
  const output = new Computation(work.session, work.inputs(), { tool: work.tool, request: work.request });
  await recordStart(output);
  return output;
}
