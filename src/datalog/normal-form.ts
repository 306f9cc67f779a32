import type { Atom, Constraint, Formula } from "./ast.js";

export interface SignedLiteral {
  node: Atom | Constraint;
  negated: boolean;
}

/** How many conjunctions `conjunctionsOf` would give, and how many literals they would hold in all. */
export function expandedSize(formula: Formula, negated = false): { conjunctions: number; literals: number } {
  if (formula.kind === "not") return expandedSize(formula.part, !negated);
  if (!("parts" in formula)) return { conjunctions: 1, literals: 1 };
  const isProduct = (formula.kind === "and") !== negated;
  let conjunctions = isProduct ? 1 : 0;
  let literals = 0;
  for (const part of formula.parts) {
    const size = expandedSize(part, negated);
    // A `false` counts as one conjunction, because what precedes it is expanded all the same.
    const factor = Math.max(1, size.conjunctions);
    literals = isProduct ? literals * factor + size.literals * conjunctions : literals + size.literals;
    conjunctions = isProduct ? conjunctions * factor : conjunctions + factor;
  }
  return { conjunctions, literals };
}

/** The disjunctive normal form: the formula holds if all the literals of one conjunction do. */
export function conjunctionsOf(formula: Formula, negated = false): SignedLiteral[][] {
  if (formula.kind === "not") return conjunctionsOf(formula.part, !negated);
  if (!("parts" in formula)) return [[{ node: formula, negated }]];
  if ((formula.kind === "or") !== negated)
    return formula.parts.flatMap((part) => conjunctionsOf(part, negated));
  let product: SignedLiteral[][] = [[]];
  for (const part of formula.parts) {
    const alternatives = conjunctionsOf(part, negated);
    if (alternatives.length === 1) for (const conjunction of product) conjunction.push(...alternatives[0]!);
    else product = product.flatMap((prefix) => alternatives.map((suffix) => [...prefix, ...suffix]));
  }
  return product;
}
