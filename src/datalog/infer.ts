import type { Parameter, PrimitiveType } from "./host.js";
import {
  type Aggregate,
  type Clause,
  type Constant,
  type Construction,
  type Expression,
  eachLiteral,
  type FieldRead,
  type Literal,
  type Operation,
  type Relation,
  slotsOf,
  type Test,
} from "./ir.js";
import { PATTERN } from "./regex.js";
import { messageOf, type Problems, plural, suggestName } from "./source.js";
import { isPrimitive, isSubtype, type Type } from "./types.js";
import { NIL_TAG } from "./values.js";

const BITS = { number: 1, unsigned: 2, float: 4, symbol: 8, record: 16, adt: 32, unknown: 63 };
const INTEGER = BITS.number | BITS.unsigned;
const SIGNED = BITS.number | BITS.float;
const NUMERIC = INTEGER | BITS.float;
const ORDERED = NUMERIC | BITS.symbol;
/** In order of preference, for a value that could be of several. */
const PRIMITIVE_NAMES: readonly PrimitiveType[] = ["number", "unsigned", "float", "symbol"];

/** Functions whose arguments and result have types of their own. */
const SIGNATURES = new Map<string, { args: number[]; result: PrimitiveType }>([
  ["strlen", { args: [BITS.symbol], result: "number" }],
  ["substr", { args: [BITS.symbol, BITS.number, BITS.number], result: "symbol" }],
  ["to_number", { args: [ORDERED], result: "number" }],
  ["to_unsigned", { args: [ORDERED], result: "unsigned" }],
  ["to_float", { args: [ORDERED], result: "float" }],
  ["to_string", { args: [ORDERED], result: "symbol" }],
]);

/** The other operators work within one type. Those not listed take integers. */
const OPERAND_TYPES = new Map([
  ...["+", "min", "max"].map((operator) => [operator, ORDERED] as const),
  ...["-", "*", "/", "^"].map((operator) => [operator, NUMERIC] as const),
  ["negate", SIGNED],
  ["cat", BITS.symbol],
]);

/** The types that a group of expressions may still have. Groups merge by union-find. */
class Possible {
  bits: number;
  compound: Type | undefined;
  merged: Possible | undefined;

  constructor(bits: number, compound?: Type) {
    this.bits = bits;
    this.compound = compound;
  }

  static of(type: Type): Possible {
    return new Possible(BITS[type.base], type.base === "record" || type.base === "adt" ? type : undefined);
  }

  get root(): Possible {
    return this.merged ? (this.merged = this.merged.root) : this;
  }

  get primitive(): PrimitiveType {
    return PRIMITIVE_NAMES.find((name) => this.root.bits & BITS[name]) ?? "number";
  }

  toString(): string {
    const { bits, compound } = this.root;
    if (compound || bits === BITS.record) return compound?.name ?? "a record";
    if (bits === NUMERIC) return "a number";
    return PRIMITIVE_NAMES.filter((name) => bits & BITS[name]).join(" or ");
  }
}

function constantBits({ form, value }: Constant): number {
  if (form !== "integer") return form === "unsigned" && (value as number) < 0 ? BITS.number : BITS[form];
  return (value as number) < 0 ? SIGNED : NUMERIC;
}

/** Checks the types in a clause of `relation`, and fills in those of its operations and its field positions. */
export function inferTypes(clause: Clause, relation: Relation, problems: Problems): void {
  new Inference(clause, problems).run(relation);
}

class Inference {
  readonly #clause: Clause;
  readonly #problems: Problems;
  readonly #slots: Possible[] = [];
  readonly #results: [Operation | Aggregate, Possible][] = [];
  readonly #firstArguments: [Operation, Possible][] = [];
  /** Record literals and field reads, which wait until something else says which record is meant. */
  readonly #waiting: [Construction | FieldRead, Possible][] = [];

  constructor(clause: Clause, problems: Problems) {
    this.#clause = clause;
    this.#problems = problems;
  }

  run(relation: Relation): void {
    const { body, head } = this.#clause;
    const errors = this.#problems.count;
    // Atoms go first, so that a mismatch is blamed on the use of a variable and not on its source.
    eachLiteral(body, (literal) => literal.kind === "atom" && this.#literal(literal));
    eachLiteral(body, (literal) => literal.kind !== "atom" && this.#literal(literal));
    head.forEach((arg, column) => this.#expect(arg, Possible.of(relation.columns[column]!.type)));
    this.#resolveRecords(errors);
    for (const [node, possible] of this.#results) node.type = possible.primitive;
    for (const [node, possible] of this.#firstArguments) node.argumentType = possible.primitive;
    if (this.#problems.count === errors) this.#checkSubtypes(relation);
  }

  #expect(expression: Expression, expected: Possible): void {
    const found = this.#typeOf(expression).root;
    const target = expected.root;
    if (found === target) return;
    const bits = found.bits & target.bits;
    if (bits === 0 || (found.compound && target.compound && found.compound !== target.compound)) {
      const name = expression.kind === "variable" ? this.#clause.names[expression.slot] : undefined;
      const isConversion = found.bits & NUMERIC && target.bits & NUMERIC && expression.kind !== "constant";
      const hint = isConversion ? ` Convert it with to_${target.primitive}(...).` : "";
      const message = `Expected ${target.toString()}, but ${name ?? "this"} is ${found.toString()}.${hint}`;
      return this.#problems.report("type", message, expression.at);
    }
    target.bits = bits;
    target.compound ??= found.compound;
    found.merged = target;
  }

  /** Checks an argument that the host parses, at once if it is a constant. */
  #argument(arg: Expression, parameter: Parameter): void {
    this.#expect(arg, new Possible(BITS[typeof parameter === "string" ? parameter : "symbol"]));
    if (typeof parameter === "string" || arg.kind !== "constant" || typeof arg.value !== "string") return;
    try {
      parameter.parse(arg.value);
    } catch (error) {
      this.#problems.report("syntax", messageOf(error), arg.at);
    }
  }

  #typeOf(expression: Expression): Possible {
    switch (expression.kind) {
      case "variable":
        return (this.#slots[expression.slot] ??= new Possible(BITS.unknown));
      case "constant":
        return new Possible(constantBits(expression));
      case "call":
        expression.args.forEach((arg, index) => this.#argument(arg, expression.functor.parameters[index]!));
        return new Possible(BITS[expression.functor.result]);
      case "compound": {
        const { branch, args } = expression;
        const possible = branch ? Possible.of(branch.type) : new Possible(BITS.record);
        if (branch) args.forEach((arg, index) => this.#expect(arg, Possible.of(branch.fields[index]!.type)));
        else this.#waiting.push([expression, possible]);
        return possible;
      }
      case "operation": {
        const possible = this.#operation(expression);
        this.#results.push([expression, possible]);
        return possible;
      }
    }
  }

  #operation(operation: Operation): Possible {
    const { operator, args, castTo, at } = operation;
    if (castTo) {
      this.#expect(args[0]!, BITS[castTo.base] & INTEGER ? new Possible(INTEGER) : Possible.of(castTo));
      return Possible.of(castTo);
    }
    const signature = SIGNATURES.get(operator);
    if (signature ? signature.args.length !== args.length : args.length === 0) {
      this.#problems.report(
        "arity",
        `${operator} takes ${signature ? plural(signature.args.length, "argument") : "arguments"}.`,
        at,
      );
      return new Possible(BITS.unknown);
    }
    const result = new Possible(
      signature ? BITS[signature.result] : (OPERAND_TYPES.get(operator) ?? INTEGER),
    );
    args.forEach((arg, index) => {
      const expected = signature ? new Possible(signature.args[index]!) : result;
      if (index === 0) this.#firstArguments.push([operation, expected]);
      this.#expect(arg, expected);
    });
    return result;
  }

  #literal(literal: Literal): void {
    switch (literal.kind) {
      case "atom":
        return literal.args.forEach((arg, column) => {
          const parameter = literal.relation.inputs.get(column);
          if (arg && parameter) this.#argument(arg, parameter);
          else if (arg) this.#expect(arg, Possible.of(literal.relation.columns[column]!.type));
        });
      case "test":
        return this.#test(literal);
      case "field":
        this.#waiting.push([literal, this.#typeOf(literal.record)]);
        return;
      case "range": {
        if (literal.args.length !== 2 && literal.args.length !== 3) {
          this.#problems.report("arity", "range takes 2 or 3 arguments.", literal.at);
        }
        const shared = new Possible(NUMERIC);
        for (const arg of [...literal.args, literal.result]) this.#expect(arg, shared);
        return;
      }
      case "aggregate": {
        const { operator, target, inputs, result } = literal;
        for (const { outer, inner } of inputs) this.#expect(inner, this.#typeOf(outer));
        const shared = new Possible(
          operator === "count" ? BITS.number : operator === "mean" ? BITS.float : NUMERIC,
        );
        if (target) this.#expect(target, shared);
        this.#expect(result, shared);
        this.#results.push([literal, shared]);
      }
    }
  }

  #test({ operator, left, right }: Test): void {
    if (operator === "match" || operator === "contains") {
      this.#argument(left, operator === "match" ? PATTERN : "symbol");
      return this.#argument(right, "symbol");
    }
    const shared = new Possible(operator === "=" || operator === "!=" ? BITS.unknown : ORDERED);
    this.#expect(left, shared);
    this.#expect(right, shared);
  }

  #resolveRecords(errorsBefore: number): void {
    const waiting = this.#waiting;
    for (let index = 0; index >= 0; ) {
      index = waiting.findIndex(([, possible]) => possible.root.compound?.fields);
      if (index >= 0) {
        const [node, possible] = waiting.splice(index, 1)[0]!;
        this.#record(node, possible.root.compound!);
      }
    }
    if (this.#problems.count > errorsBefore) return;
    for (const [node, possible] of waiting) {
      const { bits } = possible.root;
      const found = bits === BITS.unknown ? "nothing says what it is" : `it is ${possible.toString()}`;
      const message =
        node.kind === "field"
          ? `Only a record has a field such as ${node.name}, and ${found}.`
          : "Nothing says which type this record has.";
      this.#problems.report("type", message, node.at);
    }
  }

  #record(node: Construction | FieldRead, type: Type): void {
    const fields = type.fields!;
    if (node.kind === "field") {
      const names = fields.map(({ name }) => name);
      node.index = names.indexOf(node.name);
      if (node.index >= 0) return this.#expect(node.result, Possible.of(fields[node.index]!.type));
      const hint = suggestName(node.name, names) || ` Its fields are ${names.join(", ")}.`;
      this.#problems.report("undeclared", `${type.name} has no field ${node.name}.${hint}`, node.at);
    } else if (node.args.length === fields.length) {
      node.args.forEach((arg, index) => this.#expect(arg, Possible.of(fields[index]!.type)));
    } else if (node.tag !== NIL_TAG) {
      this.#problems.report(
        "type",
        `${type.name} has ${plural(fields.length, "field")}, not ${node.args.length}.`,
        node.at,
      );
    }
  }

  /** A variable that comes straight from one type of column may not flow into a narrower one. */
  #checkSubtypes(relation: Relation): void {
    const { head, body, names } = this.#clause;
    head.forEach((arg, column) => {
      const wanted = relation.columns[column]!.type;
      if (arg.kind !== "variable" || !isPrimitive(wanted.base) || isPrimitive(wanted.name)) return;
      const sources = new Set<Type>();
      for (const literal of body) {
        if (!slotsOf(literal).includes(arg.slot)) continue;
        if (literal.kind === "test" && literal.operator === "=") return;
        if (literal.kind !== "atom" || literal.negated) continue;
        literal.args.forEach((each, index) => {
          if (each?.kind === "variable" && each.slot === arg.slot)
            sources.add(literal.relation.columns[index]!.type);
        });
      }
      const [source] = sources;
      if (!source || sources.size > 1 || isSubtype(source, wanted)) return;
      const name = names[arg.slot];
      const message = `Expected ${wanted.name}, but ${name} is ${source.name}. Cast it with as(${name}, ${wanted.name}).`;
      this.#problems.report("type", message, arg.at);
    });
  }
}
