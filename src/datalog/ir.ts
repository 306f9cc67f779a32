/** A checked program: each rule is one clause per alternative, and each variable is a numbered slot. */

import type { AggregateOperator, Comparison, Rule } from "./ast.js";
import type { Functor, Parameter, PrimitiveType, Value } from "./host.js";
import type { Run } from "./run.js";
import type { Branch, Field, Type } from "./types.js";
import type { Tuple } from "./values.js";

export interface Variable {
  kind: "variable";
  slot: number;
  at: number;
}

export interface Constant {
  kind: "constant";
  value: Value;
  form: "symbol" | "integer" | "unsigned" | "float";
  at: number;
}

export type Operand = Variable | Constant;

export interface Operation {
  kind: "operation";
  operator: string;
  args: Expression[];
  /** The type of the result, once inferred. */
  type: PrimitiveType;
  /** The type of the first argument, once inferred. */
  argumentType: PrimitiveType;
  castTo?: Type;
  at: number;
}

export interface Call {
  kind: "call";
  name: string;
  functor: Functor;
  /** The app's own: perhaps slow or impure, so it is called late, and once per evaluation and arguments. */
  isCustom: boolean;
  args: Expression[];
  at: number;
}

/** Builds a compound, or takes one apart. */
export interface Construction {
  kind: "compound";
  tag: number;
  branch: Branch | undefined;
  args: (Operand | Construction)[];
  at: number;
}

export type Expression = Operand | Operation | Call | Construction;

export interface AtomLiteral {
  kind: "atom";
  relation: Relation;
  /** Undefined for `_`. */
  args: (Operand | undefined)[];
  negated: boolean;
  at: number;
}

export interface Test {
  kind: "test";
  operator: Comparison | "match" | "contains";
  /** Only for `match` and `contains`. */
  negated: boolean;
  left: Expression;
  right: Expression;
  at: number;
}

export interface FieldRead {
  kind: "field";
  record: Operand;
  name: string;
  /** Known once types are. */
  index: number;
  result: Variable;
  at: number;
}

export interface Range {
  kind: "range";
  args: Expression[];
  result: Variable;
  at: number;
}

/** One variable under its slots outside and inside an aggregate. */
export interface Link {
  outer: Operand;
  inner: Variable;
}

export interface Aggregate {
  kind: "aggregate";
  operator: AggregateOperator;
  type: PrimitiveType;
  target: Operand | undefined;
  body: Literal[];
  /** Bound outside. */
  inputs: Link[];
  /** Bound by the rows at which `min` or `max` has its value. */
  witnesses: Link[];
  /** The variables that make two solutions count as two. */
  distinct: Variable[];
  result: Variable;
  at: number;
}

export type Literal = AtomLiteral | Test | FieldRead | Range | Aggregate;

export interface Clause {
  head: Operand[];
  body: Literal[];
  /** By slot. Undefined for a slot that the author did not name. */
  names: (string | undefined)[];
  /** Undefined for a clause that the compiler made up. */
  rule: Rule | undefined;
}

/** What rows can vary with, as bits. Rows that depend on none of these are computed once per program. */
export const Depends = {
  /** What stays the same over many evaluations. */
  context: 1,
  /** An append-only log of entries, each with a symbol as its key. */
  log: 2,
  /** What is new in each evaluation. */
  query: 4,
} as const;

/** Stops the enumeration by returning true. */
export type Visitor = (row: Tuple) => boolean;

/**
 * Finds the rows that may agree with `probe` in its bound columns. The caller compares them, so an access
 * narrows only as far as it cheaply can. Rows may repeat. `some` returns true if `visit` stopped it.
 */
export type Access =
  | { rows: (run: Run, probe: Tuple) => readonly Tuple[]; some?: undefined }
  | { some: (run: Run, probe: Tuple, visit: Visitor) => boolean; rows?: undefined };

/** How one atom reads a relation, by column. */
export interface Shape {
  bound: readonly boolean[];
  /** Unbound and used. A column that is neither bound nor wanted may hold anything. */
  wanted: readonly boolean[];
  constants: readonly (Value | undefined)[];
}

/** A relation whose rows come from the host. */
export interface View {
  depends: number;
  /** The column that names a log entry, if the rows that name one never change after it is appended. */
  keyColumn?: number;
  /** A column that always names an entry older than the one in `keyColumn`. */
  olderColumn?: number;
  /** Where to place the atom among others; see `Cost`. */
  cost(bound: readonly boolean[]): number;
  access(shape: Shape): Access;
}

export interface Relation {
  readonly id: number;
  readonly name: string;
  readonly columns: readonly Field[];
  readonly isBuiltIn: boolean;
  /** The columns that a reader must bind. A relation that has some is never computed whole. */
  readonly inputs: ReadonlyMap<number, Parameter>;
  /** Its one clause may replace an atom that reads it. */
  inline: boolean;
  /** A relation has a view or clauses, not both. */
  view: View | undefined;
  clauses: Clause[];
  /** Bits of `Depends`. */
  depends: number;
  /** If it is recursive, the relations that are computed together with it, itself included. */
  stratum: readonly Relation[] | undefined;
  /** As in `View`. Such a relation is kept between evaluations and extended entry by entry. */
  keyColumn: number | undefined;
}

export function equality(left: Expression, right: Expression, at: number): Test {
  return { kind: "test", operator: "=", negated: false, left, right, at };
}

/** The expressions of a literal that belong to the enclosing scope. */
export function expressionsOf(literal: Literal): Expression[] {
  switch (literal.kind) {
    case "atom":
      return literal.args.filter((arg) => arg !== undefined);
    case "test":
      return [literal.left, literal.right];
    case "field":
      return [literal.record, literal.result];
    case "range":
      return [...literal.args, literal.result];
    case "aggregate":
      return [...[...literal.inputs, ...literal.witnesses].map(({ outer }) => outer), literal.result];
  }
}

export function variablesIn(
  expressions: readonly (Expression | undefined)[],
  found: Variable[] = [],
): Variable[] {
  for (const expression of expressions) {
    if (expression?.kind === "variable") found.push(expression);
    else if (expression && expression.kind !== "constant") variablesIn(expression.args, found);
  }
  return found;
}

export const slotsOf = (literal: Literal): number[] =>
  variablesIn(expressionsOf(literal)).map(({ slot }) => slot);

/** Visits the literals of a body and of its aggregates. */
export function eachLiteral(
  body: readonly Literal[],
  visit: (literal: Literal, isAggregated: boolean) => void,
  isAggregated = false,
): void {
  for (const literal of body) {
    visit(literal, isAggregated);
    if (literal.kind === "aggregate") eachLiteral(literal.body, visit, true);
  }
}

/** The relations that the clauses of `relation` read. */
export function dependenciesOf(relation: Relation): Relation[] {
  const found = new Set<Relation>();
  for (const { body } of relation.clauses) {
    eachLiteral(body, (literal) => literal.kind === "atom" && found.add(literal.relation));
  }
  return [...found];
}

/** Whether `test` holds for some expression, at any depth, of the literal or of an aggregate's body. */
export function hasExpression(literal: Literal, test: (expression: Expression) => boolean): boolean {
  const search = (expression: Expression): boolean =>
    test(expression) || ("args" in expression && expression.args.some(search));
  if (literal.kind === "aggregate") return literal.body.some((inner) => hasExpression(inner, test));
  return (literal.kind === "test" || literal.kind === "range") && expressionsOf(literal).some(search);
}
