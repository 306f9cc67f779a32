import { PolicyError } from "../errors.js";
import { Evaluator } from "./evaluator.js";
import { toPolicyError } from "./failures.js";
import type { Value } from "./host.js";
import { Depends, type Relation, type View } from "./ir.js";
import { type Limits, resolveLimits } from "./limits.js";
import { Cost } from "./order.js";
import { parse } from "./parser.js";
import { type Host, Program } from "./program.js";
import { Run } from "./run.js";
import { normalizeText, Problems, plural, Source, suggestName } from "./source.js";
import { indexKey, Table } from "./table.js";
import { isPrimitive } from "./types.js";
import { compareValues, isOfType } from "./values.js";

export { PolicyError } from "../errors.js";
export type { Limits } from "./limits.js";

/**
 * One tuple of a relation, with its columns in the order of the `.decl`.
 *
 * @example
 * const ages: Row[] = [["ann", 34], ["bob", 9]]; // .decl Age(name: symbol, years: number)
 */
export type Row = Value[];

/**
 * Evaluates a Datalog program. `facts` has the rows of its `.input` relations, and the result the rows of
 * every `.output` relation, sorted. Throws `PolicyError` for an invalid program or row, and at a limit.
 *
 * @example
 * const program = `.decl Edge, Path(a: symbol, b: symbol) .input Edge .output Path
 *   Path(a, b) :- Edge(a, b); Path(a, x), Edge(x, b).`;
 * const { Path } = evaluate(program, { Edge: [["x", "y"], ["y", "z"]] });
 */
export function evaluate(
  program: string,
  facts: Record<string, readonly Readonly<Row>[]> = {},
  limits: Limits = {},
): Record<string, Row[]> {
  if (typeof program !== "string") throw new PolicyError("type", "evaluate takes the text of a program.");
  const resolved = resolveLimits(limits);
  const problems = new Problems(new Source(normalizeText(program)));
  try {
    const syntax = parse(problems);
    const inputs = new Map<string, { relation: Relation; table: Table }>();
    const host: Host = {
      types: [],
      compileMs: resolved.compileMs,
      relations: new Map(),
      functor({ name, at }) {
        problems.report("unsupported", `Functors such as @${name} are available only in policies.`, at);
        return undefined;
      },
      input(relation) {
        const table = new Table();
        inputs.set(relation.name, { relation, table });
        return viewOf(table);
      },
    };
    const compiled = new Program(syntax, host, problems);
    for (const name of [...syntax.inputs, ...syntax.outputs]) {
      if (
        compiled.relation(name)?.columns.some(({ type }) => type.base === "record" || type.base === "adt")
      ) {
        problems.report(
          "unsupported",
          `Rows of ${name.name} cannot be passed: it has a record or branch column.`,
          name.at,
        );
      }
    }
    problems.throwIfAny();
    for (const [name, rows] of Object.entries(facts)) {
      const input = inputs.get(name);
      if (!input)
        throw new PolicyError(
          "undeclared",
          `${name} is not an .input relation.${suggestName(name, inputs.keys())}`,
        );
      if (!Array.isArray(rows)) throw new PolicyError("type", `The facts of ${name} must be a list of rows.`);
      rows.forEach((row, index) => input.table.add(checkedRow(row, input.relation, index)));
    }
    const evaluator = new Evaluator();
    const run = new Run(resolved);
    const rowsOf = (relation: Relation): Row[] => evaluator.rows(relation, run).map((row) => [...row] as Row);
    return Object.fromEntries(
      syntax.outputs.map((name) => [name.name, rowsOf(compiled.relation(name)!).sort(compareRows)]),
    );
  } catch (error) {
    throw toPolicyError(error, problems.source);
  }
}

function viewOf(table: Table): View {
  return {
    depends: Depends.query,
    cost: (bound) =>
      !bound.includes(false) ? Cost.lookup : bound.includes(true) ? Cost.smallIndexed : Cost.smallScan,
    access({ bound }) {
      const key = indexKey(bound);
      return { rows: (_, probe) => table.find(key, probe) };
    },
  };
}

function checkedRow(row: unknown, { name, columns }: Relation, index: number): Row {
  const where = `Row ${index + 1} of ${name}`;
  if (!Array.isArray(row) || row.length !== columns.length) {
    throw new PolicyError("arity", `${where} must be a list of ${plural(columns.length, "value")}.`);
  }
  return columns.map(({ name: column, type: { base } }, position) => {
    const value: unknown = row[position];
    if (isPrimitive(base) && isOfType(value, base)) return typeof value === "number" ? value + 0 : value;
    throw new PolicyError("type", `${where} needs a value of type ${base} for ${column}.`);
  });
}

function compareRows(a: Row, b: Row): number {
  const column = a.findIndex((value, index) => value !== b[index]);
  return column < 0 ? 0 : compareValues(a[column]!, b[column]!);
}
