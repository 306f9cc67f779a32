/** Finds where one text repeats another, whatever was done to its spacing, punctuation and JSON escapes. */

/** From `start` up to `end`, in UTF-16 units. */
export interface Span {
  start: number;
  end: number;
}

/** How many words in a row two texts must share, unless the other text has no more. */
const WINDOW = 8;
/** A long link has many words too, but is one value. */
const MIN_BREAKS = 4;

const UNSPACED = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]`;
const WORD = new RegExp(String.raw`\\[nrt]|${UNSPACED}|[[\p{L}\p{N}]--${UNSPACED}]{1,64}`, "gv");
const BREAK = new RegExp(String.raw`\s+|\\n|${UNSPACED}`, "gu");

const wordsOf = (text: string): RegExpExecArray[] =>
  [...text.matchAll(WORD)].filter(([word]) => !word.startsWith("\\"));

/** A hash of each `length` words in a row. */
function windowHashes(words: readonly RegExpExecArray[], length: number): Int32Array {
  const each = Int32Array.from(words, ([word]) => {
    let hash = 0;
    for (let at = 0; at < word.length; at++) hash = Math.imul(hash ^ word.charCodeAt(at), 0x01000193);
    return hash;
  });
  return each.subarray(0, Math.max(0, words.length + 1 - length)).map((_, first) => {
    let hash = 0;
    for (let at = first; at < first + length; at++)
      hash = Math.imul(hash ^ (hash >>> 15), 0x85ebca6b) + each[at]!;
    return hash;
  });
}

/** Four bytes for each word of a text, by which `Passages` can tell without reading it again what it may share. */
export class Fingerprint {
  readonly windowLength: number;
  /** In ascending order. */
  readonly hashes: Int32Array;

  constructor(text: string) {
    const words = wordsOf(text);
    this.windowLength = Math.min(WINDOW, words.length);
    this.hashes = windowHashes(words, this.windowLength).sort();
  }

  has(hash: number): boolean {
    let low = 0;
    for (let high = this.hashes.length; low < high; ) {
      const middle = (low + high) >>> 1;
      if (this.hashes[middle]! < hash) low = middle + 1;
      else high = middle;
    }
    return this.hashes[low] === hash;
  }
}

export class Passages {
  readonly #text: string;
  readonly #words: RegExpExecArray[];
  readonly #vocabulary: Set<string>;
  /** By window length: where each window of words starts. */
  readonly #windows = new Map<number, Map<string, number[]>>();
  /** The same by the window's hash, with its extent in the text. */
  readonly #hashed = new Map<number, Map<number, Span[]>>();

  constructor(text: string) {
    this.#text = text;
    this.#words = wordsOf(text);
    this.#vocabulary = new Set(this.#words.map(([word]) => word));
  }

  /** False if each word that this text shares with the other is in a span that fails `matters`. */
  mayShare(other: Fingerprint, matters: (span: Span) => boolean): boolean {
    const own = this.#hashedOf(other.windowLength);
    const counts = (hash: number): boolean => own.get(hash)?.some(matters) ?? false;
    if (other.hashes.length < own.size) return other.hashes.some(counts);
    for (const hash of own.keys()) if (other.has(hash) && counts(hash)) return true;
    return false;
  }

  /** The passages of this text that `other` has too. */
  sharedWith(other: string): Span[] {
    const words = wordsOf(other).map(([word]) => word);
    const length = Math.min(WINDOW, words.length);
    const found = new Set<number[]>();
    for (let at = 0, known = 0; at < words.length; at++) {
      known = this.#vocabulary.has(words[at] as string) ? known + 1 : 0;
      const window = known < length ? undefined : words.slice(at + 1 - length, at + 1).join();
      const starts = window === undefined ? undefined : this.#windowsOf(length).get(window);
      if (starts) found.add(starts);
    }
    const runs: { first: number; last: number }[] = [];
    for (const first of [...found].flat().sort((a, b) => a - b)) {
      const run = runs.at(-1);
      if (run && first <= run.last + 1) run.last = first + length - 1;
      else runs.push({ first, last: first + length - 1 });
    }
    return runs.flatMap(({ first, last }) => {
      const [head, tail] = [this.#words[first], this.#words[last]] as [RegExpExecArray, RegExpExecArray];
      const span = { start: head.index, end: tail.index + tail[0].length };
      const breaks = this.#text.slice(span.start, span.end).match(BREAK)?.length ?? 0;
      return last - first + 1 >= words.length || breaks >= MIN_BREAKS ? [span] : [];
    });
  }

  #hashedOf(length: number): Map<number, Span[]> {
    let windows = this.#hashed.get(length);
    if (windows) return windows;
    this.#hashed.set(length, (windows = new Map()));
    if (length === 0) return windows;
    for (const [first, hash] of windowHashes(this.#words, length).entries()) {
      const last = this.#words[first + length - 1]!;
      const span = { start: this.#words[first]!.index, end: last.index + last[0].length };
      if (!windows.get(hash)?.push(span)) windows.set(hash, [span]);
    }
    return windows;
  }

  #windowsOf(length: number): Map<string, number[]> {
    let windows = this.#windows.get(length);
    if (windows) return windows;
    this.#windows.set(length, (windows = new Map()));
    const words = this.#words.map(([word]) => word);
    for (let at = 0; at + length <= words.length; at++) {
      const window = words.slice(at, at + length).join();
      if (!windows.get(window)?.push(at)) windows.set(window, [at]);
    }
    return windows;
  }
}

/** `text` without `spans`. A cut takes the rest of each token that it touches, so it cannot make a new one. */
export function without(text: string, spans: readonly Span[]): string {
  const isInToken = (at: number): boolean => /[!-~]/.test(text.charAt(at));
  const kept: string[] = [];
  let position = 0;
  for (let { start, end } of spans.toSorted((a, b) => a.start - b.start)) {
    if (end <= position) continue;
    while (start > position && isInToken(start - 1)) start--;
    while (isInToken(end)) end++;
    kept.push(text.slice(position, start));
    position = end;
  }
  return [...kept, text.slice(position)]
    .map((part) => part.trim())
    .filter(Boolean)
    .join("\n");
}
