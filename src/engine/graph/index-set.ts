/**
 * An immutable set of node indexes: a trie of 32-bit words, with the highest word kept outside it.
 * Sets derived from one another share their tries, and adding a recent index usually changes only that word,
 * so a set per node costs amortized constant space in a conversation and O(log n) when many interleave.
 */
export interface IndexSet {
  /** Holds only words below `top`. */
  readonly trie: Trie | undefined;
  readonly top: number;
  readonly topBits: number;
}

/** Level 0 holds words; a higher level holds tries of any lower level, each starting at its slot's first word. */
interface Trie {
  readonly level: number;
  readonly size: number;
  readonly slots: readonly Slot[];
}

type Slot = Trie | number | undefined;

const SLOT_BITS = 3;
const SLOT_MASK = (1 << SLOT_BITS) - 1;

export const EMPTY_SET: IndexSet = { trie: undefined, top: 0, topBits: 0 };

function countBits(word: number): number {
  const pairs = word - ((word >>> 1) & 0x55555555);
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333);
  return Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

const slotSize = (slot: Slot): number => (typeof slot === "number" ? countBits(slot) : (slot?.size ?? 0));

function wordAt(trie: Trie | undefined, position: number): number {
  let slot: Slot = trie;
  let rest = position;
  while (typeof slot === "object") {
    const shift: number = slot.level * SLOT_BITS;
    slot = slot.slots[rest >>> shift];
    rest &= (1 << shift) - 1;
  }
  return slot ?? 0;
}

function trieOfWord(position: number, bits: number): Trie {
  const level = Math.floor((31 - Math.clz32(position | 1)) / SLOT_BITS);
  const shift = level * SLOT_BITS;
  const slots = Array.from<Slot>({ length: ((position >>> shift) & SLOT_MASK) + 1 });
  slots[slots.length - 1] = level === 0 ? bits : trieOfWord(position & ((1 << shift) - 1), bits);
  return { level, size: countBits(bits), slots };
}

/** Returns an operand whenever it holds the other, so that nothing is copied needlessly. */
function mergeTries(a: Trie | undefined, b: Trie | undefined): Trie | undefined {
  if (a === b || b === undefined) return a;
  if (a === undefined) return b;
  if (a.level < b.level) return mergeTries(b, a);
  const others = a.level === b.level ? b.slots : [b];
  const slots = Array.from({ length: Math.max(a.slots.length, others.length) }, (_, at): Slot => {
    if (a.level > 0) return mergeTries(a.slots[at] as Trie | undefined, others[at] as Trie | undefined);
    return (a.slots[at] as number) | (others[at] as number);
  });
  const size = slots.reduce<number>((sum, slot) => sum + slotSize(slot), 0);
  if (size === a.size) return a;
  return size === b.size ? b : { level: a.level, size, slots };
}

function withWord(trie: Trie | undefined, position: number, bits: number): Trie | undefined {
  return (bits & ~wordAt(trie, position)) === 0 ? trie : mergeTries(trie, trieOfWord(position, bits));
}

export function union(a: IndexSet, b: IndexSet): IndexSet {
  if (a === b || b === EMPTY_SET) return a;
  if (a === EMPTY_SET) return b;
  if (a.top < b.top) return union(b, a);
  let trie = mergeTries(a.trie, b.trie);
  let { topBits } = a;
  if (a.top === b.top) topBits |= b.topBits;
  else trie = withWord(trie, b.top, b.topBits);
  if (trie === a.trie && topBits === a.topBits) return a;
  if (trie === b.trie && topBits === b.topBits && a.top === b.top) return b;
  return { trie, top: a.top, topBits };
}

export function withIndex(set: IndexSet, index: number): IndexSet {
  return union(set, { trie: undefined, top: index >>> 5, topBits: 1 << index });
}

export function hasIndex(set: IndexSet, index: number): boolean {
  const position = index >>> 5;
  return ((position === set.top ? set.topBits : wordAt(set.trie, position)) & (1 << index)) !== 0;
}

export function sizeOf(set: IndexSet): number {
  return slotSize(set.trie) + countBits(set.topBits);
}

function someInSlot(slot: Slot, position: number, visit: (index: number) => boolean): boolean {
  if (typeof slot === "object") {
    const shift = slot.level * SLOT_BITS;
    return slot.slots.some((child, at) => someInSlot(child, position + (at << shift), visit));
  }
  for (let bits = slot ?? 0; bits !== 0; bits &= bits - 1) {
    if (visit(position * 32 + 31 - Math.clz32(bits & -bits))) return true;
  }
  return false;
}

/** Visits members in ascending order until `visit` returns true. */
export function someIndex(set: IndexSet, visit: (index: number) => boolean): boolean {
  return someInSlot(set.trie, 0, visit) || someInSlot(set.topBits, set.top, visit);
}
