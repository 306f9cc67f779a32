/**
 * Guesses what a tool does from its name and its schema. No guess trusts an answer, and what a server claims can
 * only make a guess stricter.
 */

import { type JsonSchema, propertiesOf, schemasIn } from "../grants/json-schema.js";
import { variants } from "../grants/tool-schema.js";
import { withoutOptionalMark } from "../policy/functors/json-path.js";
import { CODING_KINDS } from "../policy/library/described.js";
import type { ListedTool } from "./list.js";

export interface GuessedArgument {
  /** Keys, with `null` for each element of a list. */
  steps: (string | null)[];
  /** As a policy writes it, with "?" if it may be missing. */
  path: string;
  kind: string;
  why: string;
}

export interface Guess {
  name: string;
  does: "read" | "act" | "destroy";
  why: string;
  authority: GuessedArgument[];
  /** Paths of the other arguments. */
  unjudged: string[];
  requestWords: string[];
  /** Nothing is known of the arguments of a tool that acts, so every call asks. */
  alwaysAsks: boolean;
}

const wordSet = (words: string): Set<string> => new Set(words.split(/\s+/));
const READS =
  wordSet(`read get list search find fetch lookup look query view show describe browse count retrieve
  inspect glob grep ls cat diff calculate`);
const DESTROYS = wordSet(
  "delete remove drop destroy erase purge wipe truncate rm reset revoke terminate kill cancel",
);
const ACTS =
  wordSet(`send create add update set write edit post put pay transfer book reserve schedule buy order run
  execute exec move copy rename share invite upload download publish push merge reply forward mark save append insert
  replace install submit apply approve close open start stop click checkout refund`);

const PROSE =
  /(^| )(body|contents?|text|message|description|summary|comment|notes?|reason|subject|date|time|day)$/;
const TITLE = /(^| )(title|subject|topic)$/;
const MAIL = /(^| )e?mails?( address(es)?)?$|^b?cc$/;
const PERSON = /(^| )(to|recipients?|attendees?|participants?|invitees?)$/;
/** The first that matches the words of an argument's name gives its kind. */
const KINDS: [RegExp, string][] = [
  [/(^| )(ur[li]s?|links?|href|website|endpoint|webhook)$/, "url"],
  [MAIL, "email"],
  [/(^| )(paths?|files?|filename|file name|dir|directory|folder|cwd)$/, "path"],
  [/(^| )(command|cmd|script|sql)$/, "command"],
  [/(^| )(iban|account|payee|wallet)( number| id)?$/, "account"],
  [PERSON, "recipient"],
];
/** An argument's name is its kind, unless a shipped policy gives that word a meaning. */
const BUILT_IN_KINDS = new Set(["none", "call", "topic", "email", "url", "path", ...CODING_KINDS]);
const MAX_DEPTH = 4;

const wordsOf = (name: string): string[] =>
  name
    .replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2")
    .toLowerCase()
    .match(/[\p{L}\p{N}]+/gu) ?? [];

/** "delet" also starts "deleting". */
const stemOf = (verb: string): string => verb.replace(/(?<=...)e$/, "");

function guessEffect({ name, hints }: ListedTool): Pick<Guess, "does" | "why" | "requestWords"> {
  const words = wordsOf(name);
  const destroying = words.find((word) => DESTROYS.has(word));
  const verb = words.find((word) => READS.has(word) || ACTS.has(word));
  if (destroying) {
    return { does: "destroy", why: `its name has "${destroying}"`, requestWords: [stemOf(destroying)] };
  }
  const guess = (does: Guess["does"], why: string): ReturnType<typeof guessEffect> => ({
    does,
    why,
    requestWords: [],
  });
  if (hints.destructiveHint === true && hints.readOnlyHint !== true) {
    const requestWords = verb ? [stemOf(verb)] : [];
    return { does: "destroy", why: "its server says that it destroys", requestWords };
  }
  if (hints.readOnlyHint === false) return guess("act", "its server says that it changes things");
  if (words.some((word) => /^(and|or|then)$/.test(word))) return guess("act", "its name has several steps");
  if (verb) return guess(READS.has(verb) ? "read" : "act", `its name has "${verb}"`);
  const claim =
    hints.readOnlyHint === true ? "; its server says that it only reads, which proves nothing" : "";
  return guess("act", `its name does not say${claim}`);
}

interface Leaf extends Pick<GuessedArgument, "steps" | "path"> {
  /** Of its own key. */
  words: string;
  schemas: JsonSchema[];
}

function spell(steps: Leaf["steps"]): string | undefined {
  if (steps.some((key) => key !== null && /["\p{Cc}]/u.test(key))) return undefined;
  const spelled = steps.map((key) =>
    key === null ? "[*]" : /^[^.[\]*?]+$/.test(key) ? `.${key}` : `["${key}"]`,
  );
  return spelled.join("").replace(/^\./, "");
}

function leavesOf(
  schema: JsonSchema,
  root: JsonSchema,
  above: Leaf["steps"] = [],
  isOptional = false,
): Leaf[] {
  const leaves = new Map<string, Leaf>();
  const parents = variants(schema, root).filter((each) => "properties" in each);
  for (const parent of parents) {
    for (const [key, member] of Object.entries(propertiesOf(parent))) {
      const own = schemasIn(member)[0] ?? {};
      const schemas = variants(own, root);
      const hasType = (wanted: string): boolean => schemas.some(({ type }) => [type].flat().includes(wanted));
      const isRequired = parents.every(({ required }) => Array.isArray(required) && required.includes(key));
      const mayLack = isOptional || !isRequired || hasType("null");
      const steps = [...above, key];
      const inner =
        steps.length < MAX_DEPTH
          ? leavesOf(own, root, hasType("array") ? [...steps, null] : steps, mayLack)
          : [];
      const path = spell(steps);
      const self = path
        ? [{ steps, path: mayLack ? `${path}?` : path, words: wordsOf(key).join(" "), schemas }]
        : [];
      for (const leaf of inner.length > 0 ? inner : self) leaves.set(leaf.path, leaf);
    }
  }
  return [...leaves.values()];
}

function guessKind(
  { words, schemas }: Leaf,
  tool: string,
): Pick<GuessedArgument, "kind" | "why"> | undefined {
  const has = (test: (schema: JsonSchema) => unknown): boolean => schemas.some(test);
  if (has(({ format }) => format === "email")) return { kind: "email", why: "its format" };
  if (has(({ format }) => format === "uri" || format === "url")) return { kind: "url", why: "its format" };
  const isText = has(({ type }) => /string/i.test(String(type))) || !has(({ type }) => type);
  const isId = /(^| )(ids?|number)$/.test(words);
  if (has((schema) => schema.enum ?? schema.const) || !(isText || isId)) return undefined;
  const isMail = /mail/i.test(tool) || has(({ description }) => /e-?mail/i.test(String(description)));
  const kind = PERSON.test(words) && isMail ? "email" : KINDS.find(([pattern]) => pattern.test(words))?.[1];
  if (kind) return { kind, why: "its name" };
  if (PROSE.test(words) || TITLE.test(words)) return undefined;
  const own = words.replace(/ ids?$/, "").replaceAll(" ", "_");
  return { kind: own === "" || BUILT_IN_KINDS.has(own) ? "id" : own, why: "it may name what is affected" };
}

export function guessTool(tool: ListedTool): Guess {
  const { name, schema } = tool;
  const effect = guessEffect(tool);
  const leaves = schema ? leavesOf(schema, schema) : [];
  const isRead = effect.does === "read";
  let authority = leaves.flatMap((leaf) => {
    const { steps, path } = leaf;
    const guess = guessKind(leaf, name);
    // A tool that reads shows only its URL to outsiders.
    return guess && (!isRead || guess.kind === "url") ? [{ steps, path, ...guess }] : [];
  });
  if (authority.length === 0 && !isRead) {
    authority = leaves
      .filter(({ words }) => TITLE.test(words))
      .map(({ steps, path }) => ({ steps, path, kind: "topic", why: "nothing else says what is affected" }));
  }
  // With no value to judge, only the user's request stands between an injected text and the call.
  if (effect.does === "act" && schema && authority.length === 0) {
    const words = wordsOf(name);
    effect.requestWords = [stemOf(words.find((word) => ACTS.has(word)) ?? words[0] ?? name)];
  }
  const judged = new Set(authority.map(({ path }) => path));
  return {
    name,
    ...effect,
    authority,
    unjudged: leaves.filter(({ path }) => !judged.has(path)).map(({ path }) => withoutOptionalMark(path)),
    alwaysAsks: !isRead && !schema,
  };
}
