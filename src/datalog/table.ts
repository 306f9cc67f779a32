import type { Value } from "./host.js";
import { type Datum, keyOf, sameTuple, type Tuple } from "./values.js";

export const NO_ROWS: readonly Tuple[] = [];

/** Up to this many rows, a scan beats building an index. */
const SCAN_LIMIT = 8;

interface Index {
  buckets: Map<Value, Tuple[]>;
  /** How many of the table's rows are in the buckets. */
  length: number;
}

/** The columns of an index. Tables find an index by `name`. */
interface IndexKey {
  readonly columns: readonly number[];
  readonly name: string;
}

export function indexKey(bound: readonly boolean[]): IndexKey {
  const columns = bound.flatMap((isBound, column) => (isBound ? [column] : []));
  return { columns, name: columns.length === bound.length ? "*" : columns.join() };
}

/** Rows in order of arrival. An index is built when first used, and catches up on each later use. */
export class Table {
  readonly rows: Tuple[] = [];
  #indexes: Map<string, Index> | undefined;
  #wholeRow: IndexKey | undefined;
  /** Numbers the values seen, so that several columns hash to one small integer. */
  #numbers: Map<Value, number> | undefined;

  /** False if the row was there already. */
  add(row: Tuple): boolean {
    const { rows } = this;
    const candidates =
      rows.length <= SCAN_LIMIT ? rows : this.find((this.#wholeRow ??= indexKey(row.map(() => true))), row);
    for (const candidate of candidates) if (sameTuple(candidate, row)) return false;
    rows.push(row);
    return true;
  }

  /** Takes back the rows after the first `length`. */
  truncate(length: number): void {
    if (this.rows.length === length) return;
    this.rows.length = length;
    this.#indexes = this.#numbers = undefined;
  }

  /** The rows that agree with `probe` in the key's columns, and perhaps others. */
  find({ columns, name }: IndexKey, probe: Tuple): readonly Tuple[] {
    const { rows } = this;
    if (rows.length <= SCAN_LIMIT || columns.length === 0) return rows;
    this.#indexes ??= new Map();
    let index = this.#indexes.get(name);
    if (!index) this.#indexes.set(name, (index = { buckets: new Map(), length: 0 }));
    for (; index.length < rows.length; index.length++) {
      const row = rows[index.length]!;
      const hash = this.#hash(columns, row, true)!;
      const bucket = index.buckets.get(hash);
      if (bucket) bucket.push(row);
      else index.buckets.set(hash, [row]);
    }
    const hash = this.#hash(columns, probe, false);
    return (hash !== undefined && index.buckets.get(hash)) || NO_ROWS;
  }

  /** Undefined for a probe with a value that no row has. */
  #hash(columns: readonly number[], row: Tuple, isStored: boolean): Value | undefined {
    if (columns.length === 1) return keyOf(row[columns[0]!]!);
    let hash = 0;
    for (const column of columns) {
      const number = this.#numberOf(row[column]!, isStored);
      if (number === undefined) return undefined;
      hash = Math.imul(hash ^ number, 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    return hash >> 2;
  }

  #numberOf(datum: Datum, isStored: boolean): number | undefined {
    if (typeof datum === "number" && (datum | 0) === datum) return datum;
    const key = keyOf(datum);
    this.#numbers ??= new Map();
    let number = this.#numbers.get(key);
    if (number === undefined && isStored) this.#numbers.set(key, (number = this.#numbers.size + 1));
    return number;
  }
}

/** A map whose keys are the values of a tuple in some columns. */
export class TupleMap<Item> {
  #item: Item | undefined;
  #children: Map<Value, TupleMap<Item>> | undefined;

  /** The item under a key, made by `create` if there is none yet. */
  obtain(columns: readonly number[], tuple: Tuple, create: () => Item, depth = 0): Item {
    if (depth === columns.length) return (this.#item ??= create());
    const key = keyOf(tuple[columns[depth]!]!);
    this.#children ??= new Map();
    let child = this.#children.get(key);
    if (!child) this.#children.set(key, (child = new TupleMap()));
    return child.obtain(columns, tuple, create, depth + 1);
  }
}
