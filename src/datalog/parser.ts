import type { Attribute, Name, Syntax, TypeDeclaration } from "./ast.js";
import { DIRECTIVES, REFUSED_DIRECTIVES, tokenize } from "./lexer.js";
import { MAX_SOURCE_LENGTH } from "./limits.js";
import { RuleParser } from "./parse-rule.js";
import { type Problems, suggestName } from "./source.js";
import { ABANDONED, TokenStream } from "./token-stream.js";

const IGNORED_QUALIFIERS = new Set(["btree", "brie", "magic", "no_magic", "no_inline", "inline"]);
const REFUSED_QUALIFIERS = new Map([
  ["choice", "Choice domains (choice-domain)"],
  ["eqrel", "Equivalence relations (eqrel)"],
  ["btree_delete", "Subsumptive relations (btree_delete)"],
  ["overridable", "Components (overridable)"],
]);

/**
 * Parses `problems.source`. An item with a syntax error is reported and left out. `base` is added to every
 * offset: a host's own rules take negative ones, which keeps them apart from the program's.
 */
export function parse(problems: Problems, base = 0): Syntax {
  const { text } = problems.source;
  if (text.length > MAX_SOURCE_LENGTH) {
    problems.report("limit", `The text is longer than ${MAX_SOURCE_LENGTH} characters.`, 0);
    problems.throwIfAny();
  }
  const { tokens, comments } = tokenize(text, problems, base);
  const stream = new TokenStream(tokens, problems);
  const syntax: Syntax = {
    relations: [],
    types: [],
    functors: [],
    inputs: [],
    outputs: [],
    rules: [],
    comments,
    broken: new Set(),
  };
  while (stream.peek().kind !== "end") {
    const start = stream.position;
    try {
      parseItem(stream, syntax);
    } catch (error) {
      if (error !== ABANDONED) throw error;
      const first = tokens[start]!;
      const declared = tokens[start + (first.text === "." ? 2 : 1)];
      if (declared && first.text.startsWith(".")) syntax.broken.add(declared.text);
      if (stream.position === start) stream.next();
      if (first.text === ".comp") skipComponent(stream);
      else skipItem(stream);
    }
  }
  return syntax;
}

/** Moves to where the next item probably starts. */
function skipItem(stream: TokenStream): void {
  const { text } = stream.problems.source;
  for (;;) {
    const token = stream.peek();
    if (token.kind === "end" || token.kind === "directive") return;
    const previous = stream.peek(-1);
    const continues = previous.kind === "punctuation" && [",", ";", ":-", "("].includes(previous.text);
    if (token.kind === "name" && text[token.at - 1] === "\n" && stream.is("(", 1) && !continues) return;
    const isFieldAccess =
      stream.peek(1).at === token.end && stream.peek(1).kind === "name" && !stream.is("(", 2);
    if (!isFieldAccess && stream.accept(".")) return;
    stream.next();
  }
}

function skipComponent(stream: TokenStream): void {
  for (let depth = 0; stream.peek().kind !== "end"; stream.next()) {
    if (stream.is("{")) depth++;
    else if (stream.is("}") && --depth <= 0) break;
  }
  stream.next();
}

function parseItem(stream: TokenStream, syntax: Syntax): void {
  const { kind, text, at } = stream.peek();
  if (stream.is(".") && stream.peek(1).kind === "name" && stream.peek(1).at === at + 1) {
    const unknown = `.${stream.peek(1).text}`;
    stream.fail(`Unknown directive ${unknown}.${suggestName(unknown, DIRECTIVES)}`, at);
  }
  if (kind !== "directive") {
    if (kind !== "name") stream.unexpected("a declaration or a rule");
    for (const rule of new RuleParser(stream).rules()) syntax.rules.push(rule);
    return;
  }
  stream.next();
  if (text === ".decl") parseRelations(stream, syntax);
  else if (text === ".type") syntax.types.push(parseType(stream));
  else if (text === ".functor") parseFunctor(stream, syntax);
  else if (text === ".input") parseDirectiveTargets(stream, syntax.inputs);
  else if (text === ".output") parseDirectiveTargets(stream, syntax.outputs);
  else if (text === ".plan") stream.separated(",", () => skipPlan(stream));
  else stream.refuse(REFUSED_DIRECTIVES.get(text)!, at);
}

function parseAttributes(stream: TokenStream, open: string, close: string): Attribute[] {
  return stream.list(open, close, () => {
    const name = stream.name("a name");
    stream.expect(":", `":" and a type, as in ${name.name}: symbol,`);
    const type = stream.name("a type");
    if (stream.is("<")) stream.refuse("Lattices (<>)", type.at);
    return { ...name, type };
  });
}

function parseRelations(stream: TokenStream, syntax: Syntax): void {
  const names = stream.separated(",", () => stream.name("a relation"));
  const columns = parseAttributes(stream, "(", ")");
  let inline = false;
  while (stream.peek().kind === "name" && !stream.is("(", 1)) {
    const { text, at } = stream.peek();
    const refused = REFUSED_QUALIFIERS.get(text);
    if (refused) stream.refuse(refused, at);
    if (!IGNORED_QUALIFIERS.has(text)) break;
    inline ||= text === "inline";
    stream.next();
  }
  for (const name of names) syntax.relations.push({ ...name, columns, inline });
}

function parseType(stream: TokenStream): TypeDeclaration {
  const name = stream.name("a type");
  if (stream.accept("<:")) return { ...name, kind: "subtype", parent: stream.name("a type") };
  stream.expect("=", '"=" or "<:"');
  if (stream.is("[")) return { ...name, kind: "record", fields: parseAttributes(stream, "[", "]") };
  if (!stream.is("{", 1)) {
    return { ...name, kind: "union", members: stream.separated("|", () => stream.name("a type")) };
  }
  const branches = stream.separated("|", () => ({
    ...stream.name("a branch"),
    fields: parseAttributes(stream, "{", "}"),
  }));
  return { ...name, kind: "adt", branches };
}

function parseFunctor(stream: TokenStream, syntax: Syntax): void {
  const name = stream.name("a functor");
  const parameters = stream.list("(", ")", (): Name => {
    const first = stream.name("a parameter");
    return stream.accept(":") ? stream.name("a type") : first;
  });
  stream.expect(":", '":" and the type of the result');
  syntax.functors.push({ ...name, parameters, result: stream.name("a type") });
  stream.accept("stateful");
}

/** Options such as `(IO=stdout)` are ignored: rows come from and go to the caller. */
function parseDirectiveTargets(stream: TokenStream, targets: Name[]): void {
  for (const name of stream.separated(",", () => stream.name("a relation"))) targets.push(name);
  if (!stream.is("(")) return;
  stream.list("(", ")", () => {
    stream.name("an option");
    stream.expect("=");
    stream.next();
  });
}

function skipPlan(stream: TokenStream): void {
  const number = (): unknown =>
    stream.peek().kind === "number" ? stream.next() : stream.unexpected("a number");
  number();
  stream.expect(":");
  stream.list("(", ")", number);
}
