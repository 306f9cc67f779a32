import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { fileError, InputError } from "../../replay/input/input-error.js";
import type { ToolFlags } from "../../replay/input/tools.js";
import { safe } from "../../lib/terminal-text.js";
import { print, printJson } from "../terminal.js";
import { type StarterTool, starterPolicy, starterScenarios } from "./starter.js";

export interface InitOptions extends ToolFlags {
  readOnly?: string[];
  guard?: string[];
  output?: string;
  force?: boolean;
  json?: boolean;
}

/** Names that need no escaping in Datalog, in YAML or in a comment. */
const NAME = /^[\p{L}\p{N}_][\p{L}\p{N}\p{M}_./-]*$/u;

const splitNames = (lists: readonly string[]): string[] =>
  lists.flatMap((list) => list.split(/[,\s]+/)).filter((name) => name !== "");

function describeTools(names: string[], { readOnly = [], guard = [] }: InitOptions): StarterTool[] {
  const tools = new Map<string, StarterTool>();
  const toolNamed = (name: string): StarterTool => {
    if (!NAME.test(name))
      throw new InputError(`${JSON.stringify(name)} is not a tool's name: use letters, digits and _ . / -`);
    const tool = tools.get(name) ?? { name, readOnly: false, guards: [] };
    tools.set(name, tool);
    return tool;
  };
  for (const name of splitNames(names)) toolNamed(name);
  if (tools.size === 0)
    throw new InputError("name a file of tools, an MCP server with --mcp, or at least one tool");
  const listed = (name: string, option: string): StarterTool => {
    if (!tools.has(name))
      throw new InputError(`${option} names ${JSON.stringify(name)}, which is not among the tools`);
    return toolNamed(name);
  };
  for (const name of splitNames(readOnly)) listed(name, "--read-only").readOnly = true;
  for (const text of guard) {
    const [name = "", path = "", kind = "value", ...extra] = text.split(":");
    if (!/^[\p{L}\p{N}_-]+(?:\.[\p{L}\p{N}_-]+)*$/u.test(path) || !NAME.test(kind) || extra.length > 0) {
      throw new InputError(
        `--guard takes TOOL:ARGUMENT or TOOL:ARGUMENT:KIND, such as send_email:to:email, not ${JSON.stringify(text)}`,
      );
    }
    const tool = listed(name, "--guard");
    if (tool.readOnly) throw new InputError(`${name} cannot be both --read-only and guarded`);
    const overlaps = tool.guards.some(
      (other) => `${other.path}.`.startsWith(`${path}.`) || path.startsWith(`${other.path}.`),
    );
    if (overlaps) throw new InputError(`--guard names the argument ${path} of ${name} twice`);
    tool.guards.push({ path, kind });
  }
  return [...tools.values()];
}

interface Draft {
  policy: string;
  text: string;
  scenarios: string;
  tools: { name: string }[];
}

/** Of names alone, nothing can be guessed: the prompt-injection policy refuses a tool until it is classified. */
function fromNames(names: string[], options: InitOptions): Draft {
  const tools = describeTools(names, options);
  const policy = options.output ?? "policy.dl";
  if (!policy.endsWith(".dl"))
    throw new InputError(`--output must be a file whose name ends in .dl, not ${JSON.stringify(policy)}`);
  return { policy, text: starterPolicy(tools), scenarios: starterScenarios(tools, basename(policy)), tools };
}

async function fromTools(files: string[], names: string[], options: InitOptions): Promise<Draft> {
  if (options.readOnly ?? options.guard)
    throw new InputError("--read-only and --guard are for bare names; correct the draft instead");
  const policy =
    options.output ?? (files.some((file) => /\.[cm]?tsx?(:|$)/.test(file)) ? "policy.ts" : "policy.mjs");
  if (!/\.(dl|m?[jt]s)$/.test(policy))
    throw new InputError(`--output must end in .dl, .mjs, .js, .mts or .ts, not ${JSON.stringify(policy)}`);
  const { readTools } = await import("../../replay/input/tools.js");
  const { draftDatalog, draftModule, draftScenarios } = await import("../../toolset/draft.js");
  const { guessTool } = await import("../../toolset/guess.js");
  const tools = (await readTools({ ...options, tools: files }, splitNames(names))).map(guessTool);
  // This also refuses a name that no policy can hold.
  const datalog = draftDatalog(tools);
  const text = policy.endsWith(".dl") ? datalog : draftModule(tools);
  return { policy, text, scenarios: draftScenarios(tools, basename(policy)), tools };
}

const FILE_NAME = /\.(jsonl?|[cm]?[jt]sx?)(:[\w$]+)?$/;

/** A tool's name may have dots, so it is taken for a file only if there is one. */
const isFile = (name: string): boolean => FILE_NAME.test(name) && existsSync(name.replace(/:[\w$]+$/, ""));

export async function init(given: string[], options: InitOptions): Promise<void> {
  const toolFiles = [...given.filter(isFile), ...(options.tools ?? [])];
  const names = given.filter((name) => !isFile(name));
  for (const name of names.filter((each) => FILE_NAME.test(each)))
    process.stderr.write(`warning: there is no file ${safe(name)}, so it is taken for a tool's name\n`);
  const isDescribed = toolFiles.length > 0 || options.mcp !== undefined;
  const draft = isDescribed ? await fromTools(toolFiles, names, options) : fromNames(names, options);
  const { policy, tools } = draft;
  const scenarios = policy.replace(/\.\w+$/, ".test.yaml");
  const files = new Map([
    [policy, draft.text],
    [scenarios, draft.scenarios],
  ]);
  const existing = options.force ? undefined : [...files.keys()].find((file) => existsSync(file));
  if (existing !== undefined)
    throw new InputError("the file exists; choose another --output, or replace it with --force", {
      file: existing,
    });
  for (const [file, text] of files) {
    try {
      await mkdir(dirname(file), { recursive: true });
      await writeFile(file, text, { flag: options.force ? "w" : "wx" });
    } catch (error) {
      throw fileError(error, file);
    }
  }
  if (options.json) return printJson({ policy, scenarios, tools: tools.map(({ name }) => name) });
  print(
    `Wrote ${safe(policy)} and ${safe(scenarios)}.`,
    `${isDescribed ? "Review each guess that is marked REVIEW" : "Classify your tools as the policy's comments explain"}, then run:`,
    `  forebear check ${safe(policy)}${toolFiles.map((file) => ` --tools ${safe(file)}`).join("")}`,
    `  forebear test ${safe(scenarios)}`,
  );
}
