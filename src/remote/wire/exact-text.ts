/** The escape by which `forebear.v1` carries strings that UTF-8 would alter. engine.proto defines it. */

const ESCAPE = "\uFFFF";

/** Applies `change` to each string in a message, copying only what holds a changed one. */
function mapStrings(value: unknown, change: (text: string) => string): unknown {
  if (typeof value === "string") return change(value);
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return value;
  const members = value as Record<string | number, unknown>;
  let copy: typeof members | undefined;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const changed = mapStrings(members[key], change);
    if (Object.is(changed, members[key])) continue;
    copy ??= (Array.isArray(value) ? [...value] : { ...value }) as typeof members;
    copy[key] = changed;
  }
  return copy ?? value;
}

const escapeOne = (text: string): string =>
  text.isWellFormed() && !text.startsWith(ESCAPE) ? text : ESCAPE + JSON.stringify(text);

function unescapeOne(text: string): string {
  if (!text.startsWith(ESCAPE)) return text;
  const parsed: unknown = JSON.parse(text.slice(1));
  if (typeof parsed !== "string") throw new SyntaxError("U+FFFF must be followed by a JSON string");
  return parsed;
}

export const escapeStrings = <Message>(message: Message): Message =>
  mapStrings(message, escapeOne) as Message;

export const unescapeStrings = <Message>(message: Message): Message =>
  mapStrings(message, unescapeOne) as Message;

/** Whether any string in `value`, at any depth, passes `test`. */
export function someString(value: unknown, test: (text: string) => boolean): boolean {
  if (typeof value === "string") return test(value);
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return false;
  return Object.values(value).some((member) => someString(member, test));
}
