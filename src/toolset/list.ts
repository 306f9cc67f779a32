/** Reads lists of tools, as frameworks hold them and as providers and MCP servers spell them. */

import type { JsonSchema } from "../grants/json-schema.js";
import { fieldsOf } from "../lib/option-rules.js";

export interface ListedTool {
  name: string;
  /** Undefined if the list has only the name. */
  schema: JsonSchema | undefined;
  /** What its MCP server claims, which proves nothing. */
  hints: { readOnlyHint?: unknown; destructiveHint?: unknown };
}

/** Turns a library's schema, such as zod's, into JSON Schema, and leaves JSON Schema as it is. */
export type ToJsonSchema = (schema: object) => unknown;

const SCHEMA_KEYS = ["schema", "inputSchema", "input_schema", "parameters", "parametersJsonSchema"];
/** A request to a model, an answer of an MCP server, a LangChain agent and its middleware. */
const HOLDERS = ["tools", "functions", "functionDeclarations", "function_declarations"];
const OUTER_HOLDERS = ["result", "toolConfig", "options", "middleware"];

const isObject = (value: unknown): value is object => typeof value === "object" && value !== null;

function schemaOf(fields: Record<string, unknown>): object | undefined {
  const given = SCHEMA_KEYS.map((key) => fields[key]).find(isObject);
  // The AI SDK and Bedrock wrap it.
  return [fieldsOf(given).jsonSchema, fieldsOf(given).json, given].find(isObject);
}

/**
 * The tools that `value` is or holds, each name once. `isListed` says that it stands in a list of tools, where a name
 * alone will do. Throws if two tools have one name and different schemas.
 */
export function listTools(value: unknown, toJsonSchema: ToJsonSchema, isListed = true): ListedTool[] {
  const tools = new Map<string, ListedTool>();
  const seen = new Set<unknown>();
  const add = (name: string, fields: Record<string, unknown>): void => {
    const given = schemaOf(fields);
    const schema = given && (toJsonSchema(given) as JsonSchema);
    const known = tools.get(name)?.schema;
    if (known && schema && JSON.stringify(known) !== JSON.stringify(schema))
      throw new Error(`two different tools have the name ${JSON.stringify(name)}`);
    if (!known)
      tools.set(name, {
        name,
        schema,
        hints: fieldsOf(fields.annotations ?? fieldsOf(fields.metadata).annotations),
      });
  };

  const visit = (item: unknown, inList: boolean): void => {
    if (typeof item === "string" && inList && item !== "") add(item, {});
    if (!isObject(item) || seen.has(item)) return;
    seen.add(item);
    if (Array.isArray(item)) return item.forEach((each) => visit(each, inList));
    const outer = fieldsOf(item);
    const fields = fieldsOf([outer.function, outer.toolSpec, outer.custom].find(isObject) ?? item);
    const holders = [...HOLDERS, ...OUTER_HOLDERS].filter((key) => isObject(fields[key]));
    // A provider's own tool may have only a type.
    const name = [fields.name, inList && fields.type].find((each) => typeof each === "string");
    if (name && (schemaOf(fields) || (inList && holders.length === 0))) return add(name, fields);
    for (const key of holders) visit(fields[key], HOLDERS.includes(key));
    if (holders.length > 0 || ![Object.prototype, null].includes(Object.getPrototypeOf(item))) return;
    for (const [key, member] of Object.entries(fields)) {
      // The AI SDK's tools go by their keys. Other maps group lists of tools.
      const isUnnamed = fieldsOf(member).name === undefined && fieldsOf(member).inputSchema !== undefined;
      if (isUnnamed) add(key, fieldsOf(member));
      else visit(member, false);
    }
  };
  visit(value, isListed);
  return [...tools.values()];
}
