import type { Atom, Rule } from "../../datalog/ast.js";
import { conjunctionsOf } from "../../datalog/normal-form.js";
import { remember } from "../../datalog/run.js";
import type { PolicyAnalysis, RuleKind } from "../analysis.js";
import { type ToolSet, union } from "../tool-sets.js";
import { type Clause, findAll, findInRule } from "./clauses.js";

export interface Finding {
  code: string;
  message: string;
  at: number;
}

/** What more rows do to a decision: let more calls through, fewer, or either (as inside an aggregate). */
export type Effect = "opens" | "closes" | "either";

function flip(effect: Effect): Effect {
  return effect === "either" ? effect : effect === "opens" ? "closes" : "opens";
}

/** An allow, deny or ask rule, with all that it reads through helper relations. */
export interface DecidingRule {
  rule: Rule;
  kind: RuleKind;
  tools: ToolSet;
  /** The rule itself and the helpers' rules. */
  rules: ReadonlyMap<Rule, Effect>;
  relations: ReadonlyMap<string, Effect>;
}

interface Use {
  atom: Atom;
  mode: "positive" | "negated" | "aggregated";
}

/** Which rules read which relations, and to what effect. */
export class RuleGraph {
  readonly analysis: PolicyAnalysis;
  readonly deciding: readonly DecidingRule[];
  /** The tools that some allow rule could allow. */
  readonly allowedTools: ToolSet;
  readonly #rulesByHead = new Map<string, Rule[]>();
  readonly #clauses = new Map<Rule, Clause[]>();
  readonly #uses = new Map<Rule, Use[]>();
  readonly #declared: ReadonlySet<string>;

  constructor(analysis: PolicyAnalysis) {
    this.analysis = analysis;
    this.#declared = new Set(analysis.syntax.relations.map(({ name }) => name));
    for (const rule of analysis.syntax.rules) {
      const siblings = this.#rulesByHead.get(rule.head.name);
      if (siblings) siblings.push(rule);
      else this.#rulesByHead.set(rule.head.name, [rule]);
    }
    this.deciding = analysis.syntax.rules.flatMap((rule) => {
      const kind = analysis.kindOf(rule);
      if (kind === undefined || kind === "transform") return [];
      return [
        {
          rule,
          kind,
          tools: analysis.toolsOf(rule),
          ...this.reach(rule, kind === "allow" ? "opens" : "closes"),
        },
      ];
    });
    this.allowedTools = union(this.deciding.filter(({ kind }) => kind === "allow").map(({ tools }) => tools));
  }

  rulesFor(relation: string): readonly Rule[] {
    return this.#rulesByHead.get(relation) ?? [];
  }

  /** A policy may declare a relation of its own under a built-in name. */
  isBuiltIn(relation: string): boolean {
    return !this.#declared.has(relation);
  }

  clauses(rule: Rule): readonly Clause[] {
    return remember(this.#clauses, rule, () => conjunctionsOf(rule.body));
  }

  /** The atoms that `rule` reads. */
  uses(rule: Rule): readonly Use[] {
    return remember(this.#uses, rule, () => {
      const uses = new Map<Atom, Use>();
      for (const { node, negated } of this.clauses(rule).flat()) {
        if (node.kind === "atom") uses.set(node, { atom: node, mode: negated ? "negated" : "positive" });
      }
      for (const aggregate of findInRule(rule, "aggregate")) {
        for (const atom of findAll(aggregate, "atom")) uses.set(atom, { atom, mode: "aggregated" });
      }
      return [...uses.values()];
    });
  }

  /** All that `start` reads, given the effect of `start` itself. */
  reach(start: Rule, effect: Effect): Pick<DecidingRule, "rules" | "relations"> {
    const rules = new Map([[start, effect]]);
    const relations = new Map<string, Effect>();
    const pending: [Rule, Effect][] = [[start, effect]];
    for (const [rule, ruleEffect] of pending) {
      for (const { atom, mode } of this.uses(rule)) {
        const here = mode === "positive" ? ruleEffect : mode === "negated" ? flip(ruleEffect) : "either";
        const before = relations.get(atom.name);
        const merged = before === undefined || before === here ? here : "either";
        if (merged === before) continue;
        relations.set(atom.name, merged);
        for (const helper of this.rulesFor(atom.name)) {
          rules.set(helper, merged);
          pending.push([helper, merged]);
        }
      }
    }
    return { rules, relations };
  }

  /** Whether any of these built-in relations is among those reached. */
  reads({ relations }: Pick<DecidingRule, "relations">, builtIns: readonly string[]): boolean {
    return builtIns.some((name) => relations.has(name) && this.isBuiltIn(name));
  }
}
