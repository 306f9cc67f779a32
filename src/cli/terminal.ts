import { styleText } from "node:util";
import { safe, safeJson } from "../lib/terminal-text.js";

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

export const printJson = (value: unknown): void => print(safeJson(value));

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
