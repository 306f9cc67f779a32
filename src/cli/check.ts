import { plural } from "../datalog/source.js";
import { type Diagnostic, PolicyError } from "../errors.js";
import type { ToolFlags } from "../replay/input/tools.js";
import type { Policy } from "../policy/types.js";
import { renderDiagnostic } from "./diagnostics.js";
import { findFiles } from "../replay/input/files.js";
import { type CustomFunctors, importFunctors, isModule, readPolicy } from "../replay/input/modules.js";
import { print, printJson } from "./terminal.js";

export interface CheckOptions extends ToolFlags {
  ignore?: string[];
  strict?: boolean;
  functors?: string;
  json?: boolean;
}

type ToolCheck = (policy: Policy) => Diagnostic[];

async function toolCheck(options: CheckOptions): Promise<ToolCheck> {
  if (!options.tools && !options.mcp) return () => [];
  const tools = await (await import("../replay/input/tools.js")).readTools(options);
  const { mismatches } = await import("../toolset/check.js");
  return (policy) => mismatches(policy, tools, options.ignore);
}

async function diagnose(
  file: string,
  functors: CustomFunctors,
  checkTools: ToolCheck,
): Promise<readonly Diagnostic[]> {
  try {
    const policy = await readPolicy(file, functors);
    return [...checkTools(policy), ...policy.warnings];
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
  const files = [
    ...(await findFiles(
      paths.filter((path) => !isModule(path)),
      /\.dl$/,
      "file named *.dl",
    )),
    ...paths.filter(isModule),
  ];
  const checkTools = await toolCheck(options);
  const functors = await importFunctors(options.functors);
  // A file that several policies include is reported once.
  const found = new Map<string, Diagnostic>();
  for (const file of files) {
    for (const each of await diagnose(file, functors, checkTools)) {
      // The lines of a module's policy are those of its Datalog text.
      const diagnostic = { ...each, file: each.file ?? `${file} (as Datalog)` };
      found.set(JSON.stringify(diagnostic), diagnostic);
    }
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
