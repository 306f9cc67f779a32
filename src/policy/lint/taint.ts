import type { Atom, Rule } from "../../datalog/ast.js";
import { isEmpty, subtract, union } from "../tool-sets.js";
import {
  type Clause,
  connectedVariables,
  findAll,
  positiveAtoms,
  stringValue,
  variableName,
  variablesOf,
} from "./clauses.js";
import type { DecidingRule, Finding, RuleGraph } from "./rule-graph.js";
import { ACTIONS, ANCESTRY, NODE_CONTENTS, UNATTRIBUTED } from "./vocabulary.js";

/**
 * Whether the rule objects to the mere presence of a tool's answer. It does not if it reads the answer, ties the
 * earlier call's arguments to anything else, or limits the checked tool's own calls: those want evidence of success.
 */
function isTaintSource(atom: Atom, clause: Clause, rule: Rule, { tools }: DecidingRule): boolean {
  const [id, tool, args] = atom.args;
  const name = stringValue(tool);
  if (name !== undefined && tools !== "any" && tools.size === 1 && tools.has(name)) return false;
  const others = clause.map(({ node }) => node).filter((node) => node !== atom);
  const atoms = others.filter((node) => node.kind === "atom");
  const node = variableName(id);
  if (
    node !== undefined &&
    atoms.some((other) => NODE_CONTENTS.test(other.name) && variableName(other.args[0]) === node)
  ) {
    return false;
  }
  const tied = connectedVariables(args ? variablesOf(args) : [], others);
  const outside = [rule.head, ...atoms.filter((other) => ACTIONS.test(other.name))].flatMap(variablesOf);
  return !outside.some((variable) => tied.has(variable));
}

function taintSources(graph: RuleGraph, deciding: DecidingRule): Atom[] {
  if (!graph.reads(deciding, ANCESTRY)) return [];
  return [...deciding.rules].flatMap(([rule, effect]) =>
    graph.clauses(rule).flatMap((clause) => {
      if (effect !== "closes") return [];
      return positiveAtoms(clause).filter(
        (atom) =>
          (atom.name === "ToolResult" || atom.name === "ToolOutput") &&
          graph.isBuiltIn(atom.name) &&
          isTaintSource(atom, clause, rule, deciding),
      );
    }),
  );
}

export function* lintTaint(graph: RuleGraph): Iterable<Finding> {
  const wary = graph.deciding.filter((deciding) =>
    UNATTRIBUTED.some((name) => (deciding.relations.get(name) ?? "opens") !== "opens"),
  );
  const guardedTools = union(wary.filter(({ kind }) => kind !== "allow").map(({ tools }) => tools));

  for (const deciding of graph.deciding) {
    const sources = taintSources(graph, deciding);
    const answers = sources
      .filter(({ name }) => name === "ToolOutput")
      .map(({ args }) => stringValue(args[1]));
    for (const { name, args, at } of sources) {
      if (name !== "ToolResult" || answers.includes(undefined) || answers.includes(stringValue(args[1])))
        continue;
      yield {
        code: "taint_ignores_errors",
        message:
          "ToolResult holds only for calls that succeeded, but an error's text reaches the model too. To track what was read, use ToolOutput(id, tool).",
        at,
      };
    }

    const tools =
      deciding.tools === "any" && !isEmpty(graph.allowedTools) ? graph.allowedTools : deciding.tools;
    if (wary.includes(deciding) || (wary.length > 0 && isEmpty(subtract(tools, guardedTools)))) continue;
    if (sources.length > 0) {
      yield {
        code: "taint_ignores_unattributed",
        message:
          "This rule tracks tool answers, but one that lost its provenance, such as edited or imported history, is unattributed input and passes. Refuse the same calls when DependsOnUnattributedInput() holds.",
        at: deciding.rule.at,
      };
    }
    for (const [rule, effect] of deciding.rules) {
      const trustsRole = effect === "opens" && graph.reads(deciding, ["SentMessage"]);
      const role = trustsRole ? positiveRoleTest(graph, rule) : undefined;
      if (role === undefined) continue;
      yield {
        code: "taint_ignores_unattributed",
        message: "Unattributed input has the user's role too, so this rule trusts it. Use UserInput(id).",
        at: role,
      };
    }
  }
}

/** Where `rule` requires a message to have the user's role. */
function positiveRoleTest(graph: RuleGraph, rule: Rule): number | undefined {
  if (graph.uses(rule).some(({ atom }) => atom.name === "UserInput")) return undefined;
  return graph
    .clauses(rule)
    .flat()
    .filter(({ node, negated }) => !negated && (node.kind === "atom" || node.operator === "="))
    .flatMap(({ node }) => findAll(node, "branch"))
    .find(({ name }) => name === "UserRole")?.at;
}
