import { type Command, InvalidArgumentError, Option } from "commander";

export const jsonOption = (): Option => new Option("--json", "print the result as JSON");

export const functorsOption = (): Option =>
  new Option("--functors <module>", "a JavaScript module that exports the policy's custom functors by name");

export function wholeNumber(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number.");
}

/** For an option that may be repeated. */
export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export function addToolOptions(command: Command): Command {
  return command
    .option(
      "--tools <file>",
      "a module that exports tools or an agent, or a JSON list of tools; may be repeated",
      collect,
    )
    .option("--mcp <command>", "a shell command that starts an MCP server; may be repeated", collect)
    .option("--mcp-prefix <text>", "what your client puts before the names of the servers' tools");
}

export function addSessionOptions(command: Command): Command {
  return command
    .option("--facts <file>", "session facts: a YAML or JSON list of [relation, a] or [relation, a, b]")
    .option("--principal <name>", 'who the session runs as (default: "local")')
    .option("--role <name>", "a role of the principal; may be repeated", collect)
    .option("--tenant <name>", 'the session\'s tenant (default: "default")');
}
