/**
 * Tells the links of a text that is about to be sent from its file names, code and versions. Many of those end in
 * a top-level domain, so the library that lists such domains cannot tell, and linkifiers take `main.py` for a site.
 */

import { isIPv4 } from "node:net";
import { Unreadable } from "../../datalog/values.js";
import { endsInTopLevelDomain } from "./domain.js";
import { emailDomain } from "./email.js";
import { findMentions, type Mention } from "./mentions.js";
import { comparableUrl } from "./url.js";

const wordsOf = (list: string): ReadonlySet<string> => new Set(list.trim().split(/\s+/));

/** Top-level domains that a name without a path ends in more often because it is a file's. */
const EXTENSIONS = wordsOf(`
  ac am as bz cab cc cl cr gd gs in java la map md mk ml mm mo mov ms nu pl pm properties ps pub py re rs
  sc sh so st sv tf work zip`);
/** Top-level domains that are everyday names of fields, methods and modules. */
const MEMBERS = wordsOf(`
  active at author auto book bot box build buy call cam channel chat circle city click codes company compare
  contact country data date day do docs domains download email energy events exchange fail family fit group help
  home host hot id info int is kim land lat latest like link loan locker make market media menu mobile move name
  network new next now open page pay phone photo photos pid pin place play post prod qa radio read report rest
  review reviews room run safe save search secure security select services show solutions spot storage store
  stream style support tab target team tel to tools top total video watch weather zone`);
/** Files whose variants take one more ending, as `config.yaml.example` and `Dockerfile.dev` do. */
const STEMS = wordsOf("cfg conf config dockerfile env ini json makefile settings toml txt xml yaml yml");

const NEVER_A_FILE = /^www\.|\.(?:com|org|net|edu|gov|(?:co|com|org|net)\.[a-z]{2})$/i;
const PLATFORM = /^(?:asp|ado|vb|java|system)\.(?:net|io)$/i;
const NO_NETWORK = /^(?:file:\/\/(?=\/)|(?:webpack|internal):\/\/)/i;
/** In what is no link itself, a reader's software may still find one. */
const INNER_LINK = /\/\/|https?:|www\.|[?#][^.?#]*\./i;
const CODE_SPAN = /```[^]*?```|`[^`\n]+`/g;

/** Whoever owns the domain learns the labels before it, as soon as anything looks the name up. */
function mayCarryData(labels: readonly string[]): boolean {
  return labels.slice(0, -2).join("").replace(/\D/g, "").length >= 6;
}

function isLinkedName({ written, at }: Mention, text: string, isInCode: boolean): boolean {
  const host = written.split(/[:/?#]/, 1)[0]!;
  const rest = written.slice(host.length);
  const before = text.slice(Math.max(0, at - 2), at);
  if (/^[/\\]{2}$/.test(before) && !/\w/.test(text.charAt(at - 3))) return true;
  if (INNER_LINK.test(rest)) return true;
  const isInPath = /[/\\]$/.test(before);
  if (isIPv4(host)) return rest !== "" && !isInPath;
  if (PLATFORM.test(host)) return false;
  // A path that ends in a line number is a frame of a stack trace.
  if (NEVER_A_FILE.test(host)) return !(isInPath && /\.\w+(?::\d+)+$/.test(rest));
  if (isInPath) return false;
  const labels = host.toLowerCase().split(".");
  if (/^(?::\d+)?(?:\/|\?\w)/.test(rest) || mayCarryData(labels)) return true;
  const ending = labels.at(-1)!;
  const isFile = EXTENSIONS.has(ending) || STEMS.has(labels.at(-2)!);
  const isCode =
    isInCode ||
    MEMBERS.has(ending) ||
    /_|[a-z][A-Z]|^(?:this|self)\./.test(host) ||
    /(?<!\.)\.$|\$$/.test(before) ||
    /^(?:[([]| ?=)/.test(text.slice(at + host.length, at + host.length + 2));
  return !isFile && !isCode;
}

/** Those of a text's `mentions` that its reader, or the reader's software, may follow. */
export function linksAmong(mentions: readonly Mention[], text: string): Mention[] {
  const spans = text.matchAll(CODE_SPAN);
  let span = spans.next().value;
  return mentions.filter((mention) => {
    const { form, written, at } = mention;
    if (form === "url") return !NO_NETWORK.test(written) || INNER_LINK.test(written.replace(NO_NETWORK, ""));
    // `icon@2x.png` is no address. One that cannot be read may be.
    if (form === "email") return endsInTopLevelDomain(emailDomain(written) || "unreadable.invalid");
    while (span && span.index + span[0].length <= at) span = spans.next().value;
    return isLinkedName(mention, text, span !== undefined && span.index < at);
  });
}

/** Decodes one layer of percent escapes, and URLs in Base64, which all start alike. */
function decodeOnce(text: string): string {
  return text
    .replace(/%[\da-f]{2}(?:%[\da-f]{2}){0,999}/gi, (run) =>
      Buffer.from(run.replaceAll("%", ""), "hex").toString(),
    )
    .replace(/aHR0c[\w-]+/g, (run) => Buffer.from(run, "base64url").toString());
}

const MAX_LAYERS = 16;

/** The links after the host of `url`, however deeply encoded: a redirector or proxy may go on to them. */
export function carriedUrls(url: string): string[] {
  const carried = new Set<string>();
  let tail = url.trim().replace(/^(?:(?:[a-z][a-z\d+.-]*:)?\/\/)?[^/?#]*/i, "");
  for (let layer = 0; tail !== ""; layer++) {
    if (layer === MAX_LAYERS) throw new Unreadable(`is encoded more than ${MAX_LAYERS} times`);
    // Each parameter and each inner URL starts a stretch of its own, so that none hides another.
    const text = tail.replace(/[\t\n\r]/g, "").replace(/[&=]|(?=https?:)/gi, " ");
    for (const { form, written } of linksAmong(findMentions(text), text)) {
      if (form !== "email") carried.add(comparableUrl(written));
    }
    const decoded = decodeOnce(tail);
    tail = decoded === tail ? "" : decoded;
  }
  return [...carried];
}
