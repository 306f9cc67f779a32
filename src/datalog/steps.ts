/** Each literal becomes a step, which calls the next one for each way in which the literal holds. */

import {
  ALWAYS,
  blamingText,
  compileArgument,
  compileExpression,
  compilePattern,
  compileRowPattern,
  type Frame,
  type Getter,
  located,
} from "./expressions.js";
import { isKnown } from "./ground.js";
import type { Value } from "./host.js";
import type { Access, AtomLiteral, FieldRead, Operand, Range, Test } from "./ir.js";
import { type Matcher, PATTERN } from "./regex.js";
import { type Compound, compareValues, type Datum, NIL_TAG, same, type Tuple } from "./values.js";

/** Returns true to stop the enumeration. */
export type Step = (frame: Frame) => boolean;
/** A step that waits for its successor. Making one adds the slots that it binds to `bound`. */
export type Stage = (next: Step) => Step;

const NO_VALUES: Tuple = [];
const MATCH_STEPS = 50;

/** Builds a row from operands. A missing one gives 0. */
export function compileRow(operands: readonly (Operand | undefined)[]): Getter<Tuple> {
  const template: Datum[] = operands.map((operand) => (operand?.kind === "constant" ? operand.value : 0));
  const slots = operands.map((operand) => (operand?.kind === "variable" ? operand.slot : -1));
  if (slots.every((slot) => slot < 0)) return () => template;
  return (frame) => {
    const row = template.slice();
    for (let column = 0; column < slots.length; column++) {
      const slot = slots[column]!;
      if (slot >= 0) row[column] = frame.slots[slot]!;
    }
    return row;
  };
}

const when =
  (holds: Step): Stage =>
  (next) =>
  (frame) =>
    holds(frame) && next(frame);

/** Without `access`, the atom reads the frame's delta. */
export function atomStage(
  { args, negated, relation, at }: AtomLiteral,
  access: Access | undefined,
  bound: Set<number>,
): Stage {
  const known = args.map((arg) => (arg && isKnown(arg, bound) ? arg : undefined));
  const isTest = args.every((arg, column) => arg === known[column]);
  const probeOf = known.some(Boolean) ? compileRow(known) : undefined;
  const matches = compileRowPattern(args, bound);
  const each: Stage = (next) => {
    if (access?.some) {
      const { some } = access;
      return (frame) =>
        some(frame.run, probeOf ? probeOf(frame) : NO_VALUES, (row) => {
          frame.run.spend(1);
          return matches(frame, row) && next(frame);
        });
    }
    const read =
      access && relation.view && relation.inputs.size > 0
        ? blaming(access.rows, at, relation.name)
        : access?.rows;
    return (frame) => {
      const { run } = frame;
      const rows = read ? read(run, probeOf ? probeOf(frame) : NO_VALUES) : frame.delta!;
      for (let index = 0; index < rows.length; index++) {
        run.spend(1);
        if (matches(frame, rows[index]!) && next(frame)) return true;
      }
      return false;
    };
  };
  if (!isTest) return each;
  const exists = each(ALWAYS);
  return when(negated ? (frame) => !exists(frame) : exists);
}

function blaming<Args extends unknown[], Result>(
  call: (...args: Args) => Result,
  at: number,
  what: string,
): typeof call {
  return (...args) => {
    try {
      return call(...args);
    } catch (error) {
      throw located(blamingText(error), at, what);
    }
  };
}

const ORDERINGS: Record<string, (order: number) => boolean> = {
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};

export function testStage({ operator, negated, left, right, at }: Test, bound: Set<number>): Stage {
  if (operator === "=") {
    const isLeftSource = isKnown(left, bound) && (left.kind !== "compound" || !isKnown(right, bound));
    const get = compileExpression(isLeftSource ? left : right);
    const target = isLeftSource ? right : left;
    if (target.kind === "constant") {
      const { value } = target;
      return (next) => (frame) => get(frame) === value && next(frame);
    }
    const pattern = compilePattern(target, bound);
    return (next) => (frame) => pattern(frame, get(frame)) && next(frame);
  }
  if (operator === "match" || operator === "contains") {
    const getText = compileArgument(right, "symbol") as Getter<string>;
    const getSought = compileArgument(left, operator === "match" ? PATTERN : "symbol");
    if (operator === "contains") {
      return when((frame) => getText(frame).includes(getSought(frame) as string) !== negated);
    }
    const matches: Step = (frame) => {
      const text = getText(frame);
      const isMatch = (getSought(frame) as Matcher)(text);
      frame.run.spend(MATCH_STEPS + (text.length >> 3));
      frame.run.checkLimits();
      return isMatch !== negated;
    };
    return when(blaming(matches, at, "match"));
  }
  const [getLeft, getRight] = [compileExpression(left), compileExpression(right)];
  if (operator === "!=") return when((frame) => !same(getLeft(frame), getRight(frame)));
  const holds = ORDERINGS[operator]!;
  return when((frame) => holds(compareValues(getLeft(frame) as Value, getRight(frame) as Value)));
}

export function fieldStage({ record, index, result }: FieldRead, bound: Set<number>): Stage {
  const get = compileExpression(record) as Getter<Compound>;
  const pattern = compilePattern(result, bound);
  return when((frame) => {
    const { tag, fields } = get(frame);
    return tag !== NIL_TAG && pattern(frame, fields[index]!);
  });
}

export function rangeStage({ args, result }: Range, bound: Set<number>): Stage {
  const [getStart, getEnd, getStride] = args.map(compileExpression) as Getter<number>[];
  const pattern = compilePattern(result, bound);
  return (next) => (frame) => {
    const [start, end] = [getStart!(frame), getEnd!(frame)];
    const stride = getStride ? getStride(frame) : start < end ? 1 : -1;
    if (stride === 0) return start !== end && pattern(frame, start) && next(frame);
    for (let value = start; stride > 0 ? value < end : value > end; value += stride) {
      frame.run.spend(1);
      if (pattern(frame, value) && next(frame)) return true;
    }
    return false;
  };
}
