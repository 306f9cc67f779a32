/** Turns the rows that a policy derives into one ruling per action. */

import type { Rule } from "../datalog/ast.js";
import { Evaluator, everyColumn, type Procedure } from "../datalog/evaluator.js";
import { located } from "../datalog/expressions.js";
import { type Clause, Depends, type Literal } from "../datalog/ir.js";
import { planClause } from "../datalog/plan.js";
import type { Program } from "../datalog/program.js";
import { remember, type Store } from "../datalog/run.js";
import { Table } from "../datalog/table.js";
import { Failure, type Tuple } from "../datalog/values.js";
import type { Check } from "./check.js";
import { type Dispatch, reaches } from "./dispatch.js";
import { Explainer } from "./explain.js";
import { type AuthoredRule, DEFAULT_DENIAL } from "./rules.js";
import type { Action, Reason, RuleLocation, Ruling } from "./types.js";

export const DECISION_RELATIONS = [
  "IsAuthorized",
  "Unauthorized",
  "DenialReason",
  "ApplyTransform",
  "AllowPassthrough",
] as const;
type DecisionRelation = (typeof DECISION_RELATIONS)[number];

/** Reasons of one ruling that get their causes looked up. */
const MAX_EXPLAINED = 20;
const MAX_SUGGESTIONS = 100;
const NO_VALUES: Tuple = [];
const stop = (): boolean => true;

export class Decider {
  readonly #program: Program;
  readonly #dispatch: Dispatch;
  readonly #evaluator = new Evaluator();
  readonly #authored: ReadonlyMap<Rule | undefined, AuthoredRule>;
  readonly #procedures: Record<DecisionRelation, Procedure>;
  readonly #fixedConditions: Store = new Map();
  #explainer: Explainer | undefined;

  constructor(program: Program, dispatch: Dispatch, authored: readonly AuthoredRule[]) {
    this.#program = program;
    this.#dispatch = dispatch;
    this.#authored = new Map(authored.map((rule) => [rule.compiled, rule]));
    const procedures = DECISION_RELATIONS.map((name) => {
      const relation = program.builtIn(name);
      // Every reason is listed, whatever its index, so that one out of range is noticed.
      return [
        name,
        this.#evaluator.procedure(relation, everyColumn(relation.columns, name === "DenialReason" ? -1 : 0)),
      ];
    });
    this.#procedures = Object.fromEntries(procedures);
  }

  decide(check: Check): Ruling[] {
    const { actions, context } = check.query;
    const rulings = actions.map(
      (): Ruling => ({ verdict: "allow", reasons: [], suggestions: [], transforms: [], passthrough: false }),
    );
    if (!context.principal) {
      for (const { reasons } of rulings)
        reasons.push({ code: "not_authenticated", message: "Not authenticated" });
    }
    this.#addDenialReasons(check, rulings);
    for (let index = 0; index < rulings.length; index++) this.#complete(rulings[index]!, [index], check);
    return rulings;
  }

  /** The decision rules that hold for the query, in source order. */
  firedRules(check: Check): RuleLocation[] {
    const fired = new Set<Rule>();
    for (const name of DECISION_RELATIONS) {
      const relation = this.#program.builtIn(name);
      for (const plan of this.#evaluator.procedure(relation, everyColumn(relation.columns)).plans(check)) {
        const { rule } = plan.clause;
        if (this.#authored.get(rule)?.kind && plan.run(check, NO_VALUES, stop)) fired.add(rule!);
      }
    }
    return [...fired].sort((a, b) => a.at - b.at).map((rule) => this.locate(rule));
  }

  locate({ at }: Rule): RuleLocation {
    const { source } = this.#program.problems;
    return source.locate(source.lineAt(at));
  }

  #addDenialReasons(check: Check, rulings: readonly Ruling[]): void {
    let found: { clause: Clause; row: Tuple }[] | undefined;
    let seen: Table | undefined;
    for (const plan of this.#procedures.DenialReason.plans(check)) {
      const { clause } = plan;
      plan.run(check, NO_VALUES, (row) => {
        if (!(seen ??= new Table()).add([...row, clause.rule!.at])) return false;
        check.countRow();
        (found ??= []).push({ clause, row });
        return false;
      });
    }
    for (const { clause, row } of found ?? []) {
      const [index, kind, message, suggestion] = row as [number, string, string, string];
      const ruling = rulings[index];
      if (!ruling || (kind !== "block" && kind !== "ask")) {
        const problem = ruling
          ? 'has a kind other than "block" and "ask"'
          : `is for action ${index}, and there is no such action`;
        throw located(new Failure("evaluation", `A denial reason ${problem}.`), clause.rule!.at);
      }
      const reason = { code: kind === "ask" ? "ask" : "denylisted", message: message || DEFAULT_DENIAL };
      ruling.reasons.push(this.#explained(reason, clause, row, check, ruling));
      addSuggestions(ruling, [suggestion]);
    }
  }

  #complete(ruling: Ruling, probe: Tuple, check: Check): void {
    const { IsAuthorized, Unauthorized, ApplyTransform, AllowPassthrough } = this.#procedures;
    const { reasons, transforms } = ruling;
    // The rules left in `Unauthorized` are the built-in one, and those that mention `DenialReason`.
    for (const plan of Unauthorized.plans(check)) {
      const rule = plan.clause.rule!.at < 0 ? undefined : this.#authored.get(plan.clause.rule);
      if (!rule || reasons.some(({ code }) => code === "denylisted") || !plan.run(check, probe, stop))
        continue;
      const reason = { code: "denylisted", message: rule.message ?? DEFAULT_DENIAL };
      reasons.push(this.#explained(reason, plan.clause, probe, check, ruling));
      addSuggestions(ruling, rule.suggestions);
    }
    if (!IsAuthorized.some(check, probe, stop))
      this.#addAllowHints(ruling, check.query.actions[probe[0] as number]!, check);
    for (const plan of ApplyTransform.plans(check)) {
      plan.run(check, probe, ([, id]) => {
        if (!transforms.includes(id as string)) check.spend(transforms.push(id as string));
        return false;
      });
    }
    ruling.passthrough = AllowPassthrough.some(check, probe, stop);
    if (reasons.length > 0) ruling.verdict = reasons.every(({ code }) => code === "ask") ? "ask" : "deny";
  }

  #explained(reason: Reason, clause: Clause, row: Tuple, check: Check, { reasons }: Ruling): Reason {
    this.#explainer ??= new Explainer(this.#evaluator, this.#program.components);
    const causes = reasons.length < MAX_EXPLAINED ? this.#explainer.causes(clause, row, check) : [];
    return { ...reason, rule: this.locate(clause.rule!), ...(causes.length > 0 && { causes }) };
  }

  #addAllowHints(ruling: Ruling, action: Action, check: Check): void {
    const concerned = new Set<AuthoredRule>();
    const possible = new Set<AuthoredRule>();
    for (const { clause } of this.#procedures.IsAuthorized.plans(check)) {
      const rule = this.#authored.get(clause.rule)!;
      if (!reaches(this.#dispatch.reachOf(clause), action)) continue;
      concerned.add(rule);
      if (rule.suggestions.length > 0 && this.#meetsFixedConditions(clause, check)) possible.add(rule);
    }
    const allowRules = [...concerned].map(({ written }) => this.locate(written));
    const applicable = [...concerned].filter((rule) => rule.hintsApplyTo(action));
    const code = "not_allowlisted";
    const hints = applicable.flatMap(({ message, written }) =>
      message ? [{ code, message, rule: this.locate(written), allowRules }] : [],
    );
    ruling.reasons.push(
      ...(hints.length > 0 ? hints : [{ code, message: "Action not on allowlist", allowRules }]),
    );
    addSuggestions(
      ruling,
      applicable.flatMap((rule) => (possible.has(rule) ? rule.suggestions : [])),
    );
    if (ruling.suggestions.length === 0 && concerned.size === 0 && action.kind === "tool") {
      ruling.suggestions.push(`Add ${action.name} to the policy's allowlist`);
    }
  }

  /** Tests the conditions of a clause that no change to the call could meet, such as `HasRole("admin")`. */
  #meetsFixedConditions(clause: Clause, check: Check): boolean {
    const isFixed = (literal: Literal): boolean =>
      literal.kind === "atom" &&
      literal.relation.depends <= Depends.context &&
      literal.args.every((arg) => arg?.kind !== "variable");
    const plan = remember(this.#fixedConditions, clause, () =>
      planClause(
        { ...clause, head: [], body: clause.body.filter(isFixed) },
        everyColumn([]),
        this.#evaluator.access,
      ),
    );
    return plan.run(check, NO_VALUES, stop);
  }
}

function addSuggestions({ suggestions }: Ruling, texts: readonly string[]): void {
  for (const text of texts)
    if (text && suggestions.length < MAX_SUGGESTIONS && !suggestions.includes(text)) suggestions.push(text);
}
