import { extractKeyedParts, findKeyColumn } from "./incremental.js";
import { definitionOf, inlineAtoms } from "./inline.js";
import { Depends } from "./ir.js";
import type { Program } from "./program.js";

/** Rewrites a checked program in place, without changing what it derives. */
export function optimize(program: Program): void {
  for (const component of program.components) {
    const clauses = component.flatMap((relation) => relation.clauses);
    for (const clause of clauses) {
      program.checkClock(clause.rule?.at);
      clause.body = inlineAtoms(clause.body, clause);
    }
    findKeyColumn(component);
    const { depends } = component[0]!;
    if (!(depends & Depends.query) || !(depends & Depends.log)) continue;
    // An inline body is examined where it lands, together with the conditions there.
    for (const clause of component.flatMap((relation) => (definitionOf(relation) ? [] : relation.clauses))) {
      program.checkClock(clause.rule?.at);
      extractKeyedParts(clause, program);
    }
  }
}
