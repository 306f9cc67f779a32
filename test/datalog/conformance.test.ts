import { existsSync, readFileSync } from "node:fs";
import { evaluate, PolicyError } from "forebear/datalog";
import { describe, expect, test } from "vitest";

const file = new URL("../../../shared/conformance/datalog-cases.jsonl", import.meta.url);
const lines = existsSync(file) ? readFileSync(file, "utf8").trim().split("\n") : [];

describe("results recorded from Soufflé", () => {
  if (lines.length === 0) test.skip("skipped: ../shared/conformance is absent", () => {});

  for (const { name, program, facts, expected, error } of lines.map((line) => JSON.parse(line))) {
    test(name, () => {
      if (!error) return expect(evaluate(program, facts)).toEqual(expected);
      expect(() => evaluate(program, facts)).toThrow(PolicyError);
      expect(() => evaluate(program, facts)).toThrow(expect.objectContaining({ code: error }));
    });
  }
});
