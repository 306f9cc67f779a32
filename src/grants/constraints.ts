import { invalidGrant, rejectUnknownFields } from "./invalid.js";
import { isBelow, pathLocation, urlLocation } from "./prefixes.js";
import { isRecord } from "./registry.js";

export type Scalar = string | number | boolean;

/** Who is asking. All of it comes from the grant, none from the child. */
interface ResourceCheckContext {
  tenant: string;
  subject: string;
  grantId: string;
  tool: string;
}

/**
 * Looks one value up in the app's own records. Only `true` admits it.
 *
 * @example
 * const isOwnPayment: ResourceCheck = async (id, { tenant }) => Boolean(await payments.find(tenant, id));
 */
export type ResourceCheck = (value: Scalar, context: ResourceCheckContext) => boolean | Promise<boolean>;

/**
 * A list is short for `oneOf` and a function for `check`. A value must meet every limit that is given.
 *
 * @example
 * const resources: Record<string, ResourceConstraint> = {
 *   customerId: ["cus_42"],
 *   "items[*].amount": { min: 1, max: 500 },
 *   file: { pathPrefix: "/srv/cases" },
 * };
 */
export type ResourceConstraint =
  | readonly Scalar[]
  | ResourceCheck
  | {
      oneOf?: readonly Scalar[];
      /** Inclusive. */
      min?: number;
      /** Inclusive. */
      max?: number;
      pathPrefix?: string | readonly string[];
      urlPrefix?: string | readonly string[];
      check?: ResourceCheck;
    };

/** A constraint as it is stored. */
export type Constraint = {
  /** Keys joined by dots. Arrays on the way are entered, and each element counts. */
  path: string;
  oneOf?: readonly Scalar[];
  min?: number;
  max?: number;
  pathPrefix?: readonly string[];
  urlPrefix?: readonly string[];
  /** The app has a `ResourceCheck` for this path. */
  check?: true;
};

const LIMITS = ["oneOf", "min", "max", "pathPrefix", "urlPrefix", "check"];
const PATH = /^[^.[\]]+(?:\.[^.[\]]+)*$/;

export function isScalar(value: unknown): value is Scalar {
  return typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);
}

function readValues(field: string, values: unknown): Scalar[] {
  const copy: unknown[] | undefined = Array.isArray(values) ? [...values] : undefined;
  if (copy?.every(isScalar)) return copy;
  throw invalidGrant(field, "must list only strings, finite numbers and booleans");
}

function readBound(field: string, bound: unknown): number {
  if (typeof bound === "number" && Number.isFinite(bound)) return bound;
  throw invalidGrant(field, "must be a finite number");
}

function readPrefixes(
  field: string,
  value: unknown,
  isValid: (text: string) => unknown,
  kind: string,
): string[] {
  const prefixes = [value].flat();
  if (prefixes.every((prefix): prefix is string => typeof prefix === "string" && Boolean(isValid(prefix)))) {
    return prefixes;
  }
  throw invalidGrant(field, `must be ${kind}, or a list of them`);
}

/** A limit that is present but undefined is an error: it is usually a lookup that failed. */
export function readConstraint(
  key: string,
  given: unknown,
): { constraint: Constraint; check?: ResourceCheck } {
  const field = `resources.${key}`;
  const path = key.replaceAll(/\[\*?\]/g, "");
  if (!PATH.test(path)) throw invalidGrant(field, 'is not an argument path such as "id" or "items[*].id"');
  // In a policy's path this is a wildcard. Read as a key, it would leave the other members of a map free.
  if (path.split(".").includes("*")) {
    throw invalidGrant(
      field,
      "has a * for the members of an object, which a grant cannot limit; name each member",
    );
  }
  if (Array.isArray(given)) return { constraint: { path, oneOf: readValues(field, given) } };
  const limits = typeof given === "function" ? { check: given } : given;
  if (!isRecord(limits) || Object.keys(limits).length === 0) {
    throw invalidGrant(field, `must be a list of values, a function, or an object with ${LIMITS.join(", ")}`);
  }
  rejectUnknownFields(limits, LIMITS, `${field}.`);

  const constraint: Constraint = { path };
  if ("oneOf" in limits) constraint.oneOf = readValues(`${field}.oneOf`, limits.oneOf);
  if ("min" in limits) constraint.min = readBound(`${field}.min`, limits.min);
  if ("max" in limits) constraint.max = readBound(`${field}.max`, limits.max);
  if ((constraint.min ?? -Infinity) > (constraint.max ?? Infinity)) {
    throw invalidGrant(`${field}.min`, "is greater than max");
  }
  if ("pathPrefix" in limits) {
    const kind = 'a named folder with no ".."';
    constraint.pathPrefix = readPrefixes(`${field}.pathPrefix`, limits.pathPrefix, pathLocation, kind);
  }
  if ("urlPrefix" in limits) {
    const kind = 'an absolute URL with no user, query, fragment or ".."';
    const isValid = (url: string): unknown => !/[?#]/.test(url) && urlLocation(url);
    constraint.urlPrefix = readPrefixes(`${field}.urlPrefix`, limits.urlPrefix, isValid, kind);
  }
  if (!("check" in limits)) return { constraint };
  if (typeof limits.check !== "function") throw invalidGrant(`${field}.check`, "must be a function");
  return { constraint: { ...constraint, check: true }, check: limits.check as ResourceCheck };
}

/** Every value at `path`, with `undefined` for each place that has none. An empty array has none. */
function valuesAt(value: unknown, path: string | undefined, found: unknown[] = []): unknown[] {
  if (Array.isArray(value)) {
    if (value.length === 0) found.push(undefined);
    for (const element of value) valuesAt(element, path, found);
  } else if (path === undefined) {
    found.push(value);
  } else {
    const dot = path.indexOf(".");
    const key = dot < 0 ? path : path.slice(0, dot);
    const member = isRecord(value) && Object.hasOwn(value, key) ? value[key] : undefined;
    valuesAt(member, dot < 0 ? undefined : path.slice(dot + 1), found);
  }
  return found;
}

/** Whether `value` meets every limit but `check`. */
function admits({ oneOf, min, max, pathPrefix, urlPrefix }: Constraint, value: unknown): value is Scalar {
  return (
    isScalar(value) &&
    (!oneOf || oneOf.includes(value)) &&
    (min === undefined || (typeof value === "number" && value >= min)) &&
    (max === undefined || (typeof value === "number" && value <= max)) &&
    (!pathPrefix || isBelow(value, pathPrefix, pathLocation)) &&
    (!urlPrefix || isBelow(value, urlPrefix, urlLocation))
  );
}

/**
 * The values that `args` has for a constraint, or undefined if one breaks it. An argument that is not
 * `required` is still checked when it is there, because a JSON Schema lets undeclared keys through.
 */
export function admittedValues(
  constraint: Constraint,
  args: unknown,
  required: boolean,
): Scalar[] | undefined {
  const found = valuesAt(args, constraint.path);
  const values = required ? found : found.filter((value) => value !== undefined);
  return values.every((value) => admits(constraint, value)) ? values : undefined;
}

/** Whether `inner` names something that `outer` excludes. What it leaves open is narrowed by `outer` at each call. */
export function reachesBeyond(inner: Constraint, outer: Constraint): boolean {
  const { min = -Infinity, max = Infinity, pathPrefix, urlPrefix } = outer;
  if (inner.oneOf) return inner.oneOf.some((value) => admits(inner, value) && !admits(outer, value));
  return Boolean(
    [inner.min, inner.max].some((bound) => bound !== undefined && (bound < min || bound > max)) ||
      (pathPrefix && inner.pathPrefix?.some((prefix) => !isBelow(prefix, pathPrefix, pathLocation))) ||
      (urlPrefix && inner.urlPrefix?.some((prefix) => !isBelow(prefix, urlPrefix, urlLocation))),
  );
}
