import { Depends, eachLiteral, hasExpression, type Relation } from "./ir.js";
import type { Problems } from "./source.js";

function dependenciesOf(relation: Relation): Relation[] {
  const found = new Set<Relation>();
  for (const { body } of relation.clauses) {
    eachLiteral(body, (literal) => literal.kind === "atom" && found.add(literal.relation));
  }
  return [...found];
}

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
    let depends = 0;
    let isRecursive = false;
    for (const relation of component) {
      depends |= relation.view?.depends ?? 0;
      for (const { body } of relation.clauses) {
        eachLiteral(body, (literal, isAggregated) => {
          if (literal.kind !== "atom") {
            if (hasExpression(literal, (each) => each.kind === "call" && each.isCustom))
              depends |= Depends.query;
            return;
          }
          depends |= literal.relation.depends;
          if (!members.has(literal.relation)) return;
          isRecursive = true;
          if (!literal.negated && !isAggregated) return;
          const how = literal.negated ? "negated" : "aggregated";
          const cycle = component
            .map(({ name }) => name)
            .slice(0, 12)
            .join(", ");
          const message = `${literal.relation.name} cannot be ${how} in a rule that it depends on (the cycle runs through ${cycle}).`;
          problems.report("unstratifiable", message, literal.at >= 0 ? literal.at : firstAuthored(component));
        });
      }
    }
    for (const relation of component) {
      relation.depends = depends;
      relation.stratum = isRecursive ? component : undefined;
    }
  }
  return components;
}

/** Where the author's rules enter a cycle whose negation is in a built-in rule. */
function firstAuthored(component: readonly Relation[]): number {
  const places: number[] = [];
  for (const { body } of component.flatMap(({ clauses }) => clauses)) {
    eachLiteral(body, (literal) => {
      if (literal.kind === "atom" && literal.at >= 0 && component.includes(literal.relation))
        places.push(literal.at);
    });
  }
  return places[0] ?? 0;
}
