import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { compilePolicy, PolicyError } from "forebear";
import { evaluate } from "forebear/datalog";
import { compileRegex } from "../../src/datalog/regex.js";
import type { Random } from "../datalog/random.js";
import { call, Harness } from "../policy/harness.js";
import { attempt, textOf, wordsOf } from "./generate.js";

const PROGRAM = `
  .type Id <: symbol  .type Either = Id | symbol  .type List = [head: number, tail: List]
  .type Shape = Dot {} | Line {length: float, rest: List}
  .decl A(x: number, s: symbol) inline  .decl B(l: List, t: Shape)  .decl Out(x: number)  .output Out
  A(1, "a\\n"). A(-0x2, cat("b", to_string(1.5))). B([1, nil], $Line(2.0, [2, [3, nil]])).
  Out(x), Out(x + 1) :- A(x, s), (match("a.*", s); !contains("b", s), x ^ 2 bshl 1 > 3), !A(x * 2, _).
  Out(n) :- n = count : { A(_, s), strlen(s) > 0 } + sum x : A(x, _) / max(1, 2).
  Out(m) :- m = min x : { A(x, s) }, s != "", y = range(0, m, 2), as(y, number) < to_number("3").
  Out(l.head) :- B(l, t), t = $Line(_, [_, rest]), rest != nil. .plan 0: (1)`;

const POLICY = `
  .decl Secret(id: symbol)
  Secret(id) :- ToolResult(id, _, args), SentMessage(id, m), @json_get_str(m.contents, "k") = "v", JsonHas(args, "a[*]").
  CurrentDependsPolicyRelevant() :- IsTool(_, "send").
  // @tool_pattern: ^s
  // @suggestion: Send less
  IsAuthorized(idx) :- Actions(idx, a), a = $CallTool(_, _), ArgNumber(idx, "n", n), n < 5, !HasRole("x").
  // @ask
  Unauthorized(idx) :- Call(idx, "send"), CurrentDepends(id), Secret(id); Actions(idx, _), DependsOnUnattributedInput().
  ApplyTransform(idx, "t") :- Authorized(idx), EdgeData(_, _, d), d.proximal < count : { Edge(_, id), Current(id) }.`;

const folder = new URL("../../policies/", import.meta.url);
const SHIPPED = readdirSync(folder)
  .filter((name) => name.endsWith(".dl"))
  .map((name) => readFileSync(new URL(name, folder), "utf8"));

const ODD_PIECES = [
  ...'" \\ /* */ // # $ @ . :- ( ) [ ] { } _ ! ; , “ \0 \r \u2028 \uD800 😀 1e9 99999999999999999999 0u -1u'.split(
    " ",
  ),
  ..."__proto__ constructor toString .comp .functor .input .decl .type nil count range() cat() min() as".split(
    " ",
  ),
  '\n#include "forebear/base.dl"\n',
];

const piecesOf = (text: string): string[] => text.match(/"[^"\n]*"|[\w.]+|\s+|:-|./g)!;
const isWord = (piece: string): boolean => /^["\w]/.test(piece);

function mutate(text: string, random: Random): string {
  const pieces = piecesOf(text);
  const words = pieces.filter(isWord);
  for (let edits = 1 + random.below(3); edits > 0; edits--) {
    const at = random.below(pieces.length);
    const roll = random.below(10);
    // Swapping words mostly keeps the syntax, and so reaches the checks behind the parser.
    if (roll < 6)
      pieces[
        Math.max(
          0,
          pieces.findIndex((piece, index) => index >= at && isWord(piece)),
        )
      ] = random.pick(words);
    else if (roll < 8) pieces.splice(at, random.below(2), random.pick(ODD_PIECES));
    else if (roll < 9) pieces.splice(at, 1 + random.below(6));
    else pieces.splice(at, 0, ...pieces.slice(random.below(pieces.length)).slice(0, 12));
  }
  return pieces.join("").slice(0, random.chance(5) ? random.below(text.length) : undefined);
}

/** The code of the error, or "ok". Anything but a well-placed PolicyError fails the test. */
function outcome(text: string, work: () => unknown): string {
  try {
    work();
    return "ok";
  } catch (error) {
    if (!(error instanceof PolicyError)) throw new Error(`Not a PolicyError for:\n${text}`, { cause: error });
    const { diagnostics, code } = error as PolicyError;
    for (const { line, column } of diagnostics) assert(Math.min(line, column) >= 1, text);
    return code;
  }
}

const LIMITS = { maxRows: 2000, maxSteps: 1_000_000 };

/** A damaged program evaluates or throws PolicyError. */
export function programs(random: Random): string {
  const pieces = [...piecesOf(PROGRAM + POLICY), ...ODD_PIECES];
  const text = random.chance(70) ? mutate(PROGRAM, random) : textOf(random, pieces);
  return outcome(text, () => evaluate(text, {}, LIMITS));
}

/** A damaged policy compiles, lints and decides, or throws PolicyError. */
export function policies(random: Random): string {
  const text = mutate(random.chance(90) ? POLICY : random.pick(SHIPPED), random);
  return outcome(text, () => {
    const session = new Harness(compilePolicy(text, { limits: LIMITS }));
    const request = session.request(session.result("read", '{"k":"v"}'));
    return [session.policy.warnings, session.check(call("send", { n: 1 }), request)];
  });
}

const SYNTAX = wordsOf(
  String.raw`a b é . * + ? | ( ) (?: (?= (?i) [ [^ ] - {2} {1,} \s \S \b \1 \p{L} \Q \ [:alpha:] ^ $`,
);

/** A pattern is refused with a reason, or can be matched. */
export function patterns(random: Random): string {
  const pattern = textOf(random, SYNTAX, 5000);
  return attempt(
    () =>
      String(compileRegex(pattern, "whole")(random.some(0, 3, () => random.pick(["a", "b", "é"])).join(""))),
    (error) => /^Invalid regular expression|regular expression too long/.test(error.message),
  );
}
