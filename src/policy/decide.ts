/** Turns the rows that a policy derives into one ruling per action. */

import type { Rule } from "../datalog/ast.js";
import { Evaluator, everyColumn, type Procedure } from "../datalog/evaluator.js";
import { ALWAYS, located } from "../datalog/expressions.js";
import { type Clause, Depends, type Literal, type Relation } from "../datalog/ir.js";
import { planClause } from "../datalog/plan.js";
import type { Program } from "../datalog/program.js";
import { textIndexes } from "../datalog/reads-text.js";
import { remember, type Store } from "../datalog/run.js";
import { Table } from "../datalog/table.js";
import { Failure, type Tuple } from "../datalog/values.js";
import type { Check } from "./check.js";
import { type Dispatch, reaches } from "./dispatch.js";
import { Explainer, toCauses } from "./explain.js";
import { type AuthoredRule, DEFAULT_DENIAL } from "./rules.js";
import type { Action, Reason, RuleLocation, Ruling } from "./types.js";

export const DECISION_RELATIONS = [
  "IsAuthorized",
  "Unauthorized",
  "DenialReason",
  "ApplyTransform",
  "AllowPassthrough",
] as const;

/** Reasons of one ruling that get their causes looked up. */
const MAX_EXPLAINED = 20;
const EXPLAINING_MS = 250;
const MAX_SUGGESTIONS = 100;
const NO_VALUES: Tuple = [];

/** A reason, with the derivation that gave it. */
interface Fired {
  reason: Reason;
  clause: Clause;
  row: Tuple;
}

type ProcedureOf = (relation: Relation, boundColumn: number | undefined) => Procedure;

const newRuling = (): Ruling => ({
  verdict: "allow",
  reasons: [],
  suggestions: [],
  transforms: [],
  passthrough: false,
});

function addSuggestion({ suggestions }: Ruling, text: string): void {
  if (text && suggestions.length < MAX_SUGGESTIONS && !suggestions.includes(text)) suggestions.push(text);
}

/** A request for approval that comes first would suggest that approval could lift the denial. */
export const asksLast = (a: Reason, b: Reason): number => Number(a.code === "ask") - Number(b.code === "ask");

export class Decider {
  readonly #program: Program;
  readonly #dispatch: Dispatch;
  readonly #evaluator = new Evaluator();
  readonly #authored: ReadonlyMap<Rule | undefined, AuthoredRule>;
  readonly #reasons: Procedure;
  readonly #denials: Procedure;
  readonly #allows: Procedure;
  readonly #transforms: Procedure;
  readonly #passthroughs: Procedure;
  readonly #procedureOf: ProcedureOf | undefined;
  readonly #fixedConditions: Store = new Map();
  #explainer: Explainer | undefined;
  #indexes: readonly Relation[] | undefined;

  /** `procedureOf` replaces the usual way to solve the decision relations. */
  constructor(
    program: Program,
    dispatch: Dispatch,
    authored: readonly AuthoredRule[],
    procedureOf?: ProcedureOf,
  ) {
    this.#procedureOf = procedureOf;
    this.#program = program;
    this.#dispatch = dispatch;
    this.#authored = new Map(authored.map((rule) => [rule.compiled, rule]));
    // Every reason is listed, whatever its index, so that one out of range is noticed.
    this.#reasons = this.#procedure("DenialReason");
    this.#denials = this.#procedure("Unauthorized", 0);
    this.#allows = this.#procedure("IsAuthorized", 0);
    this.#transforms = this.#procedure("ApplyTransform", 0);
    this.#passthroughs = this.#procedure("AllowPassthrough", 0);
  }

  /** Reads each new node's text for every rule, not only this tool's, so that no later check has a backlog. */
  catchUp(check: Check): void {
    this.#indexes ??= textIndexes(DECISION_RELATIONS.map((name) => this.#program.builtIn(name)));
    if (this.#indexes.length === 0 && !check.isTimed) return;
    if (check.meetNewNodes()) for (const relation of this.#indexes) this.#evaluator.catchUp(relation, check);
  }

  decide(check: Check): Ruling[] {
    const { actions, context } = check.query;
    const rulings = actions.map(newRuling);
    if (!context.principal) {
      for (const { reasons } of rulings)
        reasons.push({ code: "not_authenticated", message: "Not authenticated" });
    }
    const fired: Fired[] = [];
    this.#addDenialReasons(rulings, fired, check);
    for (let index = 0; index < rulings.length; index++) this.#complete(rulings[index]!, index, fired, check);
    if (fired.length > 0) this.#explain(fired, check);
    return rulings;
  }

  /** Comes last, so that its work cannot turn a verdict into an error. */
  #explain(fired: readonly Fired[], check: Check): void {
    this.#explainer ??= new Explainer(this.#evaluator, this.#program.components);
    const explainer = this.#explainer;
    const explicable = fired.filter(({ clause }) => explainer.readsAncestry(clause));
    if (explicable.length > 0) check.shorten(EXPLAINING_MS);
    for (const { reason, clause, row } of explicable) {
      // A reason about one value is caused by the message that it came from, not by all that was read.
      const origin = check.origins[row[0] as number]?.find((each) => each.reason === reason.message);
      const source = origin?.node === undefined ? undefined : check.query.graph.find(origin.node);
      const causes =
        source && check.ancestors.has(source)
          ? toCauses([source], check)
          : explainer.causes(clause, row, check);
      if (causes.length > 0) reason.causes = causes;
    }
  }

  /** The decision rules that hold for the query, in source order. */
  firedRules(check: Check): RuleLocation[] {
    const fired = new Set<AuthoredRule>();
    for (const plan of DECISION_RELATIONS.flatMap((name) => this.#procedure(name).plans(check))) {
      const rule = this.#authored.get(plan.clause.rule);
      if (rule?.kind && plan.run(check, NO_VALUES, ALWAYS)) fired.add(rule);
    }
    return [...fired].sort((a, b) => a.written.at - b.written.at).map(({ location }) => location);
  }

  #procedure(name: (typeof DECISION_RELATIONS)[number], boundColumn?: number): Procedure {
    const relation = this.#program.builtIn(name);
    if (this.#procedureOf) return this.#procedureOf(relation, boundColumn);
    return this.#evaluator.procedure(relation, everyColumn(relation.columns, boundColumn));
  }

  #addDenialReasons(rulings: readonly Ruling[], fired: Fired[], check: Check): void {
    let clause: Clause;
    let seen: Table | undefined;
    const add = (row: Tuple): boolean => {
      const [index, kind, message, suggestion] = row as [number, string, string, string];
      const { at } = clause.rule!;
      if (!(seen ??= new Table()).add([index, kind, message, suggestion, at])) return false;
      check.countRow(row);
      const ruling = rulings[index];
      if (!ruling || (kind !== "block" && kind !== "ask")) {
        const problem = ruling
          ? 'has a kind other than "block" and "ask"'
          : `is for action ${index}, and there is no such action`;
        throw located(new Failure("evaluation", `A denial reason ${problem}.`), at);
      }
      const reason = this.#reason(kind === "ask" ? "ask" : "denylisted", message, clause);
      if (ruling.reasons.push(reason) <= MAX_EXPLAINED) fired.push({ reason, clause, row });
      addSuggestion(ruling, suggestion);
      return false;
    };
    for (const plan of this.#reasons.plans(check)) {
      clause = plan.clause;
      plan.run(check, NO_VALUES, add);
    }
  }

  #complete(ruling: Ruling, index: number, fired: Fired[], check: Check): void {
    const { reasons, transforms } = ruling;
    const probe = [index];
    // The rules left in `Unauthorized` are the built-in one, and those that mention `DenialReason`.
    for (const plan of this.#denials.plans(check)) {
      const { clause } = plan;
      if (
        clause.rule!.at < 0 ||
        reasons.some(({ code }) => code === "denylisted") ||
        !plan.run(check, probe, ALWAYS)
      )
        continue;
      const { message, suggestions } = this.#authored.get(clause.rule)!;
      const reason = this.#reason("denylisted", message, clause);
      reasons.push(reason);
      fired.push({ reason, clause, row: probe });
      for (const text of suggestions) addSuggestion(ruling, text);
    }
    if (reasons.length > 1) reasons.sort(asksLast);
    if (!this.#allows.some(check, probe, ALWAYS))
      this.#addAllowHints(ruling, check.query.actions[index]!, check);
    for (const plan of this.#transforms.plans(check)) {
      plan.run(check, probe, ([, id]) => {
        if (!transforms.includes(id as string)) check.spend(transforms.push(id as string));
        return false;
      });
    }
    ruling.passthrough = this.#passthroughs.some(check, probe, ALWAYS);
    if (check.origins[index]?.length) ruling.origins = check.origins[index];
    if (reasons.length > 0) ruling.verdict = reasons.every(({ code }) => code === "ask") ? "ask" : "deny";
  }

  #reason(code: string, message: string | undefined, { rule }: Clause): Reason {
    return { code, message: message || DEFAULT_DENIAL, rule: this.#authored.get(rule)!.location };
  }

  #addAllowHints(ruling: Ruling, action: Action, check: Check): void {
    const code = "not_allowlisted";
    const { reasons } = ruling;
    const reasonsBefore = reasons.length;
    const allowRules: RuleLocation[] = [];
    for (const { clause } of this.#allows.plans(check)) {
      if (!check.selection && !reaches(this.#dispatch.reachOf(clause), action)) continue;
      const rule = this.#authored.get(clause.rule)!;
      const { location, message, suggestions } = rule;
      // The clauses of one rule are next to each other.
      const isNew = allowRules.at(-1) !== location;
      if (isNew) allowRules.push(location);
      if ((!message && suggestions.length === 0) || !rule.hintsApplyTo(action)) continue;
      if (isNew && message) reasons.push({ code, message, rule: location, allowRules });
      if (this.#meetsFixedConditions(clause, check))
        for (const text of suggestions) addSuggestion(ruling, text);
    }
    if (reasons.length === reasonsBefore)
      reasons.push({ code, message: "Action not on allowlist", allowRules });
    if (ruling.suggestions.length === 0 && allowRules.length === 0 && action.kind === "tool") {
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
    return plan.run(check, NO_VALUES, ALWAYS);
  }
}
