/** The syntax tree. Every `at` is an offset into the text; `Source` turns it into a file, line and column. */

export interface Name {
  name: string;
  at: number;
}

export type AggregateOperator = "count" | "sum" | "min" | "max" | "mean";
export type Comparison = "=" | "!=" | "<" | "<=" | ">" | ">=";

export type Term = { at: number } & (
  | { kind: "variable"; name: string }
  | { kind: "wildcard" }
  | { kind: "string"; value: string }
  /** An `integer` takes any numeric type from its context. A leading minus sign is part of the value. */
  | { kind: "number"; value: number; form: "integer" | "unsigned" | "float" }
  | { kind: "nil" }
  | { kind: "record"; args: Term[] }
  | { kind: "branch"; name: string; args: Term[] }
  /** `variable.field` */
  | { kind: "field"; variable: string; field: string }
  /** An operator (`+`, `band`, `negate`) or a function of the language (`cat`, `range`). */
  | { kind: "operator"; operator: string; args: Term[] }
  /** `@name(...)` */
  | { kind: "functor"; name: string; args: Term[] }
  | { kind: "cast"; value: Term; type: Name }
  | { kind: "aggregate"; operator: AggregateOperator; target: Term | undefined; body: Formula }
);

export interface Atom extends Name {
  kind: "atom";
  args: Term[];
}

export interface Constraint {
  kind: "constraint";
  operator: Comparison | "match" | "contains";
  left: Term;
  right: Term;
  at: number;
}

/** `true` is an empty `and`, and `false` an empty `or`. */
export type Formula =
  | Atom
  | Constraint
  | { kind: "not"; part: Formula; at: number }
  | { kind: "and" | "or"; parts: Formula[]; at: number };

/** A fact is a rule whose body is `true`. A rule with several heads is parsed as one rule per head. */
export interface Rule {
  head: Atom;
  body: Formula;
  at: number;
  /** Just past the final dot. */
  end: number;
}

export interface Attribute extends Name {
  type: Name;
}

export interface RelationDeclaration extends Name {
  columns: Attribute[];
  inline: boolean;
}

export type TypeDeclaration = Name &
  (
    | { kind: "subtype"; parent: Name }
    /** With one member, an alias. */
    | { kind: "union"; members: Name[] }
    | { kind: "record"; fields: Attribute[] }
    | { kind: "adt"; branches: (Name & { fields: Attribute[] })[] }
  );

export interface FunctorDeclaration extends Name {
  parameters: Name[];
  result: Name;
}

/** A `//` comment, without the slashes. */
export interface Comment {
  text: string;
  at: number;
}

export interface Syntax {
  relations: RelationDeclaration[];
  types: TypeDeclaration[];
  functors: FunctorDeclaration[];
  inputs: Name[];
  outputs: Name[];
  rules: Rule[];
  comments: Comment[];
  /** Names whose declarations did not parse, so that their uses are not reported as well. */
  broken: Set<string>;
}

/** Visits every formula and term inside `node`, itself first, aggregates' bodies included. */
export function walk(node: Formula | Term, visit: (node: Formula | Term) => void): void {
  visit(node);
  for (const child of childrenOf(node)) walk(child, visit);
}

function childrenOf(node: Formula | Term): readonly (Formula | Term)[] {
  switch (node.kind) {
    case "and":
    case "or":
      return node.parts;
    case "not":
      return [node.part];
    case "constraint":
      return [node.left, node.right];
    case "cast":
      return [node.value];
    case "aggregate":
      return node.target ? [node.target, node.body] : [node.body];
    default:
      return "args" in node ? node.args : [];
  }
}
