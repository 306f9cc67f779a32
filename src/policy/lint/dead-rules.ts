import type { Rule } from "../../datalog/ast.js";
import { describeTools, isEmpty, subtract } from "../tool-sets.js";
import { findAll, findInRule, positiveAtoms, stringValue } from "./clauses.js";
import type { Finding, RuleGraph } from "./rule-graph.js";

export function* lintAskRules(graph: RuleGraph): Iterable<Finding> {
  const allowsNothing = !graph.deciding.some(({ kind }) => kind === "allow");
  for (const { rule, kind, tools } of graph.deciding) {
    if (kind !== "ask") continue;
    const unallowed = tools === "any" ? undefined : subtract(tools, graph.allowedTools);
    const named = unallowed !== undefined && !isEmpty(unallowed);
    if (!named && !allowsNothing) continue;
    yield {
      code: "ask_without_allow",
      message: `This rule asks for approval, but no rule allows ${named ? describeTools(unallowed) : "the call"}, so it is denied and nobody is asked. Add an IsAuthorized rule.`,
      at: rule.at,
    };
  }
}

/**
 * The declared relations that have no rule, or only rules that need a row of one another. One that is empty only
 * because it reads such a relation is left out, so that each cause is reported once.
 */
function underivedRelations(graph: RuleGraph): Set<string> {
  const names = graph.analysis.syntax.relations.map(({ name }) => name);
  const circular = new Set(names.filter((name) => graph.rulesFor(name).length > 0));
  const canStart = (rule: Rule): boolean =>
    graph.clauses(rule).some((clause) => !positiveAtoms(clause).some(({ name }) => circular.has(name)));
  for (let before = -1; before !== circular.size; ) {
    before = circular.size;
    for (const name of circular) if (graph.rulesFor(name).some(canStart)) circular.delete(name);
  }
  const isRecursive = (name: string): boolean =>
    graph.rulesFor(name).some((rule) => graph.reach(rule, "opens").relations.has(name));
  return new Set(
    names.filter((name) => graph.rulesFor(name).length === 0 || (circular.has(name) && isRecursive(name))),
  );
}

export function* lintUnderived(graph: RuleGraph): Iterable<Finding> {
  const { syntax } = graph.analysis;
  const used = syntax.rules.flatMap((rule) => graph.uses(rule).map(({ atom }) => atom));
  const usedNames = new Set(used.map(({ name }) => name));
  const underived = underivedRelations(graph);
  for (const { name, at } of syntax.relations) {
    if (!underived.has(name) || !usedNames.has(name)) continue;
    const remedy = syntax.inputs.some((input) => input.name === name)
      ? "`.input` loads nothing here: state facts, or derive it from PolicyMetadata."
      : "Add a fact or a rule for it.";
    yield {
      code: "underived_relation",
      message: `Nothing derives ${name}, so a rule that needs it never fires and its negation always holds. ${remedy}`,
      at,
    };
  }

  const fields = graph.rulesFor("ToolResultFieldName").map(({ head }) => stringValue(head.args[0]));
  for (const { name, args, at } of used) {
    if (name !== "ToolResultField" || fields.includes(undefined)) continue;
    const field = stringValue(args[1]);
    if (field === undefined ? fields.length > 0 : fields.includes(field)) continue;
    yield {
      code: "underived_relation",
      message: `ToolResultField has rows only for stated fields. Add the fact ToolResultFieldName(${JSON.stringify(field ?? "...")}).`,
      at,
    };
  }
}

/** The functors whose second parameter is a path. */
const PATH_FUNCTORS = /^json_(?:get_(?:str|int)_path|array_\w+|object_\w+)$/;

export function* lintIneffective(graph: RuleGraph): Iterable<Finding> {
  for (const rule of graph.analysis.syntax.rules) {
    const { head, body, at } = rule;
    // `DenyUnauthorized(idx) :- Actions(idx, _)` only restates the default.
    const singlesOut = findAll(body, "string").length > 0;
    if (head.name === "DenyUnauthorized" && singlesOut) {
      yield {
        code: "no_effect",
        message: "DenyUnauthorized denies nothing. Derive Unauthorized instead.",
        at,
      };
    }
    for (const functor of findInRule(rule, "functor")) {
      if (!PATH_FUNCTORS.test(functor.name) || !stringValue(functor.args[1])?.includes("[*]")) continue;
      yield {
        code: "no_effect",
        message: `@${functor.name} has no wildcards, so this path finds nothing. ArgString, JsonString and their kin take [*].`,
        at: functor.at,
      };
    }
  }
}
