import { isAbsolute, relative } from "node:path";

/** Characters that move the cursor, start an escape sequence, reorder text or hide it. */
const UNSAFE = /[\p{Cc}\p{Cs}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu;
const SHORT_FORMS: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

const spell = (character: string): string =>
  character
    .split("")
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .join("");

/** Someone else's text as one harmless line, cut to `maxLength` characters. */
export function safe(text: string, maxLength = Number.POSITIVE_INFINITY): string {
  const shown = text.length > maxLength ? `${text.slice(0, maxLength).toWellFormed()}...` : text;
  return shown.replace(UNSAFE, (character) => SHORT_FORMS[character] ?? spell(character));
}

/** Like `safe`, for a message that has lines and tabs of its own. */
export function safeLines(text: string): string {
  return text.replace(/[^\n\t]+/g, (part) => safe(part));
}

/** Escapes what JSON lets through and a terminal obeys. The value that is read back is the same. */
export function safeJson(value: unknown): string {
  return JSON.stringify(value, undefined, 2).replace(UNSAFE, (character) =>
    character === "\n" ? character : spell(character),
  );
}

/** A path below the working directory is shown relative to it. */
export function shortPath(file: string): string {
  const path = isAbsolute(file) ? relative(process.cwd(), file) : file;
  return path.startsWith("..") || path === "" ? file : path;
}

export function formatPlace({
  file,
  line,
}: {
  file?: string | undefined;
  line?: number | undefined;
}): string {
  return safe(shortPath(file ?? "policy")) + (line === undefined ? "" : `:${line}`);
}
