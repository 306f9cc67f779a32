/** Generates well-typed, stratified, finite programs. */
import type { Random } from "./random.js";

/** `node` is a symbol that names a node of a session graph. */
export type Sort = "number" | "symbol" | "node";

export interface Signature {
  name: string;
  columns: Sort[];
}

/** A body is in an order that can be read from left to right. */
export interface GeneratedRule {
  head: string;
  body: string[];
}

export interface Vocabulary {
  inputs: Signature[];
  /** Sorts of derived relations' columns. Repeat one to favour it. */
  sorts: Sort[];
  symbols: string[];
  /** Makes literals that the signatures cannot describe. */
  special?: (scope: Scope) => string[];
}

/** The variables bound so far in one body. */
export class Scope {
  readonly random: Random;
  readonly #vocabulary: Vocabulary;
  readonly #variables: { name: string; sort: Sort }[];
  readonly #counter: { next: number };

  constructor(random: Random, vocabulary: Vocabulary, parent?: Scope) {
    this.random = random;
    this.#vocabulary = vocabulary;
    this.#variables = parent ? [...parent.#variables] : [];
    this.#counter = parent ? parent.#counter : { next: 0 };
  }

  /** A scope whose new variables stay inside it. */
  inner(): Scope {
    return new Scope(this.random, this.#vocabulary, this);
  }

  name(): string {
    return `v${this.#counter.next++}`;
  }

  fresh(sort: Sort): string {
    const name = this.name();
    this.#variables.push({ name, sort });
    return name;
  }

  variable(sort: Sort): string | undefined {
    return this.random.pick(this.#variables.filter((each) => each.sort === sort))?.name;
  }

  /** A bound variable, or else a constant. */
  known(sort: Sort, constantPercent = 15): string {
    const variable = sort !== "node" && this.random.chance(constantPercent) ? undefined : this.variable(sort);
    return (
      variable ??
      (sort === "number"
        ? String(this.random.below(5) - 1)
        : JSON.stringify(this.random.pick(this.#vocabulary.symbols)))
    );
  }

  /** Its values stay within a small set, so that recursion through it ends. */
  expression(sort: Sort): string {
    if (sort === "node" || this.random.chance(75)) return this.known(sort, 5);
    if (sort === "symbol") return `substr(cat(${this.known(sort)}, ${this.known(sort)}), 1, 2)`;
    const [a, b] = [this.known(sort), this.known(sort)];
    return this.random.pick([
      `(${a} + ${b}) % 5`,
      `(${a} * ${b} - 1) % 4`,
      `max(${a}, ${b})`,
      `strlen(${this.known("symbol")}) % 3`,
    ]);
  }

  atom({ name, columns }: Signature, hasWildcards = true): string {
    const args = columns.map((sort) => {
      if (hasWildcards && this.random.chance(sort === "node" ? 5 : 15)) return "_";
      if (sort !== "node" && this.random.chance(12)) return this.known(sort, 100);
      return (this.random.chance(sort === "node" ? 70 : 35) && this.variable(sort)) || this.fresh(sort);
    });
    return `${name}(${args.join(", ")})`;
  }

  /** A condition that binds nothing. */
  test(relations: Signature[], depth = 0): string {
    const { random } = this;
    const roll = random.below(depth > 1 ? 7 : 10);
    if (roll < 4) {
      const { name, columns } = random.pick(relations);
      const args = columns.map((sort) => (random.chance(30) ? "_" : this.expression(sort)));
      return `${random.chance(70) ? "!" : ""}${name}(${args.join(", ")})`;
    }
    if (roll < 6) {
      const sort = random.pick(this.#vocabulary.sorts);
      return `${this.expression(sort)} ${random.pick(["!=", "!=", "<=", ">=", "<", "="])} ${this.known(sort, 40)}`;
    }
    if (roll < 7)
      return `${random.pick(['contains("a"', '!contains("b"', 'match("[ar].*"'])}, ${this.known("symbol", 0)})`;
    const [a, b] = [this.test(relations, depth + 1), this.test(relations, depth + 1)];
    return roll < 9 ? `(${a}; ${b})` : `!(${a}, ${b})`;
  }

  aggregate(relations: Signature[]): string {
    const inner = this.inner();
    const body = this.random.some(1, 2, () => inner.atom(this.random.pick(relations), false));
    if (this.random.chance(30)) body.push(inner.test(relations, 2));
    const operator = this.random.pick(["count", "sum", "min", "max"]);
    const target = operator === "count" ? "" : inner.name();
    if (target) body.push(`${target} = ${inner.expression("number")}`);
    return `${this.fresh("number")} = ${operator} ${target} : { ${body.join(", ")} } % 7`;
  }
}

export function declare({ name, columns }: Signature): string {
  return `.decl ${name}(${columns.map((sort, index) => `c${index}: ${sort === "number" ? sort : "symbol"}`).join(", ")})`;
}

export function generateProgram(
  random: Random,
  vocabulary: Vocabulary,
): { derived: Signature[]; rules: GeneratedRule[] } {
  const derived: Signature[] = [];
  const rules: GeneratedRule[] = [];
  for (let level = 0; level < 4; level++) {
    const lower = [...vocabulary.inputs, ...derived, ...derived];
    const group = random.some(1, 2, (index) => ({
      name: `R${level}${index}`,
      columns: random.some(random.chance(10) ? 0 : 1, 2, () => random.pick(vocabulary.sorts)),
    }));
    derived.push(...group);
    for (const { name, columns } of group) {
      for (let index = 0; index < 1 + random.below(3); index++) {
        const scope = new Scope(random, vocabulary);
        const body = random.some(1, 2, () =>
          scope.atom(random.pick(index > 0 && random.chance(35) ? group : lower)),
        );
        while (random.chance(45)) body.push(...(vocabulary.special?.(scope) ?? []));
        if (random.chance(12)) body.push(scope.aggregate(lower));
        const divisor = random.chance(10) && scope.variable("number");
        if (divisor) body.push(`${divisor} != 0`, `${scope.fresh("number")} = 6 / ${divisor}`);
        while (random.chance(35) && body.length < 8) body.push(scope.test(lower));
        rules.push({ head: `${name}(${columns.map((sort) => scope.expression(sort)).join(", ")})`, body });
      }
    }
  }
  return { derived, rules };
}

/** With `random`, the rules and their literals are shuffled, which must change nothing. */
export function print(rules: GeneratedRule[], random?: Random): string {
  const order = <Item>(items: Item[]): Item[] => random?.shuffled(items) ?? items;
  return order(rules)
    .map(({ head, body }) => `${head} :- ${order(body).join(", ")}.`)
    .join("\n");
}
