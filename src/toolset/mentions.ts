/**
 * Finds the tools and arguments that a policy names. Which columns of a relation hold them is inferred from how its
 * rules use them, so the shipped policies and a user's own relations are treated alike.
 */

import type { Atom, Rule, Syntax, Term } from "../datalog/ast.js";
import { conjunctionsOf } from "../datalog/normal-form.js";
import { withoutOptionalMark } from "../policy/functors/json-path.js";
import { findAll, stringValue, variableName } from "../policy/lint/clauses.js";

/** A tool, or with `path` an argument of it. With only `path`, an argument of whichever tool is called. */
export interface Mention {
  tool: string | undefined;
  path?: string;
  at: number;
}

/** Where the built-in relations, and the branch `$CallTool`, have a tool's name and the call or its arguments. */
const BUILT_IN = new Map<string, { tool: number; owner?: number }>([
  ["Call", { tool: 1, owner: 0 }],
  ["CallTool", { tool: 0, owner: 1 }],
  ["ToolResult", { tool: 1, owner: 2 }],
  ["ToolOutput", { tool: 1 }],
  ["IsTool", { tool: 1 }],
  ["ToolResultField", { tool: 0 }],
  ["GrantTool", { tool: 0 }],
]);
/** No rule reads these: `Origin` does. Each has a tool, and then the path of one of its arguments. */
const DESCRIBED_ARGUMENTS = ["Authority", "SearchArgument", "AuthorArgument"];
const READS_CALL = /^(Arg[A-Z]|HasArg$)/;
const READS_JSON = /^(Json[A-Z]|json_)/;

interface Columns {
  tools: Set<number>;
  /** By the column of a path, that of its tool. */
  paths: Map<number, number>;
  /** By the column of a path, that of the call that it is read from. */
  calls: Map<number, number>;
}

interface PathUse {
  path: Term | undefined;
  tool: Term | undefined;
  call?: Term | undefined;
}

/** One way in which a rule can hold, with its head. */
interface Case {
  head: Atom;
  /** Atoms, branches and calls of functors. */
  parts: { name: string; args: Term[] }[];
  /** Each variable that is compared with a string. */
  compared: { variable: string; text: Term; isEqual: boolean }[];
}

function casesOf({ head, body }: Rule): Case[] {
  return conjunctionsOf(body).map((clause) => ({
    head,
    parts: [head, ...clause.map(({ node }) => node)].flatMap((node) => [
      ...findAll(node, "atom"),
      ...findAll(node, "branch"),
      ...findAll(node, "functor"),
    ]),
    compared: clause.flatMap(({ node, negated }) => {
      if (node.kind !== "constraint" || !/^!?=$/.test(node.operator)) return [];
      const [text, other] = node.left.kind === "string" ? [node.left, node.right] : [node.right, node.left];
      const isEqual = (node.operator === "=") !== negated;
      return text.kind === "string" && other.kind === "variable"
        ? [{ variable: other.name, text, isEqual }]
        : [];
    }),
  }));
}

/** The terms of a case that stand for a tool, and those that stand for a path with that of their tool. */
function usesIn({ parts }: Case, declared: Map<string, Columns>): { tools: Term[]; paths: PathUse[] } {
  const tools: (Term | undefined)[] = [];
  const paths: PathUse[] = [];
  /** By the variable of a call or of its arguments. */
  const toolOf = new Map<string | undefined, Term | undefined>();
  for (const { name, args } of parts) {
    const own = declared.get(name);
    for (const column of own?.tools ?? []) tools.push(args[column]);
    for (const [path, tool] of own?.paths ?? []) paths.push({ path: args[path], tool: args[tool] });
    const builtIn = own ? undefined : BUILT_IN.get(name);
    if (!builtIn) continue;
    tools.push(args[builtIn.tool]);
    toolOf.set(variableName(args[builtIn.owner ?? -1]), args[builtIn.tool]);
  }
  for (const { name, args } of parts)
    if (name === "CallArgs") toolOf.set(variableName(args[1]), toolOf.get(variableName(args[0]) ?? ""));
  for (const { name, args } of parts) {
    const isRead =
      READS_CALL.test(name) || (READS_JSON.test(name) && toolOf.has(variableName(args[0]) ?? ""));
    for (const [path, call] of declared.get(name)?.calls ?? (isRead ? [[1, 0] as const] : []))
      paths.push({ path: args[path], tool: toolOf.get(variableName(args[call]) ?? ""), call: args[call] });
  }
  return { tools: tools.filter((term) => term !== undefined), paths };
}

/** Passes what a case's variables stand for on to the columns that hold them. Returns whether any was news. */
function learnFrom(each: Case, declared: Map<string, Columns>): boolean {
  const { tools, paths } = usesIn(each, declared);
  let learnt = false;
  for (const part of each.parts) {
    const columns = declared.get(part.name);
    // With a constant, a rule reads only some rows, as of a table of settings.
    if (!columns || (part !== each.head && part.args.some(stringValue))) continue;
    const columnOf = (term: Term | undefined): number =>
      term?.kind === "variable" ? part.args.map(variableName).indexOf(term.name) : -1;
    const count = (): number => columns.tools.size + columns.paths.size + columns.calls.size;
    const known = count();
    for (const column of tools.map(columnOf)) if (column >= 0) columns.tools.add(column);
    for (const { path, tool, call } of paths.filter(({ path }) => columnOf(path) >= 0)) {
      // Where a helper relation gives the call, the path is taken to be of the tool beside it.
      const owner = tool ? columnOf(tool) : columns.tools.size === 1 ? Math.min(...columns.tools) : -1;
      if (owner >= 0) columns.paths.set(columnOf(path), owner);
      if (columnOf(call) >= 0) columns.calls.set(columnOf(path), columnOf(call));
    }
    learnt ||= count() > known;
  }
  return learnt;
}

export function mentionsIn({ relations, rules }: Syntax): Mention[] {
  const declared = new Map<string, Columns>();
  for (const { name, columns } of relations) {
    const tools = new Set(columns.flatMap((column, index) => (column.name === "tool" ? [index] : [])));
    const isDescribed = DESCRIBED_ARGUMENTS.includes(name) && tools.has(0) && columns[1]?.name === "path";
    declared.set(name, { tools, paths: new Map(isDescribed ? [[1, 0]] : []), calls: new Map() });
  }
  const cases = rules.flatMap(casesOf);
  while (cases.filter((each) => learnFrom(each, declared)).length > 0);

  return cases.flatMap((each): Mention[] => {
    const { tools, paths } = usesIn(each, declared);
    const comparisons = (term?: Term): Case["compared"] =>
      each.compared.filter(({ variable }) => variable === variableName(term));
    const named = tools
      .flatMap((term) => [term, ...comparisons(term).map(({ text }) => text)])
      .filter(stringValue)
      .map((term) => ({ tool: stringValue(term), at: term.at }));
    const valueOf = (term?: Term): string | undefined =>
      stringValue(term) ?? stringValue(comparisons(term).find(({ isEqual }) => isEqual)?.text);
    return [
      ...named,
      ...paths.flatMap(({ path: term, tool }) => {
        const path = withoutOptionalMark(valueOf(term) ?? "");
        return term && path ? [{ tool: valueOf(tool), path, at: term.at }] : [];
      }),
    ];
  });
}
