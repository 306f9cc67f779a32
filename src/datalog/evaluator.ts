/**
 * Computes a relation only when a rule asks for it, in one of three ways:
 * - **whole**, by semi-naive iteration: recursive relations, and those that outlive the evaluation;
 * - **kept**: a relation keyed by log entry is extended by the entries that are new since the last evaluation;
 * - **on demand**: any other is solved for the values that the caller has bound, and the answers remembered.
 *
 * An entry whose text is unreadable has no kept rows, and reading them throws `Unreadable` instead.
 */

import {
  type Access,
  type AtomLiteral,
  type Clause,
  Depends,
  type Relation,
  type Shape,
  type Visitor,
} from "./ir.js";
import { type Caution, type Plan, planClause } from "./plan.js";
import { type Run, remember, type Selection, type Store } from "./run.js";
import { indexKey, Table, TupleMap } from "./table.js";
import { type Datum, Failure, OutOfTime, type Tuple, Unreadable } from "./values.js";

type Adornment = Omit<Shape, "constants">;

export const everyColumn = ({ length }: readonly unknown[], boundColumn = -1): Adornment => ({
  bound: Array.from({ length }, (_, column) => column === boundColumn),
  wanted: Array.from({ length }, (_, column) => column !== boundColumn),
});

/** The clauses of a relation, planned when first run for one pattern of bound columns. */
export class Procedure {
  readonly #plans: readonly Plan[];
  readonly #selected = new Map<Selection, readonly Plan[]>();

  constructor(clauses: readonly Clause[], plan: (clause: Clause) => Plan) {
    this.#plans = clauses.map((clause) => {
      const lazy: Plan = {
        clause,
        run(...args) {
          lazy.run = plan(clause).run;
          return lazy.run(...args);
        },
      };
      return lazy;
    });
  }

  /** The plans of the clauses that can hold in this run. */
  plans({ selection }: Run): readonly Plan[] {
    if (!selection) return this.#plans;
    let plans = this.#selected.get(selection);
    if (!plans)
      this.#selected.set(selection, (plans = this.#plans.filter(({ clause }) => selection.admits(clause))));
    return plans;
  }

  some(run: Run, probe: Tuple, visit: Visitor): boolean {
    for (const plan of this.plans(run)) if (plan.run(run, probe, visit)) return true;
    return false;
  }
}

/** What one call of an on-demand relation has given. */
interface Answers {
  table: Table;
  state: "new" | "partial" | "complete";
}

/** The tables of the relations that are computed together. */
interface Group {
  tables: Map<Relation, Table>;
  /** For kept relations: how many log entries the tables cover. */
  covered: number;
  /** For kept relations: the entries whose rows are not known, each with the problem. */
  unread: Map<Datum, string>;
  /** Set while the group's own rules run. They read the tables as they are. */
  isGrowing: boolean;
}

const newStore = (): Store => new Map();
const newAnswers = (): Answers => ({ table: new Table(), state: "new" });

function addingTo(table: Table, run: Run): Visitor {
  return (row) => {
    if (table.add(row)) run.countRow(row);
    return false;
  };
}

function unreadable(id: Datum, problem: string): Unreadable {
  const error = new Unreadable(problem);
  error.context.push(id);
  return error;
}

/** Whether a relation's table outlives the evaluation. */
const lasts = ({ keyColumn, depends }: Relation): boolean =>
  keyColumn !== undefined || !(depends & Depends.log);

export class Evaluator {
  readonly #constants: Store = new Map();
  readonly #procedures = new Map<string, Procedure>();
  readonly #deltaPlans = new Map<AtomLiteral, Plan>();
  #caution: Caution | undefined;
  /** It alone fills the tables that last, so that they never hold a guess. */
  #exact: Evaluator = this;

  /**
   * For evaluating although some texts are unreadable. `certain` gives rows that hold whatever those say.
   * `possible` gives every row that may hold, or throws `Unreadable`.
   */
  static cautious(): Record<"exact" | "certain" | "possible", Evaluator> {
    const [exact, certain, possible] = [new Evaluator(), new Evaluator(), new Evaluator()];
    certain.#caution = { rows: "certain", opposite: possible.access, exact: exact.access };
    possible.#caution = { rows: "possible", opposite: certain.access, exact: exact.access };
    exact.#caution = { rows: "exact", opposite: exact.access, exact: exact.access };
    certain.#exact = possible.#exact = exact;
    return { exact, certain, possible };
  }

  readonly access = (relation: Relation, shape: Shape): Access => {
    if (relation.view) return relation.view.access(shape);
    const isStored =
      relation.stratum || relation.depends <= Depends.context || relation.keyColumn !== undefined;
    if (!isStored || relation.inputs.size > 0) return this.#onDemand(relation, shape);
    const key = indexKey(shape.bound);
    const owner = lasts(relation) ? this.#exact : this;
    const { keyColumn = -1 } = relation;
    return {
      rows: (run, probe) => {
        const { tables, unread } = owner.#group(relation, run);
        if (unread.size > 0) this.#heed(unread, shape.bound[keyColumn] ? probe[keyColumn] : undefined, run);
        return tables.get(relation)!.find(key, probe);
      },
    };
  };

  plan(clause: Clause, adornment: Adornment, deltaAtom?: AtomLiteral): Plan {
    return planClause(clause, adornment, this.access, deltaAtom, this.#caution);
  }

  /** Extends a kept relation now, so that no later query has to. A rule's error waits for a query that needs it. */
  catchUp(relation: Relation, run: Run): void {
    try {
      this.#group(relation, run);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
    }
  }

  procedure(relation: Relation, adornment: Adornment): Procedure {
    const name = `${relation.id} ${adornment.bound.map((isBound, column) => (isBound ? "b" : adornment.wanted[column] ? "w" : "_")).join("")}`;
    let procedure = this.#procedures.get(name);
    if (!procedure) {
      procedure = new Procedure(relation.clauses, (clause) => this.plan(clause, adornment));
      this.#procedures.set(name, procedure);
    }
    return procedure;
  }

  /** Every row of a relation, each once. */
  rows(relation: Relation, run: Run): readonly Tuple[] {
    const { rows, some } = this.access(relation, { ...everyColumn(relation.columns), constants: [] });
    if (rows) return rows(run, []);
    const found: Tuple[] = [];
    some(run, [], (row) => found.push(row) < 0);
    return found;
  }

  /**
   * The first call streams its rows, so that a caller who needs one does not pay for all. If that call was cut
   * short, the second computes all of them, and so no call is evaluated more than twice.
   */
  #onDemand(relation: Relation, shape: Shape): Access {
    const procedure = this.procedure(relation, shape);
    const { columns } = indexKey(shape.bound);
    const hasOneAnswer = !shape.wanted.includes(true);
    const newCalls = (): TupleMap<Answers> => new TupleMap();
    return {
      some(run, probe, visit) {
        const answers = remember(run.own, procedure, newCalls).obtain(columns, probe, newAnswers);
        if (answers.state === "new" && !hasOneAnswer) {
          const { table } = answers;
          answers.state = "partial";
          const wasStopped = procedure.some(run, probe, (row) => {
            if (!table.add(row)) return false;
            run.countRow(row);
            return visit(row);
          });
          if (!wasStopped && answers.table === table) answers.state = "complete";
          return wasStopped;
        }
        if (answers.state !== "complete") {
          // The first call may still be streaming, and must keep its own record of what it has visited.
          const table = answers.state === "new" ? answers.table : new Table();
          const add = addingTo(table, run);
          procedure.some(run, probe, (row) => add(row) || hasOneAnswer);
          answers.table = table;
          answers.state = "complete";
        }
        return answers.table.rows.some(visit);
      },
    };
  }

  /** Answers for the unread entries among the rows of the entry `id`, or of all entries. */
  #heed(unread: Group["unread"], id: Datum | undefined, run: Run): void {
    for (const entry of id === undefined ? unread.keys() : unread.has(id) ? [id] : []) {
      if (this.#caution?.rows !== "certain") throw unreadable(entry, unread.get(entry)!);
      const noted = remember(run.own, unread, () => new Set<Datum>());
      if (noted.size < noted.add(entry).size) run.passedOver.add(unreadable(entry, unread.get(entry)!));
      run.spend(1);
    }
  }

  #group(relation: Relation, run: Run): Group {
    const { depends, keyColumn, stratum } = relation;
    const store =
      depends === 0
        ? this.#constants
        : lasts(relation)
          ? run.store(depends)
          : remember(run.own, this, newStore);
    const key = stratum ?? relation;
    let group = store.get(key) as Group | undefined;
    if (!group) {
      // A member with inputs cannot be computed whole. The others have its body inlined.
      const members = (stratum ?? [relation]).filter(({ inputs }) => inputs.size === 0);
      const tables = new Map(members.map((member) => [member, new Table()]));
      store.set(key, (group = { tables, covered: 0, unread: new Map(), isGrowing: false }));
      try {
        if (keyColumn === undefined) this.#fill(tables, run);
      } catch (error) {
        store.delete(key);
        throw error;
      }
    }
    if (keyColumn !== undefined && group.covered < run.log.length && !group.isGrowing)
      this.#extend(group, run);
    return group;
  }

  /** Runs the rules for each new entry. Those of a recursive group read only older entries' rows. */
  #extend(group: Group, run: Run): void {
    const members = [...group.tables].map(([relation, table]) => ({
      procedure: this.#keyed(relation),
      probe: relation.columns.map(() => ""),
      add: addingTo(table, run),
      table,
    }));
    group.isGrowing = true;
    try {
      for (; group.covered < run.log.length; group.covered++) {
        const { id } = run.log[group.covered]!;
        const lengths = members.map(({ table }) => table.rows.length);
        run.spend(1);
        try {
          run.apart(() => {
            for (const { procedure, probe, add } of members) procedure.some(run, probe.fill(id), add);
          });
        } catch (error) {
          if (!(error instanceof Failure) || error.code !== "limit" || error instanceof OutOfTime)
            throw error;
          members.forEach(({ table }, index) => table.truncate(lengths[index]!));
          group.unread.set(id, error instanceof Unreadable ? error.problem : "takes too much work to read");
        }
      }
    } finally {
      group.isGrowing = false;
    }
  }

  #keyed(relation: Relation): Procedure {
    return remember(this.#constants, relation.clauses, () =>
      this.procedure(relation, everyColumn(relation.columns, relation.keyColumn)),
    );
  }

  /** Semi-naive iteration: each round joins only through the rows that are new since the one before. */
  #fill(tables: ReadonlyMap<Relation, Table>, run: Run): void {
    const readers = new Map<Relation, { plan: Plan; add: Visitor }[]>(
      [...tables.keys()].map((each) => [each, []]),
    );
    for (const [relation, table] of tables) {
      const add = addingTo(table, run);
      const adornment = everyColumn(relation.columns);
      for (const plan of this.procedure(relation, adornment).plans(run)) {
        const { clause } = plan;
        const recursive = clause.body.filter(
          (each) => each.kind === "atom" && tables.has(each.relation),
        ) as AtomLiteral[];
        if (clause.body.length === 0)
          add(clause.head.map((arg) => (arg.kind === "constant" ? arg.value : 0)));
        else if (recursive.length === 0) plan.run(run, [], add);
        for (const atom of recursive) {
          if (!this.#deltaPlans.has(atom)) this.#deltaPlans.set(atom, this.plan(clause, adornment, atom));
          readers.get(atom.relation)!.push({ plan: this.#deltaPlans.get(atom)!, add });
        }
      }
    }
    const seen = new Map<Relation, number>();
    for (let isChanging = true; isChanging; ) {
      isChanging = false;
      for (const [relation, { rows }] of tables) {
        const delta = rows.slice(seen.get(relation) ?? 0);
        seen.set(relation, rows.length);
        if (delta.length === 0) continue;
        isChanging = true;
        for (const { plan, add } of readers.get(relation)!) plan.run(run, [], add, delta);
      }
    }
  }
}
