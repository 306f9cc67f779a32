import { Command } from "commander";
import { functorsOption } from "../support/functors.js";
import { addSessionOptions } from "../support/session-options.js";
import type { ExplainFlags } from "./run.js";

const EXAMPLES = `
Examples:
  forebear explain --store sessions.db --session ticket-42 --out ticket-42.html
  forebear explain policy.dl runs.jsonl.gz --conversation 7 --text`;

export function explainCommand(): Command {
  const command = new Command("explain")
    .description("show where each denied call came from, as a page and as text")
    .argument("[policy]", "the policy file to replay a conversation under")
    .argument("[trace]", "a file of recorded conversations, as for replay")
    .option("--conversation <id>", "which conversation, by id or position from 1")
    .option("--store <location>", "a SQLite file or a postgres:// URL")
    .option("--session <id>", "a session in that store")
    .option("-o, --out <file>", 'where to write the page; - for standard output (default: "explain.html")')
    .option("--text", "only print the text; write no page unless --out is given")
    .option("--json", "print JSON in place of the text; write no page unless --out is given");
  return addSessionOptions(command)
    .addOption(functorsOption())
    .addHelpText("after", EXAMPLES)
    .action(async (policy: string | undefined, trace: string | undefined, flags: ExplainFlags) =>
      (await import("./run.js")).explain(policy, trace, flags),
    );
}
