import { InstrumentationError } from "../errors.js";

/**
 * What the app itself declares about a tool. Nothing that a tool or its server says of itself is used.
 *
 * @example
 * const refund: ToolDeclaration = { costCents: ({ cents }) => cents, audience: "payments", scope: "refunds:write" };
 * configure({ tools: { refund } });
 */
export interface ToolDeclaration {
  /** What one call takes from `maxSpendCents`. A function gets the arguments that the body would. */
  // oxlint-disable-next-line typescript/no-explicit-any -- each tool has its own argument type
  costCents?: number | ((args: any) => number);
  /** The service that runs the tool, as its tokens name it. */
  audience?: string;
  /** The OAuth scopes that the tool needs there, separated by spaces. */
  scope?: string;
}

/** The option `configure({ tools })`, by tool name. */
export type ToolDeclarations = Record<string, ToolDeclaration>;

export type ToolRegistry = ReadonlyMap<string, Readonly<ToolDeclaration>>;

const FIELDS = ["costCents", "audience", "scope"];
/** The grammar of RFC 6749, section 3.3. */
const SCOPE = /^[!#-[\]-~]+(?: [!#-[\]-~]+)*$/;

export function isRecord(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  return Object.prototype.toString.call(value) === "[object Object]";
}

export function isAmount(value: unknown): value is number {
  return typeof value === "number" && Number.isFinite(value) && value >= 0;
}

function invalid(field: string, problem: string): InstrumentationError {
  return new InstrumentationError("invalid_options", `configure: ${field} ${problem}.`);
}

function checkDeclaration(field: string, declaration: unknown): ToolDeclaration {
  if (!isRecord(declaration)) throw invalid(field, "must be an object such as { costCents: 5 }");
  const unknown = Object.keys(declaration).find((key) => !FIELDS.includes(key));
  if (unknown) throw invalid(`${field}.${unknown}`, `is not one of ${FIELDS.join(", ")}`);
  const { costCents, audience, scope } = declaration;
  if (costCents !== undefined && typeof costCents !== "function" && !isAmount(costCents)) {
    throw invalid(
      `${field}.costCents`,
      "must be a finite number of at least 0, or a function that gives one",
    );
  }
  if (audience !== undefined && (typeof audience !== "string" || audience === "")) {
    throw invalid(`${field}.audience`, "must be a string that is not empty");
  }
  if (scope !== undefined && (typeof scope !== "string" || !SCOPE.test(scope))) {
    throw invalid(`${field}.scope`, 'must be scope names separated by single spaces, such as "cases:read"');
  }
  return Object.freeze({ costCents, audience, scope } as ToolDeclaration);
}

/** Validates and copies `configure({ tools })`. */
export function createRegistry(tools: ToolDeclarations): ToolRegistry {
  if (!isRecord(tools)) throw invalid("tools", "must be an object whose keys are tool names");
  return new Map(
    Object.entries(tools).map(([name, entry]) => [name, checkDeclaration(`tools.${name}`, entry)]),
  );
}
