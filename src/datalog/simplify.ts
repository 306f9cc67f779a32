import { type AtomLiteral, type Construction, type Expression, type Literal, slotsOf } from "./ir.js";

type Argument = Expression | undefined;

function isSame(a: Argument, b: Argument): boolean {
  if (a?.kind === "variable") return b?.kind === "variable" && a.slot === b.slot;
  return a?.kind === "constant" && b?.kind === "constant" && a.value === b.value;
}

/** Whether every row that matches `specific` matches `general` too. */
function implies(specific: Literal, general: AtomLiteral): boolean {
  if (specific.kind !== "atom" || specific.negated || specific.relation !== general.relation) return false;
  return general.args.every((arg, column) => !arg || isSame(arg, specific.args[column]));
}

/** The two sides of `variable = compound`, written in that order. */
function patternOf(literal: Literal): { slot: number; pattern: Construction } | undefined {
  if (literal.kind !== "test" || literal.operator !== "=") return undefined;
  const { left, right } = literal;
  return left.kind === "variable" && right.kind === "compound"
    ? { slot: left.slot, pattern: right }
    : undefined;
}

/**
 * Drops what a body does twice, as is usual after inlining: an atom that another implies, and a second pattern on
 * one variable. A variable that only one atom mentions becomes `_`. `outside` are the slots that others use, and
 * `untouched` comes back as it is.
 */
export function simplify(
  body: readonly Literal[],
  outside: readonly number[],
  untouched?: AtomLiteral,
): Literal[] {
  const uses: number[] = [];
  for (const slot of outside.concat(...body.map(slotsOf))) uses[slot] = (uses[slot] ?? 0) + 1;
  const isUnused = (arg: Argument): boolean => arg?.kind === "variable" && uses[arg.slot] === 1;

  const kept: Literal[] = [];
  for (const literal of body) {
    const own = patternOf(literal);
    const partner = own ? kept.findIndex((earlier) => canMerge(patternOf(earlier), own, isUnused)) : -1;
    if (own && partner >= 0) {
      const { args } = patternOf(kept[partner]!)!.pattern;
      const merged = own.pattern.args.map((arg, index) => (isUnused(arg) ? args[index]! : arg));
      kept[partner] = { ...literal, right: { ...own.pattern, args: merged } } as Literal;
    } else if (literal.kind === "atom" && literal !== untouched) {
      kept.push({ ...literal, args: literal.args.map((arg) => (isUnused(arg) ? undefined : arg)) });
    } else kept.push(literal);
  }
  for (let index = kept.length - 1; index >= 0; index--) {
    const literal = kept[index]!;
    if (literal.kind !== "atom" || literal.negated || literal === untouched) continue;
    if (kept.some((other) => other !== literal && implies(other, literal))) kept.splice(index, 1);
  }
  return kept;
}

function canMerge(
  first: ReturnType<typeof patternOf>,
  second: NonNullable<ReturnType<typeof patternOf>>,
  isUnused: (arg: Argument) => boolean,
): boolean {
  if (first?.slot !== second.slot || first.pattern.tag !== second.pattern.tag) return false;
  return first.pattern.args.every((arg, index) => isUnused(arg) || isUnused(second.pattern.args[index]));
}
