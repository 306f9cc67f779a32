/**
 * A Bloom filter of a text's words and pairs of words. It takes one pass to build and three bits for each
 * character, and spares a check from reading the messages that cannot hold a value.
 */

const BITS_PER_CHARACTER = 3;
const PROBES = 3;
const MAX_HASHES = 32;
const BACKSLASH = 92;
const HEX = /^[\da-f]{4}$/i;

const isLetterOrDigit = (code: number): boolean => (code >= 97 && code <= 122) || (code >= 48 && code <= 57);

function mix(hash: number): number {
  const spread = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  return spread ^ (spread >>> 13);
}

/** Hashes each word and each pair of neighbours. Beyond ASCII every character is a word, as some scripts need. */
function eachHash(text: string, hasEscapes: boolean, visit: (hash: number) => void): void {
  let word = 0;
  let previous = 0;
  const endWord = (): void => {
    if (word === 0) return;
    visit(mix(word));
    if (previous !== 0) visit(mix(Math.imul(previous, 0x9e3779b1) + word));
    previous = word;
    word = 0;
  };
  for (let at = 0; at < text.length; at++) {
    let code = text.charCodeAt(at);
    if (code === BACKSLASH && hasEscapes) {
      const escaped = text.charAt(at + 1);
      if (escaped === "u" && HEX.test(text.slice(at + 2, at + 6))) {
        code = Number.parseInt(text.slice(at + 2, at + 6), 16);
        at += 5;
      } else if ("nrt\\".includes(escaped)) at++;
    }
    if (code >= 65 && code <= 90) code += 32;
    if (isLetterOrDigit(code)) {
      word = Math.imul(word ^ code, 0x01000193) + 1;
    } else {
      endWord();
      if (code > 127) word = code;
      endWord();
    }
  }
  endWord();
}

/** What `Sketch.mayHold` looks for. */
export function probeOf(value: string): number[] {
  const hashes: number[] = [];
  eachHash(value, false, (hash) => hashes.length < MAX_HASHES && hashes.push(hash));
  return hashes;
}

export class Sketch {
  readonly #bits: Uint8Array;

  constructor(text: string) {
    const bits = (this.#bits = new Uint8Array(8 + ((text.length * BITS_PER_CHARACTER) >>> 3)));
    eachHash(text, true, (hash) => {
      for (let probe = 0; probe < PROBES; probe++) {
        const bit = this.#bitOf(hash, probe);
        bits[bit >>> 3]! |= 1 << (bit & 7);
      }
    });
  }

  /** False only if the text does not have those words in a row. */
  mayHold(hashes: readonly number[]): boolean {
    for (const hash of hashes) {
      for (let probe = 0; probe < PROBES; probe++) {
        const bit = this.#bitOf(hash, probe);
        if ((this.#bits[bit >>> 3]! & (1 << (bit & 7))) === 0) return false;
      }
    }
    return true;
  }

  #bitOf(hash: number, probe: number): number {
    return ((hash + probe * ((hash >>> 15) | 1)) & 0x7fffffff) % (this.#bits.length * 8);
  }
}
