import { isAbsolute, relative } from "node:path";
import { styleText } from "node:util";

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

/** Colours `text` if `stream` is a terminal that shows colour and NO_COLOR is not set. */
export function paint(
  style: Parameters<typeof styleText>[0],
  text: string,
  stream: NodeJS.WriteStream = process.stdout,
): string {
  return stream.isTTY && stream.hasColors() ? styleText(style, text, { validateStream: false }) : text;
}

export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${line}\n`).join(""));
}

/** Escapes what JSON lets through and a terminal obeys. The value that is read back is the same. */
export function printJson(value: unknown): void {
  print(
    JSON.stringify(value, undefined, 2).replace(UNSAFE, (character) =>
      character === "\n" ? character : spell(character),
    ),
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

const REDRAW_MS = 200;
const LOG_MS = 5000;

/** Tells standard error how far long work has come: in place on a terminal, else a line now and then. */
export class Progress {
  readonly #interval = process.stderr.isTTY ? REDRAW_MS : LOG_MS;
  #due = performance.now() + this.#interval;
  #drawn = false;

  update(describe: () => string): void {
    if (performance.now() < this.#due) return;
    this.#due = performance.now() + this.#interval;
    const { stderr } = process;
    this.#drawn = stderr.isTTY;
    stderr.write(
      this.#drawn ? `\r${safe(describe(), (stderr.columns || 80) - 4)}\x1b[K` : `${safe(describe())}\n`,
    );
  }

  clear(): void {
    if (this.#drawn) process.stderr.write("\r\x1b[K");
    this.#drawn = false;
  }
}
