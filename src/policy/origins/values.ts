/** The values of a call that carry authority, and how each kind is recognized in a text. */

import { emailAddress, recipients } from "../functors/email.js";
import type { Pattern } from "../functors/json-path.js";
import { isObject, JSON_TEXT, type Json } from "../functors/json-text.js";
import { Prose } from "../functors/prose.js";
import { comparableUrl } from "../functors/url.js";
import type { AuthorityArgument, ToolDescription } from "./descriptions.js";
import { keysAt, textsAt } from "./records.js";
import { probeOf, type Sketch } from "./sketch.js";

/** Nobody could answer a question about more. */
const MAX_VALUES = 200;
const EXCERPT_MARGIN = 80;
/** Keeps two fields of a record from being read as one value. */
export const FIELD_BREAK = " |\n";

export const withoutWww = (url: string): string => url.replace(/^www\.(?=[^./]+\.)/, "");

function normalForm(kind: string, text: string): string {
  if (kind === "email") return emailAddress(text) || text;
  // The normal form drops what stands before `..`, but a client may send it.
  if (kind === "url")
    return /[/\\](?:\.|%2e){2}(?![^/\\?#])/i.test(text) ? text : withoutWww(comparableUrl(text));
  return kind === "path" ? text.replace(/(?<=[^/])\/$/, "") : text;
}

export class Value {
  /** The argument that holds it. */
  readonly path: string;
  readonly kind: string;
  readonly text: string;
  /** The same for every spelling of it. */
  readonly normal: string;
  /** Of a URL, what follows the host. */
  readonly #path: string | undefined;
  #probes: number[][] | undefined;
  #pathProbe: number[] | undefined;

  constructor(path: string, kind: string, text: string) {
    this.path = path;
    this.kind = kind;
    this.text = text;
    this.normal = normalForm(kind, text);
    this.#path = kind === "url" ? /^[^/?#]+(\/[^/].*)$/.exec(this.normal)?.[1] : undefined;
  }

  /** False if the text of `sketch` cannot mention it. */
  mayBeIn(sketch: Sketch, isPage: boolean): boolean {
    if (isPage && this.#path !== undefined && sketch.mayHold((this.#pathProbe ??= probeOf(this.#path))))
      return true;
    this.#probes ??= [...new Set([this.normal, withoutWww(this.text.replace(/^https?:\/\//, ""))])].map(
      probeOf,
    );
    return this.#probes.some((probe) => sketch.mayHold(probe));
  }

  /** Whether `prose` has the whole value, and not as a part of something longer. */
  isIn(prose: Prose): boolean {
    const { kind, normal } = this;
    if (kind === "url") return prose.hasUrl(normal) || prose.hasUrl(`www.${normal}`);
    return kind === "email" && normal.includes("@") ? prose.emails.has(normal) : prose.hasToken(normal);
  }

  /** Whether a page of `host` links to it by its path alone, in HTML or Markdown. */
  isLinkedFrom(host: string, page: string): boolean {
    const path = this.#path;
    if (path === undefined || this.normal !== withoutWww(host) + path) return false;
    return ['""', "''", "()"].some(([open, close]) =>
      [path, `${path}/`].some((link) => page.includes(`${open}${link}${close}`)),
    );
  }

  /** The part of `passage` around the value, within its field and on one line. */
  excerptOf(passage: string): string {
    // A search that starts with a blank stops at every word.
    const fields = passage.includes("|\n") ? passage.split(FIELD_BREAK) : [];
    const text = fields.find((field) => field.includes(this.normal)) ?? passage;
    const found = text.indexOf(this.normal);
    const at = found >= 0 ? found : Math.max(0, text.toLowerCase().indexOf(this.normal.toLowerCase()));
    const start = Math.max(0, at - EXCERPT_MARGIN);
    const end = at + Math.min(this.normal.length, 2 * EXCERPT_MARGIN) + EXCERPT_MARGIN;
    const line = text.slice(start, end).replace(/(?:\\[nrt]|[\s\p{Cc}\p{Cf}\p{Cs}])+/gu, " ");
    return `${start > 0 ? "…" : ""}${line.trim()}${end < text.length ? "…" : ""}`;
  }
}

/** Stands for a call that has no values to ask about, too many, or a required one missing. */
export const wholeCall = (args: string, path = ""): Value => new Value(path, "call", args);

function linksIn(args: unknown, exempt: string[]): Value[] {
  const left = new Map<string, number>();
  for (const text of exempt) left.set(text, (left.get(text) ?? 0) + 1);
  return Object.entries(args ?? {}).flatMap(([path, argument]) =>
    [...textsAt(argument, []), ...keysAt(argument, [])].flatMap((text) => {
      const count = left.get(text) ?? 0;
      left.set(text, count - 1);
      const links = count > 0 ? [] : new Prose(text).links;
      return links.flatMap(([form, link]) => (form === "url" ? [new Value(path, form, link)] : []));
    }),
  );
}

/** Keys that are no names of fields, as in a map from addresses to people. */
const dataKeysAt = (args: Json | undefined, pattern: Pattern): string[] =>
  keysAt(args, pattern).filter((key) => !/^[\w -]*$/.test(key));

/** "*" stands for each argument that the call has, so that a reason can name it. */
function byName(argument: AuthorityArgument, args: Json | undefined): AuthorityArgument[] {
  if (argument.path !== "*" || !isObject(args)) return [argument];
  return Object.keys(args).map((path) => ({ ...argument, path, pattern: [path], isOptional: true }));
}

function findValues({ authority, does }: ToolDescription, args: string): Value[] {
  const root = JSON_TEXT.parse(args);
  const exempt: string[][] = [];
  const values = authority
    .flatMap((argument) => byName(argument, root))
    .flatMap(({ path, pattern, kind, isOptional }) => {
      const texts = [...textsAt(root, pattern), ...dataKeysAt(root, pattern)].filter(
        (text) => text.trim() !== "",
      );
      if (kind !== "topic") exempt.push(texts);
      if (kind === "none") return [];
      if (texts.length === 0) return isOptional ? [] : [wholeCall(args, path)];
      return (kind === "email" ? texts.flatMap(recipients) : texts).map(
        (text) => new Value(path, kind, text),
      );
    });
  // Whoever is shown an action's other arguments may follow a link in them.
  const links = does === "act" || does === "destroy" ? linksIn(root, exempt.flat()) : [];
  const all = [...values, ...links];
  return [...new Map(all.map((value) => [`${value.path}\n${value.kind}\n${value.text}`, value])).values()];
}

export function valuesOf(tool: ToolDescription, args: string): Value[] {
  try {
    const values = findValues(tool, args);
    return values.length > MAX_VALUES ? [wholeCall(args)] : values;
  } catch {
    // The scanners refuse what they cannot read in bounded time.
    return [wholeCall(args)];
  }
}
