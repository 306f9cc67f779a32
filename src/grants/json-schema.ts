import { isRecord } from "./registry.js";

export type JsonSchema = Record<string, unknown>;

export const COMBINATORS = ["anyOf", "oneOf", "allOf"] as const;

export function schemasIn(value: unknown): JsonSchema[] {
  return [value].flat().filter(isRecord);
}

export function propertiesOf(schema: JsonSchema): Record<string, unknown> {
  return isRecord(schema.properties) ? schema.properties : {};
}

/** `schema` with its local `$ref` replaced by the target. One that cannot be followed is left as it is. */
export function dereference(schema: JsonSchema, root: JsonSchema): JsonSchema {
  const { $ref, ...siblings } = schema;
  if (typeof $ref !== "string" || !/^#(?:\/|$)/.test($ref)) return schema;
  let target: unknown = root;
  for (const token of $ref.split("/").slice(1)) {
    const key = token.replaceAll("~1", "/").replaceAll("~0", "~");
    target = typeof target === "object" && target !== null ? Reflect.get(target, key) : undefined;
  }
  return isRecord(target) ? { ...target, ...siblings } : schema;
}
