import type { Span } from "../lib/passages.js";

const UNSPACED = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]`;
/** The first alternative steps over the escapes of JSON and YAML, whose letter belongs to no word. */
const WORD = new RegExp(String.raw`\\[nrt]|(${UNSPACED}|[[\p{L}\p{N}]--${UNSPACED}]{1,256})`, "gv");

/** Words `first` to `last` of a text, both included. */
export interface Match extends Span {
  first: number;
  last: number;
}

/** A text as its words in lower case, so that it can be searched whatever was done to its spacing. */
export class Words {
  readonly text: string;
  readonly list: string[] = [];
  readonly #spans: Span[] = [];
  readonly #positions = new Map<string, number[]>();

  constructor(text: string) {
    this.text = text;
    for (const { 1: found, index: start } of text.matchAll(WORD)) {
      if (found === undefined) continue;
      const word = found.toLowerCase();
      if (!this.#positions.get(word)?.push(this.list.length)) this.#positions.set(word, [this.list.length]);
      this.list.push(word);
      this.#spans.push({ start, end: start + found.length });
    }
  }

  positionsOf(word: string): readonly number[] {
    return this.#positions.get(word) ?? [];
  }

  span(first: number, last: number): Match {
    return { first, last, start: this.#spans[first]?.start ?? 0, end: this.#spans[last]?.end ?? 0 };
  }

  /** Where this text has `value`. In a value with no spaces, such as an address, the punctuation must agree too. */
  find(value: Words): Match[] {
    const { list } = value;
    const spelling = (words: Words, { start, end }: Span): string =>
      words.text.slice(start, end).toLowerCase();
    const exact = /\s/.test(value.text) ? undefined : spelling(value, value.span(0, list.length - 1));
    return this.positionsOf(list[0] ?? "")
      .filter((first) => list.every((word, at) => this.list[first + at] === word))
      .map((first) => this.span(first, first + list.length - 1))
      .filter((match) => exact === undefined || spelling(this, match) === exact);
  }
}
