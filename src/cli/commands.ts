import { Command, Option } from "commander";
import type { CheckOptions } from "./check.js";
import type { ExplainFlags } from "./explain.js";
import type { InitOptions } from "./init/init.js";
import {
  addSessionOptions,
  addToolOptions,
  collect,
  functorsOption,
  jsonOption,
  wholeNumber,
} from "./options.js";
import type { ReplayFlags } from "./replay.js";
import type { TestFlags } from "./test.js";

// Each command's code is imported when it runs, so that the others and --help start quickly.

export function initCommand(): Command {
  const command = new Command("init")
    .description("draft a policy and its scenarios for an agent's tools")
    .argument("[tools...]", "files as for --tools, or only the tools' names");
  return addToolOptions(command)
    .option(
      "--read-only <tools>",
      "with names: tools that change nothing and tell no outsider anything",
      collect,
    )
    .option(
      "--guard <tool:argument:kind>",
      "with names: an argument that must come from the user; kind is email, url or your own word",
      collect,
    )
    .option("-o, --output <file>", "the policy to write, as .dl, .mjs or .ts; its scenarios go beside it")
    .option("--force", "replace files that exist")
    .addOption(jsonOption())
    .addHelpText(
      "after",
      "\nExamples:\n  forebear init src/tools.ts\n  forebear init --mcp 'node server.js' -o policy.dl",
    )
    .action(async (tools: string[], options: InitOptions) =>
      (await import("./init/init.js")).init(tools, options),
    );
}

export function checkCommand(): Command {
  const command = new Command("check")
    .description("report every error in policies, and warn where one is more open than it looks")
    .argument("<policies...>", "policy files, modules that export a policy, or directories of *.dl files")
    .option("--strict", "exit with 1 on warnings too");
  return addToolOptions(command)
    .option(
      "--ignore <name>",
      "a tool, or a code, to leave out of the check against tools; may be repeated",
      collect,
    )
    .addOption(functorsOption())
    .addOption(jsonOption())
    .action(async (paths: string[], options: CheckOptions) =>
      (await import("./check.js")).check(paths, options),
    );
}

export function testCommand(): Command {
  const command = new Command("test")
    .description("run scenario files, and list the rules that no scenario fired")
    .argument("[paths...]", "scenario files, or directories of *.test.yaml files (default: this directory)")
    .option("--policy <file>", "test this policy in place of each file's own")
    .option("--grep <text>", "run only the scenarios whose name contains this")
    .option("--require-coverage", "exit with 1 if a rule never fired")
    .option("--all-rules", "count the rules of included shipped policies too");
  return addSessionOptions(command)
    .addOption(functorsOption())
    .addOption(jsonOption())
    .action(async (paths: string[], options: TestFlags) => (await import("./test.js")).test(paths, options));
}

export function replayCommand(): Command {
  const command = new Command("replay")
    .description("show what a policy would have refused in recorded conversations")
    .argument("<policy>", "a policy file, or a module that exports a policy")
    .argument(
      "[traces...]",
      "JSON or JSON Lines files, gzipped or not; directories of them; - for standard input",
    )
    .option("--against <policy>", "show the verdicts that differ from this policy's")
    .option("--strict", "replay as a strict session: what a thread's earlier runs read taints its later ones")
    .option("--conversation <id>", "replay only this conversation; may be repeated", collect)
    .option("--no-suggest", "do not search for the facts that would let refused calls through")
    .option("--group-by <path>", "also count by this member of each conversation, such as labels.outcome")
    .option("--store <location>", "a SQLite file or a postgres:// URL")
    .option("--session <id>", "a session in that store; may be repeated", collect)
    .addOption(
      new Option("--against-stored", "compare with the policy that the session ran under").conflicts(
        "against",
      ),
    )
    .addOption(
      new Option("--fail-on <finding>", "exit with 1 on any such finding").choices(["refusal", "change"]),
    )
    .option("--limit <count>", "list at most this many calls (default: 20, or all with --json)", wholeNumber);
  return addSessionOptions(command)
    .addOption(functorsOption())
    .addOption(jsonOption())
    .addHelpText("after", "\nExample:\n  forebear replay new.dl runs.jsonl.gz --against policy.dl")
    .action(async (policy: string, traces: string[], options: ReplayFlags) =>
      (await import("./replay.js")).replay(policy, traces, options),
    );
}

const EXPLAIN_EXAMPLES = `
Examples:
  forebear explain --store sessions.db --session ticket-42 --out ticket-42.html
  forebear explain --store sessions.db --decision 3f2a8c1e-9b7d-4c15-a0e2-6d5f81b3c947
  forebear explain policy.dl runs.jsonl.gz --conversation 7 --text`;

export function explainCommand(): Command {
  const command = new Command("explain")
    .description("show where each denied call came from, as a page and as text")
    .argument("[policy]", "the policy file to replay a conversation under")
    .argument("[trace]", "a file of recorded conversations, as for replay")
    .option("--conversation <id>", "which conversation, by id or position from 1")
    .option("--store <location>", "a SQLite file or a postgres:// URL (default: FOREBEAR_STORE)")
    .option("--server <url>", "a running `forebear serve`, in place of a store")
    .option("--session <id>", "a session there")
    .option("--decision <id>", "one that `forebear decisions` lists; the page opens at it")
    .option("-o, --out <file>", 'where to write the page; - for standard output (default: "explain.html")')
    .option("--text", "only print the text; write no page unless --out is given")
    .option("--json", "print JSON in place of the text; write no page unless --out is given");
  return addSessionOptions(command)
    .addOption(functorsOption())
    .addHelpText("after", EXPLAIN_EXAMPLES)
    .action(async (policy: string | undefined, trace: string | undefined, flags: ExplainFlags) =>
      (await import("./explain.js")).explain(policy, trace, flags),
    );
}
