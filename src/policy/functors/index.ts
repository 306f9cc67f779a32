import type { Functor, Generator, PrimitiveType, Value } from "../../datalog/host.js";
import { comparableEmail, emailAddress, emailDomain, recipients } from "./email.js";
import { JSON_FUNCTORS, JSON_GENERATORS } from "./json.js";
import { isStrictJson } from "./json-text.js";
import { carriedUrls } from "./links.js";
import { pathFrom, pathWithin } from "./path.js";
import { PROSE, type Prose } from "./prose.js";
import { shellFindings } from "./shell/findings.js";
import { asciiLower } from "./strings.js";
import { hoursBetween } from "./time.js";
import {
  decodeUnicodeTags,
  deceptiveUnicodeClass,
  deceptiveUnicodeSummary,
  hasUnicodeTags,
} from "./unicode.js";
import {
  comparableUrl,
  hostInDomain,
  normalizeUrl,
  registrableDomain,
  urlHost,
  urlHostname,
  urlPath,
  urlScheme,
} from "./url.js";
import { yamlToJson } from "./yaml-text.js";

/** A functor with one symbol parameter for each parameter of `call`. */
function ofSymbols(result: PrimitiveType, call: (...texts: string[]) => Value | boolean): Functor {
  return { parameters: Array.from({ length: call.length }, () => "symbol"), result, call };
}

/** Tests whether a text mentions a value, both in the normal form that `normalize` gives. */
function mentions(
  has: (text: Prose, value: string) => boolean,
  normalize?: (value: string) => string,
): Functor {
  return {
    parameters: [PROSE, normalize ? { parse: normalize } : "symbol"],
    result: "unsigned",
    call: (text: Prose, value: string) => value !== "" && has(text, value),
  };
}

const column = (values: Iterable<string>): string[][] => Array.from(values, (value) => [value]);

/** A relation (text, part) with no row where `read` finds nothing. */
function partOf(read: (text: string) => string): Generator {
  return {
    inputs: ["symbol"],
    outputs: ["symbol"],
    rows(text: string) {
      const part = read(text);
      return part === "" ? [] : [[part]];
    },
  };
}

/** The functors that SASY has too. */
export const FUNCTORS: Record<string, Functor> = {
  ...JSON_FUNCTORS,
  str_contains: ofSymbols("unsigned", (text, part) => text.includes(part)),
  str_starts_with: ofSymbols("unsigned", (text, prefix) => text.startsWith(prefix)),
  str_to_lower: ofSymbols("symbol", asciiLower),
  str_len: ofSymbols("number", (text) => Buffer.byteLength(text)),
  url_host: ofSymbols("symbol", urlHost),
  registrable_domain: ofSymbols("symbol", registrableDomain),
  hours_between: ofSymbols("number", hoursBetween),
  has_unicode_tags: ofSymbols("unsigned", hasUnicodeTags),
  decode_unicode_tags: ofSymbols("symbol", decodeUnicodeTags),
  has_deceptive_unicode: ofSymbols("unsigned", (text) => deceptiveUnicodeClass(text) > 0),
  deceptive_unicode_class: ofSymbols("unsigned", deceptiveUnicodeClass),
  deceptive_unicode_summary: ofSymbols("symbol", deceptiveUnicodeSummary),
};

/** Forebear's own functors. */
export const EXTRA_FUNCTORS: Record<string, Functor> = {
  json_is_strict: ofSymbols("unsigned", isStrictJson),
  // Converting in `parse` lets the evaluator remember the result for each message.
  yaml_to_json: { parameters: [{ parse: yamlToJson }], result: "symbol", call: (json: string) => json },
  url_hostname: ofSymbols("symbol", urlHostname),
  url_normalize: ofSymbols("symbol", normalizeUrl),
  url_scheme: ofSymbols("symbol", urlScheme),
  url_path: ofSymbols("symbol", urlPath),
  host_in_domain: ofSymbols("unsigned", hostInDomain),
  path_within: ofSymbols("unsigned", pathWithin),
  path_from: ofSymbols("symbol", pathFrom),
  email_address: ofSymbols("symbol", emailAddress),
  email_domain: ofSymbols("symbol", emailDomain),
  text_has_token: mentions((text, value) => text.hasToken(value)),
  text_has_id: mentions((text, value) => text.hasId(value)),
  text_has_url: mentions((text, url) => text.hasUrl(url), comparableUrl),
  text_has_host: mentions((text, host) => text.hosts.has(host), urlHostname),
  text_has_email: mentions((text, address) => text.emails.has(address), comparableEmail),
};

/** Relations that are computed from their leading columns. */
export const GENERATORS: Record<string, Generator> = {
  ...JSON_GENERATORS,
  UrlHost: partOf(urlHostname),
  EmailDomain: partOf(emailDomain),
  EmailRecipient: {
    inputs: ["symbol"],
    outputs: ["symbol"],
    rows: (field: string) => column(recipients(field)),
  },
  ShellFinding: {
    inputs: [{ parse: shellFindings }],
    outputs: ["symbol", "symbol"],
    rows: (findings: string[][]) => findings,
  },
  TextUrl: { inputs: [PROSE], outputs: ["symbol"], rows: (text: Prose) => column(text.urls) },
  TextLink: { inputs: [PROSE], outputs: ["symbol", "symbol"], rows: (text: Prose) => text.links },
  CarriedUrl: { inputs: ["symbol"], outputs: ["symbol"], rows: (url: string) => column(carriedUrls(url)) },
  TextWord: { inputs: [PROSE], outputs: ["symbol"], rows: (text: Prose) => column(text.words) },
  TextEmail: { inputs: [PROSE], outputs: ["symbol"], rows: (text: Prose) => column(text.emails) },
};
