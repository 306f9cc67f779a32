import { formatDiagnostic } from "../datalog/source.js";
import type { Diagnostic } from "../errors.js";
import { safe, safeLines, shortPath } from "../lib/terminal-text.js";
import { paint } from "./terminal.js";

/** A finding as a compiler prints it, with its code. */
export function renderDiagnostic(diagnostic: Diagnostic, stream: NodeJS.WriteStream): string {
  const { file, severity, code, message } = diagnostic;
  const shown = {
    ...diagnostic,
    file: safe(shortPath(file ?? "policy")),
    message: `${safe(message)} [${code}]`,
  };
  const label = paint(severity === "error" ? "red" : "yellow", severity, stream);
  return safeLines(formatDiagnostic(shown)).replace(`: ${severity}: `, `: ${label}: `);
}
