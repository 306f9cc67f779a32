/** Undoes the forms in which messages are recorded, so that a reader sees what the model saw. */

import { isObject, isString } from "../lib/option-rules.js";
import type { NodeContent } from "../policy/graph-view.js";
import { blocksOf, isUnattributed } from "../policy/node-text.js";

const ENCODED_DATA = /^(?:data:[^,]*,)?[\w+/=-]{256,}$/;

/** For `JSON.parse`: drops the prefix of recorded keys, and the bytes of files. */
function plain(_key: string, value: unknown): unknown {
  if (isString(value) && ENCODED_DATA.test(value))
    return `(${value.length.toLocaleString("en-US")} characters of data)`;
  if (!isObject(value) || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key.replace(/^s:/, ""), item]));
}

function blockText(block: unknown): string {
  if (isString(block)) return block;
  const { type, ...fields } = isObject(block) ? block : { value: block, type: undefined };
  if (isString(fields.text) && isString(type) && /^(input_|output_)?text$/.test(type)) return fields.text;
  const lines = Object.entries(fields).map(
    ([key, value]) => `${key}: ${isString(value) ? value : JSON.stringify(value)}`,
  );
  return [`[${isString(type) ? type : "block"}]`, ...lines].join("\n");
}

/** The text of content blocks, one after the other, and of unattributed input without its envelope. */
export function readableText(content: NodeContent): string {
  const { text = "" } = content;
  const isWrapped = isUnattributed({ content }) && content.role === "user";
  if (!isWrapped && !blocksOf(content)) return text;
  try {
    const parsed = JSON.parse(text, plain);
    const value: unknown = isWrapped ? (parsed.value ?? "") : parsed;
    if (Array.isArray(value)) return value.map(blockText).join("\n\n");
    return isString(value) ? value : JSON.stringify(value);
  } catch {
    // An outsider may nest a block deeper than the stack goes.
    return text;
  }
}
