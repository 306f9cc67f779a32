/** Large images, sounds and files are recorded by their hash. No rule can read them, and copying them is slow. */

import { hash } from "node:crypto";
import { isPlainObject } from "../../lib/json.js";
import type { Message } from "./messages.js";

/** In bytes, or characters of base64. */
const LARGE = 65_536;
/** A block, the `source` or `image_url` in it, and one more wrapper. */
const MAX_DEPTH = 3;

const URL_KEYS = ["url", "image_url", "file_data"];
const DATA_URL = /^data:(?!text\/)[^,]{1,200};base64,/;
const MEDIA = /^(?:(?:image|audio|video)(?:$|\/)|application\/pdf$|base64$)/;
const FORMAT_KEYS = ["type", "source_type", "mimeType", "mime_type"];

type Fields = Record<string, unknown>;

/** A checkpointer gives a `Uint8Array` back as an object with a key for each byte. */
function bytesOf(value: unknown): Uint8Array | undefined {
  if (value instanceof Uint8Array) return value.length >= LARGE ? value : undefined;
  if (!isPlainObject(value) || !(LARGE - 1 in value)) return undefined;
  const bytes = new Uint8Array(Object.keys(value).length);
  for (let at = 0; at < bytes.length; at++) {
    if (typeof value[at] !== "number") return undefined;
    bytes[at] = value[at] as number;
    if (bytes[at] !== value[at]) return undefined;
  }
  return bytes;
}

function mediaAt(holder: Fields, key: string): Uint8Array | string | undefined {
  const value = holder[key];
  if (typeof value !== "string") return bytesOf(value);
  if (value.length < LARGE) return undefined;
  if (key !== "data") return URL_KEYS.includes(key) && DATA_URL.test(value) ? value : undefined;
  const isMedia = (format: unknown): boolean => typeof format === "string" && MEDIA.test(format);
  return FORMAT_KEYS.some((name) => isMedia(holder[name])) ? value : undefined;
}

/** `block` itself if it holds no large media. */
function replaceMedia(block: unknown, replace: (media: Uint8Array | string) => unknown, depth = 1): unknown {
  if (depth > MAX_DEPTH || !isPlainObject(block)) return block;
  let copy: Fields | undefined;
  for (const [key, value] of Object.entries(block)) {
    const media = mediaAt(block, key);
    const replaced = media === undefined ? replaceMedia(value, replace, depth + 1) : replace(media);
    if (!Object.is(replaced, value)) (copy ??= { ...block })[key] = replaced;
  }
  return copy ?? block;
}

export const hasLargeMedia = ({ content }: Message): boolean =>
  Array.isArray(content) && content.some((block) => replaceMedia(block, () => null) !== block);

export const withMediaHashed = (blocks: readonly unknown[]): unknown[] =>
  blocks.map((block) => replaceMedia(block, (media) => ({ sha256: hash("sha256", media) })));
