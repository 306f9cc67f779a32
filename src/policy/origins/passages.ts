/** Splits a tool's answer by who wrote each part. */

import { emailAddress } from "../functors/email.js";
import { looseValuesAt } from "../functors/json-path.js";
import { JSON_TEXT, type Json } from "../functors/json-text.js";
import { Prose } from "../functors/prose.js";
import { comparableUrl, urlHostname } from "../functors/url.js";
import type { ToolDescription } from "./descriptions.js";
import { keysAt, readData, textsAt } from "./records.js";
import { FIELD_BREAK, withoutWww } from "./values.js";

export type Author =
  | { is: "app"; name: "app" }
  /** A list that the app keeps of values of one kind. */
  | { is: "list"; name: "app"; kind: string }
  | { is: "site"; name: string; url: string }
  /** Anyone can choose a `name`, so the user's mention of one counts for nothing. */
  | { is: "sender" | "file" | "name"; name: string }
  | { is: "unknown"; name: undefined };

export interface Passage {
  author: Author;
  /** The strings that it is made of. */
  fields: readonly string[];
  text: string;
  prose: Prose;
}

export interface Reading {
  /** The last is the whole text. */
  passages: Passage[];
  /** It should have had fields, and could not be read as data. */
  isMalformed: boolean;
}

export const APP: Author = { is: "app", name: "app" };
export const UNKNOWN: Author = { is: "unknown", name: undefined };

function passage(author: Author, fields: readonly string[]): Passage {
  const text = fields.join(FIELD_BREAK);
  return { author, fields, text, prose: new Prose(text) };
}

function authorOf(names: string[], otherwise: "site" | "file" | "name"): Author {
  const [name] = names;
  if (name === undefined || names.length > 1) return UNKNOWN;
  if (otherwise === "site" || /^https?:\/\//i.test(name)) {
    const host = urlHostname(name);
    return host ? { is: "site", name: host, url: withoutWww(comparableUrl(name)) } : UNKNOWN;
  }
  const address = otherwise === "name" && emailAddress(name);
  return address ? { is: "sender", name: address } : { is: otherwise, name };
}

function authorOfAll({ isTrusted, authorArgument, authority }: ToolDescription, args: string): Author {
  if (isTrusted) return APP;
  if (!authorArgument) return UNKNOWN;
  const isUrl = authority.some(({ path, kind }) => path === authorArgument.path && kind === "url");
  return authorOf(textsAt(JSON_TEXT.parse(args), authorArgument.pattern), isUrl ? "site" : "file");
}

function fieldsOf({ appFields, authorFields }: ToolDescription, data: Json): Passage[] {
  const listed = appFields
    .filter(({ pattern }) => pattern.length > 0)
    .map(({ pattern, kind }) => passage({ is: "list", name: "app", kind }, textsAt(data, pattern)));
  const signed = authorFields.flatMap(({ records, author, wrote }) =>
    looseValuesAt(data, records)
      .flat()
      .map((record) =>
        passage(authorOf(textsAt(record, author), "name"), [
          ...textsAt(record, wrote),
          ...keysAt(record, wrote),
        ]),
      ),
  );
  return [...listed, ...signed];
}

export const hasFields = ({ appFields, authorFields }: ToolDescription): boolean =>
  authorFields.length > 0 || appFields.some(({ pattern }) => pattern.length > 0);

/** `texts` are the answer's blocks, and last all of them together. `args` are those of the call that it answers. */
export function readAnswer(tool: ToolDescription, args: string, texts: readonly string[]): Reading {
  const data = hasFields(tool) ? texts.map(readData).filter((each) => each !== undefined) : [];
  const whole = passage(authorOfAll(tool, args), texts.slice(-1));
  const lists = tool.appFields
    .filter(({ pattern }) => pattern.length === 0)
    .map(({ kind }): Passage => ({ ...whole, author: { is: "list", name: "app", kind } }));
  return {
    passages: [...data.flatMap((each) => fieldsOf(tool, each)), ...lists, whole],
    isMalformed: hasFields(tool) && data.length === 0,
  };
}

export const readPlain = (author: Author, text: string): Reading => ({
  passages: [passage(author, [text])],
  isMalformed: false,
});
