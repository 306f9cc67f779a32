import { isKnown, isReady } from "./ground.js";
import { type AtomLiteral, Depends, hasExpression, type Literal, type Relation, slotsOf } from "./ir.js";
import { isPartial } from "./operators.js";

/** How early a literal should run. Tests come before what multiplies rows, and few rows before many. */
export const Cost = {
  comparison: 0,
  lookup: 1,
  /** A handful of rows, as of the query itself or of one log entry. */
  few: 2,
  /** A table of facts by some of its columns. It usually rules rows out, so it comes before computing. */
  smallIndexed: 3,
  computation: 4,
  generator: 5,
  derivedTest: 6,
  /** Rows derived from the query alone, by some of their columns. */
  queryIndexed: 7,
  smallScan: 9,
  logIndexed: 15,
  /** Rows that some rule or view has already picked out of the log. */
  logSelected: 20,
  aggregate: 25,
  derivedIndexed: 30,
  logScan: 40,
  derivedScan: 45,
  /** A row for nearly every entry. */
  wholeLog: 50,
  quadratic: 100,
  /** Added to the cost of what reads a text, once one has turned out to be unreadable. */
  deferred: 500,
  /** What can fail or is slow waits for every condition that might spare it. */
  fallible: 1000,
  /** The guard of a division may itself be fallible, as a conversion is. */
  division: 1001,
} as const;

function relationCost(relation: Relation, bound: readonly boolean[], isTest: boolean): number {
  if (relation.view) return relation.view.cost(bound);
  const isIndexed = bound.includes(true);
  if (relation.depends <= Depends.context && relation.inputs.size === 0) {
    return isTest ? Cost.lookup : isIndexed ? Cost.smallIndexed : Cost.smallScan;
  }
  if (isTest) return Cost.derivedTest;
  if (!(relation.depends & Depends.log)) return isIndexed ? Cost.queryIndexed : Cost.smallScan;
  if (relation.keyColumn === undefined) return isIndexed ? Cost.derivedIndexed : Cost.derivedScan;
  return bound[relation.keyColumn] ? Cost.derivedTest : isIndexed ? Cost.logIndexed : Cost.logSelected;
}

function costOf(literal: Literal, bound: ReadonlySet<number>): number {
  if (literal.kind === "atom") {
    const known = literal.args.map((arg) => arg !== undefined && isKnown(arg, bound));
    return relationCost(
      literal.relation,
      known,
      literal.args.every((arg, column) => !arg || known[column]),
    );
  }
  if (literal.kind === "field") return Cost.comparison;
  const canFail = hasExpression(literal, (each) =>
    each.kind === "call" ? each.isCustom : each.kind === "operation" && isPartial(each.operator, each.type),
  );
  if (canFail) {
    const divides = hasExpression(
      literal,
      (each) => each.kind === "operation" && ["/", "%"].includes(each.operator),
    );
    return divides ? Cost.division : Cost.fallible;
  }
  if (literal.kind !== "test") return Cost.aggregate;
  const computes = hasExpression(literal, ({ kind }) => kind === "call" || kind === "operation");
  return computes || literal.operator === "match" || literal.operator === "contains"
    ? Cost.computation
    : Cost.comparison;
}

/** Orders a body greedily, cheapest ready literal first, and as written among equals. */
export function orderBody(
  body: readonly Literal[],
  given: ReadonlySet<number>,
  first?: AtomLiteral,
  isDeferred?: (literal: Literal) => boolean,
): Literal[] {
  const bound = new Set(given);
  const waiting = [...body];
  const ordered: Literal[] = [];
  while (waiting.length > 0) {
    let best = 0;
    let lowest = Number.POSITIVE_INFINITY;
    waiting.forEach((literal, index) => {
      if (!isReady(literal, bound)) return;
      const cost =
        literal === first ? -1 : costOf(literal, bound) + (isDeferred?.(literal) ? Cost.deferred : 0);
      if (cost < lowest) [best, lowest] = [index, cost];
    });
    const chosen = waiting.splice(best, 1)[0]!;
    ordered.push(chosen);
    for (const slot of slotsOf(chosen)) bound.add(slot);
  }
  return ordered;
}
