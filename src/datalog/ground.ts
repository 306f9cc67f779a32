import {
  type Aggregate,
  type Clause,
  type Expression,
  expressionsOf,
  type Literal,
  type Relation,
  slotsOf,
  variablesIn,
} from "./ir.js";
import type { Problems } from "./source.js";

export function isKnown(expression: Expression, bound: ReadonlySet<number>): boolean {
  if (expression.kind === "variable") return bound.has(expression.slot);
  return expression.kind === "constant" || expression.args.every((arg) => isKnown(arg, bound));
}

const isPattern = ({ kind }: Expression): boolean => kind === "variable" || kind === "compound";

/** Whether a literal can run once `bound` have values. After it has run, all its variables have one. */
export function isReady(literal: Literal, bound: ReadonlySet<number>): boolean {
  switch (literal.kind) {
    case "atom":
      return literal.args.every((arg, column) =>
        literal.relation.inputs.has(column)
          ? arg && isKnown(arg, bound)
          : !literal.negated || !arg || isKnown(arg, bound),
      );
    case "test": {
      const [left, right] = [isKnown(literal.left, bound), isKnown(literal.right, bound)];
      if (literal.operator !== "=") return left && right;
      return left ? right || isPattern(literal.right) : right && isPattern(literal.left);
    }
    case "field":
      return isKnown(literal.record, bound);
    case "range":
      return literal.args.every((arg) => isKnown(arg, bound));
    case "aggregate":
      return literal.inputs.every(({ outer }) => isKnown(outer, bound));
  }
}

/** Adds to `bound` what the literals bind, in any order that works. Returns those that never get ready. */
function bindAll(literals: readonly Literal[], bound: Set<number>): readonly Literal[] {
  for (let waiting = literals; ; ) {
    const stuck = waiting.filter((literal) => {
      if (!isReady(literal, bound)) return true;
      for (const slot of slotsOf(literal)) bound.add(slot);
      return false;
    });
    if (stuck.length === 0 || stuck.length === waiting.length) return stuck;
    waiting = stuck;
  }
}

/** Checks that every variable of a clause gets a value, and finds the witnesses of its aggregates. */
export function checkGrounded(clause: Clause, relation: Relation, problems: Problems): void {
  const bound = new Set(
    variablesIn(clause.head.filter((_, column) => relation.inputs.has(column))).map(({ slot }) => slot),
  );
  checkScope(clause.body, clause.head, bound, clause.names, problems);
}

function checkScope(
  body: readonly Literal[],
  results: readonly Expression[],
  bound: Set<number>,
  names: Clause["names"],
  problems: Problems,
): void {
  let stuck = bindAll(body, bound);
  while (stuck.length > 0 && findWitnesses(stuck, bound)) stuck = bindAll(stuck, bound);
  for (const literal of body) {
    if (literal.kind !== "aggregate") continue;
    const inputs = new Set(literal.inputs.map(({ inner }) => inner.slot));
    checkScope(
      literal.body,
      [...literal.distinct, ...(literal.target ? [literal.target] : [])],
      inputs,
      names,
      problems,
    );
  }

  if (stuck.length === 0 && results.every((result) => isKnown(result, bound))) return;
  const errors = problems.count;
  const blamed = new Set<number>();
  // A variable that is unbound only because an input of its atom is unbound would be noise.
  const suspects = stuck.flatMap((literal): Expression[] => {
    if (literal.kind !== "atom" || literal.negated) return expressionsOf(literal);
    return literal.args.filter((arg, column) => arg && literal.relation.inputs.has(column)) as Expression[];
  });
  for (const { slot, at } of variablesIn(stuck.length > 0 ? suspects : results)) {
    const name = names[slot];
    if (name === undefined || bound.has(slot) || blamed.has(slot)) continue;
    blamed.add(slot);
    const message =
      name === "_"
        ? "Nothing gives this _ a value. It can stand only in a pattern that is matched, or as a whole argument of a body atom."
        : `Nothing gives ${name} a value. It must appear in a positive atom, or be set with =.`;
    problems.report("ungrounded", message, at);
  }
  for (const literal of stuck) {
    if (problems.count > errors) return;
    const needs =
      literal.kind === "atom"
        ? [...literal.relation.inputs.keys()].map((column) => literal.relation.columns[column]!.name)
        : [];
    const message =
      literal.kind === "atom" && needs.length > 0
        ? `${literal.relation.name} needs a value for ${needs.join(" and ")}.`
        : "Nothing gives this a value.";
    problems.report("ungrounded", message, literal.at);
  }
}

/** Lets one stuck `min` or `max` bind the shared variables that nothing else does. */
function findWitnesses(stuck: readonly Literal[], bound: ReadonlySet<number>): boolean {
  const candidates = stuck.filter(
    (literal): literal is Aggregate =>
      literal.kind === "aggregate" && ["min", "max"].includes(literal.operator),
  );
  const boundAfter = candidates.map(({ result }) => {
    const slots = new Set([...bound, result.slot]);
    bindAll(stuck, slots);
    return slots;
  });
  const waitsForAnother = ({ inputs }: Aggregate, own: number): boolean =>
    boundAfter.some(
      (slots, index) =>
        index !== own && inputs.some(({ outer }) => !isKnown(outer, bound) && isKnown(outer, slots)),
    );
  const chosen = candidates.find((each, index) => !waitsForAnother(each, index)) ?? candidates[0];
  if (!chosen) return false;
  chosen.witnesses = chosen.inputs.filter(({ outer }) => !isKnown(outer, bound));
  chosen.inputs = chosen.inputs.filter(({ outer }) => isKnown(outer, bound));
  return true;
}
