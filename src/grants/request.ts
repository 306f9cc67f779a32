import {
  type Constraint,
  type ResourceCheck,
  type ResourceConstraint,
  readConstraint,
} from "./constraints.js";
import { invalidGrant, rejectUnknownFields } from "./invalid.js";
import type { JsonSchema } from "./json-schema.js";
import { isAmount, isRecord } from "./registry.js";
import { MAX_CENTS } from "./stored.js";
import { declaresPath, otherSpelling } from "./tool-schema.js";

/**
 * What a child needs for one task. Its tenant and subject are the session's, and cannot be asked for.
 *
 * @example
 * const grant: GrantRequest = { tools: ["case_search"], resources: { customerId: ["cus_42"] }, ttlSeconds: 120 };
 */
export interface GrantRequest {
  /** Names of the child's tools. Give the tool itself if the child gets it some other way than by `tools`. */
  tools: readonly (string | { readonly name: string })[];
  /**
   * Limits by argument path, each for every tool that has that path. If this is given, each granted tool must
   * have a constrained path or be listed in `unconstrained`.
   */
  resources?: Record<string, ResourceConstraint>;
  /** Tools that need no constrained path. This lifts no constraint from a path that they do have. */
  unconstrained?: readonly string[];
  /** The services that the tools may belong to. Default: those that `configure({ tools })` gives them. */
  audience?: string | readonly string[];
  /** Default 25, or the parent grant's if that is less. */
  maxToolCalls?: number;
  /** Needs a `costCents` for each tool in `configure({ tools })`. Default: the parent grant's, or no limit. */
  maxSpendCents?: number;
  /** Default 600. A grant never outlives its parent. */
  ttlSeconds?: number;
  /** Default false. */
  mayRedelegate?: boolean;
}

export interface CatalogTool {
  implementation: object;
  /** Of its arguments. */
  schema(): JsonSchema;
  /** It only starts a child under a narrower grant, so it needs neither a price nor a constraint of its own. */
  delegates: boolean;
}

/** The tools that a child could reach. */
export interface Catalog {
  /** Several different tools may share a name. */
  byName: ReadonlyMap<string, readonly CatalogTool[]>;
  /** Undefined if `value` is no tool. */
  describe(value: object): CatalogTool | undefined;
}

interface RequestedTool extends CatalogTool {
  constrained: string[];
}

/** A request that is valid in itself, with each name bound to one tool. */
export interface CheckedRequest extends Pick<GrantRequest, "maxToolCalls" | "maxSpendCents" | "ttlSeconds"> {
  tools: ReadonlyMap<string, RequestedTool>;
  resources: readonly Constraint[];
  checks: ReadonlyMap<string, ResourceCheck>;
  audience: readonly string[] | undefined;
  mayRedelegate: boolean;
}

const FIELDS = [
  "tools",
  "resources",
  "unconstrained",
  "audience",
  "maxToolCalls",
  "maxSpendCents",
  "ttlSeconds",
  "mayRedelegate",
];
const MAX_TTL_SECONDS = 366 * 24 * 60 * 60;

function findTool(entry: unknown, catalog: Catalog): [string, CatalogTool] {
  if (typeof entry !== "string") {
    const tool = typeof entry === "object" && entry !== null ? catalog.describe(entry) : undefined;
    if (!tool) throw invalidGrant("tools", "must list only tools and their names");
    return [(entry as { name: string }).name, tool];
  }
  const [tool, rival] = catalog.byName.get(entry) ?? [];
  const name = JSON.stringify(entry);
  if (rival)
    throw invalidGrant("tools", `names ${name}, which several tools are called; give the tool itself`);
  if (tool) return [entry, tool];
  const known = [...catalog.byName.keys()].join(", ") || "none";
  throw invalidGrant("tools", `names ${name}, which is not one of the agent's tools (${known})`);
}

function readTools(given: unknown, catalog: Catalog): Map<string, RequestedTool> {
  if (!Array.isArray(given)) throw invalidGrant("tools", "must be a list of tool names");
  const tools = new Map<string, RequestedTool>();
  for (const entry of given) {
    const [name, tool] = findTool(entry, catalog);
    if ((tools.get(name) ?? tool).implementation !== tool.implementation) {
      throw invalidGrant("tools", `has two different tools called ${JSON.stringify(name)}`);
    }
    tools.set(name, { ...tool, constrained: [] });
  }
  return tools;
}

function readNames(field: string, given: unknown): string[] {
  const names = [given].flat();
  if (names.every((name): name is string => typeof name === "string" && name !== "")) return names;
  throw invalidGrant(field, "must be a list of names");
}

/** Notes which tool each path constrains, and refuses the slips that would leave an argument open. */
function bindPaths(
  tools: Map<string, RequestedTool>,
  paths: readonly string[],
  exempt: readonly string[],
): void {
  for (const path of paths) {
    let used = false;
    for (const [name, tool] of tools) {
      if (declaresPath(tool.schema(), path)) {
        tool.constrained.push(path);
        used = true;
        continue;
      }
      const spelling = exempt.includes(name) ? undefined : otherSpelling(tool.schema(), path);
      if (spelling && !paths.includes(spelling)) {
        throw invalidGrant(
          `resources.${path}`,
          `misses the tool ${name}, whose argument is spelled ${spelling}`,
        );
      }
    }
    if (!used)
      throw invalidGrant(
        `resources.${path}`,
        `is an argument of no granted tool (${[...tools.keys()].join(", ")})`,
      );
  }
  for (const [name, tool] of tools) {
    if (tool.constrained.length > 0 || tool.delegates || exempt.includes(name)) continue;
    throw invalidGrant(
      "resources",
      `constrains no argument of the tool ${name}; add one, or list it in unconstrained`,
    );
  }
}

function readNumber(
  field: string,
  value: unknown,
  isValid: (n: number) => boolean,
  kind: string,
): number | undefined {
  if (value === undefined || (isAmount(value) && isValid(value))) return value;
  throw invalidGrant(field, `must be ${kind}`);
}

/** Validates and copies a request, so that changing it later changes no grant. */
export function checkRequest(request: GrantRequest, catalog: Catalog): CheckedRequest {
  if (!isRecord(request)) throw invalidGrant("grant", 'must be an object such as { tools: ["search"] }');
  rejectUnknownFields(request, FIELDS);
  const tools = readTools(request.tools, catalog);
  const { resources: given, mayRedelegate = false } = request;
  if (typeof mayRedelegate !== "boolean") throw invalidGrant("mayRedelegate", "must be true or false");
  const exempt = readNames("unconstrained", request.unconstrained ?? []);
  const stray = exempt.find((name) => !tools.has(name));
  if (stray) throw invalidGrant("unconstrained", `names ${JSON.stringify(stray)}, which is not in tools`);

  const resources: Constraint[] = [];
  const checks = new Map<string, ResourceCheck>();
  if (given !== undefined) {
    if (!isRecord(given)) throw invalidGrant("resources", "must be an object whose keys are argument paths");
    for (const [key, value] of Object.entries(given)) {
      const { constraint, check } = readConstraint(key, value);
      if (resources.some(({ path }) => path === constraint.path)) {
        throw invalidGrant(`resources.${key}`, `repeats the path ${constraint.path}`);
      }
      resources.push(constraint);
      if (check) checks.set(constraint.path, check);
    }
    bindPaths(
      tools,
      resources.map(({ path }) => path),
      exempt,
    );
  }

  return {
    tools,
    resources,
    checks,
    mayRedelegate,
    audience: request.audience === undefined ? undefined : readNames("audience", request.audience),
    maxToolCalls: readNumber(
      "maxToolCalls",
      request.maxToolCalls,
      Number.isSafeInteger,
      "a whole number of at least 0",
    ),
    maxSpendCents: readNumber(
      "maxSpendCents",
      request.maxSpendCents,
      (cents) => cents <= MAX_CENTS,
      `a number from 0 to ${MAX_CENTS}`,
    ),
    ttlSeconds: readNumber(
      "ttlSeconds",
      request.ttlSeconds,
      (seconds) => seconds > 0 && seconds <= MAX_TTL_SECONDS,
      "a number above 0, and at most a year",
    ),
  };
}
