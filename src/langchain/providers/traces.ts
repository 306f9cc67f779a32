/** Signs in an answer that its provider ran a tool, which some models do without being given one. */

import { fieldsOf, isObject } from "../../lib/option-rules.js";
import { finder, isToolSearch, matcher } from "./table.js";

const isTraceType = matcher("traceTypes");
const traceFieldIn = finder("traceFields");

/** The fields that lead from a message, a chunk or a stream's event to its blocks, items and metadata. */
const PARTS = [
  "content",
  "additional_kwargs",
  "response_metadata",
  "responseMetadata",
  "tool_outputs",
  "output",
  "usage",
  "value",
  "annotations",
  "annotation",
  "citations",
  "delta",
  "fields",
  "payload",
  "item",
];

/** A test for the pieces of one answer, in their order. */
export function traceFinder(): (piece: unknown) => boolean {
  // The result of a search among the app's tools may name only its call.
  const toolSearches = new Set<unknown>();
  const showsTrace = (piece: unknown): boolean => {
    if (Array.isArray(piece)) return piece.some(showsTrace);
    if (!isObject(piece)) return false;
    const { type, id, toolCallId, source, extras, name = fieldsOf(extras).name } = piece;
    if (isToolSearch(type) || (isTraceType(type) && isToolSearch(name))) {
      if (id !== undefined) toolSearches.add(id);
      return false;
    }
    if (toolSearches.has(toolCallId)) return false;
    if (isTraceType(type) || isTraceType(source) || traceFieldIn(piece)) return true;
    return PARTS.some((part) => showsTrace(piece[part]));
  };
  return showsTrace;
}
