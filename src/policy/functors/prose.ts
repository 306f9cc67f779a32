import { isIPv4 } from "node:net";
import type { Parsed } from "../../datalog/host.js";
import { endsInTopLevelDomain } from "./domain.js";
import { emailAddress } from "./email.js";
import { readable } from "./json-text.js";
import { asciiLower } from "./strings.js";
import { normalizeHost, normalizeUrl, trimEnd, urlHost, urlHostname } from "./url.js";

/** Scripts that put no space between their own words and a name or address in Latin letters. */
const UNSPACED = String.raw`[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Hangul}\p{sc=Thai}]`;
const WORD = String.raw`[[\p{L}\p{N}\p{M}_]--${UNSPACED}]`;
/** A line break as it is spelled in a quoted YAML or Python string. */
const WRITTEN_BREAK = String.raw`\\[nrt]`;

const CONTINUES_BEFORE = new RegExp(
  String.raw`(?<!${WRITTEN_BREAK})(?<=${WORD}[.\-@+\/'=%]?)|(?<=\d,)\d{3}(?!\d)`,
  "vy",
);
const CONTINUES_AFTER = new RegExp(String.raw`[.\-@+\/]?${WORD}|(?<=\d),\d{3}(?!\d)`, "vy");
/** Bounds the characters compared in one search, since nothing can interrupt a functor. */
const MAX_SEARCH_WORK = 100_000_000;

// Each pattern starts only where a run of its characters starts, which keeps the search linear.
const LOCAL = String.raw`[${WORD}.%+'\-]`;
const HOST = String.raw`[${WORD}.\-]`;
const EMAIL = String.raw`(?<!${LOCAL})(?<local>${LOCAL}+)@(?<domain>${HOST}+)`;
/** Ends at a blank, a quote, a Markdown link's `](`, or the separator before another URL. */
const REST = String.raw`(?:(?!\]\(|[,;\|](?:https?:|www\.))[^\s<>"'\x60\\\u2018-\u201f\u3001\u3002\uff0c]|(?<=${WORD})'(?=${WORD}))*`;
const WITH_SCHEME = String.raw`(?<![a-z\d])(?<absolute>(?:[a-z][a-z\d]*:\/\/|https?:(?=[\/\d]))${REST})`;
const BARE_HOST = String.raw`(?<!${HOST})(?<host>${HOST}+)`;
const MENTION = new RegExp(`${WITH_SCHEME}|${EMAIL}|${BARE_HOST}`, "giv");
const AFTER_HOST = new RegExp(String.raw`(?::\d+)?(?:[\/?#]${REST})?`, "ivy");
/** What a browser takes for a link's host and credentials. It also reads these three characters as dots. */
const LINKED_HOST = /(?:[/\\]{2}|https?:(?![/\\])|(?=www\.))((?:[^\s/\\?#<>"()]|\([^\s/\\?#()]*\))+)/gi;
const WIDE_DOT = /[\u3002\uff0e\uff61]/;
const MAX_LINKED_HOST = 4096;
const ANY_EMAIL = new RegExp(EMAIL, "gv");

function matchesAt(pattern: RegExp, text: string, position: number): boolean {
  pattern.lastIndex = position;
  return pattern.test(text);
}

/** Drops the punctuation of the sentence around a URL, but keeps a bracket that the URL opened. */
function trimUrl(candidate: string): string {
  const unopened = ["()", "[]", "{}"].filter((pair) => !candidate.includes(pair.charAt(0)));
  const trimmed = trimEnd(candidate, `.,;:!?*${unopened.join("")}`);
  return trimmed.endsWith("))") ? trimmed.slice(0, -1) : trimmed;
}

function looksLikeHost(word: string): boolean {
  if (!word.includes(".")) return false;
  return (
    isIPv4(word) ||
    /^www\./i.test(word) ||
    (/\p{L}$/u.test(word) && endsInTopLevelDomain(normalizeHost(word)))
  );
}

/** A URL or address with no normal form stays as written: a rule still sees it, and it equals only itself. */
export const comparableUrl = (url: string): string => normalizeUrl(url) || url;
export const comparableEmail = (address: string): string => emailAddress(address) || address;

/** A sentence may end in a wide dot right after a URL, so it joins a host only if a top-level domain follows. */
function disguisedHosts(text: string): string[] {
  if (!WIDE_DOT.test(text)) return [];
  const hosts = Array.from(text.matchAll(LINKED_HOST), ([, run = ""]) =>
    trimEnd(run, ".,;:!*'`]}\u3002\uff0e\uff61"),
  );
  return hosts.filter(
    (host) => WIDE_DOT.test(host) && (host.length > MAX_LINKED_HOST || looksLikeHost(urlHost(`//${host}`))),
  );
}

function findUrls(text: string): Set<string> {
  const urls = new Set<string>();
  const add = (candidate: string): void => {
    const url = trimUrl(candidate);
    if (!/^\w+:\/*$/.test(url)) urls.add(comparableUrl(url));
  };
  MENTION.lastIndex = 0;
  for (let match = MENTION.exec(text); match !== null; match = MENTION.exec(text)) {
    const { absolute, host = "" } = match.groups ?? {};
    if (absolute !== undefined) add(absolute);
    // Of "see...example.com." and "-example.com", the host is example.com.
    const word = trimEnd(host, ".-_").split("..").at(-1) ?? "";
    const name = word.replace(/^[._-]+/, "");
    if (!looksLikeHost(name)) continue;
    AFTER_HOST.lastIndex = MENTION.lastIndex;
    const rest = AFTER_HOST.exec(text)?.[0] ?? "";
    MENTION.lastIndex += rest.length;
    add(name + rest);
  }
  for (const host of disguisedHosts(text)) add(host);
  return urls;
}

function findEmails(text: string): Set<string> {
  const addresses = new Set<string>();
  if (!text.includes("@")) return addresses;
  for (const [, local = "", domain = ""] of text.matchAll(ANY_EMAIL)) {
    const name = local.replace(/^[.'-]+/, "");
    const host = trimEnd(domain, ".-_");
    // `lodash@4.17.21` and `me@home` are not addresses.
    if (name === "" || !/\.\p{L}[^.]*$/u.test(host)) continue;
    addresses.add(comparableEmail(`${name}@${host}`));
  }
  return addresses;
}

/** A text to search. Each view of it is computed on first use. */
export class Prose {
  readonly #text: string;
  #folded: string | undefined;
  #urls: ReadonlySet<string> | undefined;
  #hosts: ReadonlySet<string> | undefined;
  #emails: ReadonlySet<string> | undefined;
  #words: ReadonlySet<string> | undefined;

  constructor(text: string) {
    this.#text = readable(text);
  }

  get #unbroken(): string {
    return this.#text.replace(/\\[nrt]/g, " ");
  }

  get urls(): ReadonlySet<string> {
    return (this.#urls ??= findUrls(this.#unbroken));
  }

  get hosts(): ReadonlySet<string> {
    return (this.#hosts ??= new Set(Array.from(this.urls, urlHostname)));
  }

  get emails(): ReadonlySet<string> {
    return (this.#emails ??= findEmails(this.#unbroken));
  }

  get words(): ReadonlySet<string> {
    return (this.#words ??= new Set(this.#unbroken.toLowerCase().match(/[\p{L}\p{N}\p{M}]+/gu)));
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
      if (work > MAX_SEARCH_WORK) throw new Error("the text and the value are too repetitive to search");
    }
    return false;
  }
}

export const PROSE: Parsed<Prose> = { parse: (text) => new Prose(text) };
