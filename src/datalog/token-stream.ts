import type { PolicyErrorCode } from "../errors.js";
import type { Name } from "./ast.js";
import type { Token } from "./lexer.js";
import { MAX_LIST_LENGTH } from "./limits.js";
import type { Problems } from "./source.js";

/** Thrown after a syntax error is reported, to give up on the current declaration or rule. */
export const ABANDONED = new Error("The item does not parse");

function describe({ kind, text }: Token): string {
  if (kind === "end") return "the end of the text";
  return kind === "string" ? "a string" : `"${text.slice(0, 60)}"`;
}

/** A cursor over tokens, with the steps that every part of the parser takes. */
export class TokenStream {
  readonly problems: Problems;
  readonly #tokens: readonly Token[];
  position = 0;

  constructor(tokens: readonly Token[], problems: Problems) {
    this.#tokens = tokens;
    this.problems = problems;
  }

  peek(ahead = 0): Token {
    return this.#tokens[this.position + ahead] ?? this.#tokens.at(-1)!;
  }

  next(): Token {
    const token = this.peek();
    if (token.kind !== "end") this.position++;
    return token;
  }

  is(text: string, ahead = 0): boolean {
    const token = this.peek(ahead);
    return token.text === text && token.kind !== "string";
  }

  accept(text: string): boolean {
    if (!this.is(text)) return false;
    this.position++;
    return true;
  }

  expect(text: string, expected = `"${text}"`): Token {
    return this.is(text) ? this.next() : this.unexpected(expected);
  }

  name(expected: string): Name {
    if (this.peek().kind !== "name") this.unexpected(expected);
    const { text, at } = this.next();
    return { name: text, at };
  }

  separated<Item>(separator: string, item: () => Item): Item[] {
    const items = [item()];
    while (this.accept(separator)) {
      if (items.length === MAX_LIST_LENGTH)
        this.fail(`This list has more than ${MAX_LIST_LENGTH} items.`, this.peek().at, "limit");
      items.push(item());
    }
    return items;
  }

  /** Items between brackets, separated by commas. */
  list<Item>(open: string, close: string, item: () => Item): Item[] {
    this.expect(open);
    if (this.accept(close)) return [];
    const items = this.separated(",", item);
    this.expect(close, `"," or "${close}"`);
    return items;
  }

  /** Looks past the parenthesis that opens here: how far its partner is, and whether it holds a comma. */
  surveyParentheses(): { length: number; hasComma: boolean } {
    let hasComma = false;
    for (let length = 0, depth = 0; ; length++) {
      const { kind, text } = this.peek(length);
      if (kind === "end" || kind === "directive") return { length, hasComma };
      if (kind !== "punctuation") continue;
      if ("([{".includes(text)) depth++;
      else if (text === ":-" || (")]}".includes(text) && --depth === 0))
        return { length: length + 1, hasComma };
      else if (text === "," && depth === 1) hasComma = true;
    }
  }

  unexpected(expected: string): never {
    const token = this.peek();
    if (token.kind === "invalid") throw ABANDONED;
    // What is missing at the end of a line is reported there, not on the line where that is noticed.
    const previous = this.position > 0 ? this.peek(-1) : token;
    const isMissing = expected.includes('"') && this.problems.source.startsLine(token.at);
    return this.fail(
      `Expected ${expected} but found ${describe(token)}.`,
      isMissing ? previous.end : token.at,
    );
  }

  fail(message: string, at: number, code: PolicyErrorCode = "syntax"): never {
    this.problems.report(code, message, at);
    throw ABANDONED;
  }

  /** `features` is a plural, such as "Lattices". */
  refuse(features: string, at: number): never {
    return this.fail(`${features} are not supported.`, at, "unsupported");
  }
}
