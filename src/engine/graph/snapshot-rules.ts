import { EngineError } from "../../errors.js";
import type { NodeContent, ToolRef } from "../../policy/graph-view.js";
import { ROLE_NUMBERS } from "../content-hash.js";
import { type InputEdge, NODE_ID_PREFIX } from "../engine.js";

const MAX_MESSAGE_INDEX = 2 ** 32 - 1;

/** Shortens a client's string for an error message. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 160 ? `${text.slice(0, 160)}...` : text);
}

export function reject(problem: string): never {
  throw new EngineError("rejected", `The batch was rejected and nothing was recorded: ${problem}.`);
}

export function checkAlias(alias: unknown): void {
  if (typeof alias !== "string" || alias === "") reject("a snapshot has no alias");
  if (alias.startsWith(NODE_ID_PREFIX)) reject(`the alias ${quote(alias)} looks like a node id`);
}

function copyTool(tool: ToolRef): ToolRef {
  if (typeof tool?.name !== "string" || typeof tool.arguments !== "string") {
    reject("a tool's name and arguments must be strings");
  }
  return { name: tool.name, arguments: tool.arguments };
}

/** A copy that the caller cannot change later, with only the fields that are hashed. */
export function copyContent(content: NodeContent): NodeContent {
  if (typeof content !== "object" || content === null) reject("a snapshot has no content");
  const copy: NodeContent = {};
  for (const field of ["text", "agent", "entity", "metadata"] as const) {
    const value = content[field];
    if (typeof value === "string") copy[field] = value;
    else if (value !== undefined) reject(`${field} must be a string`);
  }
  if (content.role !== undefined) {
    if (!Object.hasOwn(ROLE_NUMBERS, content.role))
      reject(`the role ${quote(String(content.role))} is unknown`);
    copy.role = content.role;
  }
  if (content.tools?.length) copy.tools = content.tools.map(copyTool);
  if (content.derivedFrom !== undefined) copy.derivedFrom = copyTool(content.derivedFrom);
  return copy;
}

export function checkEdge(edge: InputEdge): InputEdge {
  if (typeof edge?.source !== "string")
    reject("an input must be a node id, an alias or an edge with a source");
  const { messageIndex = 0, proximal = false, entity = "" } = edge;
  if (!Number.isInteger(messageIndex) || messageIndex < 0 || messageIndex > MAX_MESSAGE_INDEX) {
    reject("an edge's messageIndex must be an unsigned 32-bit integer");
  }
  if (typeof proximal !== "boolean") reject("an edge's proximal must be a boolean");
  if (typeof entity !== "string") reject("an edge's entity must be a string");
  return edge;
}
