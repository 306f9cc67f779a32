/** The facts of the shipped policies that might let a refused call through. Trying them shows which do. */

import { posix } from "node:path";
import { emailDomain } from "../../policy/functors/email.js";
import { isObject, type Json, parseValid } from "../../policy/functors/json-text.js";
import { urlHostname } from "../../policy/functors/url.js";
import type { GraphNode } from "../../policy/graph-view.js";
import { textsOf } from "../../policy/node-text.js";
import { readData } from "../../policy/origins/records.js";
import type { Origin, Ruling } from "../../policy/types.js";

/** What must be true of the app for each fact to be safe. `$1` is its first value. */
export const CONDITIONS = {
  AllowTool: "the agent may call $1",
  Reads: "$1 changes nothing and shows no argument to outsiders",
  ReadOnlyTool: "$1 changes nothing and shows no argument to outsiders",
  Acts: "you also state each argument of $1 that carries authority",
  ActionTool: "you also guard each argument of $1 that says whom or what it affects",
  RoleTool: "the role $1 may call $2",
  OwnDomain: "$1 belongs to your organization",
  AllowedDomain: "data may go to $1",
  OwnFolder: "the agent may work anywhere in $1",
  AppField: "no outsider can put a value at $2 in the answers of $1",
  AuthorField: "$1 has verified the author in $3",
  AuthorArgument: "the answer of $1 is the page or file that its argument $2 names",
  TrustNamed: "a site, sender or file that the user named may supply values of the kind $2 through $1",
  RequestWord: "a user who says $2 wants $1 to run",
  Authority: "a link in $2 of $1 can do no harm",
  LinksAllowed: "a link in the arguments of $1 can do no harm",
  Directory: "no outsider can put a value of the kind $2 into the answers of $1",
  TrustedSource: "no outsider can put any text into the answers or errors of $1",
} as const;

export type Statement = readonly [relation: keyof typeof CONDITIONS, ...values: string[]];

export interface Refusal {
  tool: string;
  args: string;
  roles: readonly string[];
  ruling: Ruling;
  /** The Datalog text of the policy, with the facts that have been added so far. */
  source: string;
  nodeOf: (id: string | undefined) => GraphNode | undefined;
  /** The tools whose answers are among the call's ancestors. */
  read: readonly string[];
}

const MAX_LEAVES = 2000;
const AUTHOR_KEY = /^(from|sender|author)(_?(email|address))?$/i;

/** The plain values in some JSON, each with its path and its key, and with the path of the object that holds it. */
function leavesOf(root: Json | undefined): { path: string; parent: string; key: string; text: string }[] {
  const pending = [{ value: root, path: "", parent: "", key: "" }];
  for (const { value, path } of pending) {
    if (pending.length > MAX_LEAVES) break;
    if (Array.isArray(value)) {
      for (const item of value) pending.push({ value: item, path: `${path}[*]`, parent: path, key: "" });
    } else if (isObject(value)) {
      for (const [key, item] of Object.entries(value))
        if (/^[\w-]+$/.test(key))
          pending.push({ value: item, path: path ? `${path}.${key}` : key, parent: path, key });
    }
  }
  return pending.flatMap(({ value, ...place }) =>
    typeof value === "object" ? [] : [{ ...place, text: String(value) }],
  );
}

const hostOf = (text: string): string => (text.length > 2000 ? "" : emailDomain(text) || urlHostname(text));

/** The ways to trust the place where a value first appeared. */
function ofPlace({ tool, kind, value, node: id, author }: Origin, { nodeOf }: Refusal): Statement[][] {
  const node = nodeOf(id);
  if (tool === undefined || !node) return [];
  const answer = leavesOf(readData(textsOf(node).at(-1) ?? ""));
  const named: Statement = ["TrustNamed", tool, kind];
  const fields = answer
    .filter(({ text }) => text === value)
    .map(({ path }): Statement[] => [["AppField", tool, path, kind]]);
  if (fields.length === 0) fields.push([["AppField", tool, "", kind]]);
  if (author !== undefined) return [[named], [["OwnDomain", emailDomain(author)]], ...fields];
  const writers = [
    ...answer
      .filter(({ key }) => AUTHOR_KEY.test(key))
      .map(({ parent, key }): Statement => ["AuthorField", tool, parent, key, ""]),
    ...leavesOf(parseValid(node.content.derivedFrom?.arguments ?? ""))
      .filter(({ key }) => /url|path|file/i.test(key))
      .map(({ path }): Statement => ["AuthorArgument", tool, path]),
  ];
  return [...writers.flatMap((writer) => [[writer], [writer, named]]), ...fields];
}

function ofOrigin(origin: Origin, refusal: Refusal): Statement[][] {
  const { kind, value, path, reason } = origin;
  const groups = ofPlace(origin, refusal);
  const [verb = ""] = refusal.tool.toLowerCase().match(/[a-z]+/) ?? [];
  const requested: Statement = ["RequestWord", refusal.tool, verb];
  const isNamed = (group: Statement[]): boolean => group.some(([relation]) => relation === "TrustNamed");
  groups.push(...groups.filter(isNamed).map((group) => [...group, requested]), [requested]);
  if (kind === "email" || kind === "url") groups.push([["OwnDomain", hostOf(value)]]);
  if (kind === "path" && posix.dirname(value) !== "/") groups.push([["OwnFolder", posix.dirname(value)]]);
  if (reason.startsWith("A link in")) groups.push([["Authority", refusal.tool, path, "none"]]);
  return groups;
}

/** Each group of facts is tried as one. The narrow ones come first. */
export function candidatesFor(refusal: Refusal): Statement[][] {
  const { tool, args, roles, ruling, source, read } = refusal;
  const states = (relation: string): boolean => source.includes(`${relation}(${JSON.stringify(tool)})`);
  // What a tool does is not for a log to change.
  const effects = ["Acts", "Reads", "ActionTool", "ReadOnlyTool"] as const;
  const unstated = [...effects, "Destroys"].some(states) ? [] : effects;
  const doubtful = ruling.origins?.filter(({ trusted }) => !trusted) ?? [];
  const hosts = ruling.origins ? [] : leavesOf(parseValid(args)).map(({ text }) => hostOf(text));
  const kinds = Array.from(source.matchAll(/^[^/\n]*GuardedArgument\("([^"]*)", *"[^"]*", *"([^"]*)"\)/gm))
    .filter(([, guarded]) => guarded === tool)
    .map(([, , kind = ""]) => kind);
  const singles: Statement[] = [
    ...unstated.map((effect): Statement => [effect, tool]),
    ["AllowTool", tool],
    ...roles.map((role): Statement => ["RoleTool", role, tool]),
    ...hosts.flatMap((host): Statement[] => [
      ["AllowedDomain", host],
      ["OwnDomain", host],
    ]),
    ...read.flatMap((name) => kinds.map((kind): Statement => ["Directory", name, kind])),
    ["LinksAllowed", tool],
    ...(ruling.origins?.length ? doubtful.flatMap(({ tool }) => tool ?? []) : read).map(
      (name): Statement => ["TrustedSource", name],
    ),
  ];
  return [
    ...doubtful.flatMap((origin) => ofOrigin(origin, refusal)),
    ...singles.map((each) => [each]),
  ].filter((group) =>
    group.every(
      ([relation, first]) => first && !first.startsWith("forebear:") && source.includes(`.decl ${relation}(`),
    ),
  );
}
