import { evaluate } from "forebear/datalog";
import { expect, test } from "vitest";
import { declare, generateProgram, print, type Vocabulary } from "./generate.js";
import { cases, Random } from "./random.js";
import { evaluateNaively } from "./reference.js";

const VOCABULARY: Vocabulary = {
  inputs: [
    { name: "Pair", columns: ["number", "number"] },
    { name: "Label", columns: ["symbol", "number"] },
    { name: "Word", columns: ["symbol"] },
  ],
  sorts: ["number", "number", "symbol"],
  symbols: ["a", "ab", "b", "ra", ""],
};

const asSet = (rows: unknown[][] = []) => new Set(rows.map((row) => JSON.stringify(row)));

test("generated programs give what the naive evaluator gives, in any order of rules and literals", () => {
  let rowsCompared = 0;
  for (let seed = 1; seed <= cases(300); seed++) {
    const random = new Random(seed);
    const { derived, rules } = generateProgram(random, VOCABULARY);
    const facts = Object.fromEntries(
      VOCABULARY.inputs.map(({ name, columns }) => [
        name,
        random.some(2, 14, () =>
          columns.map((sort) => (sort === "number" ? random.below(6) - 1 : random.pick(VOCABULARY.symbols))),
        ),
      ]),
    );
    // Relations that are not outputs are computed only as far as others ask for them.
    const outputs = derived.filter(({ name }) => name.startsWith("R3") || random.chance(50));
    const program = [
      ...[...VOCABULARY.inputs, ...derived].map(declare),
      ".input Pair, Label, Word",
      `.output ${outputs.map(({ name }) => name).join(", ")}`,
      print(rules, random),
    ].join("\n");
    const expected = evaluateNaively(print(rules), facts);
    const actual = evaluate(program, facts, { timeoutMs: 30_000 });
    for (const { name } of outputs) {
      expect(asSet(actual[name]), `seed ${seed}, ${name} of\n${program}`).toEqual(asSet(expected[name]));
      expect(actual[name]).toHaveLength(asSet(expected[name]).size);
      rowsCompared += actual[name]!.length;
    }
  }
  expect(rowsCompared).toBeGreaterThan(cases(1500));
}, 600_000);
