import { closest, distance } from "fastest-levenshtein";
import { type Diagnostic, PolicyError, type PolicyErrorCode } from "../errors.js";
import { MAX_DIAGNOSTICS } from "./limits.js";

interface Location {
  file?: string;
  line: number;
}

/** From line `start` of the text on, lines were written in `file` from `line` on. */
export interface Segment extends Location {
  start: number;
}

/** Drops a byte order mark and gives every line the ending `\n`. */
export function normalizeText(text: string): string {
  return text.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
}

/** Index of the last item whose key is at most `value`, or 0. */
function floorIndex<Item>(items: readonly Item[], value: number, key: (item: Item) => number): number {
  let low = 0;
  let high = items.length - 1;
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (key(items[middle]!) <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** A program's text, which may be stitched together from several files. */
export class Source {
  readonly text: string;
  readonly #segments: readonly Segment[];
  readonly #lineStarts = [0];

  constructor(text: string, segments: readonly Segment[] = [{ start: 1, line: 1 }]) {
    this.text = text;
    this.#segments = segments;
    for (let end = text.indexOf("\n"); end >= 0; end = text.indexOf("\n", end + 1)) {
      this.#lineStarts.push(end + 1);
    }
  }

  /** The line of the whole text, from 1. */
  lineAt(offset: number): number {
    return floorIndex(this.#lineStarts, offset, (start) => start) + 1;
  }

  /** Whether only white space comes before `offset` on its line. */
  startsLine(offset: number): boolean {
    let index = offset - 1;
    while (index >= 0 && this.text[index] !== "\n" && /\s/.test(this.text[index]!)) index--;
    return index < 0 || this.text[index] === "\n";
  }

  /** Where a line of the whole text was written. */
  locate(textLine: number): Location {
    const { file, line, start } = this.#segments[floorIndex(this.#segments, textLine, (each) => each.start)]!;
    return file === undefined ? { line: line + textLine - start } : { file, line: line + textLine - start };
  }

  diagnostic(severity: Diagnostic["severity"], code: string, message: string, at: number): Diagnostic {
    const textLine = this.lineAt(at);
    const start = this.#lineStarts[textLine - 1]!;
    const end = (this.#lineStarts[textLine] ?? this.text.length + 1) - 1;
    const column = Math.max(0, at - start) + 1;
    return {
      severity,
      code,
      message,
      ...this.locate(textLine),
      column,
      sourceLine: this.text.slice(start, end),
    };
  }
}

const EXCERPT_WIDTH = 160;
const printable = (text: string): string =>
  text.replace(/[^\P{Cc}\t]|[\u202A-\u202E\u2066-\u2069]/gu, "\uFFFD");

/** A finding as a compiler prints it: place, message, the source line and a caret. Safe for a terminal. */
export function formatDiagnostic({ file, line, column, severity, message, sourceLine }: Diagnostic): string {
  const start = sourceLine.length > EXCERPT_WIDTH ? Math.max(0, column - EXCERPT_WIDTH / 2) : 0;
  const excerpt = sourceLine.slice(start, start + EXCERPT_WIDTH);
  const indent = excerpt.slice(0, column - 1 - start).replace(/[^\t]/gu, " ");
  return [`${file ?? "policy"}:${line}:${column}: ${severity}: ${message}`, `  ${excerpt}`, `  ${indent}^`]
    .map(printable)
    .join("\n");
}

/** The error for one or more findings. It takes its code from the first. */
export function errorOf(diagnostics: readonly Diagnostic[], options?: ErrorOptions): PolicyError {
  const message = diagnostics.map(formatDiagnostic).join("\n");
  return new PolicyError(diagnostics[0]!.code as PolicyErrorCode, message, { ...options, diagnostics });
}

/** Collects errors, so that one pass reports them all. */
export class Problems {
  readonly source: Source;
  readonly #found = new Map<string, { code: PolicyErrorCode; message: string; at: number }>();
  /** Rises with every report, repeated or not. */
  count = 0;

  constructor(source: Source) {
    this.source = source;
  }

  report(code: PolicyErrorCode, message: string, at: number): void {
    this.count++;
    this.#found.set(`${at} ${message}`, { code, message, at });
    if (this.#found.size >= MAX_DIAGNOSTICS) this.throwIfAny();
  }

  throwIfAny(): void {
    if (this.count === 0) return;
    const found = [...this.#found.values()].sort((a, b) => a.at - b.at);
    throw errorOf(found.map(({ code, message, at }) => this.source.diagnostic("error", code, message, at)));
  }
}

/** A sentence that offers the known name nearest to `name`, or "" if none is near. */
export function suggestName(name: string, known: Iterable<string>, prefix = ""): string {
  const byLowerCase = new Map([...known].map((each) => [each.toLowerCase(), each]));
  if (byLowerCase.size === 0 || name.length > 200) return "";
  const wanted = name.toLowerCase();
  const nearest = closest(wanted, [...byLowerCase.keys()]);
  const isNear = distance(wanted, nearest) <= Math.max(2, name.length / 2);
  return isNear ? ` Did you mean ${prefix}${byLowerCase.get(nearest)}?` : "";
}

export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
