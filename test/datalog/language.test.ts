import { evaluate } from "forebear/datalog";
import { describe, expect, test } from "vitest";
import { errorFrom } from "../policy/harness.js";

const valueOf = (expression: string, type = "number") =>
  evaluate(`.decl R(x: ${type}) .output R R(${expression}).`).R![0]![0];

describe("evaluate", () => {
  const CLOSURE = `.decl E, P(a: number, b: number) .input E .output P
    P(a, b) :- E(a, b). P(a, c) :- P(a, b), E(b, c).`;

  test("returns sorted rows, and leaves the caller's facts alone", () => {
    const E = Object.freeze([Object.freeze([10, 2]), Object.freeze([2, 3])]);
    expect(evaluate(CLOSURE, { E })).toEqual({
      P: [
        [2, 3],
        [10, 2],
        [10, 3],
      ],
    });
  });

  test.each([
    [{ Ee: [] }, "undeclared", "Did you mean E?"],
    [{ E: [[1]] }, "arity", "Row 1 of E"],
    [
      {
        E: [
          [1, 2],
          [1, "2"],
        ],
      },
      "type",
      "Row 2 of E needs a value of type number for b",
    ],
    [{ E: [[1, 2.5]] }, "type", "type number"],
  ])("refuses the facts %j", (facts, code, text) => {
    expect(errorFrom(() => evaluate(CLOSURE, facts))).toMatchObject({
      code,
      message: expect.stringContaining(text),
    });
  });

  test("treats names and text that JavaScript knows as any others", () => {
    const text = "`+${process.exit(1)}+'\\\");//";
    const result = evaluate(
      ".decl constructor, __proto__(toString: symbol) .input constructor .output __proto__ __proto__(valueOf) :- constructor(valueOf).",
      { constructor: [[text]] },
    );
    expect(Object.entries(result)).toEqual([["__proto__", [[text]]]]);
  });

  test("counts UTF-8 bytes and orders symbols by them", () => {
    expect(valueOf('strlen("é日")')).toBe(5);
    expect(valueOf('substr("é日x", 2, 3)', "symbol")).toBe("日");
    expect(valueOf('max("😀", "～")', "symbol")).toBe("😀");
  });
});

describe("numbers", () => {
  test.each([
    ["2147483647 + 1", 2 ** 31],
    ["5000000000 * 100", 5e11],
    ["9007199254740991 / 2", 4503599627370495],
    ["3 ^ 33", 5559060566555523],
    ["(1 bshl 40) bor 1", 2 ** 40 + 1],
    ['to_number("4294967297")', 2 ** 32 + 1],
  ])("%s does not wrap at 32 bits", (expression, value) => expect(valueOf(expression)).toBe(value));

  test.each([
    ["9007199254740991 + 1", "number", "Overflow"],
    ["4294967296 * 4294967296", "number", "Overflow"],
    ["2 ^ 9007199254740991", "number", "Overflow"],
    ["1 bshl 60", "number", "Overflow"],
    ["1 - 2", "unsigned", "Overflow"],
    ['as(0 - strlen("a"), unsigned)', "unsigned", "Overflow"],
    ["10.0 ^ 400.0", "float", "Overflow"],
    ["1 / 0", "number", "Division by zero"],
    ["1 % 0", "number", "Division by zero"],
    ["1.0 / 0.0", "float", "Division by zero"],
    ['to_number("abc")', "number", "not a number"],
    ["sum x : { x = range(9007199254740989, 9007199254740991) }", "number", "Overflow"],
  ])("%s as %s is an error", (expression, type, text) => {
    expect(errorFrom(() => valueOf(expression, type))).toMatchObject({
      code: "evaluation",
      line: 1,
      message: expect.stringContaining(text),
    });
  });

  test("a guard protects a division wherever it is written, also for values that a caller asks about", () => {
    const program = `.decl N, Asked(x: number) .input N, Asked .decl Share(x: number, y: number) .decl R(y: number) .output R
      Share(x, y) :- y = 10 / x, N(x), x != 0.
      R(y) :- Asked(x), Share(x, y).`;
    expect(evaluate(program, { N: [[0], [5]], Asked: [[0], [5]] })).toEqual({ R: [[2]] });
  });

  test("so does a guard that converts text", () => {
    const program = `.decl N, R(text: symbol) .input N .output R
      R(text) :- N(text), 10 / to_number(text) > 1, to_number(text) != 0.`;
    expect(evaluate(program, { N: [["0"], ["5"]] })).toEqual({ R: [["5"]] });
  });
});

describe("limits", () => {
  const limitOf = (program: string, limits = {}) => {
    const error = errorFrom(() => evaluate(`.output R ${program}`, {}, { timeoutMs: 50_000, ...limits }));
    expect(error.code).toBe("limit");
    return error.message;
  };

  test("rows", () => {
    expect(limitOf(".decl R(x: number) R(0). R(x + 1) :- R(x).", { maxRows: 1000 })).toContain("1000 rows");
    expect(limitOf(".decl R(x: number) R(count : { x = range(0, 5000) }).", { maxRows: 1000 })).toContain(
      "1000 rows",
    );
  });

  test("time, also when no row is derived", () => {
    expect(limitOf(".decl R() R() :- x = range(0, 9000000000000), x < 0.", { timeoutMs: 20 })).toContain(
      "20 ms",
    );
  });

  test("growing symbols and records", () => {
    expect(limitOf('.decl R(x: symbol) R("a"). R(cat(x, x)) :- R(x).')).toContain("characters");
    const tree = ".type T = [a: T, b: T] .decl G(t: T) .decl R(n: number) R(count : G(_)). G(nil).";
    expect(limitOf(`${tree} G([t, t]) :- G(t).`)).toContain("too large");
    expect(limitOf(`${tree} G([t, nil]) :- G(t).`)).toContain("characters");
  });

  test("a regular expression runs in linear time, or else is stopped", () => {
    const subject = `"${"a".repeat(60)}!"`;
    expect(evaluate(`.decl R() .output R R() :- !match("(a+)+", ${subject}).`)).toEqual({ R: [[]] });
    expect(limitOf(`.decl R() R() :- match("(?=a)(a+)+", ${subject}).`)).toContain("regular expression");
  });

  test("an invalid pattern is an error, whether it is constant or computed", () => {
    expect(errorFrom(() => evaluate('.decl R() R() :- !match("(", "a").')).code).toBe("syntax");
    expect(errorFrom(() => evaluate('.decl R() .output R R() :- !match(cat("(", "a"), "a").')).code).toBe(
      "evaluation",
    );
  });

  test.each([
    ["parentheses", `R(${"(".repeat(5000)}1${")".repeat(5000)}).`, "nested"],
    ["negations", `R(1) :- ${"!".repeat(5000)}true.`, "nested"],
    ["operators", `R(1${" + 1".repeat(5000)}).`, "nested"],
    ["alternatives", `R(1) :- true${", (1 = 1; 2 = 2)".repeat(40)}.`, "alternatives"],
    ["literals", `R(1) :- true${", 1 = 1".repeat(600)}.`, "literals"],
    ["arguments", `R(max(1${", 1".repeat(2000)})).`, "items"],
    ["text", " ".repeat(5_000_000), "longer"],
  ])("too many %s", (_, rule, text) => expect(limitOf(`.decl R(x: number) ${rule}`)).toContain(text));

  test("a chain of relations too long for the stack", () => {
    const chain = Array.from(
      { length: 20_000 },
      (_, index) => `.decl C${index}() C${index}() :- C${index + 1}().`,
    );
    expect(
      limitOf(`.decl R() R() :- C0(). ${chain.join("\n")} .decl C20000()`, { compileMs: 50_000 }),
    ).toContain("deeply");
  });

  test("compile time", () => {
    expect(limitOf(".decl R(x: number) R(1).", { compileMs: 1e-6 })).toContain("Compiling");
  });
});

test.each([
  [".comp C { .decl A() A(). } .init c = C", "Components"],
  [".decl A(x: number, y: number) choice-domain x", "Choice"],
  [".decl A(x: number, y: number) eqrel", "eqrel"],
  [".decl A(x: number) A(x) <= A(y) :- x < y.", "Subsumption"],
  [".lattice L<> { Bottom -> 0 }", "Lattices"],
  [".decl A(x: number) A($).", "autoinc"],
  [".decl A(x: number) A(autoinc()).", "autoinc"],
  ['.decl A(x: number) A(ord("a")).', "ord"],
  ["#define X 1", "#define"],
  ['.pragma "legacy"', ".pragma"],
  [".decl A() .printsize A", ".printsize"],
  [".decl A(x: number) A(count : { 1 = 1; 2 = 2 }).", "aggregate"],
  [".decl A(x: number) A(@f(1)).", "@f"],
])("%s is refused by name", (program, name) => {
  const { code, diagnostics } = errorFrom(() => evaluate(program));
  expect(code).toBe("unsupported");
  expect(diagnostics[0]!.message).toContain(name);
});
