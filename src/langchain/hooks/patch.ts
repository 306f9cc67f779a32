import { InstrumentationError } from "../../errors.js";

export function unsupportedVersion(missing: string): InstrumentationError {
  return new InstrumentationError(
    "unsupported_version",
    `This version of LangChain has no ${missing}, so its tool calls cannot be guarded. ` +
      "Install versions within the peerDependencies of forebear.",
  );
}

const patched = new WeakMap<object, Set<string>>();

/** Replaces a method once. `wrap` gets the method that `target` has or inherits. */
export function patch<Target extends object, Name extends keyof Target & string>(
  target: Target,
  name: Name,
  wrap: (original: NonNullable<Target[Name]>) => Target[Name],
): void {
  const names = patched.get(target) ?? new Set<string>();
  if (names.has(name)) return;
  const original = target[name];
  if (typeof original !== "function") throw unsupportedVersion(`method ${name}`);
  Object.defineProperty(target, name, { value: wrap(original), writable: true, configurable: true });
  patched.set(target, names.add(name));
}

/** The object in the prototype chain of `value` that defines `name`. */
export function definer<T extends object>(value: T, name: string): T | undefined {
  let current: T | null = value;
  while (current && !Object.hasOwn(current, name)) current = Object.getPrototypeOf(current);
  return current ?? undefined;
}
