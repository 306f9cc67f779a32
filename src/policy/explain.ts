/** Finds the ancestors that made a rule fire, by solving its body again. Only a denial pays for this. */

import type { Evaluator } from "../datalog/evaluator.js";
import type { Clause, Literal, Operand, Relation, View } from "../datalog/ir.js";
import { type Plan, planClause } from "../datalog/plan.js";
import { remember, type Store } from "../datalog/run.js";
import { Table } from "../datalog/table.js";
import { type Datum, Failure, type Tuple } from "../datalog/values.js";
import type { Check } from "./check.js";
import { ANCESTRY_VIEWS } from "./graph-relations.js";
import type { GraphNode } from "./graph-view.js";
import { readNotes } from "./node-notes.js";
import { pathsTo } from "./paths.js";
import type { Cause } from "./types.js";

const MAX_CAUSES = 10;
/** Rows of helper relations followed for one reason. */
const MAX_FOLLOWED = 200;
const ANCESTRY = new Set<View | undefined>(Object.values(ANCESTRY_VIEWS));

/** Whether a view's first column may name an ancestor. Edges do, for rules that walk the graph themselves. */
const leadsToAncestors = (view: View | undefined): boolean => ANCESTRY.has(view) || view?.olderColumn === 0;

/** A row with some values unknown. */
type PartialRow = readonly (Datum | undefined)[];

/** A literal through which a clause reads the ancestry. */
interface Lead {
  /** The values that say which rows the literal matched. */
  operands: readonly (Operand | undefined)[];
  /** The clauses that derive those rows. Undefined if the literal reads the ancestry itself. */
  clauses: readonly Clause[] | undefined;
  /** By which head columns are known. */
  plans: Map<string, Plan>;
}

/** A strict session may hold one answer thrice: as itself, as the empty start of its body, and as a copy. */
class Sources {
  /** By the id of the original. */
  readonly #messages = new Map<string, GraphNode>();
  /** By tool. */
  readonly #starts = new Map<string, GraphNode>();

  get size(): number {
    return this.#messages.size;
  }

  add(node: GraphNode): void {
    const { output, copyOf } = readNotes(node.content);
    if (output !== undefined && node.content.text === "" && !node.content.derivedFrom) {
      if (!this.#starts.has(output)) this.#starts.set(output, node);
    } else if (copyOf === undefined || !this.#messages.has(copyOf))
      this.#messages.set(copyOf ?? node.id, node);
  }

  distinct(): GraphNode[] {
    const messages = [...this.#messages.values()];
    const answered = new Set(messages.map(toolOf));
    return [
      ...messages,
      ...[...this.#starts].flatMap(([tool, start]) => (answered.has(tool) ? [] : [start])),
    ];
  }
}

const toolOf = ({ content }: GraphNode): string | undefined =>
  content.derivedFrom?.name ?? readNotes(content).output;

/** `nodes` are ancestors or inputs of the call. The oldest comes first. */
export function toCauses(nodes: readonly GraphNode[], { query: { graph, current } }: Check): Cause[] {
  const ordered = nodes.toSorted((a, b) => a.index - b.index);
  const paths = pathsTo(current, ordered, graph);
  return ordered.map((node) => {
    const [tool, path] = [toolOf(node), paths.get(node)!];
    return tool === undefined ? { node: node.id, path } : { node: node.id, tool, path };
  });
}

export class Explainer {
  readonly #evaluator: Evaluator;
  readonly #leads: Store = new Map();
  readonly #ancestral = new Set<Relation>();

  constructor(evaluator: Evaluator, components: readonly Relation[][]) {
    this.#evaluator = evaluator;
    for (const component of components) {
      const reads = component.some(
        ({ view, clauses }) =>
          leadsToAncestors(view) || clauses.some(({ body }) => body.some((each) => this.#isLead(each))),
      );
      if (reads) for (const relation of component) this.#ancestral.add(relation);
    }
  }

  readsAncestry(clause: Clause): boolean {
    return this.#leadsOf(clause).length > 0;
  }

  /** The causes, oldest first, of `clause` deriving `row`. */
  causes(clause: Clause, row: Tuple, check: Check): Cause[] {
    const { graph, current } = check.query;
    const nodes = new Sources();
    const followed = new Map<Lead, Table>();
    let budget = MAX_FOLLOWED;

    const follow = (derivation: Clause, head: PartialRow): void => {
      const leads = this.#leadsOf(derivation);
      for (const [index, lead] of leads.entries()) {
        const seen = remember(followed, lead, () => new Table());
        // Leaves room for one cause from each of the other leads.
        const quota = Math.max(MAX_CAUSES - (leads.length - 1 - index), nodes.size + 1);
        let solutions = 0;
        this.#plan(derivation, lead, head).run(check, head as Tuple, (solution) => {
          const values = solution.slice(head.length);
          if (lead.clauses ? --budget < 0 : ++solutions > MAX_FOLLOWED) return true;
          if (!seen.add(values)) return false;
          const matched = values.map((value, column) => lead.operands[column] && value);
          const node = lead.clauses ? undefined : graph.find(values[0] as string);
          if (node && (current.includes(node) || check.ancestors.has(node))) nodes.add(node);
          for (const inner of lead.clauses ?? [])
            if (check.selection?.admits(inner) ?? true) follow(inner, matched);
          return nodes.size >= quota;
        });
      }
    };

    try {
      follow(clause, row);
    } catch (error) {
      // The verdict stands. Running out of time or stack while explaining it only shortens the explanation.
      if (!(error instanceof Failure || error instanceof RangeError)) throw error;
    }
    return toCauses(nodes.distinct().slice(0, MAX_CAUSES), check);
  }

  #isLead(literal: Literal): boolean {
    if (literal.kind === "aggregate") return literal.body.some((inner) => this.#isLead(inner));
    return literal.kind === "atom" && !literal.negated && this.#ancestral.has(literal.relation);
  }

  #leadsOf(clause: Clause): Lead[] {
    return remember(this.#leads, clause, () =>
      clause.body.flatMap((literal): Lead[] => {
        if (!this.#isLead(literal)) return [];
        if (literal.kind === "atom") {
          const { view, clauses } = literal.relation;
          return [{ operands: literal.args, clauses: view ? undefined : clauses, plans: new Map() }];
        }
        if (literal.kind !== "aggregate") return [];
        const inner = { ...clause, head: literal.inputs.map((link) => link.inner), body: literal.body };
        return [{ operands: literal.inputs.map((link) => link.outer), clauses: [inner], plans: new Map() }];
      }),
    );
  }

  /** Plans the clause with the lead's operands added to its head. */
  #plan(clause: Clause, { operands, plans }: Lead, head: PartialRow): Plan {
    const isKnown = head.map((value) => value !== undefined);
    const key = isKnown.join();
    if (!plans.has(key)) {
      const extra = operands.map(
        (operand): Operand => operand ?? { kind: "constant", value: "", form: "symbol", at: -1 },
      );
      const adornment = {
        bound: [...isKnown, ...extra.map(() => false)],
        wanted: [...isKnown.map(() => false), ...extra.map(() => true)],
      };
      plans.set(
        key,
        planClause({ ...clause, head: [...clause.head, ...extra] }, adornment, this.#evaluator.access),
      );
    }
    return plans.get(key)!;
  }
}
