/**
 * A naive evaluator to compare the real one with. It shares only the parser. It reads each body from left to
 * right over whole relations, and repeats every rule of a stratum until nothing changes.
 */
import { type Formula, type Rule, type Term, walk } from "../../src/datalog/ast.js";
import { parse } from "../../src/datalog/parser.js";
import { Problems, Source } from "../../src/datalog/source.js";

/** A branch is [name, ...fields], and a record ["", ...fields]. */
type Value = any;
type Bindings = Record<string, Value>;
export type Tables = Record<string, Value[][]>;

export interface Extras {
  functors?: Record<string, (...args: any[]) => Value>;
  /** Relations computed from their first two columns. */
  computed?: Record<string, (first: Value, second: Value) => Value[][]>;
  /** Field names of the one record type that dot notation is used on. */
  fields?: string[];
}

const equal = (a: Value, b: Value) =>
  a === b || (Array.isArray(a) && JSON.stringify(a) === JSON.stringify(b));

const OPERATORS: Record<string, (...args: any[]) => Value> = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b + 0,
  "/": (a, b) => Math.trunc(a / b) + 0,
  "%": (a, b) => (a % b) + 0,
  min: Math.min,
  max: Math.max,
  cat: (...parts) => parts.join(""),
  strlen: (text) => text.length,
  substr: (text, start, length) => text.slice(start, start + length),
  to_string: String,
  "=": equal,
  "!=": (a, b) => !equal(a, b),
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
  contains: (part, text) => text.includes(part),
  match: (pattern, text) => new RegExp(`^(?:${pattern})$`).test(text),
};

/** Numbers the strata: a relation is at least as high as what it reads, and above what it negates or aggregates. */
function strataOf(rules: Rule[]): Map<string, number> {
  const levels = new Map<string, number>();
  for (let isRising = true; isRising; ) {
    isRising = false;
    for (const { head, body } of rules) {
      const raise = (step: number) => (node: Formula | Term) => {
        const level = node.kind === "atom" ? (levels.get(node.name) ?? 0) + step : 0;
        if (level <= (levels.get(head.name) ?? 0)) return;
        levels.set(head.name, level);
        isRising = true;
      };
      walk(body, raise(0));
      walk(body, (node) => (node.kind === "not" || node.kind === "aggregate") && walk(node, raise(1)));
    }
  }
  return levels;
}

export function evaluateNaively(program: string, facts: Tables, extras: Extras = {}): Tables {
  const problems = new Problems(new Source(program));
  const { rules } = parse(problems);
  problems.throwIfAny();
  const tables: Tables = structuredClone(facts);

  function valueOf(term: Term, bindings: Bindings): Value {
    const args = "args" in term ? term.args.map((arg) => valueOf(arg, bindings)) : [];
    if (term.kind === "string" || term.kind === "number") return term.value;
    if (term.kind === "variable" && term.name in bindings) return bindings[term.name];
    if (term.kind === "field") return bindings[term.variable][extras.fields!.indexOf(term.field) + 1];
    if (term.kind === "branch") return [term.name, ...args];
    if (term.kind === "operator")
      return args.includes(undefined) ? undefined : OPERATORS[term.operator]!(...args);
    if (term.kind === "functor") return extras.functors![term.name]!(...args);
    if (term.kind !== "aggregate") throw new Error(`No value for ${JSON.stringify(term)}`);
    const solutions = [
      ...new Map(solve(term.body, bindings).map((each) => [JSON.stringify(each), each])).values(),
    ];
    if (term.operator === "count") return solutions.length;
    const values = solutions.map((solution) => valueOf(term.target!, solution));
    if (term.operator === "sum") return values.reduce((sum, value) => sum + value, 0);
    return values.length > 0 ? OPERATORS[term.operator]!(...values) : undefined;
  }

  function unify(terms: Term[], values: Value[], start: Bindings): Bindings | undefined {
    let bindings: Bindings | undefined = start;
    for (const [index, term] of terms.entries()) {
      const value = values[index];
      if (!bindings || value === undefined) return undefined;
      if (term.kind === "branch")
        bindings = value[0] === term.name ? unify(term.args, value.slice(1), bindings) : undefined;
      else if (term.kind === "variable" && !(term.name in bindings))
        bindings = { ...bindings, [term.name]: value };
      else if (term.kind !== "wildcard" && !equal(valueOf(term, bindings), value)) return undefined;
    }
    return bindings;
  }

  function solve(formula: Formula, bindings: Bindings): Bindings[] {
    const matching = (terms: Term[], rows: Value[][]) =>
      rows.flatMap((row) => unify(terms, row, bindings) ?? []);
    switch (formula.kind) {
      case "and":
        return formula.parts.reduce(
          (partial, part) => partial.flatMap((each) => solve(part, each)),
          [bindings],
        );
      case "or":
        return formula.parts.flatMap((part) => solve(part, bindings));
      case "not":
        return solve(formula.part, bindings).length === 0 ? [bindings] : [];
      case "atom": {
        const compute = extras.computed?.[formula.name];
        if (!compute) return matching(formula.args, tables[formula.name] ?? []);
        const [first, second] = formula.args.slice(0, 2).map((arg) => valueOf(arg, bindings));
        return matching(formula.args.slice(2), compute(first, second));
      }
      case "constraint": {
        const { operator, left, right } = formula;
        if (operator === "=" && right.kind === "branch")
          return matching([right], [[valueOf(left, bindings)]]);
        if (operator === "=") return matching([left], [[valueOf(right, bindings)]]);
        return OPERATORS[operator]!(valueOf(left, bindings), valueOf(right, bindings)) ? [bindings] : [];
      }
    }
  }

  const levels = strataOf(rules);
  const known = new Set(
    Object.entries(tables).flatMap(([name, rows]) => rows.map((row) => JSON.stringify([name, row]))),
  );
  for (let level = 0; level <= Math.max(0, ...levels.values()); level++) {
    for (let size = -1; size < known.size; ) {
      size = known.size;
      for (const { head, body } of rules.filter((rule) => (levels.get(rule.head.name) ?? 0) === level)) {
        for (const bindings of solve(body, {})) {
          const row = head.args.map((arg) => valueOf(arg, bindings));
          const key = JSON.stringify([head.name, row]);
          if (!known.has(key)) (tables[head.name] ??= []).push(row);
          known.add(key);
        }
      }
    }
  }
  return tables;
}
