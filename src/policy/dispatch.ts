/** Works out which actions each clause can hold for, so that a check runs only the rules of its own tool. */

import type { AtomLiteral, Clause, Expression, Relation } from "../datalog/ir.js";
import type { Selection } from "../datalog/run.js";
import { ACTION_TAGS } from "./check.js";
import { DEPENDS_GATE, REACHABLE_GATE } from "./prelude.js";
import { ACTIONS } from "./query-relations.js";
import { intersect, NO_TOOLS, type ToolSet, union } from "./tool-sets.js";
import type { Action } from "./types.js";

/** The actions that a clause may hold for, when the query has just one. It errs on the side of more. */
interface Reach {
  tools: ToolSet;
  http: boolean;
  message: boolean;
}

const EVERYTHING: Reach = { tools: "any", http: true, message: true };
const onlyTools = (tools: ToolSet): Reach => ({ tools, http: false, message: false });

function both(a: Reach, b: Reach): Reach {
  if (a === EVERYTHING) return b;
  return { tools: intersect(a.tools, b.tools), http: a.http && b.http, message: a.message && b.message };
}

function either(reaches: readonly Reach[]): Reach {
  return {
    tools: union(reaches.map(({ tools }) => tools)),
    http: reaches.some(({ http }) => http),
    message: reaches.some(({ message }) => message),
  };
}

export function reaches({ tools, http, message }: Reach, action: Action): boolean {
  if (action.kind === "tool") return tools === "any" || tools.has(action.name);
  return action.kind === "http" ? http : message;
}

/** A value is the checked action, or the name of its tool. */
type Role = "action" | "tool" | undefined;

interface Summary {
  reach: Reach;
  /** By column of the head. */
  roles: Role[];
}

const OPAQUE: Summary = { reach: EVERYTHING, roles: [] };

export class Dispatch {
  readonly #clauses = new Map<Clause, Summary>();
  readonly #relations = new Map<Relation, Summary>();
  readonly #listed = new Map<string, ToolSet>();
  readonly #namedTools = new Set<string>();
  readonly #byTool = new Map<string, Selection>();
  readonly #byKind = new Map<string, Selection>();

  /** Each component comes after those that it reads. */
  constructor(components: readonly Relation[][]) {
    for (const relation of components.flat()) {
      const summaries = relation.clauses.map((clause) => {
        const summary = clause.body.length === 0 ? OPAQUE : this.#summarize(clause);
        if (summary.reach !== EVERYTHING) this.#clauses.set(clause, summary);
        return summary;
      });
      if (relation.view === ACTIONS)
        this.#relations.set(relation, { reach: EVERYTHING, roles: [undefined, "action"] });
      if (relation.view || relation.name === DEPENDS_GATE || relation.name === REACHABLE_GATE) continue;
      // A relation without rules reaches nothing, which drops every clause that needs a row of it.
      const roles = (summaries[0]?.roles ?? []).map((role, column) =>
        summaries.every((each) => each.roles[column] === role) ? role : undefined,
      );
      this.#relations.set(relation, { reach: either(summaries.map(({ reach }) => reach)), roles });
    }
    for (const tools of new Set([...this.#clauses.values()].map(({ reach }) => reach.tools))) {
      if (tools !== "any") for (const tool of tools) this.#namedTools.add(tool);
    }
  }

  reachOf(clause: Clause): Reach {
    return this.#clauses.get(clause)?.reach ?? EVERYTHING;
  }

  /** Tools that no rule names share one selection, so callers cannot make the cache grow. */
  select(action: Action): Selection {
    const name = action.kind === "tool" ? action.name : "";
    const isNamed = action.kind === "tool" && this.#namedTools.has(name);
    const selections = isNamed ? this.#byTool : this.#byKind;
    const key = isNamed ? name : action.kind;
    let selection = selections.get(key);
    if (!selection) selections.set(key, (selection = this.#selectionOf(name, action.kind)));
    return selection;
  }

  /** A selection lives as long as the policy, so it must not hold on to a call's arguments. */
  #selectionOf(name: string, kind: Action["kind"]): Selection {
    return { admits: (clause: Clause) => reaches(this.reachOf(clause), { kind, name } as Action) };
  }

  #summarize({ head, body }: Clause): Summary {
    let reach = EVERYTHING;
    const roles: Role[] = [];
    const roleOf = (expression: Expression | undefined): Role =>
      expression?.kind === "variable" ? roles[expression.slot] : undefined;
    function assign(expression: Expression | undefined, role: Role): void {
      if (!expression || !role) return;
      if (expression.kind === "variable") roles[expression.slot] = role;
      else if (expression.kind === "constant")
        reach = both(reach, onlyTools(new Set([expression.value as string])));
      else if (expression.kind === "compound") {
        const { tag, args } = expression;
        const tools = tag === ACTION_TAGS.tool ? "any" : NO_TOOLS;
        reach = both(reach, { tools, http: tag === ACTION_TAGS.http, message: tag === ACTION_TAGS.message });
        if (tag === ACTION_TAGS.tool) assign(args[0], "tool");
      }
    }

    const atoms = body.filter(
      (literal): literal is AtomLiteral => literal.kind === "atom" && !literal.negated,
    );
    for (const { relation, args } of atoms) {
      const summary = this.#relations.get(relation) ?? OPAQUE;
      if (summary.reach !== EVERYTHING) reach = both(reach, summary.reach);
      summary.roles.forEach((role, column) => assign(args[column], role));
    }
    // Names are bound by patterns on the action, so patterns go first.
    for (const role of ["action", "tool"] as const) {
      for (const literal of body) {
        if (literal.kind !== "test" || literal.operator !== "=") continue;
        if (roleOf(literal.left) === role) assign(literal.right, role);
        else if (roleOf(literal.right) === role) assign(literal.left, role);
      }
    }
    for (const { relation, args } of atoms) {
      const column = args.findIndex((arg) => roleOf(arg) === "tool");
      if (column >= 0) reach = both(reach, onlyTools(this.#toolsListed(relation, column)));
    }
    return { reach, roles: head.map(roleOf) };
  }

  /** The values in one column, if the relation's clauses spell them all out, directly or through others. */
  #toolsListed(relation: Relation, column: number): ToolSet {
    if (relation.view || relation.stratum) return "any";
    const key = `${relation.id} ${column}`;
    let listed = this.#listed.get(key);
    if (!listed) {
      listed = union(relation.clauses.map((clause) => this.#toolsInHead(clause, column)));
      this.#listed.set(key, listed);
    }
    return listed;
  }

  #toolsInHead({ head, body }: Clause, column: number): ToolSet {
    const value = head[column]!;
    if (value.kind === "constant") return new Set([value.value as string]);
    for (const literal of body) {
      if (literal.kind !== "atom" || literal.negated) continue;
      const position = literal.args.findIndex((arg) => arg?.kind === "variable" && arg.slot === value.slot);
      const listed = position < 0 ? "any" : this.#toolsListed(literal.relation, position);
      if (listed !== "any") return listed;
    }
    return "any";
  }
}
