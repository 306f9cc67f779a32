import { evaluate } from "forebear/datalog";
import { expect, test } from "vitest";

const PROGRAM = `.decl Case(pattern: symbol, text: symbol) .input Case
  .decl Matches() .output Matches
  Matches() :- Case(pattern, text), match(pattern, text).`;
const matches = (pattern: string, text: string) =>
  evaluate(PROGRAM, { Case: [[pattern, text]] }).Matches.length > 0;

// Each pattern with a text that libstdc++'s std::regex_match accepts, and one that it does not.
test.each([
  ["a.b", "a\vb", "a\rb"],
  ["(?=a)a.b", "a b", "a\nb"],
  ["a...b", "a\u2028b", "aéb"],
  ["[^]*b", "\n\rb", "\n"],
  ["a[]|b", "b", "a]"],
  ["a\\sb", "a\vb", "a\u00a0b"],
  ["(?!b)a\\S+", "a\u00a0", "a\v"],
  ["[^\\S]", "\v", "a"],
  ["[\\b]", "\b", "b"],
  ["(?=a)[[:alpha:]]+", "ab", "a]"],
  ["\\u0041\\0", "A\0", "A0"],
  ["(a|b)\\1", "bb", "ab"],
  ["caf(é|e)", "café", "cafè"],
])("%s means what it does to Soufflé", (pattern, accepted, rejected) => {
  expect([matches(pattern, accepted), matches(pattern, rejected)]).toEqual([true, false]);
});

test("a pattern in RE2's own syntax reads characters", () => {
  expect([matches("(?i)É.", "éè"), matches("[éè]", "è"), matches("(?s).\\p{Han}", "\r字")]).toEqual([
    true,
    true,
    true,
  ]);
});

test.each(["(a)?b\\1", "\\cJ", "[[.a.]]", "[a"])("%s is refused, not given another meaning", (pattern) => {
  expect(() => matches(pattern, "b")).toThrow("Invalid regular expression");
});
