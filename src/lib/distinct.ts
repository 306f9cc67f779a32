/** Removes repeats from lists that are each much like the one before, and hashes only the items that changed. */
export class Distinct {
  readonly #counts = new Map<string, number>();
  #last: readonly string[] = [];

  /** `items` must not be changed afterwards. */
  of(items: string[]): string[] {
    const last = this.#last;
    for (let index = 0; index < last.length || index < items.length; index++) {
      if (Object.is(last[index], items[index])) continue;
      this.#count(last[index], -1);
      this.#count(items[index], 1);
    }
    this.#last = items;
    return this.#counts.size === items.length ? items : [...new Set(items)];
  }

  #count(item: string | undefined, change: number): void {
    if (item === undefined) return;
    const count = (this.#counts.get(item) ?? 0) + change;
    if (count === 0) this.#counts.delete(item);
    else this.#counts.set(item, count);
  }
}
