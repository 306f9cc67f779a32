/**
 * Decides a check in which a rule met a text that is too large or too deep to read. An outsider may have written
 * it, so it can neither end the session nor help the call: deny rules are solved for all that may hold, and allow
 * rules for all that surely does.
 */

import { Evaluator, everyColumn, Procedure } from "../datalog/evaluator.js";
import type { Clause, Relation } from "../datalog/ir.js";
import type { Program } from "../datalog/program.js";
import { remember } from "../datalog/run.js";
import { Failure, OutOfTime, Unreadable } from "../datalog/values.js";
import type { Check } from "./check.js";
import { asksLast, Decider } from "./decide.js";
import type { Dispatch } from "./dispatch.js";
import type { GraphNode } from "./graph-view.js";
import { outputsOf } from "./node-text.js";
import { pathsTo } from "./paths.js";
import type { AuthoredRule } from "./rules.js";
import type { Cause, Reason, Ruling } from "./types.js";

const MAX_NAMED = 5;
const SUGGESTION = "Tell the user what is left to do";

/** Whether a check failed over a text: an unreadable one, or long ones whose parts used up its budget. */
export function isDueToText(error: unknown, check: Check): boolean {
  if (error instanceof Unreadable) return true;
  return (
    error instanceof Failure &&
    error.code === "limit" &&
    !(error instanceof OutOfTime) &&
    check.hasReadLongTexts
  );
}

/** The rules that a check could not finish, each with what stopped it. */
type Doubts = Map<Clause, Unreadable>;
const newDoubts = (): Doubts => new Map();

/** Of the nodes that the rule was looking at, the longest is taken to be the one at fault. */
function nodeOf({ context }: Unreadable, { query: { graph } }: Check): GraphNode | undefined {
  const nodes = context.flatMap((value) => (typeof value === "string" && graph.find(value)) || []);
  return nodes.sort((a, b) => (b.content.text?.length ?? 0) - (a.content.text?.length ?? 0))[0];
}

function causeOf(node: GraphNode, { query: { graph, current } }: Check): Cause | undefined {
  const [tool] = outputsOf(node);
  const path = pathsTo(current, [node], graph).get(node);
  return path && { node: node.id, ...(tool !== undefined && { tool }), path };
}

function reasonFor(error: Unreadable, asks: boolean, check: Check): Reason {
  const node = nodeOf(error, check);
  const [tool] = node ? outputsOf(node) : [];
  const subject = tool ? `An answer of ${tool}` : node ? "A message" : "A value";
  const cause = node && causeOf(node, check);
  const message = `${subject} could not be checked: it ${error.problem}`;
  return { code: asks ? "ask" : "unreadable", message, ...(cause && { causes: [cause] }) };
}

function addReason(ruling: Ruling, reason: Reason): void {
  if (ruling.verdict !== "deny") ruling.verdict = reason.code === "ask" ? "ask" : "deny";
  if (!ruling.reasons.some(({ code, message }) => code === reason.code && message === reason.message))
    ruling.reasons.push(reason);
}

const onlyAsks = ({ head: [, kind] }: Clause): boolean => kind?.kind === "constant" && kind.value === "ask";

export class CautiousDecider {
  readonly #decider: Decider;
  readonly #authored: readonly AuthoredRule[];

  constructor(program: Program, dispatch: Dispatch, authored: readonly AuthoredRule[]) {
    const { exact, possible, certain } = Evaluator.cautious();
    const evaluators: Record<string, Evaluator> = {
      DenialReason: possible,
      Unauthorized: possible,
      ApplyTransform: exact,
    };
    this.#authored = authored;
    this.#decider = new Decider(program, dispatch, authored, (relation, boundColumn) =>
      this.#watched(evaluators[relation.name] ?? certain, relation, boundColumn),
    );
  }

  decide(check: Check): Ruling[] {
    const rulings = this.#decider.decide(check);
    const doubts = remember(check.own, this, newDoubts);
    for (const ruling of rulings) {
      for (const [clause, error] of doubts) {
        const rule = this.#authored.find(({ compiled }) => compiled === clause.rule)?.location;
        addReason(ruling, { ...reasonFor(error, onlyAsks(clause), check), ...(rule && { rule }) });
      }
      if (ruling.verdict === "allow") continue;
      if (ruling.verdict === "deny" && doubts.size > 0) ruling.suggestions.push(SUGGESTION);
      // What was passed over might have vouched for the call.
      for (const error of this.#passedOver(check))
        addReason(ruling, reasonFor(error, ruling.verdict === "ask", check));
      ruling.reasons.sort(asksLast);
    }
    return rulings;
  }

  firedRules(check: Check): ReturnType<Decider["firedRules"]> {
    return this.#decider.firedRules(check);
  }

  #passedOver(check: Check): Unreadable[] {
    const concernsCall = (error: Unreadable): boolean => {
      const node = nodeOf(error, check);
      return !node || check.query.current.includes(node) || check.ancestors.has(node);
    };
    return [...check.passedOver].filter(concernsCall).slice(0, MAX_NAMED);
  }

  /** A rule that cannot be finished gives no more rows, and is noted. */
  #watched(evaluator: Evaluator, relation: Relation, boundColumn: number | undefined): Procedure {
    return new Procedure(relation.clauses, (clause) => {
      const plan = evaluator.plan(clause, everyColumn(relation.columns, boundColumn));
      return {
        clause,
        run: (run, probe, visit) => {
          try {
            return plan.run(run, probe, visit);
          } catch (error) {
            if (!(error instanceof Unreadable)) throw error;
            remember(run.own, this, newDoubts).set(clause, error);
            return false;
          }
        },
      };
    });
  }
}
