/**
 * How many leading items two lists share. It runs over whole histories, so it uses `Object.is`: unlike `===`, that
 * does not load an item from memory to find it equal to itself.
 */
export function commonPrefix(a: readonly unknown[], b: readonly unknown[]): number {
  const limit = Math.min(a.length, b.length);
  let length = 0;
  while (length < limit && Object.is(a[length], b[length])) length++;
  return length;
}
