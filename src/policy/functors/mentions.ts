/** Finds the URLs, host names and addresses that a text mentions, in time proportional to its length. */

import { isIPv4 } from "node:net";
import { Unreadable } from "../../datalog/values.js";
import { endsInTopLevelDomain } from "./domain.js";
import { normalizeHost, trimEnd, urlHost } from "./url.js";

/** Scripts that put no space between their own words and a name or address in Latin letters. */
export const UNSPACED = String.raw`[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Hangul}\p{sc=Thai}]`;
export const WORD = String.raw`[[\p{L}\p{N}\p{M}_]--${UNSPACED}]`;

/** A stretch has no blank, quote or angle bracket. Each mention lies in one that has such a dot or colon. */
const INNER_DOT = /[.:\u3002\uff0e\uff61][^\s<>"]+/g;
const ENDS_STRETCH = /[\s<>"]/;
const MAY_MENTION = /[.\u3002\uff0e\uff61].|:[/\\]|https?:/i;
/** The patterns below need stack for each character that they repeat over. */
const MAX_STRETCH = 500_000;
const MAX_MENTIONS = 100_000;

// Each pattern starts only where a run of its characters starts, which keeps the search linear.
const LOCAL = String.raw`[${WORD}.%+'\-]`;
const HOST = String.raw`[${WORD}.\-]`;
const EMAIL = String.raw`(?<!${LOCAL})(?<local>${LOCAL}+)@(?<domain>${HOST}+)`;
const PUNCTUATION = String.raw`\u2018-\u201f\u2026\u3001\u3002\u3008-\u3011\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f`;
/** Ends at a quote, wide punctuation, a Markdown link's `](`, or where another URL starts. */
const REST = String.raw`(?:(?!\]\(|[,;\|](?:https?:|www\.)|(?<=${UNSPACED})https?:)[^'\x60\\${PUNCTUATION}]|(?<=${WORD})'(?=${WORD}))*`;
const WITH_SCHEME = String.raw`(?<![a-z\d])(?<absolute>(?:[a-z][a-z\d]*:\/\/|https?:(?=[\/\d]))${REST})`;
const BARE_HOST = String.raw`(?<!${HOST})(?!_+https?:)(?<host>${HOST}+)`;
const MENTION = new RegExp(`${WITH_SCHEME}|${EMAIL}|${BARE_HOST}`, "giv");
const AFTER_HOST = new RegExp(String.raw`(?::\d+)?(?:[\/?#]${REST})?`, "ivy");
const ANY_EMAIL = new RegExp(EMAIL, "gv");
/** A host, then words that cannot be more of it, since no dot or `@` follows them. */
const HOST_BEFORE_WORDS = new RegExp(
  String.raw`^[a-z]+:\/\/([a-z\d.\-]+)(?::\d+)?(?=${UNSPACED}[^.@\uff0e\uff61]*$)`,
  "iv",
);
/** What a browser takes for a link's host and credentials. It also reads three wide characters as dots. */
const LINKED_HOST = /(?:(?<!\w|\b[a-z]:)[/\\]{2}|https?:[/\\]*|(?=www\.))((?:[^/\\?#()]|\([^/\\?#()]*\))+)/gi;
const MAX_LINKED_HOST = 4096;
/** Where a URL may have been closed early: the browser's reading is then another one. */
const BREAK = new RegExp(String.raw`[\|'\x60\uff0e\uff61${PUNCTUATION}]`, "v");
export const PATH_START = /(?<![:/])[/?#]/;
const CLOSERS: Record<string, string> = { "(": ")", "[": "]", "{": "}" };

export interface Mention {
  /** A `name` is a host without a scheme, perhaps with a port and path. */
  form: "url" | "name" | "email";
  written: string;
  /** Its position in the text. */
  at: number;
}

function looksLikeHost(word: string): boolean {
  if (!word.includes(".")) return false;
  return (
    isIPv4(word) ||
    /^www\./i.test(word) ||
    (/\p{L}$/u.test(word) && endsInTopLevelDomain(normalizeHost(word)))
  );
}

/** Drops the punctuation of the sentence around a URL, but keeps a bracket that the URL opened. */
function trimUrl(candidate: string, markup: string): string {
  const unopened = ["()", "[]", "{}"].filter((pair) => !candidate.includes(pair.charAt(0)));
  const trimmed = trimEnd(candidate, `.,;:!?*|${markup}${unopened.join("")}`);
  return trimmed.endsWith("))") ? trimmed.slice(0, -1) : trimmed;
}

/** The part of `candidate` inside the markup that `opener` starts: brackets, a table's cell, or Slack's `<url|label>`. */
function enclosed(candidate: string, opener: string): string {
  if (opener === "<" || opener === "|") return candidate.split("|", 1)[0]!;
  const closer = CLOSERS[opener];
  for (let end = 0, depth = 1; closer && end < candidate.length; end++) {
    if (candidate[end] === opener) depth++;
    else if (candidate[end] === closer && --depth === 0) {
      return /\w/.test(candidate.charAt(end + 1)) ? candidate : candidate.slice(0, end);
    }
  }
  return candidate;
}

/** `candidate` without the text that runs on after it. Where that text could be more of a host, it stays. */
function withoutSequel(candidate: string, opener: string): string {
  const hostOnly = HOST_BEFORE_WORDS.exec(candidate);
  if (hostOnly && looksLikeHost(hostOnly[1]!)) return hostOnly[0];
  const inner = enclosed(candidate, opener);
  const endsInHost = inner !== candidate && inner.search(PATH_START) < 0;
  return endsInHost && looksLikeHost(urlHost(candidate)) ? candidate : inner;
}

function* urlsIn(stretch: string, offset: number, text: string): Iterable<Mention> {
  let work = 0;
  for (let position = 0; position < stretch.length; ) {
    MENTION.lastIndex = position;
    const match = MENTION.exec(stretch);
    if (!match) return;
    position = MENTION.lastIndex;
    const { absolute, host = "" } = match.groups!;
    let start = match.index;
    let candidate = absolute;
    if (candidate === undefined) {
      // Of "see...example.com." and "-example.com", the host is example.com.
      const word = trimEnd(host, ".-_");
      const name = word
        .split("..")
        .at(-1)!
        .replace(/^[._-]+/, "");
      if (!looksLikeHost(name)) continue;
      start += word.length - name.length;
      AFTER_HOST.lastIndex = position;
      const rest = AFTER_HOST.exec(stretch)![0];
      position += rest.length;
      candidate = name + rest;
    }
    const before = text.charAt(offset + start - 1);
    const inner = withoutSequel(candidate, before);
    if (inner !== candidate) position = start + inner.length;
    work += candidate.length;
    if (work > 100 * MAX_STRETCH) throw new Unreadable("has too many links without a blank between them");
    const written = trimUrl(inner, before === "_" || before === "~" ? before : "");
    if (!/^\w+:\/*$/.test(written)) yield { form: absolute ? "url" : "name", written, at: offset + start };
  }
}

/** A sentence may end in a wide dot right after a URL, so it joins a host only if a top-level domain follows. */
function* disguisedHostsIn(stretch: string, offset: number): Iterable<Mention> {
  if (!BREAK.test(stretch)) return;
  for (const { 1: run = "", index } of stretch.matchAll(LINKED_HOST)) {
    const written = trimEnd(run, ".,;:!*'`]}|\u3002\uff0e\uff61");
    if (BREAK.test(written) && (written.length > MAX_LINKED_HOST || looksLikeHost(urlHost(`//${written}`)))) {
      yield { form: "url", written, at: offset + index };
    }
  }
}

function* addressesIn(stretch: string, offset: number): Iterable<Mention> {
  if (!stretch.includes("@")) return;
  for (const { 1: local = "", 2: domain = "", index } of stretch.matchAll(ANY_EMAIL)) {
    const host = trimEnd(domain, ".-_");
    const isEmphasized = domain.includes("_", host.length);
    const name = local.replace(isEmphasized ? /^[.'_-]+/ : /^[.'-]+/, "");
    // `lodash@4.17.21` and `me@home` are not addresses.
    if (name !== "" && /\.\p{L}[^.]*$/u.test(host)) {
      yield { form: "email", written: `${name}@${host}`, at: offset + index };
    }
  }
}

function stretchStart(text: string, within: number): number {
  let start = within;
  while (start > 0 && !ENDS_STRETCH.test(text.charAt(start - 1))) start--;
  return start;
}

/** The stretch around a position, with the character before it. Alone, it has the mentions that it has in `text`. */
export function stretchAt(text: string, within: number): string {
  let end = within;
  while (end < text.length && !ENDS_STRETCH.test(text.charAt(end))) end++;
  return text.slice(Math.max(0, stretchStart(text, within) - 1), end);
}

/** Throws `Unreadable` rather than leave one out. */
export function findMentions(text: string): Mention[] {
  const mentions: Mention[] = [];
  for (const { 0: rest, index: dot } of text.matchAll(INNER_DOT)) {
    const index = stretchStart(text, dot);
    const stretch = text.slice(index, dot + rest.length);
    if (!MAY_MENTION.test(stretch)) continue;
    if (stretch.length > MAX_STRETCH)
      throw new Unreadable(`has over ${MAX_STRETCH} characters without a blank`);
    const kinds = [
      urlsIn(stretch, index, text),
      disguisedHostsIn(stretch, index),
      addressesIn(stretch, index),
    ];
    for (const found of kinds) {
      for (const mention of found) {
        if (mentions.push(mention) > MAX_MENTIONS)
          throw new Unreadable(`has over ${MAX_MENTIONS} links and addresses`);
      }
    }
  }
  return mentions;
}
