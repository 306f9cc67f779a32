import type { Parsed } from "./host.js";
import { FEW_VALUES, type Limits, MAX_BUILT_TEXT, MAX_VALUES } from "./limits.js";
import { Failure, OutOfTime, type Tuple, Unreadable } from "./values.js";

/** What has been computed, by the object that computed it. The host decides how long one lives. */
export type Store = Map<object, unknown>;

export function remember<Item>(store: Store, key: object, create: () => Item): Item {
  let item = store.get(key) as Item | undefined;
  if (item === undefined) store.set(key, (item = create()));
  return item;
}

/** The clauses that can hold for one kind of query. The host keeps one per kind, so plans are filtered once. */
export interface Selection {
  admits(clause: object): boolean;
}

/** Steps between two looks at the limits. */
const FUEL = 2048;

/** One evaluation: its budget and what it has computed. A host extends it with the rows of its views. */
export class Run {
  /** The append-only log. Its entries are known by their `id`. */
  readonly log: readonly { readonly id: string }[];
  readonly selection: Selection | undefined;
  readonly #limits: Required<Limits>;
  #deadline: number;
  #fuel = FUEL;
  #steps = 0;
  #rows = 0;
  #values = 0;
  #builtText = 0;
  #own: Store | undefined;

  constructor(limits: Required<Limits>, log: Run["log"] = [], selection?: Selection) {
    this.log = log;
    this.selection = selection;
    this.#limits = limits;
    this.#deadline = limits.timeoutMs < Infinity ? performance.now() + limits.timeoutMs : Infinity;
  }

  /** The store that ends with this evaluation. */
  get own(): Store {
    return (this.#own ??= new Map());
  }

  /** The texts that a cautious evaluation has left out. */
  get passedOver(): Set<Unreadable> {
    return remember(this.own, Unreadable, () => new Set());
  }

  /** The store for rows that depend on just these bits of `Depends`. */
  store(_depends: number): Store {
    return this.own;
  }

  parse<Form>(parser: Parsed<Form>, text: string): Form {
    this.spend(text.length >> 6);
    const forms = remember(this.own, parser, () => new Map<string, Form>());
    if (!forms.has(text)) forms.set(text, parser.parse(text));
    return forms.get(text)!;
  }

  /** Accounts for work, in units of about one row examined. */
  spend(steps: number): void {
    this.#fuel -= steps;
    if (this.#fuel < 0) this.checkLimits();
  }

  /** Gives the rest of the evaluation at most `ms`. */
  shorten(ms: number): void {
    this.#deadline = Math.min(this.#deadline, performance.now() + ms);
  }

  get isTimed(): boolean {
    return this.#deadline < Infinity;
  }

  prolong(ms: number): void {
    this.#deadline += ms;
  }

  checkLimits(): void {
    this.#steps += FUEL - this.#fuel;
    this.#fuel = FUEL;
    const { maxSteps, timeoutMs } = this.#limits;
    if (this.isTimed && performance.now() > this.#deadline)
      throw new OutOfTime("limit", `Evaluation took more than ${timeoutMs} ms.`);
    if (this.#steps > maxSteps) throw new Failure("limit", `Evaluation took more than ${maxSteps} steps.`);
  }

  /** Runs `work` on a budget of its own, so that what one entry of the log costs is charged to no query. */
  apart(work: () => void): void {
    const spent = [this.#steps + FUEL - this.#fuel, this.#rows, this.#values, this.#builtText] as const;
    this.#steps = this.#fuel - FUEL;
    this.#rows = this.#values = this.#builtText = 0;
    try {
      work();
    } finally {
      [this.#steps, this.#rows, this.#values, this.#builtText] = spent;
      this.#steps -= FUEL - this.#fuel;
    }
  }

  /** Accounts for the values that were taken from one text. */
  countValues(count: number): void {
    if (count > FEW_VALUES && (this.#values += count) > MAX_VALUES)
      throw new Unreadable("has too many parts");
  }

  /** Whether texts with many values have had a part in the work so far. */
  get hasReadLongTexts(): boolean {
    return this.#values > 0;
  }

  /** Makes each text with many values unreadable. */
  refuseLongTexts(): void {
    this.#values = MAX_VALUES;
  }

  /** Accounts for a row that a table has taken. A compound is stored under a key as long as its text. */
  countRow(row: Tuple): void {
    for (const datum of row) if (typeof datum === "object") this.countText(datum.key.length);
    this.checkRows(++this.#rows);
  }

  checkRows(count: number): void {
    const { maxRows } = this.#limits;
    if (count > maxRows) throw new Failure("limit", `Evaluation derived more than ${maxRows} rows.`);
  }

  countText(length: number): void {
    this.#builtText += length;
    if (this.#builtText > MAX_BUILT_TEXT) {
      throw new Failure("limit", `Evaluation built more than ${MAX_BUILT_TEXT} characters of text.`);
    }
    this.spend(length >> 6);
  }
}
