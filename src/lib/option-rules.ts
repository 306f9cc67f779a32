import { InstrumentationError } from "../errors.js";

type Test = (value: unknown) => boolean;

/** For each option, a test of its value and what the test expects, in words. */
export type OptionRules<Options> = { readonly [Name in keyof Options]-?: readonly [Test, string] };

export const isString = (value: unknown): value is string => typeof value === "string";
export const isName = (value: unknown): value is string => isString(value) && value !== "";
export const isBoolean: Test = (value) => typeof value === "boolean";
export const isFunction: Test = (value) => typeof value === "function";
export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null;

export const fieldsOf = (value: unknown): Record<string, unknown> => (isObject(value) ? value : {});

export const has =
  (method: string): Test =>
  (value) =>
    isObject(value) && isFunction(value[method]);

export const listOf =
  (test: Test): Test =>
  (value) =>
    Array.isArray(value) && value.every(test);

export const oneOf =
  (...allowed: unknown[]): Test =>
  (value) =>
    allowed.includes(value);

export function invalidOption(owner: string, problem: string): InstrumentationError {
  return new InstrumentationError("invalid_options", `${owner}: ${problem}.`);
}

/** Unknown names are errors too, because a misspelled option of a guard would silently do nothing. */
export function checkOptions<Options extends object>(
  owner: string,
  options: Options,
  rules: OptionRules<Options>,
): void {
  if (!isObject(options)) throw invalidOption(owner, "expected an object");
  for (const name in options) {
    if (!Object.hasOwn(rules, name)) {
      throw invalidOption(
        owner,
        `unknown option "${name}"; the options are ${Object.keys(rules).join(", ")}`,
      );
    }
    const [test, expected] = rules[name as keyof Options];
    const value = options[name];
    if (value !== undefined && !test(value)) throw invalidOption(owner, `${name} must be ${expected}`);
  }
}
