/** Which values of a call a decision is about. */

import type { Decision } from "../engine/decision.js";
import { isObject } from "../lib/option-rules.js";
import type { Origin } from "../policy/types.js";
import { Words } from "./words.js";

export interface Value {
  /** Keys joined by dots, with nothing for the elements of a list. */
  path: string;
  text: string;
  words: Words;
  /** What the policy found out about it. */
  origin?: Origin;
}

const MAX_VALUES = 100;
const LINK_OR_ADDRESS = /^[^\p{L}\p{N}]*(.*\w[.@]\p{L}{2}.*?)[.,;:!?)\]"'>]*$/u;

const valueOf = (path: string, text: string): Value => ({
  path,
  text,
  words: new Words(text.replace(/^https?:\/\//i, "")),
});

function* leavesOf(value: unknown, path: string): Generator<Value> {
  if (Array.isArray(value)) {
    for (const element of value) yield* leavesOf(element, path);
  } else if (isObject(value)) {
    for (const [key, member] of Object.entries(value)) yield* leavesOf(member, path ? `${path}.${key}` : key);
  } else if (typeof value === "number" || (typeof value === "string" && value !== "")) {
    const text = String(value);
    yield valueOf(path, text);
    // A model words a message by itself, and takes only the links in it from elsewhere.
    for (const token of /\s/.test(text) ? text.split(/\s+/) : []) {
      const link = token.length < 300 ? LINK_OR_ADDRESS.exec(token)?.[1] : undefined;
      if (link) yield valueOf(path, link);
    }
  }
}

export function valuesOf({ args }: Decision): Value[] {
  const values: Value[] = [];
  for (const value of leavesOf(args, "")) if (values.push(value) === MAX_VALUES) break;
  return values;
}

/** Why a value was refused although its author is trusted, as the end of a sentence. Empty if it is not. */
export const objectionTo = (origin: Origin | undefined): string =>
  /, but .*/.exec(origin?.reason ?? "")?.[0] ?? "";

/** Those that the policy does not trust, or else those whose paths its reasons put in backticks, as the shipped ones do. */
export function refusedBy({ reasons, origins = [] }: Decision, values: readonly Value[]): Value[] {
  const doubted = origins.filter(({ trusted, kind }) => !trusted && kind !== "call");
  const ofStrangers = doubted.filter((origin) => !objectionTo(origin));
  if (doubted.length > 0)
    return (ofStrangers.length > 0 ? ofStrangers : doubted).map((origin) => ({
      ...valueOf(origin.path, origin.value),
      origin,
    }));
  const named = reasons.flatMap(({ message }) =>
    [...message.matchAll(/`([^`]+)`/g)].map(([, path = ""]) => path.replace(/\[[^\]]*\]/g, "")),
  );
  return values.filter(({ path }) => named.includes(path));
}
