import type { Constraint } from "./constraints.js";
import { COMBINATORS, dereference, type JsonSchema, propertiesOf, schemasIn } from "./json-schema.js";
import { isRecord } from "./registry.js";

/** Keywords whose schemas describe the same argument path as their parent. */
const SAME_PATH = [...COMBINATORS, "items", "prefixItems"];

/** Null aside, since a constrained argument may not be null. */
function hasOnlyType({ type }: JsonSchema, wanted: string): boolean {
  return (
    [type]
      .flat()
      .filter((name) => name !== "null")
      .join() === wanted
  );
}

/** Every schema that describes the value at one path, through references, unions and arrays. */
export function variants(schema: JsonSchema, root: JsonSchema, seen = new Set<unknown>()): JsonSchema[] {
  if (seen.has(schema)) return [];
  seen.add(schema);
  if (schema.$ref !== undefined) {
    const target = dereference(schema, root);
    if (target.$ref !== schema.$ref && !seen.has(schema.$ref))
      return variants(target, root, seen.add(schema.$ref));
  }
  const nested = SAME_PATH.flatMap((keyword) => schemasIn(schema[keyword]));
  return [schema, ...nested.flatMap((inner) => variants(inner, root, seen))];
}

/** The schema of member `key`. A nested map, which lists no members, may have any. */
function member(schema: JsonSchema, key: string, nested: boolean): JsonSchema | undefined {
  const properties = propertiesOf(schema);
  if (Object.hasOwn(properties, key)) return schemasIn(properties[key])[0] ?? {};
  const isMap = nested && hasOnlyType(schema, "object") && Object.keys(properties).length === 0;
  return isMap && schema.additionalProperties !== false
    ? (schemasIn(schema.additionalProperties)[0] ?? {})
    : undefined;
}

function schemasAt(root: JsonSchema, keys: readonly string[]): JsonSchema[] {
  let schemas = variants(root, root);
  for (const [depth, key] of keys.entries()) {
    schemas = schemas
      .map((schema) => member(schema, key, depth > 0))
      .flatMap((schema) => (schema ? variants(schema, root) : []));
  }
  return schemas;
}

export function declaresPath(schema: JsonSchema, path: string): boolean {
  return schemasAt(schema, path.split(".")).length > 0;
}

/** A declared path that differs from `path` only in case, dashes and underscores. */
export function otherSpelling(schema: JsonSchema, path: string): string | undefined {
  const plain = (key: string): string => key.toLowerCase().replaceAll(/[-_]/g, "");
  const found: string[] = [];
  for (const key of path.split(".")) {
    const names = schemasAt(schema, found).flatMap((parent) => Object.keys(propertiesOf(parent)));
    const name = names.includes(key) ? key : names.find((candidate) => plain(candidate) === plain(key));
    if (name === undefined) return undefined;
    found.push(name);
  }
  return found.join(".") === path ? undefined : found.join(".");
}

function narrowValue(schema: JsonSchema, { oneOf, min, max, pathPrefix, urlPrefix }: Constraint): JsonSchema {
  const narrowed = { ...schema };
  const { minimum, maximum, description } = schema;
  if (min !== undefined) narrowed.minimum = typeof minimum === "number" ? Math.max(minimum, min) : min;
  if (max !== undefined) narrowed.maximum = typeof maximum === "number" ? Math.min(maximum, max) : max;
  const notes: string[] = [];
  if (oneOf) {
    const values = oneOf.filter((value) => !Array.isArray(schema.enum) || schema.enum.includes(value));
    // Providers reject an empty enum.
    if (values.length > 0) narrowed.enum = values;
    else notes.push("No value is allowed.");
  }
  for (const prefixes of [pathPrefix, urlPrefix])
    if (prefixes) notes.push(`Must be under ${prefixes.join(" or ")}.`);
  if (notes.length > 0)
    narrowed.description = [...(typeof description === "string" ? [description] : []), ...notes].join(" ");
  return narrowed;
}

function fold(root: JsonSchema, constraint: Constraint): JsonSchema {
  const keys = constraint.path.split(".");
  // Each schema on the path is copied, since a definition may be shared with an unconstrained argument.
  const visit = (given: JsonSchema, depth: number, followed: readonly unknown[]): JsonSchema => {
    if (given.$ref !== undefined) {
      if (followed.includes(given.$ref)) return given;
      return visit(dereference(given, root), depth, [...followed, given.$ref]);
    }
    const schema = { ...given };
    const isLeaf = depth === keys.length;
    // The argument becomes required, and a default may be out of scope.
    if (depth > 0) delete schema.default;
    if (Array.isArray(schema.type)) schema.type = schema.type.filter((type) => type !== "null");
    const keywords = SAME_PATH.filter(
      (keyword) => isRecord(schema[keyword]) || Array.isArray(schema[keyword]),
    );
    for (const keyword of keywords) {
      const inner = schemasIn(schema[keyword])
        .filter((branch) => branch.type !== "null" || !keyword.endsWith("Of"))
        .map((branch) => visit(branch, depth, followed));
      schema[keyword] = Array.isArray(schema[keyword]) ? inner : inner[0];
    }
    if (hasOnlyType(schema, "array")) {
      if (isLeaf) schema.items ??= narrowValue({}, constraint);
      return { ...schema, minItems: schema.minItems || 1 };
    }
    if (isLeaf) return keywords.length > 0 ? schema : narrowValue(schema, constraint);
    const key = keys[depth] as string;
    const inner = member(schema, key, depth > 0);
    if (!inner) return schema;
    return {
      ...schema,
      properties: { ...propertiesOf(schema), [key]: visit(inner, depth + 1, []) },
      required: [...new Set([...(Array.isArray(schema.required) ? schema.required : []), key])],
    };
  };
  return visit(root, 0, []);
}

/**
 * zod 3 writes a schema's second use as a reference to its first. Left so, the limits of one argument would be
 * shown on the other.
 */
function inlineArguments(value: unknown, root: JsonSchema, followed: readonly unknown[] = []): unknown {
  if (Array.isArray(value)) return value.map((element) => inlineArguments(element, root, followed));
  if (!isRecord(value)) return value;
  const { $ref } = value;
  if (typeof $ref === "string" && $ref.startsWith("#/properties/") && !followed.includes($ref)) {
    return inlineArguments(dereference(value, root), root, [...followed, $ref]);
  }
  return Object.fromEntries(
    Object.entries(value).map(([key, inner]) => [key, inlineArguments(inner, root, followed)]),
  );
}

/** A copy of a tool's schema that tells a model the limits. It only informs: calls are verified apart from it. */
export function foldConstraints(schema: JsonSchema, constraints: readonly Constraint[]): JsonSchema {
  return constraints.reduce(fold, inlineArguments(schema, schema) as JsonSchema);
}
