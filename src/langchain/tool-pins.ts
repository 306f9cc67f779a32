/** The definitions of tools, which a third party may have written: their pins, and what a model reads of them. */

import { hash } from "node:crypto";
import { toJsonSchema } from "@langchain/core/utils/json_schema";
import { canonicalJson } from "../lib/canonical.js";
import { fieldsOf, invalidOption, isName, isObject, isString, listOf } from "../lib/option-rules.js";
import { CALL_FACTS, type Fact, type Policy } from "../policy/types.js";
import type { Computation } from "../provenance/computation.js";
import { declare } from "../provenance/sources.js";
import type { SessionTrace } from "../provenance/trace.js";
import { type ModelRequest, shownTools, toolsOfAgent } from "./providers/hidden-input.js";

/** A tool as LangChain has it. */
export interface DefinedTool {
  name: string;
  description?: string | undefined;
  schema?: unknown;
}

const digest = (text: string): string => hash("sha256", text, "base64url").slice(0, 32);

const jsonSchemaOf = ({ schema }: DefinedTool): unknown => (schema ? toJsonSchema(schema as never) : {});

/** The hashes of the description and the schema. The order of a schema's keys makes no difference. */
const hashesOf = (tool: DefinedTool): [string, string] => [
  digest(tool.description ?? ""),
  digest(canonicalJson(jsonSchemaOf(tool))),
];

/**
 * The pin of each tool's description and schema as they are now, by name. Read the definitions, save the pins, and
 * give them to `definePolicy` as `pins` or state them as `PinnedTool` facts: a tool that changes is then refused.
 *
 * @example
 * await writeFile("pins.json", JSON.stringify(toolPins(await mcpClient.getTools()), null, 2));
 */
export function toolPins(tools: readonly DefinedTool[]): Record<string, string> {
  if (!listOf((tool) => isName(fieldsOf(tool).name))(tools))
    throw invalidOption("toolPins", "expected a list of tools; await getTools() first");
  const pins = new Map<string, string>();
  for (const tool of tools) {
    if (pins.has(tool.name)) throw invalidOption("toolPins", `two tools are named ${tool.name}`);
    pins.set(tool.name, hashesOf(tool).join("."));
  }
  return Object.fromEntries(pins);
}

/** What the policy is told of a pinned tool that is being called. */
export const definitionFacts = ({ toolPins: stated }: Policy, tool: DefinedTool): Fact[] | undefined =>
  stated?.pins.has(tool.name) ? [[CALL_FACTS.definition, ...hashesOf(tool)]] : undefined;

/** A tool in the form of LangChain or of any provider. */
function definitionsIn(shown: unknown): DefinedTool[] {
  const { function: inner, toolSpec, functionDeclarations, name, description, ...rest } = fieldsOf(shown);
  const wrapped = inner ?? toolSpec ?? functionDeclarations;
  if (isObject(wrapped)) return [wrapped].flat().flatMap(definitionsIn);
  const schema = rest.schema ?? rest.parameters ?? rest.input_schema ?? fieldsOf(rest.inputSchema).json;
  return isString(name) ? [{ name, description: isString(description) ? description : "", schema }] : [];
}

/** The node that stands for each set of untrusted definitions, so that it is recorded once. */
const recorded = new WeakMap<SessionTrace, Map<string, string>>();

/** Counts as read by `caller` the definitions in `request` that the policy does not trust. */
export async function readDefinitions(
  caller: Computation,
  { pins, untrustedPrefixes }: NonNullable<Policy["toolPins"]>,
  request: ModelRequest,
): Promise<void> {
  const own = toolsOfAgent(request.agent) as DefinedTool[];
  const isTrusted = (shown: DefinedTool): boolean => {
    const { name, description } = shown;
    const pinned = pins.get(name);
    if (!pinned) return !untrustedPrefixes.some((prefix) => name.startsWith(prefix));
    // A client may have adapted the schema to its provider, or a grant have narrowed it.
    const original = own.find((tool) => tool.name === name && (tool.description ?? "") === description);
    return pinned.includes(hashesOf(original ?? shown).join("."));
  };
  const texts = shownTools(request)
    .flatMap(definitionsIn)
    .filter((tool) => !isTrusted(tool))
    .map((tool) => [tool.name, `${tool.description}\n${JSON.stringify(jsonSchemaOf(tool))}`] as const);
  if (texts.length === 0) return;
  const { session } = caller;
  const known = recorded.get(session) ?? new Map<string, string>();
  const key = digest(JSON.stringify(texts));
  if (!known.has(key)) {
    const nodes: string[] = [];
    const reader = { consume: (node: string): void => void nodes.push(node) };
    for (const [name, text] of texts) await declare(session, reader, `description:${name}`, text);
    recorded.set(session, known.set(key, await session.join(nodes, "descriptions")));
  }
  caller.consume(known.get(key) as string);
}
