import type { Parsed } from "./host.js";
import { type Limits, MAX_BUILT_TEXT } from "./limits.js";
import { Failure, type Tuple } from "./values.js";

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

/** Steps between two looks at the clock. */
const FUEL = 2048;

/** One evaluation: its budget and what it has computed. A host extends it with the rows of its views. */
export class Run {
  /** The append-only log. Its entries are known by their `id`. */
  readonly log: readonly { readonly id: string }[];
  readonly selection: Selection | undefined;
  readonly #maxRows: number;
  #timeoutMs: number;
  readonly #started = performance.now();
  #fuel = FUEL;
  #rows = 0;
  #builtText = 0;
  #own: Store | undefined;

  constructor(limits: Required<Limits>, log: Run["log"] = [], selection?: Selection) {
    this.log = log;
    this.selection = selection;
    this.#maxRows = limits.maxRows;
    this.#timeoutMs = limits.timeoutMs;
  }

  /** The store that ends with this evaluation. */
  get own(): Store {
    return (this.#own ??= new Map());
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
    if (this.#fuel < 0) this.checkClock();
  }

  /** Gives the rest of the evaluation at most `ms`. */
  shorten(ms: number): void {
    this.#timeoutMs = Math.min(this.#timeoutMs, performance.now() - this.#started + ms);
  }

  checkClock(): void {
    this.#fuel = FUEL;
    if (performance.now() - this.#started > this.#timeoutMs) {
      throw new Failure("limit", `Evaluation took more than ${this.#timeoutMs} ms.`);
    }
  }

  /** Accounts for a row that a table has taken. A compound is stored under a key as long as its text. */
  countRow(row: Tuple): void {
    for (const datum of row) if (typeof datum === "object") this.countText(datum.key.length);
    this.checkRows(++this.#rows);
  }

  checkRows(count: number): void {
    if (count > this.#maxRows)
      throw new Failure("limit", `Evaluation derived more than ${this.#maxRows} rows.`);
  }

  countText(length: number): void {
    this.#builtText += length;
    if (this.#builtText > MAX_BUILT_TEXT) {
      throw new Failure("limit", `Evaluation built more than ${MAX_BUILT_TEXT} characters of text.`);
    }
    this.spend(length >> 6);
  }
}
