import type { Name, RelationDeclaration, Rule, Syntax } from "./ast.js";
import { checkGrounded } from "./ground.js";
import type { Functor, Parameter } from "./host.js";
import { inferTypes } from "./infer.js";
import type { Relation, Variable, View } from "./ir.js";
import { MAX_PROGRAM_SIZE } from "./limits.js";
import { hasArity, lowerRule, type Names } from "./lower.js";
import { type Problems, suggestName } from "./source.js";
import { stratify } from "./strata.js";
import { type Branch, type Type, TypeTable } from "./types.js";

/** A relation that the host declares. It joins a program only if something there reads or derives it. */
export interface BuiltInRelation {
  declaration: RelationDeclaration;
  /** `yielding`: the program may declare the name for itself. `hidden`: only built-in rules see it. */
  visibility: "reserved" | "yielding" | "hidden";
  rules: readonly Rule[];
  view?: View;
  inputs?: ReadonlyMap<number, Parameter>;
  /** The built-in relation that takes the program's own rules for this one. */
  additions?: string;
}

export interface Host {
  types: Syntax["types"];
  relations: ReadonlyMap<string, BuiltInRelation>;
  /** Reports an unknown name itself. A negative `at` is a use in a built-in rule. */
  functor: (name: Name, types: TypeTable) => { functor: Functor; isCustom: boolean } | undefined;
  compileMs: number;
  /** The rows of an `.input` relation. */
  input?: (relation: Relation) => View;
}

/** A program's relations, with their clauses checked and stratified. Errors go to `problems`. */
export class Program implements Names {
  readonly problems: Problems;
  /** By id. */
  readonly relations: Relation[] = [];
  /** Groups of relations, each after those that it reads. */
  readonly components: readonly Relation[][];
  /** The `yielding` built-in relations that the program uses. */
  readonly extensions = new Set<string>();
  readonly types: TypeTable;
  readonly #host: Host;
  readonly #broken: ReadonlySet<string>;
  readonly #own = new Map<string, Relation>();
  readonly #builtIn = new Map<string, Relation>();
  readonly #hints = new Map<string, string>();
  readonly #pending: Rule[];
  readonly #started = performance.now();
  #size = 0;

  /** `roots` are the built-in relations that the host will read. */
  constructor(syntax: Syntax, host: Host, problems: Problems, roots: readonly string[] = []) {
    this.problems = problems;
    this.#host = host;
    this.#broken = syntax.broken;
    this.#pending = [...syntax.rules];
    this.types = new TypeTable([...host.types, ...syntax.types], syntax.broken, problems);
    for (const declaration of syntax.relations) this.#declare(declaration);
    for (const name of syntax.outputs) this.relation(name);
    for (const name of syntax.inputs) {
      const relation = this.relation(name);
      if (relation && host.input) relation.view = host.input(relation);
      else if (relation && !relation.view) {
        problems.report("unsupported", ".input is not supported here. State the rows as facts.", name.at);
      }
    }
    for (const name of roots) this.builtIn(name);
    for (const rule of this.#pending) this.#add(rule);
    for (const relation of this.relations.filter(({ view, clauses }) => view && clauses.length > 0)) {
      this.#moveViewIntoClause(relation);
    }
    this.components = stratify(this.relations, problems);
  }

  /** A relation that no rule can name. */
  create(
    name: string,
    columns: Relation["columns"],
    options: Partial<Pick<Relation, "isBuiltIn" | "inputs" | "inline" | "view">> = {},
  ): Relation {
    const { isBuiltIn = true, inputs = new Map(), inline = false, view } = options;
    const id = this.relations.length;
    const analysis = { depends: 0, stratum: undefined, keyColumn: undefined };
    const relation: Relation = {
      id,
      name,
      columns,
      isBuiltIn,
      inputs,
      inline,
      view,
      clauses: [],
      ...analysis,
    };
    this.relations.push(relation);
    return relation;
  }

  builtIn(name: string): Relation {
    let relation = this.#builtIn.get(name);
    if (!relation) {
      const { declaration, rules, view, inputs } = this.#host.relations.get(name)!;
      relation = this.create(name, this.types.fields(declaration.columns), {
        view,
        inputs,
        inline: declaration.inline,
      });
      this.#builtIn.set(name, relation);
      this.#pending.push(...rules);
    }
    return relation;
  }

  relation({ name, at }: Name): Relation | undefined {
    if (at < 0) return this.builtIn(name);
    const own = this.#own.get(name);
    if (own || this.#broken.has(name)) return own;
    const visibility = this.#host.relations.get(name)?.visibility ?? "hidden";
    if (visibility === "yielding") this.extensions.add(name);
    if (visibility !== "hidden") return this.builtIn(name);
    // A rule with alternatives meets the same atom once for each.
    const hint =
      this.#hints.get(name) ?? (suggestName(name, this.#visibleNames()) || " Declare it with .decl.");
    this.#hints.set(name, hint);
    this.problems.report("undeclared", `Unknown relation ${name}.${hint}`, at);
    return undefined;
  }

  functor(name: Name): ReturnType<Host["functor"]> {
    return name.at >= 0 && this.#broken.has(name.name) ? undefined : this.#host.functor(name, this.types);
  }

  branch({ name, at }: Name): Branch | undefined {
    const branch = this.types.branches.get(name);
    if (!branch) {
      const hint = suggestName(name, this.types.branches.keys(), "$");
      this.problems.report("undeclared", `Unknown branch $${name}.${hint}`, at);
    }
    return branch;
  }

  type(name: Name): Type {
    return this.types.resolve(name);
  }

  grow(at: number): void {
    if (++this.#size % 1024 === 0) this.checkClock(at);
    if (this.#size <= MAX_PROGRAM_SIZE) return;
    const message = `With its alternatives multiplied out, the program has more than ${MAX_PROGRAM_SIZE} terms.`;
    this.problems.report("limit", message, Math.max(0, at));
    this.problems.throwIfAny();
  }

  checkClock(at = 0): void {
    if (performance.now() - this.#started <= this.#host.compileMs) return;
    this.problems.report("limit", `Compiling took more than ${this.#host.compileMs} ms.`, Math.max(0, at));
    this.problems.throwIfAny();
  }

  #visibleNames(): string[] {
    const builtIn = [...this.#host.relations].filter(([, { visibility }]) => visibility !== "hidden");
    return [...this.#own.keys(), ...builtIn.map(([name]) => name)];
  }

  #declare({ name, columns, at }: RelationDeclaration): void {
    const fields = this.types.fields(columns);
    if (this.#host.relations.get(name)?.visibility === "reserved") {
      this.problems.report("redefinition", `${name} is built in. Use it without a declaration.`, at);
    } else if (this.#own.has(name)) this.problems.report("redefinition", `${name} is already declared.`, at);
    else this.#own.set(name, this.create(name, fields, { isBuiltIn: false }));
  }

  #add(rule: Rule): void {
    const { head } = rule;
    const relation = this.relation(head);
    const fits = relation && hasArity(head, relation.columns, this.problems);
    const clauses = lowerRule(rule, this);
    if (!fits) return;
    if (head.at >= 0 && relation.inputs.size > 0) {
      const message = `${head.name} is computed from its arguments and takes no rules. To use the name, declare it.`;
      return this.problems.report("redefinition", message, head.at);
    }
    const additions =
      head.at >= 0 && relation.isBuiltIn ? this.#host.relations.get(head.name)?.additions : undefined;
    const target = additions === undefined ? relation : this.builtIn(additions);
    for (const clause of clauses) {
      this.checkClock(rule.at);
      inferTypes(clause, relation, this.problems);
      checkGrounded(clause, relation, this.problems);
      target.clauses.push(clause);
    }
  }

  /** Lets rules add to rows that come from the host. */
  #moveViewIntoClause(relation: Relation): void {
    const source = this.create(relation.name, relation.columns, { view: relation.view });
    const args = relation.columns.map((_, slot): Variable => ({ kind: "variable", slot, at: -1 }));
    const body = [{ kind: "atom" as const, relation: source, args, negated: false, at: -1 }];
    relation.clauses.push({ head: args, body, names: args.map(() => undefined), rule: undefined });
    relation.view = undefined;
  }
}
