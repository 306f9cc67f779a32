import type { Parsed } from "../../datalog/host.js";
import { isObject, type Json, member } from "./json-text.js";

export const EACH_ELEMENT = Symbol("[*]");
const EACH_MEMBER = Symbol("*");

/** A key or an index. */
type Step = string | number;
export type Path = readonly Step[];
export type Pattern = readonly (Step | typeof EACH_ELEMENT | typeof EACH_MEMBER)[];

const NO_SUCH_INDEX = -1;

/** A path of the `json_*` functors, such as `a.b[2].c`. One that is malformed finds nothing. */
export const PATH: Parsed<Path> = {
  parse: (text) =>
    Array.from(text.matchAll(/[^.[]+|\[[^\]]*\]?/g), ([step]) => {
      if (!step.startsWith("[")) return step;
      return /^\[\d+\]$/.test(step) ? Number(step.slice(1, -1)) : NO_SUCH_INDEX;
    }),
};

/** A `?` ends the path of an argument with authority that a call may leave out. */
export const withoutOptionalMark = (path: string): string => path.replace(/\?$/, "");

const PATTERN_STEP = /(?:^|(?<!^)\.)([^.[\]]+)|\[(?:(\d+|\*)|"([^"]*)"|'([^']*)')\]/y;

/** A path of the typed relations. It may hold wildcards and quoted keys, and a malformed one is an error. */
export const PATTERN: Parsed<Pattern> = {
  parse(text) {
    const steps: Pattern[number][] = [];
    PATTERN_STEP.lastIndex = 0;
    while (PATTERN_STEP.lastIndex < text.length) {
      const position = PATTERN_STEP.lastIndex;
      const match = PATTERN_STEP.exec(text);
      if (match === null) {
        throw new Error(
          `${JSON.stringify(text)} is not a path (at character ${position + 1}). Paths look like a.b[2], to[*], headers.* or ['a.b']`,
        );
      }
      const [, key, index, doubleQuoted, singleQuoted] = match;
      if (key !== undefined) steps.push(key === "*" ? EACH_MEMBER : key);
      else if (index !== undefined) steps.push(index === "*" ? EACH_ELEMENT : Number(index));
      else steps.push(doubleQuoted ?? singleQuoted ?? "");
    }
    return steps;
  },
};

export function child(value: Json | undefined, step: Step): Json | undefined {
  if (typeof step === "string") return member(value, step);
  return Array.isArray(value) ? value[step] : undefined;
}

export function valueAt(root: Json | undefined, path: Path): Json | undefined {
  let value = root;
  for (const step of path) value = child(value, step);
  return value;
}

/** Every value that `pattern` reaches. */
export function valuesAt(root: Json | undefined, pattern: Pattern): Json[] {
  let values = root === undefined ? [] : [root];
  for (const step of pattern) {
    const reached: Json[] = [];
    for (const value of values) {
      if (typeof step !== "symbol") {
        const found = child(value, step);
        if (found !== undefined) reached.push(found);
      } else if (step === EACH_ELEMENT ? Array.isArray(value) : isObject(value)) {
        for (const inner of Object.values(value as object)) reached.push(inner);
      }
    }
    values = reached;
  }
  return values;
}

/** `values`, with the elements of each array in its place, however deep the arrays are nested. */
function flatten(values: Json[]): Json[] {
  for (const value of values) if (Array.isArray(value)) for (const element of value) values.push(element);
  return values.filter((value) => !Array.isArray(value));
}

/** Like `valuesAt`, but a list and a single value stand for each other, so that neither hides from a rule. */
export function looseValuesAt(root: Json | undefined, pattern: Pattern): Json[] {
  let values = root === undefined ? [] : [root];
  for (const step of pattern) {
    if (step === EACH_ELEMENT) values = values.flat();
    else
      values = (typeof step === "number" ? values : flatten(values)).flatMap((value) =>
        valuesAt(value, [step]),
      );
  }
  return values;
}
