import { Fingerprint, Passages, type Span } from "../../lib/passages.js";
import type { GraphNode } from "../../policy/graph-view.js";
import { readNotes } from "../../policy/node-notes.js";
import { isFromUser, isUnattributed, textsOf } from "../../policy/node-text.js";
import type { Quote } from "../engine.js";

/** A user may well repeat a shorter passage of an answer, such as the account that it asks about. */
export const LONG_PASSAGE_BYTES = 80;

/** How many bytes of a node's text make a quote. Undefined for a node that is not looked in. */
function shortestQuote(node: GraphNode): number | undefined {
  const { role, derivedFrom } = node.content;
  const { output, declared } = readNotes(node.content);
  if (declared || isFromUser(node)) return 0;
  // Results are most of a session's bytes, and the other user messages only repeat their inputs.
  if (derivedFrom || output !== undefined || role === "system" || role === "user" || isUnattributed(node))
    return undefined;
  return node.content.metadata?.includes('"s:lc_source":') ? 0 : LONG_PASSAGE_BYTES;
}

/** What is kept of each node, so that a later turn reads only those that may share words with its text. */
const summaries = new WeakMap<GraphNode, { shortest: number | undefined; fingerprint?: Fingerprint }>();

/**
 * The passages of `text` that a model, middleware or a declared source wrote before any user did. `nodes` are in
 * recording order.
 */
export function findQuotes(nodes: readonly GraphNode[], text: string): Quote[] {
  const passages = new Passages(text);
  const size = Buffer.byteLength(text);
  const isClaimed = new Uint8Array(text.length);
  const isOpen = ({ start, end }: Span): boolean => {
    for (let at = start; at < end; at++) if (!isClaimed[at]) return true;
    return false;
  };
  const quotes: Quote[] = [];
  for (const node of nodes) {
    let summary = summaries.get(node);
    if (!summary) summaries.set(node, (summary = { shortest: shortestQuote(node) }));
    const { shortest } = summary;
    if (shortest === undefined || size < shortest) continue;
    const other = textsOf(node).at(-1) ?? "";
    if (!passages.mayShare((summary.fingerprint ??= new Fingerprint(other)), isOpen)) continue;
    for (const span of passages.sharedWith(other)) {
      if (Buffer.byteLength(text.slice(span.start, span.end)) < shortest) continue;
      for (let start = span.start, end = start; start < span.end; start = ++end) {
        while (end < span.end && !isClaimed[end]) isClaimed[end++] = 1;
        const hasWord = /[\p{L}\p{N}]/u.test(text.slice(start, end));
        if (hasWord && !isFromUser(node)) quotes.push({ node: node.id, start, end });
      }
    }
  }
  return quotes;
}
