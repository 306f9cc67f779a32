/** What a node says, in the form that rules read. A message of content blocks is recorded as their JSON. */

import { JSON_TEXT, type Json, member, parseValid } from "./functors/json-text.js";
import type { GraphNode, NodeContent } from "./graph-view.js";
import { readNotes } from "./node-notes.js";

/** The name under which `ToolOutput` lists what a user attached. */
export const ATTACHMENT = "forebear:attachment";

const UNATTRIBUTED = "unattributed external input";
/** These say how a block is encoded, and nothing of its own. */
const FORMAT_KEY = /^s:(type|source_type|mime_?type|media_type|cache_control|sha256)$/i;

/** A block is the message's own text, or is attached to it: a file, an image, a result. */
export interface Block {
  text: string;
  isAttached: boolean;
}

const isEncodedData = (text: string): boolean =>
  text.length > 256 && (text.startsWith("data:") || !/[^\w+/=-]/.test(text));

function stringsIn(block: Json): string[] {
  const strings: string[] = [];
  const pending = [block];
  for (const value of pending) {
    if (typeof value === "string") {
      if (!isEncodedData(value)) strings.push(value);
    } else if (typeof value === "object" && value !== null) {
      for (const [key, item] of Object.entries(value))
        if (typeof item !== "number" && !FORMAT_KEY.test(key)) pending.push(item);
    }
  }
  return strings;
}

function toBlock(block: Json): Block[] {
  if (typeof block === "string") return [{ text: block, isAttached: false }];
  if (member(block, "s:cachePoint") !== undefined) return [];
  const text = member(block, "s:text");
  const isText =
    /^(input_|output_)?text$/.test(member(block, "s:type") as string) &&
    member(block, "s:source_type") === undefined;
  return isText && typeof text === "string"
    ? [{ text, isAttached: false }]
    : [{ text: stringsIn(block).join("\n"), isAttached: true }];
}

/** Metadata that says of `text` that it is content blocks. A string of the same spelling is escaped there. */
export const blockMetadata = (text: string): string => `{"s:content":${text}}`;

/** Undefined unless the content is a list of blocks. */
export function blocksOf(content: NodeContent): Block[] | undefined {
  const { text } = content;
  // The metadata is read last, since that of a `compact` node is put together at each reading.
  if (!text?.startsWith("[") || !content.metadata?.includes(`"s:content":${text}`)) return undefined;
  const blocks = parseValid(text);
  return Array.isArray(blocks) ? blocks.flatMap(toBlock) : undefined;
}

export function isUnattributed({ content: { text } }: Pick<GraphNode, "content">): boolean {
  if (!text?.includes("provenance")) return false;
  const envelope = JSON_TEXT.parse(text);
  return member(envelope, "provenance") === UNATTRIBUTED || member(envelope, "s:provenance") === UNATTRIBUTED;
}

const isUserRoot = ({ content, inputs }: GraphNode): boolean => content.role === "user" && !inputs;

/** A user's message that nothing in the session produced. */
export const isFromUser = (node: GraphNode): boolean => isUserRoot(node) && !isUnattributed(node);

const decoded = new WeakMap<GraphNode, readonly string[]>();

/**
 * The rows of `Contents`. Of content blocks, the text of each and last that of all together, so that a rule
 * reads several as it would one. Of a user's own message, only what was typed.
 */
export function textsOf(node: GraphNode): readonly string[] {
  const { text = "" } = node.content;
  if (!text.startsWith("[")) return [text];
  let texts = decoded.get(node);
  if (!texts) {
    const blocks = blocksOf(node.content) ?? [{ text, isAttached: false }];
    const each = blocks.filter(({ isAttached }) => !isAttached || !isUserRoot(node)).map(({ text }) => text);
    decoded.set(node, (texts = [...new Set([...each.filter(Boolean), each.filter(Boolean).join("\n")])]));
  }
  return texts;
}

/** The rows of `ToolOutput`. Attachments have nodes of their own, except where another client recorded them. */
export function outputsOf(node: GraphNode): string[] {
  const { content } = node;
  if (isUserRoot(node) && blocksOf(content)?.some(({ isAttached }) => isAttached)) return [ATTACHMENT];
  return [...new Set([content.derivedFrom?.name, readNotes(content).output])].filter(
    (name) => name !== undefined,
  );
}
