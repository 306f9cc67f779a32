/** Gives a pattern the meaning that it has in Soufflé, which uses C++'s `std::regex` in its ECMAScript mode. */

export interface Translation {
  /** For RE2, or for JavaScript if it `backtracks`. */
  source: string;
  /** It has look-around or a back-reference, for which there is no linear-time matcher. */
  backtracks: boolean;
  /**
   * The first piece that `std::regex` refuses or reads as no author intends, such as `(?i)`, `\z` or `[é]`. Such a
   * pattern is Forebear's own and reads characters. Any other reads UTF-8 bytes, as `std::regex` does.
   */
  extension: string | undefined;
}

/** The members of each class in the C locale. Each ends in a range, so that a `-` after it starts none. */
const CLASSES = new Map(
  Object.entries({
    alnum: "0-9A-Za-z",
    alpha: "A-Za-z",
    blank: String.raw`\t -\x20`,
    cntrl: String.raw`\x7f\x00-\x1f`,
    digit: "0-9",
    graph: "!-~",
    lower: "a-z",
    print: " -~",
    punct: String.raw`!-/:-@\x5b-\x60\x7b-~`,
    space: String.raw`\x20\t-\r`,
    upper: "A-Z",
    xdigit: "0-9A-Fa-f",
    d: "0-9",
    s: String.raw`\x20\t-\r`,
    w: "_0-9A-Za-z",
  }),
);
const SPACE = CLASSES.get("s")!;

const ESCAPE = String.raw`\\(?:[pPxu]\{[^}]*\}|x[\da-fA-F]{2}|u[\da-fA-F]{4}|[1-9]\d*|[^])`;
const OUTSIDE = new RegExp(
  String.raw`\\Q[^]*?(?:\\E|$)|\\k<\w+>|${ESCAPE}|\[\^?|\(\?(?:<?[=!]|P?<\w+>|[a-zA-Z-]*[:)])|\{\d+(?:,\d*)?\}|[^]`,
  "uy",
);
const INSIDE = new RegExp(String.raw`${ESCAPE}|\[([:.=])\^?[^\]]+?\1\]|[^]`, "uy");
const NON_ASCII = /[^\0-\x7f]/;
const OWN_ESCAPE = /^\\(?:[AzaCQpPk]|[xu]\{|u(?!00[0-7])[\da-fA-F]{4})/;

/** The bytes of `text` in UTF-8, one character for each. */
export const asBytes = (text: string): string =>
  NON_ASCII.test(text) ? Buffer.from(text).toString("latin1") : text;

interface Group {
  number: number | undefined;
  dotMatchesAll: boolean;
  /** The groups inside it that have matched, whichever way led here. */
  matched: number[];
  /** Whether it can be passed without them. */
  isUnsure: boolean;
}

class Translator {
  readonly #pattern: string;
  /** The end of a range of all characters is known only once the engine is. */
  readonly #pieces: (string | ((last: string) => string))[] = [];
  readonly #open: Group[] = [{ number: undefined, dotMatchesAll: false, matched: [], isUnsure: false }];
  #position = 0;
  #groups = 0;
  #backtracks = false;
  #extension: string | undefined;

  constructor(pattern: string) {
    this.#pattern = pattern;
  }

  translate(): Translation {
    while (this.#position < this.#pattern.length) this.#outside(this.#take(OUTSIDE));
    const last = this.#backtracks ? String.raw`\uffff` : String.raw`\x{10ffff}`;
    const source = this.#pieces.map((piece) => (typeof piece === "string" ? piece : piece(last))).join("");
    const extension = this.#extension;
    return { source: extension ? source : asBytes(source), backtracks: this.#backtracks, extension };
  }

  #take(token: RegExp): string {
    token.lastIndex = this.#position;
    const text = token.exec(this.#pattern)?.[0];
    if (text === undefined) throw new Error("a [ is not closed");
    this.#position += text.length;
    return text;
  }

  #isAhead(pattern: RegExp): boolean {
    return pattern.test(this.#pattern.slice(this.#position));
  }

  #outside(token: string): void {
    const group = this.#open.at(-1)!;
    let piece = token;
    if (token[0] === "[") return this.#characterClass(token);
    if (token[0] === "(") this.#openGroup(token, group);
    else if (token === ")") this.#closeGroup();
    else if (token === "|") Object.assign(group, { matched: [], isUnsure: true });
    else if (token === ".") piece = group.dotMatchesAll ? "." : String.raw`[^\n\r]`;
    else if (/^\{\d/.test(token)) piece = token.replace(/\b0+(?=\d)/g, "");
    else if (/^\\[sS]/.test(token)) piece = `[${token === "\\S" ? "^" : ""}${SPACE}]`;
    else if (/^\\[1-9k]/.test(token)) this.#backReference(token);
    else if (token[0] === "\\") piece = this.#escape(token);
    // Of a character of several bytes, `std::regex` would repeat only the last.
    if (NON_ASCII.test(token) && this.#isAhead(/^[*+?{]/)) this.#extension ??= token;
    this.#pieces.push(piece);
  }

  #escape(token: string): string {
    if (OWN_ESCAPE.test(token)) {
      this.#extension ??= token.slice(0, 12);
      return token;
    }
    if (token === "\\c")
      throw new Error(String.raw`C++ libraries disagree about \c. Write the character as \xNN`);
    if (/^\\u[\da-f]/i.test(token)) return `\\x${token.slice(4)}`;
    return token === "\\0" ? String.raw`\x00` : token;
  }

  #openGroup(token: string, { dotMatchesAll }: Group): void {
    if (/^\(\?<?[=!]/.test(token)) this.#backtracks = true;
    if (!/^\((?:\?[:=!])?$/.test(token)) this.#extension ??= token;
    const [, on = "", off = ""] = /^\(\?([a-zA-Z]*)-?([a-zA-Z]*)[:)]/.exec(token) ?? [];
    const flag = !off.includes("s") && (on.includes("s") || dotMatchesAll);
    if (token.endsWith(")")) this.#open.at(-1)!.dotMatchesAll = flag;
    else {
      const number = token === "(" || token.endsWith(">") ? ++this.#groups : undefined;
      this.#open.push({ number, dotMatchesAll: flag, matched: [], isUnsure: token.endsWith("!") });
    }
  }

  #closeGroup(): void {
    if (this.#open.length === 1) throw new Error("a ) closes no group");
    const { number, matched, isUnsure } = this.#open.pop()!;
    if (this.#isAhead(/^(?:[*?]|\{0+[,}])/)) return;
    const outer = this.#open.at(-1)!;
    outer.matched = outer.matched.concat(isUnsure ? [] : matched, number ?? []);
  }

  /** A reference to a group that took no part fails in C++, and matches in JavaScript. */
  #backReference(token: string): void {
    this.#backtracks = true;
    if (token[1] === "k") this.#extension ??= token;
    else if (!this.#open.some(({ matched }) => matched.includes(Number(token.slice(1))))) {
      throw new Error(`${token} refers to a group that may not have matched`);
    }
  }

  #characterClass(start: string): void {
    // `[]` matches nothing and `[^]` anything: a `]` in first place is no member.
    if (this.#isAhead(/^\]/)) {
      this.#position++;
      return void this.#pieces.push(start === "[" ? String.raw`[^\s\S]` : String.raw`[\s\S]`);
    }
    this.#pieces.push(start);
    for (let token = this.#take(INSIDE); token !== "]"; token = this.#take(INSIDE)) {
      if (NON_ASCII.test(token)) this.#extension ??= `[${token}]`;
      this.#pieces.push(
        token === "\\S" ? (last) => String.raw`\x00-\x08\x0e-\x1f!-${last}` : this.#member(token),
      );
    }
    this.#pieces.push("]");
  }

  #member(token: string): string {
    if (token === "\\s") return SPACE;
    if (token === "\\b") return String.raw`\x08`;
    if (token === "[") return String.raw`\[`;
    if (/^\[[.=]|^\\[1-9]/.test(token)) throw new Error(`${token} is not supported in a class`);
    if (token[0] !== "[") return token[0] === "\\" ? this.#escape(token) : token;
    const members = CLASSES.get(token.slice(2, -2).toLowerCase());
    if (members === undefined) this.#extension ??= token;
    return members ?? token;
  }
}

/** Throws where the meaning cannot be kept. */
export const translatePattern = (pattern: string): Translation => new Translator(pattern).translate();
