#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { ForebearError, PolicyError } from "../errors.js";
import { checkCommand, explainCommand, initCommand, replayCommand, testCommand } from "./commands.js";
import { listCommands } from "./list-commands.js";
import { serveCommand } from "./serve.js";
import { renderDiagnostic } from "./diagnostics.js";
import { InputError } from "../replay/input/input-error.js";
import { formatPlace, safe, safeLines } from "../lib/terminal-text.js";
import { paint, printJson } from "./terminal.js";

const EXIT_BAD_INPUT = 2;
const EXIT_INTERNAL = 3;

function describe(error: InputError | ForebearError): string {
  if (error instanceof PolicyError && error.diagnostics.length > 0) {
    return error.diagnostics.map((diagnostic) => renderDiagnostic(diagnostic, process.stderr)).join("\n");
  }
  const place = error instanceof InputError && error.file !== undefined ? `${formatPlace(error)}: ` : "";
  return `${place}${paint("red", "error", process.stderr)}: ${safe(error.message)}`;
}

function report(error: unknown): number {
  const wantsJson = process.argv.includes("--json");
  if (error instanceof CommanderError) {
    if (error.exitCode === 0) return 0;
    if (wantsJson) printJson({ error: { message: error.message.replace(/^error: /, "") } });
    return EXIT_BAD_INPUT;
  }
  if (!(error instanceof InputError || error instanceof ForebearError)) {
    process.stderr.write(
      `forebear failed unexpectedly: ${safeLines((error instanceof Error && error.stack) || String(error))}\n`,
    );
    return EXIT_INTERNAL;
  }
  if (wantsJson) {
    const { message, file, line, diagnostics } = error as Partial<PolicyError>;
    printJson({ error: { message, file, line, diagnostics } });
  }
  process.stderr.write(`${describe(error)}\n`);
  return EXIT_BAD_INPUT;
}

const program = new Command("forebear")
  .description("Write, test and try out policies for the tool calls of LangChain.js agents.")
  .version(createRequire(import.meta.url)("../../package.json").version)
  .addHelpText(
    "after",
    "\nExit codes: 0 all is well, 1 a check failed, 2 bad usage or input, 3 a fault in Forebear.",
  );
const commands = [
  initCommand(),
  checkCommand(),
  testCommand(),
  replayCommand(),
  explainCommand(),
  ...listCommands(),
  serveCommand(),
];
for (const command of commands) program.addCommand(command);
for (const command of [program, ...commands]) {
  command.exitOverride().configureOutput({ outputError: (text, write) => write(safeLines(text)) });
  command.showHelpAfterError("(add --help for usage)");
}

// A reader such as `head` may close the pipe early. The exit code still tells the result.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

// A module of the app's that a command has loaded may hold a connection open for ever.
function exitWhenWritten(): void {
  process.stderr.write("", () => process.stdout.write("", () => process.exit()));
}

program.hook("postAction", (_, command) => {
  if (command.name() !== "serve") exitWhenWritten();
});
program.parseAsync().catch((error: unknown) => {
  process.exitCode = report(error);
  exitWhenWritten();
});
