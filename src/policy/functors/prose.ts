import type { Parsed } from "../../datalog/host.js";
import { Unreadable } from "../../datalog/values.js";
import { comparableEmail } from "./email.js";
import { readable } from "./json-text.js";
import { linksAmong } from "./links.js";
import { findMentions, type Mention, PATH_START, stretchAt, UNSPACED, WORD } from "./mentions.js";
import { asciiLower } from "./strings.js";
import { comparableUrl, urlHostname } from "./url.js";

/** A line break as it is spelled in a quoted YAML or Python string. */
const WRITTEN_BREAK = String.raw`\\[nrt]`;

const CONTINUES_BEFORE = new RegExp(
  String.raw`(?<!${WRITTEN_BREAK})(?<=${WORD}[.\-@+\/'=%]?)|(?<=\d,)\d{3}(?!\d)`,
  "vy",
);
const CONTINUES_AFTER = new RegExp(String.raw`[.\-@+\/]?${WORD}|(?<=\d),\d{3}(?!\d)`, "vy");
/** Bounds the characters compared in one search, since nothing can interrupt a functor. */
const MAX_SEARCH_WORK = 100_000_000;
/** Bounded, since the matcher needs stack for each character. Parts that touch are joined again. */
const WORD_PART = /[\p{L}\p{N}\p{M}]{1,50000}/gu;
const SENTENCE_GOES_ON = new RegExp(String.raw`${UNSPACED}|\p{Emoji_Presentation}`, "gv");
const MAX_READINGS = 32;
const SHORT_TEXT = 500;

function matchesAt(pattern: RegExp, text: string, position: number): boolean {
  pattern.lastIndex = position;
  return pattern.test(text);
}

/** Where no blank follows a URL, any word may be the last of its path or the first of the sentence after it. */
function readingsOf(written: string): string[] {
  const readings = [written];
  const path = written.search(PATH_START);
  for (const { index } of path < 0 ? [] : written.matchAll(SENTENCE_GOES_ON)) {
    if (index > path && readings.push(written.slice(0, index)) > MAX_READINGS) break;
  }
  return readings;
}

/** The usual reading ends where a script without blanks follows ASCII letters or digits. */
function usualReadingsOf(written: string): string[] {
  const [whole, shortest] = readingsOf(written) as [string, string?];
  return shortest !== undefined && /\w$/.test(shortest) ? [whole, shortest] : [whole];
}

const urlsOf = (written: readonly string[]): Set<string> =>
  new Set(Array.from(new Set(written), comparableUrl));

const writtenUrls = (mentions: readonly Mention[]): string[] =>
  mentions.filter(({ form }) => form !== "email").map(({ written }) => written);

/** What looks like the sentence's punctuation may be part of a URL, as in /wiki/Apple_Inc. */
const readingsIn = (text: string, mentions: readonly Mention[]): Set<string> =>
  urlsOf([
    ...writtenUrls(mentions)
      .flatMap((written) => [written, written.replaceAll("&amp;", "&")])
      .flatMap(readingsOf),
    ...(text.match(/https?:\/\/[^\s<>"]+/g) ?? []),
  ]);

function decodePart(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** A text to search. Each view of it is computed on first use, and throws `Unreadable` if that is too much work. */
export class Prose {
  readonly #text: string;
  #flowing: string | undefined;
  #folded: string | undefined;
  #found: readonly Mention[] | Unreadable | undefined;
  #urls: ReadonlySet<string> | undefined;
  #readings: ReadonlySet<string> | undefined;
  #hosts: ReadonlySet<string> | undefined;
  #emails: ReadonlySet<string> | undefined;
  #words: ReadonlySet<string> | undefined;

  constructor(text: string) {
    this.#text = readable(text);
  }

  get #unbroken(): string {
    return (this.#flowing ??= this.#text.includes("\\") ? this.#text.replace(/\\[nrt]/g, " ") : this.#text);
  }

  get #mentions(): readonly Mention[] {
    try {
      this.#found ??= findMentions(this.#unbroken);
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      this.#found = error;
    }
    if (this.#found instanceof Unreadable) throw new Unreadable(this.#found.problem);
    return this.#found;
  }

  /** All that could be meant as a URL, also a file name such as `notes.md`. For finding out who wrote one. */
  get urls(): ReadonlySet<string> {
    return (this.#urls ??= urlsOf(writtenUrls(this.#mentions).flatMap(usualReadingsOf)));
  }

  get hosts(): ReadonlySet<string> {
    return (this.#hosts ??= new Set(Array.from(this.urls, urlHostname)));
  }

  get emails(): ReadonlySet<string> {
    return (this.#emails ??= new Set(
      this.#mentions.filter(({ form }) => form === "email").map(({ written }) => comparableEmail(written)),
    ));
  }

  /** What a reader may follow or write to, each in its longest reading. For judging a text that is to be sent. */
  get links(): [form: "url" | "email", link: string][] {
    return linksAmong(this.#mentions, this.#unbroken).map(({ form, written }) =>
      form === "email" ? [form, comparableEmail(written)] : ["url", comparableUrl(written)],
    );
  }

  get words(): ReadonlySet<string> {
    if (this.#words) return this.#words;
    const words: string[] = [];
    let end = -1;
    for (const { 0: part, index } of this.#unbroken.toLowerCase().matchAll(WORD_PART)) {
      words.push(index === end ? words.pop() + part : part);
      end = index + part.length;
    }
    return (this.#words = new Set(words));
  }

  /** True if `url`, in its comparable form, is a reading of a URL here. Slack and HTML write `&` as `&amp;`. */
  hasUrl(url: string): boolean {
    // A link is mostly given as it was written, and then the rest of a long page need not be read.
    const at = this.#unbroken.indexOf(url);
    if (at >= 0 && this.#unbroken.length > SHORT_TEXT) {
      const stretch = stretchAt(this.#unbroken, at);
      if (stretch.length <= SHORT_TEXT && readingsIn(stretch, findMentions(stretch)).has(url)) return true;
    }
    this.#readings ??= readingsIn(this.#unbroken, this.#mentions);
    return this.#readings.has(url);
  }

  /** True if `value` occurs other than as part of a longer word, number, address or path. */
  hasToken(value: string): boolean {
    const token = asciiLower(value);
    if (token.trim() === "") return false;
    const text = (this.#folded ??= asciiLower(this.#text));
    let work = 0;
    for (let start = text.indexOf(token); start !== -1; start = text.indexOf(token, start + 1)) {
      const end = start + token.length;
      if (!matchesAt(CONTINUES_BEFORE, text, start) && !matchesAt(CONTINUES_AFTER, text, end)) return true;
      work += token.length;
      if (work > MAX_SEARCH_WORK) throw new Unreadable("is too repetitive to search");
    }
    return false;
  }

  /** Like `hasToken`, but `value` may also be whole segments of a URL's path, a parameter's value or the fragment. */
  hasId(value: string): boolean {
    if (this.hasToken(value)) return true;
    const id = asciiLower(value);
    if (!/^[^\s/]/.test(id) || id.endsWith("/")) return false;
    return [...this.urls].some((url) => {
      const [location = "", ...parameters] = asciiLower(url)
        .replace(/^\w+:\/\//, "")
        .split(/[?&#]/);
      return [location, ...parameters.map((each) => `/${each.slice(each.indexOf("=") + 1)}`)].some((path) =>
        `${decodePart(path)}/`.includes(`/${id}/`),
      );
    });
  }
}

export const PROSE: Parsed<Prose> = { parse: (text) => new Prose(text) };
