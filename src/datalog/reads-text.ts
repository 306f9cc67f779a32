/** Finds the rules that take texts apart. Only they can meet an unreadable one, or cost in proportion to its size. */

import { Depends, dependenciesOf, hasExpression, type Literal, type Relation } from "./ir.js";

/** `roots` and every relation that their rules read, at any depth. */
function reachableFrom(roots: readonly Relation[]): Set<Relation> {
  const found = new Set(roots);
  for (const relation of found) for (const read of dependenciesOf(relation)) found.add(read);
  return found;
}

function readsTextItself(literal: Literal): boolean {
  if (literal.kind === "atom") return literal.relation.view?.depends === 0;
  if (literal.kind === "aggregate") return literal.body.some(readsTextItself);
  if (literal.kind === "test" && (literal.operator === "match" || literal.operator === "contains"))
    return true;
  return hasExpression(literal, ({ kind }) => kind === "call");
}

const answers = new WeakMap<Relation, boolean>();

function relationReadsText(relation: Relation): boolean {
  if (!answers.has(relation)) {
    const clauses = [...reachableFrom([relation])].flatMap((each) => each.clauses);
    answers.set(
      relation,
      clauses.some(({ body }) => body.some(readsTextItself)),
    );
  }
  return answers.get(relation)!;
}

export function readsText(literal: Literal): boolean {
  if (literal.kind === "aggregate") return literal.body.some(readsText);
  return readsTextItself(literal) || (literal.kind === "atom" && relationReadsText(literal.relation));
}

/** The kept relations that take each entry's text apart, in the same way for every context. */
export function textIndexes(roots: readonly Relation[]): Relation[] {
  return [...reachableFrom(roots)].filter(
    ({ keyColumn, depends, clauses }) =>
      keyColumn !== undefined &&
      depends === Depends.log &&
      clauses.some(({ body }) => body.some(readsTextItself)),
  );
}
