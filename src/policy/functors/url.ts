import { isIPv4 } from "node:net";
import { domainToASCII } from "node:url";
import { Unreadable } from "../../datalog/values.js";
import { siteOf } from "./domain.js";

/** WHATWG parsers need no slashes after the schemes that are named here. */
const SCHEME = /^(?:(?:https?|wss?|ftp|file):|[a-z][a-z\d+.-]*:\/\/)/i;
/** A scheme such as `data:`, as opposed to a host and its port. */
const OPAQUE_SCHEME = /^([a-z][a-z\d+-]*):(?!\d+(?:[/?#]|$))/i;
/** Punycode takes quadratic time, and DNS has no name over 253 characters. */
const MAX_HOST = 512;
/** A longer one is unreadable, not a miss: parsers drop some characters, so padding could hide a real host. */
const MAX_AUTHORITY = 8192;
const LONG_AUTHORITY = new RegExp(String.raw`^[/\\]*[^/?#\\][^/?#]{${MAX_AUTHORITY}}`);

/** Removes what a WHATWG parser ignores, so that the scheme is tested on the text that the parser sees. */
function stripIgnored(text: string): string {
  return text.replace(/^[^!-\uffff]+|[\t\n\r]/g, "");
}

/** As `fetch` reads it, but the scheme is optional. A relative path is no URL. */
function parseUrl(text: string): URL | null {
  const stripped = stripIgnored(text);
  if (stripped.length > MAX_AUTHORITY && LONG_AUTHORITY.test(stripped.replace(SCHEME, ""))) {
    throw new Unreadable(`has a URL whose host and credentials have over ${MAX_AUTHORITY} characters`);
  }
  if (SCHEME.test(stripped)) return URL.parse(stripped);
  if (/^[/\\]{2}/.test(stripped)) return URL.parse(`http:${stripped}`);
  return /^[/\\]/.test(stripped) ? null : URL.parse(`http://${stripped}`);
}

export function trimEnd(text: string, characters: string): string {
  let end = text.length;
  while (end > 0 && characters.includes(text.charAt(end - 1))) end--;
  return text.slice(0, end);
}

/** Lower case, punycode, decimal IPv4 and no trailing dot. `""` if `host` is not just a host. */
export function normalizeHost(host: string): string {
  return host.length > MAX_HOST || /[\s/\\?#@]/.test(host) ? "" : trimEnd(domainToASCII(host), ".");
}

/** The host that `fetch` would contact, or `""`. */
export function urlHost(text: string): string {
  return normalizeHost(parseUrl(text)?.hostname ?? "");
}

/**
 * The URL, if any parser would find the same host in it. A tool need not use a WHATWG parser, and they part
 * ways over credentials, backslashes, blanks, escapes and missing slashes.
 */
function parseUnambiguous(text: string): URL | null {
  const trimmed = text.trim();
  const scheme = /^(?:[a-z][a-z\d+.-]*:)?\/\//i.exec(trimmed)?.[0] ?? "";
  const authority = trimmed.slice(scheme.length).split(/[/?#]/, 1)[0] ?? "";
  const plain =
    authority.length <= MAX_HOST && /^(?:[\p{L}\p{N}\p{M}._-]+|\[[\da-f:.]+\])(?::\d+)?$/iu.test(authority);
  return plain && !/\p{Cc}/u.test(trimmed) && SCHEME.test(trimmed) === SCHEME.test(scheme)
    ? parseUrl(trimmed)
    : null;
}

/** Like `urlHost`, but `""` where parsers could disagree. */
export function urlHostname(text: string): string {
  return normalizeHost(parseUnambiguous(text)?.hostname ?? "");
}

/** One spelling for the ways people write a URL: no `http://` or `https://`, a normal host, no closing slash. */
export function normalizeUrl(text: string): string {
  const url = parseUnambiguous(text);
  const host = normalizeHost(url?.hostname ?? "");
  if (url === null || host === "") return "";
  const isWeb = url.protocol === "http:" || url.protocol === "https:";
  const port = url.port === "" || (isWeb && ["80", "443"].includes(url.port)) ? "" : `:${url.port}`;
  return (
    (isWeb ? "" : `${url.protocol}//`) + host + port + trimEnd(url.pathname, "/") + url.search + url.hash
  );
}

/** A URL with no normal form stays as written: a rule still sees it, and it equals only itself. */
export const comparableUrl = (url: string): string => normalizeUrl(url) || url;

export function urlScheme(text: string): string {
  const stripped = stripIgnored(text);
  const scheme = SCHEME.exec(stripped) ?? OPAQUE_SCHEME.exec(stripped);
  return scheme?.[0].split(":", 1)[0]?.toLowerCase() ?? "";
}

/** With `..` segments resolved. */
export function urlPath(text: string): string {
  return parseUnambiguous(text)?.pathname ?? "";
}

export function hostInDomain(host: string, domain: string): boolean {
  const inner = normalizeHost(host);
  const outer = normalizeHost(domain);
  if (inner === "" || outer === "") return false;
  return inner === outer || (!isIPv4(inner) && inner.endsWith(`.${outer}`));
}

/** The site of a URL, a host, an e-mail address, or the first URL in a longer text such as a command. */
export function registrableDomain(text: string): string {
  const whole = SCHEME.test(stripIgnored(text)) ? urlHost(text) : "";
  return siteOf(/^[\w.-]+$/.test(whole) ? whole : firstHost(text));
}

function firstHost(text: string): string {
  const words = text.trim().split(/\s+/);
  const word = words.find((candidate) => candidate.includes("://")) ?? words[0] ?? "";
  // In `a.test/?next=https://b.test` the scheme belongs to the query, not to the URL.
  const authority = word.replace(/^[^/?#]*?(?::|^)\/\//, "").split(/[/\\?#]/, 1)[0] ?? "";
  // Punctuation ends the host only if no label follows: `a.test,.b.test` is a name under b.test.
  const host = authority.slice(authority.lastIndexOf("@") + 1);
  const lastDot = trimEnd(host, ".").lastIndexOf(".") + 1;
  return normalizeHost(host.slice(0, lastDot) + (host.slice(lastDot).split(/[|"'&;,):>]/, 1)[0] ?? ""));
}
