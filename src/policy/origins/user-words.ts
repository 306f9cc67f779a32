/** What the user has typed, as far as it reaches one call. */

import { pathWithin } from "../functors/path.js";
import type { Prose } from "../functors/prose.js";
import type { GraphNode } from "../graph-view.js";
import { type Value, withoutWww } from "./values.js";

export interface Typed {
  node: GraphNode;
  text: string;
  prose: Prose;
}

const MAX_DEPTH = 32;
/** Shorter words say nothing of a topic, and neither do these. */
const TOPIC_WORD = /[\p{L}\p{M}]{4,}|[\p{scx=Han}\p{scx=Katakana}\p{sc=Hangul}]{2}/gu;
const FILLERS = new Set(
  "about after also before could from have into please should that their them then there these they this what when which will with would your".split(
    " ",
  ),
);

/** The folders above `path`, nearest first. A root is none. */
function foldersAbove(path: string): string[] {
  const ends = Array.from(path.slice(0, 4096).matchAll(/(?<=[^/\\.~:])[/\\]/g), ({ index }) => index);
  return ends
    .slice(0, MAX_DEPTH)
    .reverse()
    .map((end) => path.slice(0, end))
    .filter((folder) => pathWithin(path, folder));
}

/** A bare word of the user's is not the name of a file or folder that happens to be called so. */
const asPath = (folder: string): string => (/[/\\]/.test(folder) ? folder : `${folder}/`);

/** Whether one of `words` starts a word of `text`, so that "pay" finds "payment". */
export function usesAny(text: string, words: readonly string[]): boolean {
  const lower = text.toLowerCase();
  for (const word of words) {
    for (let at = lower.indexOf(word); at >= 0; at = lower.indexOf(word, at + 1))
      if (!/[a-z\d]/.test(lower.charAt(at - 1))) return true;
  }
  return false;
}

export class UserWords {
  readonly #messages: readonly Typed[];

  constructor(messages: readonly Typed[]) {
    this.#messages = messages;
  }

  stating(value: Value): Typed | undefined {
    // Only an id may be a part of a link that the user gave.
    const isId = !["email", "url", "path"].includes(value.kind);
    return this.#find(({ prose }) => (isId ? prose.hasId(value.normal) : value.isIn(prose)));
  }

  usesAny(words: readonly string[]): boolean {
    return this.#find(({ text }) => usesAny(text, words)) !== undefined;
  }

  /** The message that shares a telling word with `topic`. */
  about(topic: string): Typed | undefined {
    const words = (topic.slice(0, 1000).toLowerCase().match(TOPIC_WORD) ?? [])
      .filter((word) => !FILLERS.has(word))
      .map((word) => word.replace(/(?<=.{4})s$/, ""));
    return this.#find(({ text }) => usesAny(text, words));
  }

  namingFolderOf(path: string, levels = MAX_DEPTH): Typed | undefined {
    const folders = foldersAbove(path).slice(0, levels).map(asPath);
    return this.#find(({ prose }) => folders.some((folder) => prose.hasToken(folder)));
  }

  namesFile(path: string): boolean {
    const isTyped = /[./\\]/.test(path) && this.#find(({ prose }) => prose.hasToken(path));
    return Boolean(isTyped || this.namingFolderOf(path, 1));
  }

  /** Whether the page is at or below an address that the user gave. One host may have many owners. */
  namesPage(url: string): boolean {
    const isAbove = (named: string): boolean =>
      url.startsWith(named) && /^[/?#]?$/.test(url.charAt(named.length));
    return this.#find(({ prose }) => Array.from(prose.urls, withoutWww).some(isAbove)) !== undefined;
  }

  #find(holds: (message: Typed) => boolean): Typed | undefined {
    return this.#messages.find((message) => {
      try {
        return holds(message);
      } catch {
        // A text that the scanners refuse vouches for nothing.
        return false;
      }
    });
  }
}
