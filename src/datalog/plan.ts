import {
  ALWAYS,
  compilePattern,
  compileRowPattern,
  type Frame,
  type Getter,
  located,
} from "./expressions.js";
import { isKnown } from "./ground.js";
import {
  type Access,
  type Aggregate,
  type AtomLiteral,
  type Clause,
  type Literal,
  type Operand,
  type Relation,
  type Shape,
  type Visitor,
  variablesIn,
} from "./ir.js";
import { inRange } from "./operators.js";
import { orderBody } from "./order.js";
import { readsText } from "./reads-text.js";
import type { Run } from "./run.js";
import { simplify } from "./simplify.js";
import { atomStage, compileRow, fieldStage, rangeStage, type Stage, type Step, testStage } from "./steps.js";
import { Table } from "./table.js";
import { type Datum, type Tuple, Unreadable } from "./values.js";

type AccessResolver = (relation: Relation, shape: Shape) => Access;

/** How to plan for an evaluation that goes on although some texts are unreadable. */
export interface Caution {
  /** `certain` leaves out what needs such a text. The others throw, and so read texts as late as they can. */
  readonly rows: "certain" | "possible" | "exact";
  /** For negated atoms: what is certainly absent is not possible, and the other way round. */
  readonly opposite: AccessResolver;
  /** For aggregates, whose value any doubt may change in either direction. */
  readonly exact: AccessResolver;
}

/** What throwing and catching one error counts for. */
const CATCH_STEPS = 500;

/** Each step catches what it throws itself, since those after it have caught theirs. */
const passingOver =
  (stage: Stage): Stage =>
  (next) => {
    const step = stage(next);
    return (frame) => {
      try {
        return step(frame);
      } catch (error) {
        if (!(error instanceof Unreadable)) throw error;
        frame.run.spend(CATCH_STEPS);
        frame.run.passedOver.add(withContext(error, frame));
        return false;
      }
    };
  };

function withContext<Thrown>(error: Thrown, { slots }: Frame): Thrown {
  if (error instanceof Unreadable) for (const value of slots) error.context.push(value);
  return error;
}

/** A clause compiled for one way of calling it. */
export interface Plan {
  readonly clause: Clause;
  /** Visits the rows that agree with `probe`, perhaps more than once. True if `visit` stopped it. */
  run: (run: Run, probe: Tuple, visit: Visitor, delta?: readonly Tuple[]) => boolean;
}

/** With `deltaAtom`, that atom reads only the rows passed as `delta`. */
export function planClause(
  clause: Clause,
  { bound, wanted }: Omit<Shape, "constants">,
  accessTo: AccessResolver,
  deltaAtom?: AtomLiteral,
  caution?: Caution,
): Plan {
  const { head, body, names, rule } = clause;
  const known = new Set<number>();
  const accepts = compileRowPattern(
    head.map((arg, column) => (bound[column] ? arg : undefined)),
    known,
  );
  const results = head.map((arg, column) => (bound[column] || wanted[column] ? arg : undefined));
  const rowOf = compileRow(results);
  const start = compileBody(
    body,
    known,
    results,
    accessTo,
    deltaAtom,
    caution,
  )((frame) => frame.visit(rowOf(frame)));
  const emptySlots: Datum[] = names.map(() => "");
  const at = rule?.at ?? -1;
  return {
    clause,
    run(run, probe, visit, delta) {
      const frame: Frame = { run, slots: emptySlots.slice(), visit, delta };
      try {
        return accepts(frame, probe) && start(frame);
      } catch (error) {
        throw located(withContext(error, frame), at);
      }
    },
  };
}

/** Once `results` have their values, the remaining literals only have to hold in one way. */
function compileBody(
  body: readonly Literal[],
  bound: Set<number>,
  results: readonly (Operand | undefined)[],
  accessTo: AccessResolver,
  deltaAtom?: AtomLiteral,
  caution?: Caution,
): Stage {
  const needed = variablesIn(results).map(({ slot }) => slot);
  const literals = simplify(body, [...needed, ...bound], deltaAtom);

  function stageOf(literal: Literal): Stage {
    if (literal.kind === "test") return testStage(literal, bound);
    if (literal.kind === "field") return fieldStage(literal, bound);
    if (literal.kind === "range") return rangeStage(literal, bound);
    if (literal.kind === "aggregate") return aggregateStage(literal, bound, caution?.exact ?? accessTo);
    const { args } = literal;
    const shape = {
      bound: args.map((arg) => arg !== undefined && isKnown(arg, bound)),
      wanted: args.map((arg) => arg !== undefined && !isKnown(arg, bound)),
      constants: args.map((arg) => (arg?.kind === "constant" ? arg.value : undefined)),
    };
    const resolve = caution && literal.negated ? caution.opposite : accessTo;
    return atomStage(literal, literal === deltaAtom ? undefined : resolve(literal.relation, shape), bound);
  }

  const generating: Stage[] = [];
  const testing: Stage[] = [];
  const isDeferred = caution && caution.rows !== "certain" ? readsText : undefined;
  for (const literal of orderBody(literals, bound, deltaAtom, isDeferred)) {
    const stages = needed.every((slot) => bound.has(slot)) ? testing : generating;
    stages.push(caution?.rows === "certain" ? passingOver(stageOf(literal)) : stageOf(literal));
  }
  const chain = (stages: readonly Stage[], last: Step): Step =>
    stages.reduceRight((next, stage) => stage(next), last);
  const holds = chain(testing, ALWAYS);
  return (next) => chain(generating, testing.length === 0 ? next : (frame) => holds(frame) && next(frame));
}

function aggregateStage(aggregate: Aggregate, bound: Set<number>, accessTo: AccessResolver): Stage {
  const { operator, type, target, body, inputs, witnesses, distinct, result, at } = aggregate;
  const isExtreme = operator === "min" || operator === "max";
  // A solution is the target's value, then whatever tells solutions apart or is passed out.
  const columns = [target, ...(isExtreme ? witnesses.map(({ inner }) => inner) : distinct)];
  const inner = new Set<number>();
  const inputsOf = compileRow(inputs.map(({ outer }) => outer));
  const enter = compileRowPattern(
    inputs.map((link) => link.inner),
    inner,
  );
  const solutionOf = compileRow(columns);
  const solve = compileBody(body, inner, columns, accessTo)((frame) => frame.visit(solutionOf(frame)));
  const takeValue = compilePattern(result, bound);
  const takeWitnesses = compileRowPattern([undefined, ...witnesses.map(({ outer }) => outer)], bound);

  const solutionsOf: Getter<readonly Tuple[]> = (frame) => {
    const solutions = new Table();
    const visit: Visitor = (row) => {
      frame.run.spend(1);
      if (solutions.add(row)) frame.run.checkRows(solutions.rows.length);
      return false;
    };
    enter(frame, inputsOf(frame));
    solve({ run: frame.run, slots: frame.slots, visit, delta: undefined });
    return solutions.rows;
  };

  function valueOf(solutions: readonly Tuple[]): number | undefined {
    if (operator === "count") return solutions.length;
    const values = solutions.map((solution) => solution[0] as number);
    if (values.length === 0) return operator === "sum" ? 0 : undefined;
    if (isExtreme) return values.reduce((best, value) => Math[operator](best, value));
    try {
      const sum = values.reduce((total, value) => inRange(total + value, type));
      return operator === "sum" ? sum : sum / values.length;
    } catch (error) {
      throw located(error, at);
    }
  }

  return (next) => (frame) => {
    const solutions = solutionsOf(frame);
    const value = valueOf(solutions);
    if (value === undefined || !takeValue(frame, value)) return false;
    if (witnesses.length === 0) return next(frame);
    return solutions.some(
      (solution) => solution[0] === value && takeWitnesses(frame, solution) && next(frame),
    );
  };
}
