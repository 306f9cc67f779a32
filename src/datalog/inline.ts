import {
  type AtomLiteral,
  type Clause,
  type Expression,
  equality,
  type Literal,
  type Operand,
  type Relation,
} from "./ir.js";

/** Replaces atoms on the host's `inline` relations by their bodies, so that the planner sees the whole join. */
export function inlineAtoms(body: readonly Literal[], clause: Clause): Literal[] {
  const inlined: Literal[] = [];
  for (const literal of body) {
    if (literal.kind === "aggregate") literal.body = inlineAtoms(literal.body, clause);
    const definition =
      literal.kind === "atom" && !literal.negated ? definitionOf(literal.relation) : undefined;
    if (definition) inlined.push(...instantiate(definition, literal as AtomLiteral, clause));
    else inlined.push(literal);
  }
  return inlined;
}

/**
 * Undefined once the program has added rules of its own to the relation. A relation with inputs has no table that
 * a recursion could grow, so it is inlined there too.
 */
export function definitionOf({ inline, stratum, inputs, clauses }: Relation): Clause | undefined {
  return inline && (!stratum || inputs.size > 0) && clauses.length === 1 && (clauses[0]!.rule?.at ?? 0) < 0
    ? clauses[0]
    : undefined;
}

function instantiate(definition: Clause, atom: AtomLiteral, clause: Clause): Literal[] {
  const renamed: (Operand | undefined)[] = [];
  function rename<Kind extends Expression>(expression: Kind): Kind {
    if (expression.kind === "constant") return expression;
    if (expression.kind !== "variable") return { ...expression, args: expression.args.map(rename) };
    renamed[expression.slot] ??= { kind: "variable", slot: clause.names.push(undefined) - 1, at: atom.at };
    return renamed[expression.slot] as Kind;
  }

  const literals: Literal[] = [];
  definition.head.forEach((parameter, column) => {
    const arg = atom.args[column];
    if (!arg) return;
    if (parameter.kind === "variable" && !renamed[parameter.slot]) renamed[parameter.slot] = arg;
    else literals.push(equality(rename(parameter), arg, atom.at));
  });
  for (const literal of definition.body) {
    if (literal.kind === "atom")
      literals.push({ ...literal, args: literal.args.map((arg) => arg && rename(arg)) });
    else if (literal.kind === "test")
      literals.push({ ...literal, left: rename(literal.left), right: rename(literal.right) });
    else throw new Error(`An inline relation cannot hold a ${literal.kind}: ${atom.relation.name}`);
  }
  return literals;
}
