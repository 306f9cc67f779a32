/** Tool names, or `any` if nothing narrows them. HTTP requests and messages are not tools. */
export type ToolSet = ReadonlySet<string> | "any";

export const NO_TOOLS: ToolSet = new Set();

export const isEmpty = (tools: ToolSet): boolean => tools !== "any" && tools.size === 0;

export function union(sets: readonly ToolSet[]): ToolSet {
  return sets.includes("any") ? "any" : new Set([...new Set(sets)].flatMap((tools) => Array.from(tools)));
}

export function intersect(first: ToolSet, second: ToolSet): ToolSet {
  if (first === "any") return second;
  return second === "any" ? first : new Set([...first].filter((tool) => second.has(tool)));
}

/** Any tool less a few is still "any". */
export function subtract(tools: ToolSet, removed: ToolSet): ToolSet {
  if (removed === "any") return NO_TOOLS;
  return tools === "any" ? tools : new Set([...tools].filter((tool) => !removed.has(tool)));
}

const MAX_NAMED = 5;

export function describeTools(tools: ToolSet): string {
  if (tools === "any") return "other tools";
  const named = [...tools].slice(0, MAX_NAMED).map((tool) => JSON.stringify(tool));
  return named.join(", ") + (tools.size > MAX_NAMED ? ` and ${tools.size - MAX_NAMED} more` : "");
}
