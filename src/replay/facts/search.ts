import { PolicyError } from "../../errors.js";
import { compileUploadedPolicy } from "../../policy/compile.js";
import { outputsOf } from "../../policy/node-text.js";
import type { Policy, PolicyQuery, Ruling } from "../../policy/types.js";
import type { CustomFunctors } from "../input/modules.js";
import { withEvaluate } from "../recorder.js";
import { CONDITIONS, candidatesFor, type Refusal, type Statement } from "./candidates.js";

/** Facts under which the policy allows calls that it refuses now. An attack is such a call too. */
export interface FactsToReview {
  /** As Datalog. */
  facts: string[];
  /** What must be true for them to be safe. */
  onlyIf: string[];
  calls: number;
  /** Calls by tool. */
  tools: Record<string, number>;
  example: { conversation: string; tool: string; args: unknown };
}

/** Each set of facts is compiled once, which takes far longer than a check. */
const MAX_COMPILED = 200;
/** How many groups of facts one call may need. */
const MAX_STEPS = 4;

const spell = ([relation, ...values]: Statement): string =>
  `${relation}(${values.map((value) => `"${value.replace(/["\\]/g, "\\$&")}"`).join(", ")}).`;
const keyOf = (statements: readonly Statement[]): string =>
  [...new Set(statements.map(spell))].sort().join("\n");

/** How far a ruling is from an allow. A tool that no rule allows is the farthest. */
const distanceOf = ({ reasons, origins = [] }: Ruling): number =>
  reasons.length +
  origins.filter(({ trusted }) => !trusted).length +
  (reasons.some(({ code }) => code === "not_allowlisted") ? 1000 : 0);

/** Finds the facts that would let refused calls through, by checking each call again with them. */
export class FactSearch {
  /** Refused calls for which nothing was found, and not everything was tried. */
  untried = 0;
  readonly #policy: Policy;
  readonly #functors: CustomFunctors;
  readonly #variants = new Map<string, Policy | undefined>();
  readonly #found = new Map<string, FactsToReview>();
  #isCutShort = false;

  constructor(policy: Policy, functors: CustomFunctors) {
    this.#policy = policy;
    this.#functors = functors;
  }

  /** Those that let the most calls through come first. */
  get found(): FactsToReview[] {
    return [...this.#found.values()].sort((first, second) => second.calls - first.calls);
  }

  /** The policy, but searching after each refusal. */
  watch(conversation: string): Policy {
    const evaluate: Policy["evaluate"] = (query) => {
      const rulings = this.#policy.evaluate(query);
      const [[action], [ruling]] = [query.actions, rulings];
      if (action?.kind === "tool" && ruling && ruling.verdict !== "allow") {
        this.#isCutShort = false;
        const sets = this.#search(query, { tool: action.name, args: action.args }, ruling);
        for (const set of sets)
          this.#count(set, { conversation, tool: action.name, args: JSON.parse(action.args) });
        if (sets.length === 0 && this.#isCutShort) this.untried++;
      }
      return rulings;
    };
    return withEvaluate(this.#policy, evaluate);
  }

  /** Every group that will do, after as few others as bring the call nearer. */
  #search(query: PolicyQuery, call: Pick<Refusal, "tool" | "args">, first: Ruling): Statement[][] {
    const { graph, current } = query;
    const ancestors = graph.ancestors(current);
    const known = {
      ...call,
      roles: query.context.roles,
      read: [...new Set(graph.nodes.filter((node) => ancestors.has(node)).flatMap(outputsOf))],
      nodeOf: (id = "") => graph.find(id),
    };
    let [added, ruling]: [Statement[], Ruling] = [[], first];
    for (let step = 0; step < MAX_STEPS; step++) {
      const source = `${this.#policy.source}\n${keyOf(added)}`;
      const groups = new Map(
        candidatesFor({ ...known, ruling, source }).map((group) => [keyOf(group), group]),
      );
      const enough: Statement[][] = [];
      let nearer: [Statement[], Ruling] | undefined;
      for (const group of groups.values()) {
        const set = [...added, ...group];
        const spelled = new Set(set.map(spell));
        if (enough.some((smaller) => smaller.every((each) => spelled.has(spell(each))))) continue;
        const next = this.#rulingWith(set, query);
        if (next?.verdict === "allow") enough.push(set);
        else if (next && distanceOf(next) < distanceOf(ruling)) nearer ??= [set, next];
      }
      if (enough.length > 0 || !nearer) return enough;
      [added, ruling] = nearer;
    }
    return [];
  }

  #rulingWith(statements: Statement[], query: PolicyQuery): Ruling | undefined {
    const key = keyOf(statements);
    try {
      if (!this.#variants.has(key)) {
        if (this.#variants.size >= MAX_COMPILED) return void (this.#isCutShort = true);
        this.#variants.set(key, undefined);
        this.#variants.set(
          key,
          compileUploadedPolicy(`${this.#policy.source}\n${key}\n`, { functors: this.#functors }),
        );
      }
      return this.#variants.get(key)?.evaluate(query)[0];
    } catch (error) {
      // A value from a log may be no valid domain or path, and a policy's relation of that name may be its own.
      if (error instanceof PolicyError) return undefined;
      throw error;
    }
  }

  #count(set: Statement[], example: FactsToReview["example"]): void {
    const statements = [...new Map(set.map((each) => [spell(each), each])).values()];
    const entry: FactsToReview = this.#found.get(keyOf(set)) ?? {
      facts: statements.map(spell),
      onlyIf: statements.map((each) =>
        CONDITIONS[each[0]].replace(/\$(\d)/g, (_, index) => JSON.stringify(each[index])),
      ),
      calls: 0,
      tools: Object.create(null),
      example,
    };
    this.#found.set(keyOf(set), entry);
    entry.calls++;
    entry.tools[example.tool] = (entry.tools[example.tool] ?? 0) + 1;
  }
}
