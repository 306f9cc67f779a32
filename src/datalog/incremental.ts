/**
 * Finds the work that need not be repeated as the log grows. A relation is *keyed* if each of its rows names a
 * log entry and follows from that entry, older ones and rows that never change. Its rows for an entry are then
 * final as soon as the entry exists, so they are computed once.
 */

import { isReady } from "./ground.js";
import {
  type AtomLiteral,
  type Clause,
  Depends,
  eachLiteral,
  hasExpression,
  type Literal,
  type Relation,
  slotsOf,
  type Variable,
  variablesIn,
} from "./ir.js";
import type { Program } from "./program.js";
import { PRIMITIVES } from "./types.js";

function slotAt({ args }: Pick<AtomLiteral, "args">, column: number | undefined): number | undefined {
  const arg = column === undefined ? undefined : args[column];
  return arg?.kind === "variable" ? arg.slot : undefined;
}

const keySlot = (atom: AtomLiteral): number | undefined =>
  slotAt(atom, (atom.relation.view ?? atom.relation).keyColumn);
const isPositive = (literal: Literal): literal is AtomLiteral => literal.kind === "atom" && !literal.negated;

/** Sets `keyColumn` for relations that are computed together, if one column is the key of them all. */
export function findKeyColumn(component: readonly Relation[]): void {
  const { depends, view, columns } = component[0]!;
  if (view || !(depends & Depends.log) || depends & Depends.query) return;
  const column = columns.findIndex((_, candidate) =>
    component.every(({ clauses, stratum }) =>
      clauses.every((clause) => isKeyedBy(clause, candidate, stratum)),
    ),
  );
  if (column >= 0) for (const relation of component) relation.keyColumn = column;
}

function isKeyedBy({ head, body }: Clause, column: number, stratum: Relation["stratum"]): boolean {
  const key = slotAt({ args: head }, column);
  const positive = body.filter(isPositive);
  if (key === undefined || !positive.some((atom) => keySlot(atom) === key)) return false;

  const settled = new Set([key]);
  const older = new Set<number | undefined>();
  for (const slot of settled) {
    for (const atom of positive) {
      const earlier = keySlot(atom) === slot ? slotAt(atom, atom.relation.view?.olderColumn) : undefined;
      if (earlier === undefined) continue;
      older.add(earlier);
      settled.add(earlier);
    }
  }
  // Pairs of entries can number n²/2. Only recursion, which has no other way, is worth storing them.
  if (!stratum && variablesIn(head).some(({ slot }) => older.has(slot))) return false;

  let isKeyed = true;
  eachLiteral(body, (literal) => {
    if (literal.kind !== "atom" || !(literal.relation.depends & Depends.log)) return;
    isKeyed &&= stratum?.includes(literal.relation)
      ? older.has(slotAt(literal, column))
      : settled.has(keySlot(literal) ?? -1);
  });
  return isKeyed;
}

/** Whether a literal can run for any entry, relevant to the query or not, without failing or multiplying rows. */
function isLocal(literal: Literal, key: number, bound: ReadonlySet<number>): boolean {
  if (literal.kind === "range" || literal.kind === "aggregate") return false;
  if (literal.kind === "atom") {
    const { depends, view, inputs } = literal.relation;
    if (depends & Depends.query || view?.olderColumn !== undefined || !isReady(literal, bound)) return false;
    if (depends & Depends.log) return keySlot(literal) === key;
    if (inputs.size === 0 && !slotsOf(literal).some((slot) => bound.has(slot))) return false;
    return [...inputs].every(
      ([column, parameter]) =>
        column === 0 || typeof parameter === "string" || literal.args[column]?.kind === "constant",
    );
  }
  if (literal.kind === "test" && literal.operator === "match" && literal.left.kind !== "constant")
    return false;
  const canFail = hasExpression(literal, (each) =>
    each.kind === "call"
      ? each.isCustom
      : each.kind === "operation" && !["strlen", "substr", "to_string"].includes(each.operator),
  );
  return !canFail && isReady(literal, bound);
}

/**
 * Moves the conditions that a clause puts on one entry into a keyed relation of their own. In
 * `Ancestor(id), Contents(id, text), contains("x", text)`, each text is then searched once, not once per query.
 */
export function extractKeyedParts(clause: Clause, program: Program): void {
  const keys = new Set(clause.body.filter(isPositive).map(keySlot));
  for (const key of keys) {
    if (key === undefined) continue;
    // An entry that the query itself names is cheaper to examine than all entries are to keep.
    const isGiven = clause.body.some(
      (literal) =>
        isPositive(literal) &&
        literal.relation.view?.depends === Depends.query &&
        slotsOf(literal).includes(key),
    );
    if (!isGiven) extract(clause, key, program);
  }
}

function extract(clause: Clause, key: number, program: Program): void {
  const bound = new Set([key]);
  const local = new Set<Literal>();
  for (let size = -1; size < local.size; ) {
    size = local.size;
    for (const literal of clause.body) {
      if (local.has(literal) || !isLocal(literal, key, bound)) continue;
      local.add(literal);
      for (const slot of slotsOf(literal)) bound.add(slot);
    }
  }
  const body = [...local];
  const selects = body.filter(({ kind }) => kind !== "field").length > 1;
  if (!selects || !body.some((literal) => isPositive(literal) && keySlot(literal) === key)) return;

  const rest = clause.body.filter((literal) => !local.has(literal));
  const used = new Set([key, ...rest.flatMap(slotsOf), ...variablesIn(clause.head).map(({ slot }) => slot)]);
  const head = [...used]
    .filter((slot) => bound.has(slot))
    .map((slot): Variable => ({ kind: "variable", slot, at: -1 }));
  // Types are checked by now, and nothing reads them again.
  const relation = program.create(
    "(keyed part)",
    head.map(() => ({ name: "", type: PRIMITIVES.symbol })),
  );
  relation.clauses.push({ head, body, names: clause.names, rule: clause.rule });
  relation.depends = body.reduce(
    (bits, literal) => bits | (literal.kind === "atom" ? literal.relation.depends : 0),
    0,
  );
  relation.keyColumn = 0;
  clause.body = [...rest, { kind: "atom", relation, args: head, negated: false, at: body[0]!.at }];
}
