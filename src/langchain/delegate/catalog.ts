import { isStructuredTool, type StructuredToolInterface } from "@langchain/core/tools";
import { toJsonSchema } from "@langchain/core/utils/json_schema";
import type { JsonSchema } from "../../grants/json-schema.js";
import type { Catalog, CatalogTool } from "../../grants/request.js";

/** On a tool made by `delegate`: the `Catalog` of its child. */
export const CHILD_CATALOG = Symbol.for("forebear.delegate.catalog");

function isTool(value: unknown): value is StructuredToolInterface {
  return (
    typeof value === "object" &&
    value !== null &&
    "name" in value &&
    isStructuredTool(value as StructuredToolInterface)
  );
}

function describe(value: object): CatalogTool | undefined {
  if (!isTool(value)) return undefined;
  return {
    implementation: value,
    schema: () => toJsonSchema(value.schema) as JsonSchema,
    delegates: CHILD_CATALOG in value,
  };
}

/**
 * An agent's own tools, and those that it could pass on through the delegating tools among them. A name of its
 * own hides the same name further down.
 */
export function catalogOf(tools: readonly unknown[]): Catalog {
  const own = tools.filter(isTool);
  const ownNames = new Set(own.map(({ name }) => name));
  const below = own
    .flatMap((tool) =>
      [...((Reflect.get(tool, CHILD_CATALOG) as Catalog | undefined)?.byName.values() ?? [])].flat(),
    )
    .map(({ implementation }) => implementation as StructuredToolInterface)
    .filter(({ name }) => !ownNames.has(name));
  const byName = new Map<string, CatalogTool[]>();
  for (const tool of new Set([...own, ...below])) {
    byName.set(tool.name, [...(byName.get(tool.name) ?? []), describe(tool) as CatalogTool]);
  }
  return { byName, describe };
}
