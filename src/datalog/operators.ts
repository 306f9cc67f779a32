import type { PrimitiveType, Value } from "./host.js";
import { compareValues, Failure, isOfType } from "./values.js";

type Implementation = (...args: never[]) => Value;

/** Operators that fail on values which a rule can exclude. They run after the rule's other conditions. */
export function isPartial(operator: string, type: PrimitiveType): boolean {
  if (operator === "-" || operator === "as") return type === "unsigned";
  return ["/", "%", "^", "bshl", "to_number", "to_unsigned", "to_float"].includes(operator);
}

/** Returns `value` if its type has it. Nothing wraps around: a limit on money must not be passed by overflow. */
export function inRange(value: number, type: PrimitiveType): number {
  if (!isOfType(value as unknown, type))
    throw new Failure("evaluation", `Overflow: ${value} is outside the range of ${type}.`);
  // Adding zero turns -0 into 0.
  return value + 0;
}

function divisor(value: number): number {
  if (value === 0) throw new Failure("evaluation", "Division by zero.");
  return value;
}

const shift = (count: number): bigint => BigInt(count & 63);

const ARITHMETIC: Record<string, (a: number, b: number) => number> = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => (a - (a % divisor(b))) / b,
  "%": (a, b) => a % divisor(b),
  "^": (a, b) => (b < 0 || b > 64 ? Math.trunc(a ** b) : Number(BigInt(a) ** BigInt(b))),
  negate: (a) => -a,
  as: (a) => a,
  band: (a, b) => Number(BigInt(a) & BigInt(b)),
  bor: (a, b) => Number(BigInt(a) | BigInt(b)),
  bxor: (a, b) => Number(BigInt(a) ^ BigInt(b)),
  bnot: (a) => -a - 1,
  bshl: (a, b) => a * 2 ** b,
  bshr: (a, b) => Math.floor(a / 2 ** Math.min(b, 64)),
  bshru: (a, b) => Number(BigInt.asUintN(64, BigInt(a)) >> shift(b)),
  land: (a, b) => Number(a !== 0 && b !== 0),
  lor: (a, b) => Number(a !== 0 || b !== 0),
  lxor: (a, b) => Number((a !== 0) !== (b !== 0)),
  lnot: (a) => Number(a === 0),
};

const FLOAT_ARITHMETIC: typeof ARITHMETIC = {
  ...ARITHMETIC,
  "/": (a, b) => a / divisor(b),
  "^": (a, b) => a ** b,
};

const LEADING_INTEGER = /^\s*([-+]?)(0x[\da-f]+|0b[01]+|\d+)/i;

function toNumeric(value: Value, type: PrimitiveType): number {
  if (typeof value === "number") return inRange(type === "float" ? value : Math.trunc(value), type);
  const [, sign, digits] = LEADING_INTEGER.exec(value) ?? [];
  const number = type === "float" ? Number.parseFloat(value) : Number(digits) * (sign === "-" ? -1 : 1);
  // The text is left out of the message: it may come from a confidential message.
  if (Number.isNaN(number))
    throw new Failure("evaluation", `to_${type} was given text that is not a number.`);
  return inRange(number, type);
}

/** Positions count UTF-8 bytes, as `strlen` does. */
function substring(text: string, start: number, length: number): string {
  if (start < 0) return "";
  const end = length < 0 ? undefined : start + length;
  if (Buffer.byteLength(text) === text.length) return text.slice(start, end);
  return Buffer.from(text).subarray(start, end).toString();
}

const extreme =
  (sign: number) =>
  (...values: Value[]): Value =>
    values.reduce((best, value) => (sign * compareValues(value, best) > 0 ? value : best));

/** The function behind an operator whose result has `type` and whose first argument has `argumentType`. */
export function implementationOf(
  operator: string,
  type: PrimitiveType,
  argumentType: PrimitiveType,
): Implementation {
  switch (operator) {
    case "min":
      return extreme(-1);
    case "max":
      return extreme(1);
    case "strlen":
      return (text: string) => Buffer.byteLength(text);
    case "substr":
      return substring;
    case "to_string":
      return argumentType === "float" ? (value: number) => value.toFixed(6) : String;
    case "to_number":
    case "to_unsigned":
    case "to_float":
      return (value: Value) => toNumeric(value, type);
  }
  if (type === "symbol") return (...parts: string[]) => parts.join("");
  const compute = (type === "float" ? FLOAT_ARITHMETIC : ARITHMETIC)[operator]!;
  return (a: number, b: number) => inRange(compute(a, b), type);
}
