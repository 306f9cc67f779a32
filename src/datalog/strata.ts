import {
  type AtomLiteral,
  Depends,
  dependenciesOf,
  eachLiteral,
  hasExpression,
  type Literal,
  type Relation,
} from "./ir.js";
import type { Problems } from "./source.js";

/** Tarjan's strongly connected components, each after those that it reads. */
function componentsOf(relations: readonly Relation[]): Relation[][] {
  const components: Relation[][] = [];
  const stack: Relation[] = [];
  const positions = new Map<Relation, number>();
  function visit(relation: Relation): number {
    const seen = positions.get(relation);
    if (seen !== undefined) return seen;
    const position = stack.push(relation) - 1;
    positions.set(relation, position);
    let lowest = position;
    for (const dependency of dependenciesOf(relation)) lowest = Math.min(lowest, visit(dependency));
    if (lowest < position) return lowest;
    const component = stack.splice(position);
    for (const member of component) positions.set(member, Number.POSITIVE_INFINITY);
    components.push(component);
    return Number.POSITIVE_INFINITY;
  }
  for (const relation of relations) visit(relation);
  return components;
}

/**
 * Sets each relation's `stratum` and `depends`, and reports recursion through a negation or an aggregate.
 * Returns groups of relations, each after those that it reads.
 */
export function stratify(relations: readonly Relation[], problems: Problems): Relation[][] {
  const components = componentsOf(relations);
  for (const component of components) {
    const members = new Set(component);
    const recursive: AtomLiteral[] = [];
    const forbidden: AtomLiteral[] = [];
    let depends = component[0]!.view?.depends ?? 0;
    const examine = (literal: Literal, isAggregated: boolean): void => {
      if (literal.kind === "atom") {
        depends |= literal.relation.depends;
        if (!members.has(literal.relation)) return;
        recursive.push(literal);
        if (literal.negated || isAggregated) forbidden.push(literal);
      } else if (hasExpression(literal, (each) => each.kind === "call" && each.isCustom))
        depends |= Depends.query;
    };
    for (const { clauses } of component) for (const { body } of clauses) eachLiteral(body, examine);
    for (const relation of component) {
      relation.depends = depends;
      relation.stratum = recursive.length > 0 ? component : undefined;
    }
    if (forbidden.length > 0) reportCycle(component, forbidden, recursive, problems);
  }
  return components;
}

function reportCycle(
  component: readonly Relation[],
  forbidden: readonly AtomLiteral[],
  recursive: readonly AtomLiteral[],
  problems: Problems,
): void {
  const names = component.slice(0, 12).map(({ name }) => name);
  const authored = forbidden.filter(({ at }) => at >= 0);
  // If only a built-in rule negates, the blame goes to where the author's rules enter the cycle.
  const entry = recursive.find(({ at }) => at >= 0)?.at ?? 0;
  for (const { relation, negated, at } of authored.length > 0 ? authored : forbidden) {
    const problem = `${relation.name} cannot be ${negated ? "negated" : "aggregated"} in a rule that it depends on`;
    problems.report(
      "unstratifiable",
      `${problem} (the cycle runs through ${names.join(", ")}).`,
      at >= 0 ? at : entry,
    );
  }
}
