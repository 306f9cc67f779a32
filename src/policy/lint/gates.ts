import type { Rule } from "../../datalog/ast.js";
import { DEPENDS_GATE, REACHABLE_GATE } from "../prelude.js";
import { describeTools, intersect, isEmpty, NO_TOOLS, subtract, type ToolSet, union } from "../tool-sets.js";
import { type Clause, findAll, positiveAtoms, stringValue } from "./clauses.js";
import type { DecidingRule, Finding, RuleGraph } from "./rule-graph.js";
import { ANCESTRY } from "./vocabulary.js";

/** Each gate, the relations that it empties, and the gates whose rules open it. */
const GATES = [
  { gate: DEPENDS_GATE, gated: ANCESTRY, openedBy: [DEPENDS_GATE, REACHABLE_GATE] },
  { gate: REACHABLE_GATE, gated: ["ReachableFrom"], openedBy: [REACHABLE_GATE] },
];

/** The tool that one alternative of a rule names outright. */
function toolsNamed(clause: Clause): ToolSet {
  for (const atom of positiveAtoms(clause)) {
    const pattern =
      atom.name === "Actions" ? findAll(atom, "branch").find(({ name }) => name === "CallTool") : undefined;
    const tool = stringValue(["Call", "IsTool"].includes(atom.name) ? atom.args[1] : pattern?.args[0]);
    if (tool !== undefined) return new Set([tool]);
  }
  return "any";
}

/** The tools for whose calls `deciding` reads one of `gated`, itself or through helpers. */
function toolsThatNeed(graph: RuleGraph, deciding: DecidingRule, gated: readonly string[]): ToolSet {
  const needs = new Map<string, ToolSet>(
    gated.filter((name) => graph.isBuiltIn(name)).map((name) => [name, "any"]),
  );
  const neededBy = (rule: Rule): ToolSet => {
    const needed = union(
      graph.clauses(rule).map((clause) => {
        const atoms = [rule.head, ...clause.map(({ node }) => node)].flatMap((node) => findAll(node, "atom"));
        const read = atoms
          .filter((atom) => atom !== rule.head)
          .map(({ name }) => needs.get(name) ?? NO_TOOLS);
        return intersect(union(read), toolsNamed(clause));
      }),
    );
    return isEmpty(needed) ? needed : intersect(needed, graph.analysis.toolsOf(rule));
  };
  for (let changed = true; changed; ) {
    changed = false;
    for (const rule of [...deciding.rules.keys()].reverse()) {
      const before = needs.get(rule.head.name) ?? NO_TOOLS;
      const added = subtract(neededBy(rule), before);
      if (isEmpty(added)) continue;
      needs.set(rule.head.name, union([before, added]));
      changed = true;
    }
  }
  return neededBy(deciding.rule);
}

function concernsRequests(graph: RuleGraph, reached: Pick<DecidingRule, "rules" | "relations">): boolean {
  return (
    graph.reads(reached, ["Request", "QueriesHost"]) ||
    [...reached.rules.keys()].some(({ body }) =>
      findAll(body, "branch").some(({ name }) => name === "HTTPRequest"),
    )
  );
}

export function* lintGates(graph: RuleGraph): Iterable<Finding> {
  for (const { gate, gated, openedBy } of GATES) {
    if (graph.rulesFor(gate).length === 0) continue;
    const openers = openedBy.flatMap((name) => graph.rulesFor(name));
    const opened = union(openers.map((rule) => graph.analysis.toolsOf(rule)));
    const opensForRequests =
      opened === "any" || openers.some((rule) => concernsRequests(graph, graph.reach(rule, "opens")));
    for (const deciding of graph.deciding) {
      if (!graph.reads(deciding, gated)) continue;
      const needed = toolsThatNeed(graph, deciding, gated);
      const omitted = subtract(needed === "any" ? graph.allowedTools : needed, opened);
      const omitsRequests = !opensForRequests && isEmpty(deciding.tools) && concernsRequests(graph, deciding);
      if (isEmpty(omitted) && !omitsRequests) continue;
      const what = omitsRequests ? "HTTP requests" : describeTools(omitted);
      yield {
        code: "gate_omits_tool",
        message: `This rule needs ancestry, but ${gate} does not hold for ${what}, so it sees none there. Extend the gate, or delete the gate's rules: Forebear needs none.`,
        at: deciding.rule.at,
      };
    }
  }
}
