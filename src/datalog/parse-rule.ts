import type { AggregateOperator, Atom, Comparison, Formula, Rule, Term } from "./ast.js";
import type { Token } from "./lexer.js";
import { MAX_NESTING } from "./limits.js";
import { suggestName } from "./source.js";
import type { TokenStream } from "./token-stream.js";

/** Loosest first. Unary operators bind tighter than these, and `^` tighter still. */
const BINARY_LEVELS = ["lor", "lxor", "land", "bor", "bxor", "band", "bshl bshr bshru", "+ -", "* / %"];
const PRECEDENCE = new Map(
  BINARY_LEVELS.flatMap((level, index) => level.split(" ").map((operator) => [operator, index] as const)),
);
const UNARY = new Map([
  ["-", "negate"],
  ["bnot", "bnot"],
  ["lnot", "lnot"],
]);
const COMPARISONS = new Set(["=", "!=", "<", "<=", ">", ">="]);
const AGGREGATES = new Set(["count", "sum", "min", "max", "mean"]);
const FUNCTIONS = new Set(
  "cat strlen substr to_number to_string to_float to_unsigned range min max".split(" "),
);
const KEYWORDS = new Set([
  ...PRECEDENCE.keys(),
  ...UNARY.keys(),
  ...AGGREGATES,
  ...FUNCTIONS,
  ..."as nil true false match contains ord autoinc".split(" "),
]);

/** Parses one rule or fact. */
export class RuleParser {
  readonly #tokens: TokenStream;
  #depth = 0;

  constructor(tokens: TokenStream) {
    this.#tokens = tokens;
  }

  rules(): Rule[] {
    const tokens: TokenStream = this.#tokens;
    const { at } = tokens.peek();
    const heads = tokens.separated(",", () => this.#atom());
    if (tokens.is("<=")) tokens.refuse("Subsumption rules (<=)", tokens.peek().at);
    const isFact = heads.length === 1 && !tokens.is(":-");
    if (!isFact) tokens.expect(":-");
    const body: Formula = isFact ? { kind: "and", parts: [], at } : this.#disjunction();
    const { end } = tokens.expect(".", isFact ? '"." or ":-"' : '"," or "."');
    return heads.map((head) => ({ head, body, at, end }));
  }

  #atom(): Atom {
    const { name, at } = this.#tokens.name("a relation");
    if (KEYWORDS.has(name)) this.#tokens.fail(`${name} is a keyword and cannot name a relation.`, at);
    return { kind: "atom", name, args: this.#arguments(), at };
  }

  #arguments(): Term[] {
    return this.#tokens.list("(", ")", () => this.#term());
  }

  #descend(): void {
    if (++this.#depth <= MAX_NESTING) return;
    this.#tokens.fail(`This is nested more than ${MAX_NESTING} deep.`, this.#tokens.peek().at, "limit");
  }

  #disjunction(): Formula {
    const join = (kind: "and" | "or", parts: Formula[]): Formula =>
      parts.length === 1 ? parts[0]! : { kind, parts, at: parts[0]!.at };
    const conjunction = (): Formula =>
      join(
        "and",
        this.#tokens.separated(",", () => this.#literal()),
      );
    return join("or", this.#tokens.separated(";", conjunction));
  }

  #literal(): Formula {
    this.#descend();
    const literal = this.#bareLiteral();
    this.#depth--;
    return literal;
  }

  #bareLiteral(): Formula {
    const tokens: TokenStream = this.#tokens;
    const { kind, text, at } = tokens.peek();
    if (tokens.accept("!")) return { kind: "not", part: this.#literal(), at };
    if (tokens.accept("true")) return { kind: "and", parts: [], at };
    if (tokens.accept("false")) return { kind: "or", parts: [], at };
    if (tokens.accept("match") || tokens.accept("contains")) {
      const [left, right, extra] = this.#arguments();
      if (!left || !right || extra) tokens.fail(`${text} takes 2 arguments.`, at, "arity");
      return { kind: "constraint", operator: text as "match" | "contains", left, right, at };
    }
    if (kind === "name" && !KEYWORDS.has(text) && tokens.is("(", 1)) {
      const atom = this.#atom();
      if (this.#continuesTerm(tokens.peek())) this.#unknownFunction(text, at);
      return atom;
    }
    if (tokens.is("(") && !this.#continuesTerm(tokens.peek(tokens.surveyParentheses().length))) {
      tokens.next();
      const group = this.#disjunction();
      tokens.expect(")", '"," or ")"');
      return group;
    }
    if (text === "not" && kind === "name" && tokens.peek(1).kind === "name")
      tokens.fail("Negation is written !.", at);
    const left = this.#term();
    if (tokens.is("==")) tokens.fail("Equality is written =, not ==.", tokens.peek().at);
    if (!COMPARISONS.has(tokens.peek().text) || tokens.peek().kind === "string") {
      tokens.unexpected(left.kind === "functor" ? 'a comparison, such as "= 1",' : "a comparison");
    }
    return { kind: "constraint", operator: tokens.next().text as Comparison, left, right: this.#term(), at };
  }

  #continuesTerm({ kind, text }: Token): boolean {
    return (
      kind !== "string" && (PRECEDENCE.has(text) || COMPARISONS.has(text) || text === "^" || text === "==")
    );
  }

  #unknownFunction(name: string, at: number): never {
    const hint = suggestName(name, FUNCTIONS) || ` A functor is called as @${name}(...).`;
    return this.#tokens.fail(`${name} is not a function of the language.${hint}`, at);
  }

  #term(minimumLevel = 0): Term {
    const depth = this.#depth;
    let left = this.#unary();
    for (;;) {
      const { kind, text: operator, at } = this.#tokens.peek();
      const level = kind === "string" ? undefined : PRECEDENCE.get(operator);
      if (level === undefined || level < minimumLevel) break;
      this.#tokens.next();
      this.#descend();
      left = { kind: "operator", operator, args: [left, this.#term(level + 1)], at };
    }
    this.#depth = depth;
    return left;
  }

  #unary(): Term {
    this.#descend();
    const { kind, text, at } = this.#tokens.peek();
    const operator = kind === "string" ? undefined : UNARY.get(text);
    let term: Term;
    if (operator) {
      this.#tokens.next();
      const operand = this.#unary();
      term =
        operator === "negate" && operand.kind === "number"
          ? { ...operand, value: 0 - operand.value, at }
          : { kind: "operator", operator, args: [operand], at };
    } else {
      term = this.#primary();
      if (this.#tokens.accept("^"))
        term = { kind: "operator", operator: "^", args: [term, this.#unary()], at };
    }
    this.#depth--;
    return term;
  }

  #primary(): Term {
    const tokens: TokenStream = this.#tokens;
    const { kind, at } = tokens.peek();
    if (kind === "string") return { kind: "string", value: tokens.next().text, at };
    if (kind === "number") return this.#number(tokens.next());
    if (kind === "name") return this.#named(tokens.next());
    if (tokens.is("[")) return { kind: "record", args: tokens.list("[", "]", () => this.#term()), at };
    if (tokens.accept("@")) {
      return { kind: "functor", name: tokens.name("a functor").name, args: this.#arguments(), at };
    }
    if (tokens.accept("$")) {
      if (tokens.peek().kind !== "name") tokens.refuse("Counters ($, autoinc)", at);
      const name = tokens.next().text;
      if (!tokens.is("(")) tokens.fail(`A branch needs parentheses: $${name}().`, at);
      return { kind: "branch", name, args: this.#arguments(), at };
    }
    tokens.expect("(", "a value");
    const term = this.#term();
    tokens.expect(")");
    return term;
  }

  #number({ text, at }: Token): Term {
    const form = text.includes(".") ? "float" : text.endsWith("u") ? "unsigned" : "integer";
    const value = Number(text.replace(/u$/, ""));
    if (form === "float" ? !Number.isFinite(value) : !Number.isSafeInteger(value)) {
      this.#tokens.fail(
        `This number is too large. Integers go up to ${Number.MAX_SAFE_INTEGER}.`,
        at,
        "type",
      );
    }
    return { kind: "number", value, form, at };
  }

  #named({ text: name, at, end }: Token): Term {
    const tokens: TokenStream = this.#tokens;
    if (name === "_") return { kind: "wildcard", at };
    if (KEYWORDS.has(name)) return this.#keyword(name, at);
    if (tokens.is("(")) this.#unknownFunction(name, at);
    const field = tokens.peek(1);
    // In `x = y.R(1).` the dot ends a rule.
    if (!tokens.is(".") || field.kind !== "name" || field.at !== end + 1 || tokens.is("(", 2)) {
      return { kind: "variable", name, at };
    }
    tokens.position += 2;
    return { kind: "field", variable: name, field: field.text, at };
  }

  #keyword(name: string, at: number): Term {
    const tokens: TokenStream = this.#tokens;
    if (name === "nil") return { kind: "nil", at };
    if (tokens.is("(")) {
      if (name === "ord") tokens.refuse("Symbol ordinals (ord)", at);
      if (name === "autoinc") tokens.refuse("Counters ($, autoinc)", at);
      if (name === "as") return this.#cast(at);
      if (FUNCTIONS.has(name) && (!AGGREGATES.has(name) || tokens.surveyParentheses().hasComma)) {
        return { kind: "operator", operator: name, args: this.#arguments(), at };
      }
    }
    const next = tokens.peek();
    const startsTerm = next.kind !== "punctuation" || "(-@".includes(next.text);
    if (!AGGREGATES.has(name) || !(name === "count" ? tokens.is(":") : startsTerm)) {
      const hint =
        name === "true" || name === "false" ? ` There are no booleans: write "${name}", 1 or 0.` : "";
      tokens.fail(`${name} is a keyword and cannot be a variable.${hint}`, at);
    }
    const target = name === "count" ? undefined : this.#term();
    tokens.expect(":");
    const isBraced = tokens.accept("{");
    const body = isBraced ? this.#disjunction() : this.#atom();
    if (isBraced) tokens.expect("}", '"," or "}"');
    return { kind: "aggregate", operator: name as AggregateOperator, target, body, at };
  }

  #cast(at: number): Term {
    this.#tokens.expect("(");
    const value = this.#term();
    this.#tokens.expect(",");
    const type = this.#tokens.name("a type");
    this.#tokens.expect(")");
    return { kind: "cast", value, type, at };
  }
}
