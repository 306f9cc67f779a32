import type { Atom, Rule, Term } from "../../datalog/ast.js";
import { conjunctionsOf } from "../../datalog/normal-form.js";
import { findAll, findInRule, positiveAtoms, stringValue, variableName, variablesOf } from "./clauses.js";
import type { Finding, RuleGraph } from "./rule-graph.js";
import { ANCESTRY, ONE_ROW_PER_NODE } from "./vocabulary.js";

type Aggregate = Term & { kind: "aggregate" };

const isPerNode = (graph: RuleGraph, { name }: Atom): boolean =>
  ONE_ROW_PER_NODE.includes(name) && graph.isBuiltIn(name);

/** A `_` that may be all that tells two rows apart. None is if the atom names its node. */
function mergingWildcard(
  graph: RuleGraph,
  { operator }: Aggregate,
  atoms: readonly Atom[],
): Term | undefined {
  const nodes = atoms
    .filter((atom) => isPerNode(graph, atom) || ANCESTRY.includes(atom.name))
    .flatMap(({ args }) => variableName(args[0]) ?? []);
  for (const atom of atoms) {
    const wildcard = atom.args.find(({ kind }) => kind === "wildcard");
    if (isPerNode(graph, atom)) {
      if (wildcard === atom.args[0]) return wildcard;
      // Counting the distinct values of some columns is often the point.
    } else if (operator !== "count" && wildcard && !variablesOf(atom).some((name) => nodes.includes(name))) {
      return wildcard;
    }
  }
  return undefined;
}

/** Whether `rule` derives a row from each tool result but drops what tells results apart. */
function forgetsResult(graph: RuleGraph, rule: Rule): boolean {
  const kept = variablesOf(rule.head);
  if (findAll(rule.body, "aggregate").length > 0) return false;
  return graph.clauses(rule).some((clause) => {
    const results = positiveAtoms(clause).filter((atom) => isPerNode(graph, atom));
    return results.length > 0 && !results.some(({ args }) => kept.includes(variableName(args[0]) ?? ""));
  });
}

const READS_PATH = /^(?:Arg|Json|Result)[A-Z]\w*$/;
const PATH_WILDCARD = /\[\*\]|(?:^|\.)\*(?:$|[.[])/;

/** An atom that reads the summed values from each element of a list, where equal ones give one row. */
function mergingPath(graph: RuleGraph, atoms: readonly Atom[], summed: readonly string[]): Atom | undefined {
  const readers = atoms.filter(({ name }) => READS_PATH.test(name) && graph.isBuiltIn(name));
  const sources = new Set<string | undefined>(summed);
  for (const source of sources) {
    for (const atom of readers) {
      const [owner, path, value] = atom.args;
      if (source === undefined || variableName(value) !== source) continue;
      if (PATH_WILDCARD.test(stringValue(path) ?? "")) return atom;
      sources.add(variableName(owner));
    }
  }
  return undefined;
}

export function* lintSums(graph: RuleGraph): Iterable<Finding> {
  for (const rule of graph.analysis.syntax.rules) {
    for (const aggregate of findInRule(rule, "aggregate")) {
      const { operator, target, at } = aggregate;
      if (operator === "min" || operator === "max") continue;
      const atoms = positiveAtoms(conjunctionsOf(aggregate.body)[0] ?? []);
      const summed = target ? variablesOf(target) : [];
      const carriers = atoms.filter(
        (atom) => isPerNode(graph, atom) || variablesOf(atom).some((name) => summed.includes(name)),
      );
      const wildcard = atoms.length > 1 ? mergingWildcard(graph, aggregate, atoms) : undefined;
      if (wildcard && carriers.some(({ args }) => args.includes(wildcard))) {
        yield {
          code: "undercounting_sum",
          message: `In a ${operator} over several atoms, rows that differ only at \`_\` count once, so equal amounts are lost. Give this column a variable.`,
          at: wildcard.at,
        };
      }
      const listed = mergingPath(graph, atoms, summed);
      if (listed) {
        yield {
          code: "undercounting_sum",
          message: `Equal values at a path with \`*\` give one row, so this ${operator} counts two equal amounts once. Read each element by its position, with range.`,
          at: listed.at,
        };
      }
      const merged = carriers.find(({ name }) =>
        graph.rulesFor(name).some((helper) => forgetsResult(graph, helper)),
      );
      if (merged) {
        yield {
          code: "undercounting_sum",
          message: `${merged.name} has no column for the node that a row came from, so two calls with equal amounts give one row and this ${operator} counts one. Add the node's id to it.`,
          at,
        };
      }
    }
  }
}
