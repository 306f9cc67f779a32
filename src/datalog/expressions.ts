/** Expressions and patterns as closures over a frame. No text of the program becomes JavaScript source. */

import type { Parameter, PrimitiveType, Value } from "./host.js";
import { isKnown } from "./ground.js";
import type { Call, Expression, Operation, Visitor } from "./ir.js";
import { implementationOf } from "./operators.js";
import { type Run, remember } from "./run.js";
import { messageOf } from "./source.js";
import { TupleMap } from "./table.js";
import { Compound, type Datum, Failure, isOfType, same, type Tuple, Unreadable } from "./values.js";

/** One activation of a clause. */
export interface Frame {
  readonly run: Run;
  readonly slots: Datum[];
  /** Takes the rows that the clause derives. */
  readonly visit: Visitor;
  /** The new rows that one atom of a recursive clause reads. */
  readonly delta: readonly Tuple[] | undefined;
}

export type Getter<Result = Datum> = (frame: Frame) => Result;

/** Gives an error the place `at`, unless it has one. `what` names foreign code that may have thrown it. */
export function located(error: unknown, at: number, what?: string): unknown {
  const failure =
    error instanceof Failure || what === undefined
      ? error
      : new Failure("evaluation", `${what} failed: ${messageOf(error)}`, { cause: error });
  if (failure instanceof Failure && failure.at < 0) failure.at = at;
  return failure;
}

/** For an error of a built-in that reads text: running out of stack or of string length is the text's doing. */
export const blamingText = (error: unknown): unknown =>
  error instanceof RangeError ? new Unreadable("is too large or too deeply nested", { cause: error }) : error;

/** What a call of a functor or generator counts for, beside the length of its texts. */
export const CALL_STEPS = 20;

export function compileExpression(expression: Expression): Getter {
  switch (expression.kind) {
    case "variable": {
      const { slot } = expression;
      return (frame) => frame.slots[slot]!;
    }
    case "constant": {
      const { value } = expression;
      return () => value;
    }
    case "compound": {
      const { tag } = expression;
      const fields = expression.args.map(compileExpression);
      return (frame) =>
        new Compound(
          tag,
          fields.map((field) => field(frame)),
        );
    }
    case "operation":
      return compileOperation(expression);
    case "call":
      return compileCall(expression);
  }
}

/** Calls `call` with the values of `args`, without building a list for the usual few. */
function applying<Result>(
  call: (...args: never[]) => Result,
  args: readonly Getter<unknown>[],
): Getter<Result> {
  const apply = call as (...args: unknown[]) => Result;
  const [first, second] = args;
  if (args.length === 1) return (frame) => apply(first!(frame));
  if (args.length === 2) return (frame) => apply(first!(frame), second!(frame));
  return (frame) => apply(...args.map((arg) => arg(frame)));
}

/** Reading a long text is charged by its length, like any other work. */
function metered(get: Getter): Getter {
  return (frame) => {
    const value = get(frame);
    if (typeof value === "string") frame.run.spend(value.length >> 6);
    return value;
  };
}

function compileOperation({ operator, args, type, argumentType, at }: Operation): Getter {
  if (operator === "as" && type !== "unsigned") return compileExpression(args[0]!);
  const getters = args.map((arg) =>
    argumentType === "symbol" ? metered(compileExpression(arg)) : compileExpression(arg),
  );
  const compute = applying(implementationOf(operator, type, argumentType), getters);
  return (frame) => {
    try {
      const value = compute(frame);
      if (typeof value === "string") frame.run.countText(value.length);
      return value;
    } catch (error) {
      throw located(error, at);
    }
  };
}

/** An argument in the form that its parameter asks for. */
export function compileArgument(arg: Expression, parameter: Parameter): Getter<unknown> {
  if (arg.kind === "constant") {
    const form = typeof parameter === "string" ? arg.value : parameter.parse(arg.value as string);
    return () => form;
  }
  const get = compileExpression(arg);
  if (typeof parameter === "string") return metered(get);
  return (frame) => frame.run.parse(parameter, get(frame) as string);
}

/** Holds the host to the type that it declared. */
export function checkedResult(value: unknown, type: PrimitiveType): Value {
  if (typeof value === "boolean" && type !== "symbol") return Number(value);
  if (isOfType(value, type)) return typeof value === "number" ? value + 0 : value;
  if (value instanceof Promise) {
    // The evaluation fails here; a later rejection must not take the process down as well.
    value.catch(() => {});
    throw new Error("it returned a promise, and functors must be synchronous.");
  }
  const found =
    typeof value === "number" || value === undefined || value === null ? String(value) : `a ${typeof value}`;
  throw new Error(`it returned ${found}, which is not of type ${type}.`);
}

function compileCall({ name, functor, isCustom, args, at }: Call): Getter {
  const getters = args.map((arg, index) => compileArgument(arg, functor.parameters[index]!));
  const callOnce: Getter<unknown> = (frame) => {
    const values = getters.map((get) => get(frame) as Value);
    const answers = remember(frame.run.own, functor, () => new TupleMap<unknown>());
    const answer = answers.obtain([...values.keys()], values, () => functor.call(...(values as never[])));
    if (!(answer instanceof Promise)) frame.run.checkLimits();
    return answer;
  };
  const call = isCustom ? callOnce : applying(functor.call, getters);
  const { result } = functor;
  return (frame) => {
    try {
      frame.run.spend(CALL_STEPS);
      return checkedResult(call(frame), result);
    } catch (error) {
      throw located(isCustom ? error : blamingText(error), at, `@${name}`);
    }
  };
}

type Pattern<Subject = Datum> = (frame: Frame, subject: Subject) => boolean;

/** Matches a value against an expression, binding the variables that are not in `bound` and adding them to it. */
export function compilePattern(pattern: Expression, bound: Set<number>): Pattern {
  if (pattern.kind === "compound") {
    const { tag } = pattern;
    const fields = compileRowPattern(pattern.args, bound);
    return (frame, datum) => (datum as Compound).tag === tag && fields(frame, (datum as Compound).fields);
  }
  if (pattern.kind === "constant") {
    const { value } = pattern;
    return (_, datum) => datum === value;
  }
  if (pattern.kind !== "variable" || isKnown(pattern, bound)) {
    const get = compileExpression(pattern);
    return (frame, datum) => same(get(frame), datum);
  }
  const { slot } = pattern;
  bound.add(slot);
  return (frame, datum) => {
    frame.slots[slot] = datum;
    return true;
  };
}

export const ALWAYS = (): boolean => true;

/** Matches a row column by column. A missing pattern takes anything. */
export function compileRowPattern(
  patterns: readonly (Expression | undefined)[],
  bound: Set<number>,
): Pattern<Tuple> {
  const columns: Pattern<Tuple>[] = [];
  patterns.forEach((pattern, column) => pattern && columns.push(compileColumn(pattern, column, bound)));
  if (columns.length === 0) return ALWAYS;
  return columns.reduce((first, second) => (frame, row) => first(frame, row) && second(frame, row));
}

/** Variables and constants are most of what rules match, and so get closures that call no others. */
function compileColumn(pattern: Expression, column: number, bound: Set<number>): Pattern<Tuple> {
  if (pattern.kind === "constant") {
    const { value } = pattern;
    return (_, row) => row[column] === value;
  }
  if (pattern.kind !== "variable") {
    const matches = compilePattern(pattern, bound);
    return (frame, row) => matches(frame, row[column]!);
  }
  const { slot } = pattern;
  if (bound.has(slot)) return (frame, row) => same(frame.slots[slot]!, row[column]!);
  bound.add(slot);
  return (frame, row) => {
    frame.slots[slot] = row[column]!;
    return true;
  };
}
