/** A message's metadata repeats its text. Whoever keeps a long message keeps that text once. */

import { jsonString, LONG_TEXT } from "../lib/json.js";
import type { NodeContent } from "./graph-view.js";
import { NOTES, readNotes } from "./node-notes.js";

const CONTENT_KEY = '"s:content":';
const AROUND = Symbol("the metadata before and after the text");

const REBUILT_METADATA: PropertyDescriptor = {
  enumerable: true,
  get(this: { text: string; [AROUND]: [string, string] }): string {
    return this[AROUND][0] + jsonString(this.text) + this[AROUND][1];
  },
};

/** Content that reads the same. Its metadata may be put together anew each time, in time that grows with its text. */
export function compact(content: NodeContent): NodeContent {
  if ((content.text?.length ?? 0) < LONG_TEXT) return content;
  const { metadata = "", ...rest } = content;
  const text = content.text as string;
  const start = metadata.indexOf(CONTENT_KEY) + CONTENT_KEY.length;
  if (start < CONTENT_KEY.length) return content;
  // Content blocks stand there unescaped, and a slice shares the memory of its string.
  const blocks = metadata.slice(start, start + text.length);
  if (blocks === text) return { ...content, text: blocks };
  const written = jsonString(text);
  const end = start + written.length;
  if (metadata.slice(start, end) !== written) return content;
  // For the same reason these two must be copies.
  const around = JSON.parse(JSON.stringify([metadata.slice(0, start), metadata.slice(end)]));
  return Object.defineProperties(rest, {
    [AROUND]: { value: around },
    [NOTES]: { value: readNotes(content) },
    metadata: REBUILT_METADATA,
  });
}
