import { canonicalJson } from "./canonical.js";

/**
 * A value's leaves and shape in one flat list. Comparing a value with its shadow notices any edit made in
 * place, and costs a pointer comparison per leaf, however long its strings are. Bytes can change, so they are compared.
 */
export type Shadow = readonly unknown[];

const LIST = Symbol("list");
const OBJECT = Symbol("object");
const HIDDEN = Symbol("an object with hidden content");
const BYTES = Symbol("bytes");
const END = Symbol("end");
/** What lies deeper than this is kept as its text, so that the depth of a value costs no stack. */
const MAX_DEPTH = 500;
const TEXT = Symbol("text");
const DIFFERS = -1;

/** What an object holds outside its enumerable properties. */
function hiddenContent(value: object): unknown {
  if (value instanceof Error) return [value.name, value.message, Object.entries(value)];
  if (value instanceof Map || value instanceof Set) return [...value];
  return value instanceof Date ? value.getTime() : undefined;
}

const bytesOf = ({ buffer, byteOffset, byteLength }: ArrayBufferView): Buffer =>
  Buffer.from(buffer, byteOffset, byteLength);

const isRecord = (value: object): boolean =>
  !Array.isArray(value) && !ArrayBuffer.isView(value) && hiddenContent(value) === undefined;

const hiddenOrItself = (value: object): unknown => hiddenContent(value) ?? value;

function cast(value: unknown, shadow: unknown[], depth: number): void {
  if (typeof value !== "object" || value === null) return void shadow.push(value);
  if (depth > MAX_DEPTH) return void shadow.push(TEXT, canonicalJson(value, hiddenOrItself));
  if (Array.isArray(value)) {
    shadow.push(LIST, value.length);
    for (const item of value) cast(item, shadow, depth + 1);
    return;
  }
  if (ArrayBuffer.isView(value)) return void shadow.push(BYTES, Buffer.from(bytesOf(value)));
  const hidden = hiddenContent(value);
  if (hidden !== undefined) {
    shadow.push(HIDDEN);
    return cast(hidden, shadow, depth + 1);
  }
  shadow.push(OBJECT, value);
  for (const key in value) {
    shadow.push(key);
    cast((value as Record<string, unknown>)[key], shadow, depth + 1);
  }
  shadow.push(END);
}

/** The position after `value`, if the shadow holds it at `start`. */
function compare(value: unknown, shadow: Shadow, start: number): number {
  if (Object.is(shadow[start], value)) return start + 1;
  if (typeof value !== "object" || value === null) return DIFFERS;
  const kind = shadow[start];
  let position = start + 2;
  if (kind === OBJECT) {
    // The very object that was noted is still of its kind, which is slow to find out.
    if (shadow[start + 1] !== value && !isRecord(value)) return DIFFERS;
    for (const key in value) {
      if (shadow[position++] !== key) return DIFFERS;
      const item = (value as Record<string, unknown>)[key];
      position = Object.is(shadow[position], item) ? position + 1 : compare(item, shadow, position);
      if (position === DIFFERS) return DIFFERS;
    }
    return shadow[position] === END ? position + 1 : DIFFERS;
  }
  if (kind === LIST) {
    if (!Array.isArray(value) || shadow[start + 1] !== value.length) return DIFFERS;
    for (let i = 0; i < value.length && position !== DIFFERS; i++)
      position = Object.is(shadow[position], value[i]) ? position + 1 : compare(value[i], shadow, position);
    return position;
  }
  if (kind === HIDDEN) return compare(hiddenContent(value), shadow, start + 1);
  const isSame =
    kind === BYTES
      ? ArrayBuffer.isView(value) && bytesOf(value).equals(shadow[start + 1] as Buffer)
      : kind === TEXT && shadow[start + 1] === canonicalJson(value, hiddenOrItself);
  return isSame ? position : DIFFERS;
}

export function castShadow(value: unknown): Shadow {
  const shadow: unknown[] = [];
  cast(value, shadow, 0);
  // A list that has grown keeps room to spare, and its copy does not.
  return shadow.slice();
}

export const matchesShadow = (value: unknown, shadow: Shadow): boolean =>
  compare(value, shadow, 0) !== DIFFERS;
