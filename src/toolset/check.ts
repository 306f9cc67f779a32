import { parse } from "../datalog/parser.js";
import { formatDiagnostic, messageOf, Problems, Source, suggestName } from "../datalog/source.js";
import { type Diagnostic, PolicyError } from "../errors.js";
import { type JsonSchema, propertiesOf, schemasIn } from "../grants/json-schema.js";
import { variants } from "../grants/tool-schema.js";
import { EACH_ELEMENT, PATTERN } from "../policy/functors/json-path.js";
import type { Policy } from "../policy/types.js";
import type { ListedTool } from "./list.js";
import { type Mention, mentionsIn } from "./mentions.js";

/** Whether a schema leaves it open what members its value has, as that of a map or of any value does. */
function isOpen(schema: JsonSchema, isRoot: boolean): boolean {
  const describesValue = ["anyOf", "oneOf", "allOf", "items", "prefixItems", "enum", "const"];
  if (describesValue.some((keyword) => keyword in schema)) return false;
  if (schema.type !== undefined && ![schema.type].flat().some((type) => /object|array/i.test(type as string)))
    return false;
  const isBare = Object.keys(propertiesOf(schema)).length === 0 && !(isRoot && "properties" in schema);
  return "patternProperties" in schema || (isBare && schema.additionalProperties !== false);
}

/** Undefined if the schema may have the path. Otherwise a guess at what was meant, which may be empty. */
function missIn(root: JsonSchema, path: string): string | undefined {
  let schemas = variants(root, root);
  for (const [depth, step] of PATTERN.parse(path).entries()) {
    // A list stands for its elements.
    if (typeof step === "number" || step === EACH_ELEMENT) continue;
    if (schemas.some((schema) => isOpen(schema, depth === 0))) return undefined;
    const members = schemas.flatMap((schema) => Object.entries(propertiesOf(schema)));
    const reached = members.filter(([key]) => typeof step === "symbol" || key === step);
    if (reached.length === 0)
      return suggestName(
        String(step),
        members.map(([key]) => key),
      );
    schemas = reached.flatMap(([, member]) => variants(schemasIn(member)[0] ?? {}, root));
  }
  return undefined;
}

function pathProblem({ tool, path = "" }: Mention, tools: readonly ListedTool[]): string | undefined {
  const candidates = tools.filter(({ name }) => tool === undefined || name === tool);
  try {
    const misses = candidates.map(({ schema }) => schema && missIn(schema, path));
    if (misses.length === 0 || misses.includes(undefined)) return undefined;
    const subject = tool === undefined ? "No tool has the" : `The tool ${JSON.stringify(tool)} has no`;
    return `${subject} argument ${JSON.stringify(path)}, so nothing is checked there.${misses.find(Boolean) ?? ""}`;
  } catch (error) {
    return `${messageOf(error)}.`;
  }
}

/** Where a policy and the tools disagree. `ignore` has codes, and names of tools. */
export function mismatches(
  policy: Policy,
  tools: readonly ListedTool[],
  ignore: readonly string[] = [],
): Diagnostic[] {
  const lines = policy.source
    .split("\n")
    .map((_, index) => ({ start: index + 1, ...policy.locate(index + 1) }));
  const source = new Source(policy.source, lines);
  const mentions = mentionsIn(parse(new Problems(source)));
  const names = tools.map(({ name }) => name);
  const found = new Map<string, Diagnostic>();
  const report = (code: string, { tool, at }: Mention, message: string): void => {
    if (ignore.includes(code) || (tool !== undefined && ignore.includes(tool)) || found.has(message)) return;
    const diagnostic = source.diagnostic("error", code, message, at);
    // A shipped policy may describe more tools than one app has.
    if (code !== "unknown_tool" || !diagnostic.file?.startsWith("forebear/")) found.set(message, diagnostic);
  };

  for (const mention of mentions) {
    const { tool = "", path } = mention;
    const problem = path === undefined ? undefined : pathProblem(mention, tools);
    if (problem) report("unknown_argument", mention, problem);
    if (path === undefined && !names.includes(tool) && !tool.startsWith("forebear:"))
      report("unknown_tool", mention, `There is no tool ${JSON.stringify(tool)}.${suggestName(tool, names)}`);
  }
  const mentioned = new Set(mentions.map(({ tool }) => tool));
  for (const tool of names.filter((name) => !mentioned.has(name))) {
    const message = `The policy says nothing about the tool ${JSON.stringify(tool)}.`;
    report("missing_tool", { tool, at: policy.source.length }, message);
  }
  return [...found.values()];
}

export function mismatchError(diagnostics: readonly Diagnostic[]): PolicyError {
  const message = ["The policy does not fit the tools.", ...diagnostics.map(formatDiagnostic)].join("\n");
  return new PolicyError("undeclared", message, { diagnostics });
}
