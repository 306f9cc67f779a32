/** For a new database. Each row takes at least one page, so they are small. */
export const PAGE_BYTES = 1024;

const OVERFLOW_LINK_BYTES = 4;

/**
 * The size of the `padding` column that pushes `texts`, the columns after it, wholly onto overflow pages.
 *
 * `secure_delete` zeroes a row where it is, but when SQLite rebalances a table it leaves copies of the rows that it
 * moved in the unused parts of their old pages, and nothing short of rewriting the whole file removes those.
 * Overflow pages never move. By the file format, a row's last bytes go there in whole pages, as long as what
 * remains is about an eighth of a page or more and fits in one.
 */
export function paddingBytes(pageBytes: number, ...texts: readonly string[]): number {
  const length = texts.reduce((sum, text) => sum + Buffer.byteLength(text), 0);
  const usable = pageBytes - OVERFLOW_LINK_BYTES;
  return Math.ceil(length / usable) * usable - length + pageBytes / 8;
}
