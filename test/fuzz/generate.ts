import type { Random } from "../datalog/random.js";

export const wordsOf = (list: string): string[] => list.trim().split(/\s+/);

const ODD = [" ", "\n", "\r", "\t", "\0", "\ufeff", "\ud800", "\u00ad", "\u2028", "😀", "__proto__"];

/**
 * Some of `pieces` in a row. Now and then one or two stretches are repeated up to `longest` characters, which is
 * what shows recursion and quadratic time.
 */
export function textOf(random: Random, pieces: readonly string[], longest = 200_000): string {
  const stretch = (least: number, most: number): string =>
    random.some(least, most, () => random.pick(random.chance(8) ? ODD : pieces)).join("");
  if (!random.chance(2)) return stretch(0, 14);
  const repeated = (): string => {
    const unit = stretch(1, 3);
    return unit.repeat(longest / 2 / unit.length);
  };
  return stretch(0, 3) + repeated() + stretch(0, 2) + (random.chance(50) ? repeated() : "") + stretch(0, 2);
}

const ODD_VALUES = [
  null,
  true,
  0,
  -1,
  1e308,
  "",
  "[",
  "{}",
  "user",
  "tool",
  [],
  [null],
  [[]],
  {},
  { toString: 1 },
];

/** A copy of a JSON value with a few members dropped, doubled, swapped or replaced, also inside JSON strings. */
export function damaged(random: Random, value: unknown): any {
  const holder = [structuredClone(value)];
  const places: [any, string][] = [];
  const pending: any[] = [holder];
  for (const parent of pending) {
    for (const key of Object.keys(parent)) {
      places.push([parent, key]);
      if (typeof parent[key] === "object" && parent[key] !== null) pending.push(parent[key]);
    }
  }
  for (let edits = 1 + random.below(2 + places.length / 20); edits > 0; edits--) {
    const [[parent, key], [other, otherKey]] = [random.pick(places), random.pick(places)];
    const roll = random.below(10);
    if (typeof parent[key] === "string" && /^[[{]/.test(parent[key]) && roll < 7) {
      parent[key] = attempt(
        () => JSON.stringify(damaged(random, JSON.parse(parent[key]))),
        (error) => error instanceof SyntaxError,
      );
    } else if (roll < 2) delete parent[key];
    else if (roll < 3 && Array.isArray(parent)) parent.push(structuredClone(parent[key]));
    else parent[key] = structuredClone(roll < 6 ? other[otherKey] : random.pick(ODD_VALUES));
  }
  return holder[0] ?? null;
}

/** What `work` gives, or "refused" for an error that `isExpected`. Any other passes through. */
export function attempt(work: () => string, isExpected: (error: Error) => boolean): string {
  try {
    return work();
  } catch (error) {
    if (isExpected(error as Error)) return "refused";
    throw error;
  }
}
