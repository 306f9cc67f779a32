import { createHash } from "node:crypto";
import type { Rule, Syntax } from "../datalog/ast.js";
import { toPolicyError } from "../datalog/failures.js";
import type { Limits } from "../datalog/limits.js";
import { optimize } from "../datalog/optimize.js";
import { parse } from "../datalog/parser.js";
import { Program } from "../datalog/program.js";
import { Problems, type Source } from "../datalog/source.js";
import { Unreadable } from "../datalog/values.js";
import type { Diagnostic } from "../errors.js";
import type { PolicyAnalysis } from "./analysis.js";
import { type Annotation, readAnnotations } from "./annotations.js";
import { Check, PolicyMemory } from "./check.js";
import { DECISION_RELATIONS, Decider } from "./decide.js";
import { Dispatch } from "./dispatch.js";
import { FunctorTable } from "./functor-table.js";
import { lintPolicy } from "./lint/index.js";
import { DescriptionFacts } from "./origins/facts.js";
import { judgeOrigins } from "./origins/judge.js";
import { gateRules, preludeFor } from "./prelude.js";
import { type AuthoredRule, interpretRules } from "./rules.js";
import { readToolPins } from "./tool-pins.js";
import { type ToolSet, union } from "./tool-sets.js";
import type { Policy, PolicyQuery, RuleLocation, Ruling, ToolPins } from "./types.js";
import { CautiousDecider, isDueToText } from "./unreadable.js";

const RESERVED_PREFIX = "SasyAllow";

function decide(decider: Decider | CautiousDecider, check: Check, newCheck: () => Check): Ruling[] {
  const rulings = decider.decide(check);
  const { onRuleFired } = check.query;
  if (onRuleFired) for (const rule of decider.firedRules(newCheck())) onRuleFired(rule);
  return rulings;
}

/**
 * A check takes three steps: judge the origins of the call's values, read the nodes that are new, and solve the
 * decision relations. If a text turns out to be unreadable, the last step is taken again with caution.
 */
export class CompiledPolicy implements Policy {
  readonly source: string;
  readonly hash: string;
  readonly rules: Policy["rules"];
  readonly extensions: readonly string[];
  readonly customFunctors: readonly string[];
  readonly strict: boolean;
  readonly toolPins: ToolPins | undefined;
  readonly #descriptions: DescriptionFacts | undefined;
  readonly #text: Source;
  readonly #limits: Required<Limits>;
  readonly #syntax: Syntax;
  readonly #annotations: readonly Annotation[];
  readonly #authored: readonly AuthoredRule[];
  readonly #program: Program;
  readonly #dispatch: Dispatch;
  readonly #decider: Decider;
  readonly #memory = new PolicyMemory();
  #cautious: CautiousDecider | undefined;
  #warnings: readonly Diagnostic[] | undefined;

  constructor(text: Source, suppliedFunctors: object, limits: Required<Limits>) {
    const problems = new Problems(text);
    const syntax = parse(problems);
    for (const { name, at } of syntax.relations) {
      if (name.startsWith(RESERVED_PREFIX))
        problems.report("redefinition", `Names that start with ${RESERVED_PREFIX} are reserved.`, at);
    }
    this.#annotations = readAnnotations(syntax, text);
    this.#authored = interpretRules(syntax.rules, this.#annotations, text);
    const rules = [...this.#authored.map(({ compiled }) => compiled), ...gateRules(syntax.rules)];
    const functors = new FunctorTable(syntax.functors, suppliedFunctors, problems);
    const host = { ...preludeFor(syntax), functor: functors.resolve, compileMs: limits.compileMs };
    this.#program = new Program({ ...syntax, rules }, host, problems, DECISION_RELATIONS);
    problems.throwIfAny();
    // Origins are sound only if all that the session has read is among a call's ancestors.
    this.strict = ["Origin", "OriginReason"].some((name) => this.#program.extensions.has(name));
    this.#descriptions = this.strict ? new DescriptionFacts(this.#program, problems) : undefined;
    problems.throwIfAny();
    optimize(this.#program);
    this.toolPins = readToolPins(this.#program, limits);
    this.#descriptions?.check(limits);

    this.#text = text;
    this.#limits = limits;
    this.#syntax = syntax;
    this.#dispatch = new Dispatch(this.#program.components);
    this.#decider = new Decider(this.#program, this.#dispatch, this.#authored);
    this.source = text.text;
    this.hash = createHash("sha256").update(text.text).digest("hex");
    this.rules = this.#authored
      .filter(({ kind }) => kind)
      .map(({ location, kind }) => ({ ...location, kind: kind! }));
    this.extensions = [...this.#program.extensions, ...functors.extensionsCalled].sort();
    this.customFunctors = [...functors.customCalled].sort();
  }

  get warnings(): readonly Diagnostic[] {
    return (this.#warnings ??= lintPolicy(this.#analyze()));
  }

  locate(sourceLine: number): RuleLocation {
    return this.#text.locate(sourceLine);
  }

  evaluate(query: PolicyQuery): Ruling[] {
    const { actions, timeoutMs } = query;
    const limits =
      timeoutMs !== undefined && timeoutMs < this.#limits.timeoutMs
        ? { ...this.#limits, timeoutMs }
        : this.#limits;
    try {
      const selection = actions.length === 1 ? this.#dispatch.select(actions[0]!) : undefined;
      const tools = this.#descriptions?.of(
        query.context,
        () => new Check(query, this.#memory, limits, undefined),
      );
      const origins = tools && judgeOrigins(query, tools);
      const newCheck = (): Check => new Check(query, this.#memory, limits, selection, origins);
      const check = newCheck();
      this.#decider.catchUp(check);
      try {
        return decide(this.#decider, check, newCheck);
      } catch (error) {
        if (!isDueToText(error, check)) throw error;
        this.#cautious ??= new CautiousDecider(this.#program, this.#dispatch, this.#authored);
        const newWaryCheck = (): Check => {
          const wary = newCheck();
          if (!(error instanceof Unreadable)) wary.refuseLongTexts();
          return wary;
        };
        return decide(this.#cautious, newWaryCheck(), newWaryCheck);
      }
    } catch (error) {
      throw toPolicyError(error, this.#text);
    }
  }

  #analyze(): PolicyAnalysis {
    const authored = new Map(this.#authored.map((rule) => [rule.written, rule]));
    const tools = new Map<Rule | undefined, ToolSet[]>(this.#authored.map(({ compiled }) => [compiled, []]));
    for (const clause of this.#program.components.flat().flatMap(({ clauses }) => clauses)) {
      tools.get(clause.rule)?.push(this.#dispatch.reachOf(clause).tools);
    }
    return {
      source: this.#text,
      syntax: this.#syntax,
      annotations: this.#annotations,
      kindOf: (rule) => authored.get(rule)?.kind,
      toolsOf: (rule) => union(tools.get(authored.get(rule)?.compiled) ?? []),
    };
  }
}
