import type { Atom, Constraint, Rule, Term } from "../../datalog/ast.js";
import type { Value } from "../../datalog/host.js";
import type { SignedLiteral } from "../../datalog/normal-form.js";
import { type Clause, findAll, stringValue } from "./clauses.js";
import type { RuleGraph } from "./rule-graph.js";

type FunctorCall = Term & { kind: "functor" };

/** The functors that answer with an ordinary value when they find nothing. */
const DEFAULTS = new Map<string, Value>([
  ["json_get_str", ""],
  ["json_get_str_path", ""],
  ["json_array_get_str", ""],
  ["json_array_get_field_str", ""],
  ["json_get_int", -1],
  ["json_get_int_path", -1],
  ["json_object_field_int", -1],
  ["hours_between", -1],
]);

/** Functors that turn `""` into `""`. */
const KEEP_EMPTY = /^(?:str_to_lower|registrable_domain|url_\w+|email_\w+)$/;
const TYPED_ACCESS = /^(?:Arg|Json|Result)(String|Number|Float|Type)$/;

/** Names what a call reads, alike in every rule: the default, then the path. Undefined if it has no default. */
export function fieldOf({ name, args }: FunctorCall): string | undefined {
  if (!DEFAULTS.has(name)) return undefined;
  const path = name === "hours_between" ? [name] : args.slice(1).map((arg) => stringValue(arg) ?? "?");
  return `${DEFAULTS.get(name)} ${path.join(".")}`;
}

/** The same name for what a relation such as `ArgNumber` reads. */
export function typedFieldOf(graph: RuleGraph, { name, args }: Atom): string | undefined {
  const type = graph.isBuiltIn(name) ? TYPED_ACCESS.exec(name)?.[1] : undefined;
  const wanted = type === "Type" ? stringValue(args[2]) : type;
  return wanted && `${wanted.toLowerCase() === "string" ? "" : -1} ${stringValue(args[1])}`;
}

/** How many helpers deep a default is followed. */
const MAX_DEPTH = 50;

/** A value that is known, with the call whose default it stems from unless it is a constant. */
interface Known {
  value: Value;
  origin?: FunctorCall;
}

/** A literal whose truth follows from the missing field. */
export interface Outcome {
  holds: boolean;
  /** Absent where the literal reads the field through a relation, which has no default. */
  origin?: FunctorCall;
  value?: Value;
  /** `guard` tests for the default itself, as `x != ""` and `n >= 0` do. `lookup` asks for one value or row. */
  test: "guard" | "lookup" | "other";
}

const COMPARE: Record<string, (left: Value, right: Value) => boolean> = {
  "=": (left, right) => left === right,
  "!=": (left, right) => left !== right,
  "<": (left, right) => left < right,
  "<=": (left, right) => left <= right,
  ">": (left, right) => left > right,
  ">=": (left, right) => left >= right,
};

/** Stand for a limit or a name that is only known at run time. */
const typicalLike = (value: Value): Value => (typeof value === "number" ? Number.MAX_SAFE_INTEGER : "?");

/** Works out which rules still hold when one field is missing or has another type. */
export class MissingField {
  readonly #graph: RuleGraph;
  readonly #field: string;
  readonly #impossible = new Map<string, boolean>();
  readonly #columns = new Map<string, (Known | undefined)[]>();
  #depth = 0;

  constructor(graph: RuleGraph, field: string) {
    this.#graph = graph;
    this.#field = field;
  }

  outcomes(clause: Clause): Outcome[] {
    const { variables, binders } = this.#bind(clause);
    return clause.flatMap((literal) => {
      if (binders.has(literal)) return [];
      const { node, negated } = literal;
      const outcome = node.kind === "atom" ? this.#atom(node, variables) : this.#constraint(node, variables);
      return outcome ? [{ ...outcome, holds: outcome.holds !== negated }] : [];
    });
  }

  canHold(rule: Rule): boolean {
    return this.#graph.clauses(rule).some((clause) => this.outcomes(clause).every(({ holds }) => holds));
  }

  /** Follows the default into variables, through `v = term` and through helpers' columns. */
  #bind(clause: Clause): { variables: Map<string, Known>; binders: Set<SignedLiteral> } {
    const variables = new Map<string, Known>();
    const binders = new Set<SignedLiteral>();
    const bind = (literal: SignedLiteral, term: Term | undefined, known: Known | undefined): void => {
      if (term?.kind !== "variable" || variables.has(term.name) || !known?.origin) return;
      variables.set(term.name, known);
      binders.add(literal);
    };
    for (let before = -1; before !== variables.size; ) {
      before = variables.size;
      for (const literal of clause) {
        const { node, negated } = literal;
        if (negated || binders.has(literal)) continue;
        if (node.kind === "atom") {
          for (const [column, known] of this.#defaultColumns(node.name).entries())
            bind(literal, node.args[column], known);
        } else if (node.operator === "=") {
          bind(literal, node.left, this.#value(node.right, variables));
          bind(literal, node.right, this.#value(node.left, variables));
        }
      }
    }
    return { variables, binders };
  }

  #defaultColumns(relation: string): (Known | undefined)[] {
    const known = this.#columns.get(relation);
    if (known || this.#depth >= MAX_DEPTH) return known ?? [];
    this.#depth++;
    const columns: (Known | undefined)[] = [];
    this.#columns.set(relation, columns);
    for (const rule of this.#graph.rulesFor(relation)) {
      for (const clause of this.#graph.clauses(rule)) {
        if (clause.length === 0 || !this.outcomes(clause).every(({ holds }) => holds)) continue;
        const { variables } = this.#bind(clause);
        for (const [column, term] of rule.head.args.entries()) {
          const value = this.#value(term, variables);
          if (value?.origin) columns[column] = value;
        }
      }
    }
    this.#depth--;
    return columns;
  }

  #isImpossible(relation: string): boolean {
    if (!this.#impossible.has(relation) && this.#depth < MAX_DEPTH) {
      this.#depth++;
      const rules = this.#graph.rulesFor(relation);
      this.#impossible.set(relation, false);
      this.#impossible.set(relation, rules.length > 0 && !rules.some((rule) => this.canHold(rule)));
      this.#depth--;
    }
    return this.#impossible.get(relation) ?? false;
  }

  #atom(atom: Atom, variables: Map<string, Known>): Outcome | undefined {
    const typedField = typedFieldOf(this.#graph, atom);
    if (typedField !== undefined)
      return typedField === this.#field ? { holds: false, test: "guard" } : undefined;
    const { name, args } = atom;
    if (this.#isImpossible(name)) return { holds: false, test: "other" };
    const columns = this.#defaultColumns(name);
    for (const [column, term] of args.entries()) {
      const known = this.#value(term, variables);
      const carried = columns[column];
      if (carried && known && !known.origin) {
        return known.value === carried.value ? { ...carried, holds: true, test: "guard" } : undefined;
      }
      if (carried || !known?.origin) continue;
      const rules = this.#graph.rulesFor(name);
      const listed = rules.some(
        ({ head }) => this.#value(head.args[column], variables)?.value === known.value,
      );
      return { ...known, holds: listed, test: listed ? "guard" : "lookup" };
    }
    return undefined;
  }

  #constraint({ operator, left, right }: Constraint, variables: Map<string, Known>): Outcome | undefined {
    const [first, second] = [this.#value(left, variables), this.#value(right, variables)];
    const [defaulted, other] = first?.origin ? [first, second] : [second, first];
    if (!defaulted?.origin) return undefined;
    const { origin } = defaulted;
    const value = DEFAULTS.get(origin.name);
    if (operator === "contains") return { origin, value, holds: first?.value === "", test: "other" };
    if (operator === "match") {
      return { origin, value, holds: first?.value === ".*", test: first?.value === ".+" ? "guard" : "other" };
    }
    const typical = typicalLike(defaulted.value);
    const holds = COMPARE[operator]?.(first?.value ?? typical, second?.value ?? typical) ?? false;
    const side = defaulted === first ? left : right;
    const isPredicate = findAll(side, "functor").some(({ name }) => PREDICATES.test(name));
    // `n < 0` and `n >= 0` single out -1, whereas `n <= 0` takes it for 0.
    const splitsAtZero =
      other?.value === 0 && (defaulted === first ? ["<", ">="] : [">", "<="]).includes(operator);
    const isGuard = !isPredicate && !other?.origin && (other?.value === defaulted.value || splitsAtZero);
    return {
      origin,
      value,
      holds,
      test: isGuard ? "guard" : operator === "=" && !isPredicate ? "lookup" : "other",
    };
  }

  #value(term: Term | undefined, variables: Map<string, Known>): Known | undefined {
    switch (term?.kind) {
      case "string":
      case "number":
        return { value: term.value };
      case "variable":
        return variables.get(term.name);
      case "cast":
        return this.#value(term.value, variables);
      case "functor":
      case "operator":
        break;
      default:
        return undefined;
    }
    if (term.kind === "functor" && fieldOf(term) === this.#field)
      return { value: DEFAULTS.get(term.name) ?? "", origin: term };
    const args = term.args.map((arg) => this.#value(arg, variables));
    const defaulted = args.find((arg) => arg?.origin);
    if (!defaulted) return undefined;
    const name = term.kind === "functor" ? term.name : term.operator;
    const value = applyToDefault(name, defaulted.value, args[1]?.value === "");
    return value === undefined ? undefined : { value, origin: defaulted.origin };
  }
}

const PREDICATES = /^(?:str_contains|str_starts_with|host_in_domain|path_within|text_has_\w+)$/;

/** What a function gives when one argument is the default. Arithmetic is taken to keep a -1 small. */
function applyToDefault(name: string, value: Value, emptyNeedle: boolean): Value | undefined {
  if (typeof value === "number") return ["+", "*", "to_float"].includes(name) ? value : undefined;
  if (KEEP_EMPTY.test(name)) return "";
  if (name === "str_len" || name === "strlen") return 0;
  if (!PREDICATES.test(name)) return undefined;
  return name.startsWith("str_") && emptyNeedle ? 1 : 0;
}
