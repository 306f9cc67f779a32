import type { Atom, Comparison, Formula, Name, Rule, Term } from "./ast.js";
import type { Functor } from "./host.js";
import {
  type Aggregate,
  type Clause,
  type Construction,
  type Expression,
  equality,
  type Link,
  type Literal,
  type Operand,
  type Relation,
  type Variable,
  variablesIn,
} from "./ir.js";
import { MAX_ALTERNATIVES, MAX_BODY_LENGTH } from "./limits.js";
import { conjunctionsOf, expandedSize, type SignedLiteral } from "./normal-form.js";
import { type Problems, plural } from "./source.js";
import type { Branch, Type } from "./types.js";
import { NIL_TAG, RECORD_TAG } from "./values.js";

/** What names mean in a rule. Each look-up reports an unknown name itself. */
export interface Names {
  problems: Problems;
  relation(name: Name): Relation | undefined;
  functor(name: Name): { functor: Functor; isCustom: boolean } | undefined;
  branch(name: Name): Branch | undefined;
  type(name: Name): Type;
  /** Counts one more term or literal against the limit on the program's size. */
  grow(at: number): void;
}

const OPPOSITE: Record<Comparison, Comparison> = {
  "=": "!=",
  "!=": "=",
  "<": ">=",
  ">=": "<",
  ">": "<=",
  "<=": ">",
};

/** Until inference fills them in. */
const UNTYPED = { type: "number", argumentType: "number" } as const;

function alternativesOf(formula: Formula, problems: Problems): SignedLiteral[][] | undefined {
  const { conjunctions, literals } = expandedSize(formula);
  if (conjunctions <= MAX_ALTERNATIVES && literals <= MAX_BODY_LENGTH * conjunctions)
    return conjunctionsOf(formula);
  const excess =
    conjunctions <= MAX_ALTERNATIVES
      ? `has more than ${MAX_BODY_LENGTH} literals`
      : `multiplies out to more than ${MAX_ALTERNATIVES} alternatives`;
  problems.report("limit", `This body ${excess}. Move parts of it into relations of their own.`, formula.at);
  return undefined;
}

/** One clause for each alternative of the body, less those with an unknown name or a wrong arity. */
export function lowerRule(rule: Rule, names: Names): Clause[] {
  const clauses: Clause[] = [];
  for (const conjunction of alternativesOf(rule.body, names.problems) ?? []) {
    const clause: Draft = { head: [], body: [], names: [], rule, isBroken: false };
    const scope = new Scope(names, clause, clause.body);
    for (const literal of conjunction) scope.literal(literal);
    clause.head = rule.head.args.map((term) => scope.operand(term));
    scope.finish();
    if (!clause.isBroken) clauses.push({ head: clause.head, body: clause.body, names: clause.names, rule });
  }
  return clauses;
}

interface Draft extends Clause {
  isBroken: boolean;
}

/** Flattens a rule's or an aggregate's body, so that atoms hold only variables and constants. */
class Scope {
  readonly #names: Names;
  readonly #clause: Draft;
  readonly #body: Literal[];
  readonly #parent: Scope | undefined;
  readonly #slots = new Map<string, number>();
  readonly #links: Link[] = [];
  /** Aggregates wait until the scope's own variables are known: those are the ones they share with it. */
  readonly #deferred: (() => void)[] = [];
  /** A variable in an aggregate's target is local, even if there is one of that name outside. */
  #isInTarget = false;
  #namesWildcards = false;

  constructor(names: Names, clause: Draft, body: Literal[], parent?: Scope) {
    this.#names = names;
    this.#clause = clause;
    this.#body = body;
    this.#parent = parent;
  }

  finish(): void {
    for (const lower of this.#deferred) lower();
  }

  literal({ node, negated }: SignedLiteral): void {
    this.#names.grow(node.at);
    if (node.kind === "atom") return this.#atom(node, negated);
    const { operator, at } = node;
    const [left, right] = [this.#expression(node.left), this.#expression(node.right)];
    this.#body.push(
      operator === "match" || operator === "contains"
        ? { kind: "test", operator, negated, left, right, at }
        : {
            kind: "test",
            operator: negated ? OPPOSITE[operator] : operator,
            negated: false,
            left,
            right,
            at,
          },
    );
  }

  operand(term: Term): Operand {
    const expression = this.#expression(term);
    return expression.kind === "variable" || expression.kind === "constant"
      ? expression
      : this.#named(expression);
  }

  #atom(atom: Atom, negated: boolean): void {
    const relation = this.#names.relation(atom);
    const keepsWildcards = negated || !this.#namesWildcards;
    const args = atom.args.map((term) =>
      term.kind === "wildcard" && keepsWildcards ? undefined : this.operand(term),
    );
    if (relation && hasArity(atom, relation.columns, this.#names.problems)) {
      this.#body.push({ kind: "atom", relation, args, negated, at: atom.at });
    } else this.#broken(atom.at);
  }

  #fresh(at: number, name?: string): Variable {
    return { kind: "variable", slot: this.#clause.names.push(name) - 1, at };
  }

  #broken(at: number): Variable {
    this.#clause.isBroken = true;
    return this.#fresh(at);
  }

  #named(expression: Expression): Variable {
    const variable = this.#fresh(expression.at);
    this.#body.push(equality(variable, expression, expression.at));
    return variable;
  }

  #knows(name: string): boolean {
    return this.#slots.has(name) || (this.#parent !== undefined && this.#parent.#knows(name));
  }

  #variable(name: string, at: number): Variable {
    const slot = this.#slots.get(name);
    if (slot !== undefined) return { kind: "variable", slot, at };
    const inner = this.#fresh(at, name);
    this.#slots.set(name, inner.slot);
    const parent = this.#parent;
    if (parent && !this.#isInTarget && parent.#knows(name))
      this.#links.push({ outer: parent.#variable(name, at), inner });
    return inner;
  }

  #expression(term: Term): Expression {
    const { at } = term;
    this.#names.grow(at);
    switch (term.kind) {
      case "variable":
        return this.#variable(term.name, at);
      case "wildcard":
        return this.#fresh(at, "_");
      case "string":
        return { kind: "constant", value: term.value, form: "symbol", at };
      case "number":
        return { kind: "constant", value: term.value, form: term.form, at };
      case "nil":
        return this.#compound(NIL_TAG, undefined, [], at);
      case "record":
        return this.#compound(RECORD_TAG, undefined, term.args, at);
      case "branch": {
        const branch = this.#names.branch(term);
        const fits = branch && hasArity(term, branch.fields, this.#names.problems, "$");
        return fits ? this.#compound(branch.tag, branch, term.args, at) : this.#broken(at);
      }
      case "field": {
        const [record, result] = [this.#variable(term.variable, at), this.#fresh(at)];
        this.#body.push({ kind: "field", record, name: term.field, index: -1, result, at });
        return result;
      }
      case "operator": {
        const args = term.args.map((arg) => this.#expression(arg));
        if (term.operator !== "range")
          return { kind: "operation", operator: term.operator, args, ...UNTYPED, at };
        const result = this.#fresh(at);
        this.#body.push({ kind: "range", args, result, at });
        return result;
      }
      case "cast": {
        const args = [this.#expression(term.value)];
        return {
          kind: "operation",
          operator: "as",
          args,
          ...UNTYPED,
          castTo: this.#names.type(term.type),
          at,
        };
      }
      case "functor": {
        const found = this.#names.functor(term);
        const args = term.args.map((arg) => this.#expression(arg));
        const fits = found && hasArity(term, found.functor.parameters, this.#names.problems, "@");
        return fits
          ? { kind: "call", name: term.name, functor: found.functor, isCustom: found.isCustom, args, at }
          : this.#broken(at);
      }
      case "aggregate":
        return this.#aggregate(term);
    }
  }

  #compound(tag: number, branch: Branch | undefined, terms: readonly Term[], at: number): Construction {
    const args = terms.map((term) => {
      const arg = this.#expression(term);
      return arg.kind === "operation" || arg.kind === "call" ? this.#named(arg) : arg;
    });
    return { kind: "compound", tag, branch, args, at };
  }

  #aggregate({ operator, target, body, at }: Term & { kind: "aggregate" }): Variable {
    const alternatives = alternativesOf(body, this.#names.problems);
    if (alternatives?.length !== 1) {
      const message =
        "Alternatives (;) inside an aggregate are not supported. Give them a relation of their own.";
      if (alternatives) this.#names.problems.report("unsupported", message, body.at);
      return this.#broken(at);
    }
    const aggregate: Aggregate = {
      kind: "aggregate",
      operator,
      type: "number",
      target: undefined,
      body: [],
      inputs: [],
      witnesses: [],
      distinct: [],
      result: this.#fresh(at),
      at,
    };
    this.#body.push(aggregate);
    const scope = new Scope(this.#names, this.#clause, aggregate.body, this);
    this.#deferred.push(() => scope.#fill(aggregate, target, alternatives[0]!));
    return aggregate.result;
  }

  #fill(aggregate: Aggregate, target: Term | undefined, conjunction: readonly SignedLiteral[]): void {
    this.#isInTarget = true;
    aggregate.target = target && this.operand(target);
    this.#isInTarget = false;
    // As in Soufflé: the rows of a lone atom all count, while a join counts by its named variables.
    this.#namesWildcards =
      conjunction.filter(({ node, negated }) => node.kind === "atom" && !negated).length === 1;
    for (const literal of conjunction) this.literal(literal);
    this.finish();
    const slots = new Set(this.#slots.values());
    for (const literal of this.#body) {
      if (literal.kind === "range") slots.add(literal.result.slot);
      if (literal.kind !== "atom" || literal.negated || !this.#namesWildcards) continue;
      for (const { slot } of variablesIn(literal.args)) slots.add(slot);
    }
    aggregate.inputs = this.#links;
    aggregate.distinct = [...slots].map((slot) => ({ kind: "variable", slot, at: aggregate.at }));
  }
}

/** Reports a use with the wrong number of arguments. */
export function hasArity(
  { name, args, at }: Name & { args: readonly unknown[] },
  expected: readonly (string | object)[],
  problems: Problems,
  sigil = "",
): boolean {
  if (args.length === expected.length) return true;
  const labels = expected.flatMap((each) => (typeof each === "object" && "name" in each ? [each.name] : []));
  const signature = labels.length > 0 ? ` (${labels.join(", ")})` : "";
  problems.report(
    "arity",
    `${sigil}${name} takes ${plural(expected.length, "argument")}${signature}, not ${args.length}.`,
    at,
  );
  return false;
}
