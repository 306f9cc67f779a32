import { type Atom, type Formula, type Rule, type Term, walk } from "../../datalog/ast.js";
import type { SignedLiteral } from "../../datalog/normal-form.js";

/** Literals that must all hold. */
export type Clause = readonly SignedLiteral[];

type Node = Formula | Term;

/** Every node of one kind inside `root`. */
export function findAll<Kind extends Node["kind"]>(root: Node, kind: Kind): (Node & { kind: Kind })[] {
  const found: (Node & { kind: Kind })[] = [];
  walk(root, (node) => {
    if (node.kind === kind) found.push(node as Node & { kind: Kind });
  });
  return found;
}

export function findInRule<Kind extends Node["kind"]>(rule: Rule, kind: Kind): (Node & { kind: Kind })[] {
  return [...findAll(rule.head, kind), ...findAll(rule.body, kind)];
}

export function variablesOf(root: Node): string[] {
  return [
    ...findAll(root, "variable").map(({ name }) => name),
    ...findAll(root, "field").map(({ variable }) => variable),
  ];
}

export function positiveAtoms(clause: Clause): Atom[] {
  return clause.flatMap(({ node, negated }) => (node.kind === "atom" && !negated ? [node] : []));
}

export const variableName = (term: Term | undefined): string | undefined =>
  term?.kind === "variable" ? term.name : undefined;

export const stringValue = (term: Term | undefined): string | undefined =>
  term?.kind === "string" ? term.value : undefined;

/** `start` and the variables that a chain of `nodes` ties to it. */
export function connectedVariables(start: readonly string[], nodes: readonly Node[]): Set<string> {
  const connected = new Set(start);
  const groups = nodes.map(variablesOf);
  for (const variable of connected) {
    for (const group of groups) if (group.includes(variable)) for (const other of group) connected.add(other);
  }
  return connected;
}
