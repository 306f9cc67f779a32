import { Passages } from "../../lib/passages.js";
import type { GraphNode } from "../../policy/graph-view.js";
import { readNotes } from "../../policy/node-notes.js";
import { isFromUser, isUnattributed, textsOf } from "../../policy/node-text.js";
import type { Quote } from "../engine.js";

/** A user may well repeat a shorter passage of an answer, such as the account that it asks about. */
const LONG_PASSAGE_BYTES = 80;

/** How many bytes of a node's text make a quote. Undefined for a node that is not looked in. */
function shortestQuote(node: GraphNode): number | undefined {
  const { role, derivedFrom, metadata } = node.content;
  const { output, declared } = readNotes(node.content);
  if (declared || isFromUser(node)) return 0;
  // Results are most of a session's bytes, and the other user messages only repeat their inputs.
  if (derivedFrom || output !== undefined || role === "system" || role === "user" || isUnattributed(node))
    return undefined;
  return metadata?.includes('"s:lc_source":') ? 0 : LONG_PASSAGE_BYTES;
}

/**
 * The passages of `text` that a model, middleware or a declared source wrote before any user did. `nodes` are in
 * recording order.
 */
export function findQuotes(nodes: readonly GraphNode[], text: string): Quote[] {
  const passages = new Passages(text);
  const size = Buffer.byteLength(text);
  const isClaimed = new Uint8Array(text.length);
  const quotes: Quote[] = [];
  for (const node of nodes) {
    const shortest = shortestQuote(node);
    if (shortest === undefined || size < shortest) continue;
    for (const span of passages.sharedWith(textsOf(node).at(-1) ?? "")) {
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
