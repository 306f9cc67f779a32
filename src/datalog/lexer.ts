import type { Comment } from "./ast.js";
import type { Problems } from "./source.js";

export interface Token {
  /** An `invalid` token has been reported already. */
  kind: "name" | "number" | "string" | "directive" | "punctuation" | "invalid" | "end";
  /** As written, but for a string its value. */
  text: string;
  at: number;
  end: number;
}

export const DIRECTIVES = [".decl", ".type", ".functor", ".input", ".output", ".plan"];

/** Soufflé's other directives, with the feature that each belongs to. */
export const REFUSED_DIRECTIVES = new Map([
  [".comp", "Components (.comp)"],
  [".init", "Components (.init)"],
  [".override", "Components (.override)"],
  [".lattice", "Lattices (.lattice)"],
  [".pragma", "Pragmas (.pragma)"],
  [".limitsize", "Size directives (.limitsize)"],
  [".printsize", "Size directives (.printsize)"],
  [".number_type", "Old type declarations (.number_type)"],
  [".symbol_type", "Old type declarations (.symbol_type)"],
]);

const NAME = /[A-Za-z_?][\w?]*/y;
const NUMBER = /0x[\da-fA-F]+u?|0b[01]+u?|\d+\.\d+(?:[eE][-+]?\d+)?|\d+u?/y;
const DIRECTIVE = /\.[a-z_]+(?![\w?(])/y;
const LONE_PUNCTUATION = "(),;[]{}@$|+-*%^";
const PUNCTUATION = /:-|<:|<=|>=|!=|==|[/=<>!:.]/y;
const STRING_PIECE = /[^"\\\n]*/y;
const MISQUOTED = /[“”„‘’'`][^“”„‘’'`"\n]*[“”„‘’'`"]?/y;
const ESCAPES = new Map(
  Object.entries({
    '"': '"',
    "'": "'",
    "\\": "\\",
    a: "\x07",
    b: "\b",
    f: "\f",
    n: "\n",
    r: "\r",
    t: "\t",
    v: "\v",
  }),
);

function describeCharacter(character: string): string {
  const code = `U+${character.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0")}`;
  if ("“”„‘’".includes(character))
    return `Curly quote ${character} (${code}). Strings take straight quotes: "`;
  if ("'`".includes(character)) return `Unexpected ${character}. Strings take double quotes: "`;
  if ("–—−".includes(character))
    return `Typographic dash ${character} (${code}). Write a plain minus sign: -`;
  if (character === "\0") return "NUL character. If the file is UTF-16, save it as UTF-8.";
  return /\p{C}/u.test(character)
    ? `Invisible character ${code}.`
    : `Unexpected character ${character} (${code}).`;
}

/** Splits `text` into tokens, the last of kind `end`. `base` is added to every offset. */
export function tokenize(
  text: string,
  problems: Problems,
  base: number,
): { tokens: Token[]; comments: Comment[] } {
  const tokens: Token[] = [];
  const comments: Comment[] = [];
  let at = 0;

  function peek(pattern: RegExp, from = at): string | undefined {
    pattern.lastIndex = from;
    return pattern.test(text) ? text.slice(from, pattern.lastIndex) : undefined;
  }

  function push(kind: Token["kind"], value: string, end = at + value.length): void {
    tokens.push({ kind, text: value, at: base + at, end: base + end });
    at = end;
  }

  function restOfLine(): string {
    const end = text.indexOf("\n", at);
    return text.slice(at, end < 0 ? text.length : end);
  }

  function readString(): void {
    let value = "";
    let next = at + 1;
    for (;;) {
      const piece = peek(STRING_PIECE, next)!;
      value += piece;
      next += piece.length;
      if (text[next] === '"') return push("string", value, next + 1);
      const escaped = text[next + 1] ?? "\n";
      if (text[next] !== "\\" || escaped === "\n") break;
      if (!ESCAPES.has(escaped)) {
        problems.report(
          "syntax",
          `Unknown escape \\${escaped}. For a backslash, write \\\\${escaped}.`,
          next,
        );
      }
      value += ESCAPES.get(escaped) ?? escaped;
      next += 2;
    }
    const curly = value.match(/[“”]/)?.[0];
    const hint = curly ? ` ${describeCharacter(curly)}` : "";
    problems.report("syntax", `This string is not closed on its line.${hint}`, at);
    push("invalid", restOfLine());
  }

  function skipBlockComment(): void {
    const end = text.indexOf("*/", at + 2);
    if (end < 0) problems.report("syntax", "This comment is not closed with */.", at);
    at = end < 0 ? text.length : end + 2;
  }

  function refuseHashLine(): void {
    const line = restOfLine();
    const macro = line.match(
      /^#\s*(define|undef|ifn?def|if|elif|else|endif|pragma|error|line|include)\b/,
    )?.[1];
    if (macro === "include") {
      problems.report(
        "include",
        'Only a policy can include a file, with #include "FILE" on a line of its own.',
        at,
      );
    } else if (macro) problems.report("unsupported", `Macros (#${macro}) are not supported.`, at);
    else problems.report("syntax", "Unexpected #. A comment starts with //.", at);
    at += line.length;
  }

  function readSymbolic(): void {
    const directive = text[at] === "." ? peek(DIRECTIVE) : undefined;
    if (directive && (DIRECTIVES.includes(directive) || REFUSED_DIRECTIVES.has(directive))) {
      return push("directive", directive);
    }
    const punctuation = peek(PUNCTUATION);
    if (punctuation) return push("punctuation", punctuation);
    const character = String.fromCodePoint(text.codePointAt(at)!);
    if (/\s/.test(character)) {
      at++;
      return;
    }
    problems.report("syntax", describeCharacter(character), at);
    push("invalid", peek(MISQUOTED) ?? character);
  }

  while (at < text.length) {
    const character = text[at]!;
    if (character === " " || character === "\n") at++;
    else if (LONE_PUNCTUATION.includes(character)) push("punctuation", character);
    else if (character === '"') readString();
    else if (character === "#") refuseHashLine();
    else if (character >= "0" && character <= "9") push("number", peek(NUMBER)!);
    else if (character === "/" && text[at + 1] === "*") skipBlockComment();
    else if (character === "/" && text[at + 1] === "/") {
      const line = restOfLine();
      comments.push({ text: line.slice(2), at: base + at });
      at += line.length;
    } else {
      const name = character >= "?" ? peek(NAME) : undefined;
      if (name) push("name", name);
      else readSymbolic();
    }
  }
  const end = tokens.at(-1)?.end ?? base;
  tokens.push({ kind: "end", text: "", at: end, end });
  return { tokens, comments };
}
