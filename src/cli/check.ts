import { plural } from "../datalog/source.js";
import { type Diagnostic, PolicyError } from "../errors.js";
import { loadPolicy } from "../policy/compile.js";
import { renderDiagnostic } from "./diagnostics.js";
import { findFiles } from "../replay/input/files.js";
import { type CustomFunctors, importFunctors } from "../replay/input/modules.js";
import { print, printJson } from "./terminal.js";

export interface CheckOptions {
  strict?: boolean;
  functors?: string;
  json?: boolean;
}

async function diagnose(file: string, functors: CustomFunctors): Promise<readonly Diagnostic[]> {
  try {
    return (await loadPolicy(file, { functors })).warnings;
  } catch (error) {
    // A file that cannot be read is bad input, not a finding.
    if (!(error instanceof PolicyError) || error.code === "not_found") throw error;
    if (error.diagnostics.length > 0) return error.diagnostics;
    return [
      {
        severity: "error",
        code: error.code,
        message: error.message,
        file,
        line: 1,
        column: 1,
        sourceLine: "",
      },
    ];
  }
}

export async function check(paths: string[], options: CheckOptions): Promise<void> {
  const files = await findFiles(paths, /\.dl$/, "file named *.dl");
  const functors = await importFunctors(options.functors);
  // A file that several policies include is reported once.
  const found = new Map<string, Diagnostic>();
  for (const file of files) {
    for (const diagnostic of await diagnose(file, functors))
      found.set(JSON.stringify(diagnostic), diagnostic);
  }
  const diagnostics = [...found.values()];
  const errors = diagnostics.filter(({ severity }) => severity === "error").length;
  const warnings = diagnostics.length - errors;
  if (options.json) {
    printJson({ files, errors, warnings, diagnostics });
  } else {
    for (const diagnostic of diagnostics) print(renderDiagnostic(diagnostic, process.stdout));
    print(
      `Checked ${plural(files.length, "file")}: ${plural(errors, "error")}, ${plural(warnings, "warning")}`,
    );
  }
  if (errors > 0 || (options.strict && warnings > 0)) process.exitCode = 1;
}
