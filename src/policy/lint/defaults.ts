import type { Rule, Term } from "../../datalog/ast.js";
import { intersect, isEmpty, subtract, union } from "../tool-sets.js";
import { findInRule, variablesOf } from "./clauses.js";
import { fieldOf, MissingField, type Outcome, typedFieldOf } from "./missing-field.js";
import type { DecidingRule, Effect, Finding, RuleGraph } from "./rule-graph.js";
import { ACTIONS } from "./vocabulary.js";

const callsIn = (rule: Rule): (Term & { kind: "functor" })[] => findInRule(rule, "functor");

/** The calls that read the checked action, whose shape the model chooses. */
function callsOnActions(graph: RuleGraph, rule: Rule): Term[] {
  const chosen = graph.uses(rule).flatMap(({ atom }) => (ACTIONS.test(atom.name) ? variablesOf(atom) : []));
  return callsIn(rule).filter((call) => variablesOf(call).some((name) => chosen.includes(name)));
}

/** The outcome by which the default lets more through, unless the clause deals with the default on purpose. */
function opening(outcomes: Outcome[], effect: Effect, onActions: ReadonlySet<Term>): Outcome | undefined {
  if (effect === "either" || outcomes.some(({ test }) => test === "guard")) return undefined;
  if (effect === "opens")
    return outcomes.every(({ holds }) => holds) ? outcomes.find(({ origin }) => origin) : undefined;
  // An earlier result that lacks a field simply does not have the value that is looked up.
  return outcomes.find(
    ({ holds, origin, test }) => !holds && origin && (test !== "lookup" || onActions.has(origin)),
  );
}

/** Whether the default makes this deny or ask rule fire. */
function catches(graph: RuleGraph, missing: MissingField, deciding: DecidingRule): boolean {
  if (deciding.kind === "allow" || !missing.canHold(deciding.rule)) return false;
  return [...deciding.rules].some(
    ([rule, effect]) =>
      effect === "closes" &&
      graph.clauses(rule).some((clause) => {
        const outcomes = missing.outcomes(clause);
        return outcomes.length > 0 && outcomes.every(({ holds }) => holds);
      }),
  );
}

function describe({ origin, value }: Outcome, effect: Effect): string {
  const result =
    effect === "opens" ? "which satisfies this test and lets the call through" : "which evades this test";
  if (origin?.name === "hours_between")
    return `@hours_between gives -1 for a time that it cannot read, ${result}. Test for -1 as well.`;
  const [type, relation] = value === "" ? ["string", "ArgString"] : ["number", "ArgNumber"];
  const remedy =
    effect === "opens"
      ? `Use ${relation}, which has no row then, or require ${value === "" ? '!= ""' : ">= 0"}.`
      : `Also refuse the call when it gives ${JSON.stringify(value)}, or require ${relation} in the allow rule.`;
  return `@${origin?.name} gives ${JSON.stringify(value)} when the field is missing or not a ${type}, ${result}. ${remedy}`;
}

/** Supposes each field to be missing in turn, and reports where the call then passes because of the default. */
export function* lintDefaults(graph: RuleGraph): Iterable<Finding> {
  const { rules } = graph.analysis.syntax;
  const onActions = new Set(rules.flatMap((rule) => callsOnActions(graph, rule)));
  const fields = new Set(rules.flatMap(callsIn).map(fieldOf));
  const readers = new Map<string, Set<DecidingRule>>();
  for (const deciding of graph.deciding) {
    for (const rule of deciding.rules.keys()) {
      for (const field of [
        ...callsIn(rule).map(fieldOf),
        ...graph.uses(rule).map(({ atom }) => typedFieldOf(graph, atom)),
      ]) {
        if (field !== undefined && fields.has(field))
          readers.set(field, (readers.get(field) ?? new Set()).add(deciding));
      }
    }
  }
  const allowRules = graph.deciding.filter(({ kind }) => kind === "allow");

  for (const [field, decidingRules] of readers) {
    const missing = new MissingField(graph, field);
    const catchers = [...decidingRules].filter((deciding) => catches(graph, missing, deciding));
    const caught = union(catchers.map(({ tools }) => tools));
    const stillAllowed = allowRules.filter(
      (allow) => !decidingRules.has(allow) || missing.canHold(allow.rule),
    );
    const open = allowRules.length === 0 ? "any" : union(stillAllowed.map(({ tools }) => tools));
    for (const deciding of decidingRules) {
      if (deciding.kind === "allow" && !stillAllowed.includes(deciding)) continue;
      // A rule for HTTP requests has no tools.
      const isClosed = isEmpty(deciding.tools)
        ? catchers.some(({ tools }) => tools === "any" || isEmpty(tools))
        : isEmpty(subtract(intersect(deciding.tools, open), caught));
      if (isClosed) continue;
      for (const [rule, effect] of deciding.rules) {
        for (const clause of graph.clauses(rule)) {
          const outcome = opening(missing.outcomes(clause), effect, onActions);
          if (!outcome?.origin) continue;
          const isHere = outcome.origin.at >= rule.at && outcome.origin.at < rule.end;
          yield {
            code: "default_opens_rule",
            message: describe(outcome, effect),
            at: isHere ? outcome.origin.at : rule.at,
          };
        }
      }
    }
  }
}
