/**
 * A Bloom filter of a text's words and pairs of words. It takes one pass to build and three bits for each
 * character, and spares a check from reading the messages that cannot hold a value.
 */

const BITS_PER_CHARACTER = 3;
const MAX_HASHES = 32;
const BACKSLASH = 92;
const HEX = /^[\da-f]{4}$/i;

/** By ASCII code, the letter in lower case or the digit, else 0. */
const FOLDED = Uint8Array.from({ length: 128 }, (_, code) =>
  /[a-z\d]/i.test(String.fromCharCode(code)) ? code | 32 : 0,
);

function mix(hash: number): number {
  const spread = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  return spread ^ (spread >>> 13);
}

const ofPair = (previous: number, word: number): number => mix((Math.imul(previous, 0x9e3779b1) + word) | 0);

/** For one text and its words. A loop that has met several of V8's kinds of string reads each of them slowly. */
const newRoom = (size: number): { units: DataView; words: Int32Array } => ({
  units: new DataView(new ArrayBuffer(2 * size)),
  words: new Int32Array(size),
});
const scratch = newRoom(65_536);

/**
 * Puts the hash of each word into `words`, and gives their count. Beyond ASCII every character is a word, as some
 * scripts need. Nothing follows the loop, since V8 would leave its optimized code there at every call.
 */
function fillWords(text: string, hasEscapes: boolean, units: DataView, words: Int32Array): number {
  let word = 0;
  let count = 0;
  for (let at = 0, end = text.length; at <= end; at++) {
    let code = at < end ? units.getUint16(2 * at, true) : 0;
    if (code === BACKSLASH && hasEscapes) {
      const escaped = text.charAt(at + 1);
      if (escaped === "u" && HEX.test(text.slice(at + 2, at + 6))) {
        code = Number.parseInt(text.slice(at + 2, at + 6), 16);
        at += 5;
      } else if ("nrt\\".includes(escaped)) at++;
    }
    const letter = code < 128 ? FOLDED[code]! : 0;
    if (letter !== 0) {
      word = (Math.imul(word ^ letter, 0x01000193) + 1) | 0;
      continue;
    }
    if (word !== 0) words[count++] = word;
    if (code > 127) words[count++] = code;
    word = 0;
  }
  return count;
}

/** Valid until the next call. */
function hashWords(text: string, hasEscapes: boolean): Int32Array {
  const { units, words } = text.length > scratch.words.length ? newRoom(text.length) : scratch;
  Buffer.from(units.buffer).write(text, "utf16le");
  return words.subarray(0, fillWords(text, hasEscapes, units, words));
}

/** What `Sketch.mayHold` looks for. Of a long value it is the last words, which in a link are the rarest. */
export function probeOf(value: string): number[] {
  const last = [...hashWords(value, false).subarray(-MAX_HASHES / 2)];
  const pairs = last.slice(1).map((word, at) => ofPair(last[at]!, word));
  return [...pairs, ...last.map(mix)];
}

/** A hash sets three bits of one cell, which its high bits choose, so that a test reads memory once. */
const cellOf = (hash: number, cells: number): number => ((hash >>> 1) * (cells / 2 ** 31)) | 0;
const bitsOf = (hash: number): number => (1 << hash) | (1 << (hash >>> 5)) | (1 << (hash >>> 10));

export class Sketch {
  readonly #cells: Int32Array;

  constructor(text: string) {
    const cells = (this.#cells = new Int32Array(2 + ((text.length * BITS_PER_CHARACTER) >>> 5)));
    const words = hashWords(text, true);
    for (let at = 0, previous = 0; at < words.length; previous = words[at++]!) {
      const alone = mix(words[at]!);
      const pair = ofPair(previous, words[at]!);
      cells[cellOf(alone, cells.length)]! |= bitsOf(alone);
      cells[cellOf(pair, cells.length)]! |= bitsOf(pair);
    }
  }

  /** False only if the text does not have those words in a row. The hash that tells is moved up, for the next text. */
  mayHold(hashes: number[]): boolean {
    const cells = this.#cells;
    for (let at = 0; at < hashes.length; at++) {
      const hash = hashes[at]!;
      if ((bitsOf(hash) & ~cells[cellOf(hash, cells.length)]!) === 0) continue;
      hashes[at] = hashes[0]!;
      hashes[0] = hash;
      return false;
    }
    return true;
  }
}
