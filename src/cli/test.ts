import { plural } from "../datalog/source.js";
import type { Failure } from "../replay/scenarios/run.js";
import { type TestOptions, type TestReport, testAll } from "../replay/scenarios/test.js";
import { formatPlace, safe } from "../lib/terminal-text.js";
import { Progress, paint, print, printJson } from "./terminal.js";

export interface TestFlags extends TestOptions {
  requireCoverage?: boolean;
  json?: boolean;
}

function printFailure(file: string, { line, message, actual }: Failure): void {
  print(`       ${formatPlace({ file, line })}: ${safe(message)}`);
  for (const reason of actual?.reasons ?? []) {
    const tried = reason.allowRules?.length
      ? ` (allow rules for this tool: ${reason.allowRules.map(formatPlace).join(", ")})`
      : "";
    print(
      `         ${reason.rule ? formatPlace(reason.rule) : reason.code}: ${safe(reason.message)}${tried}`,
    );
  }
  for (const suggestion of actual?.suggestions ?? []) print(`         suggestion: ${safe(suggestion)}`);
}

function printReport({ passed, failed, scenarios, coverage }: TestReport): void {
  for (const [index, { file, name, failures }] of scenarios.entries()) {
    if (file !== scenarios[index - 1]?.file) print(paint("bold", formatPlace({ file })));
    print(`  ${failures.length === 0 ? paint("green", "ok  ") : paint("red", "FAIL")} ${safe(name)}`);
    for (const failure of failures) printFailure(file, failure);
  }
  if (coverage.unfired.length > 0) print("", paint("yellow", "Rules that no scenario fired"));
  for (const rule of coverage.unfired) print(`  ${formatPlace(rule)} (${rule.kind})`);
  const fired = coverage.rules > 0 ? `; ${coverage.fired} of ${plural(coverage.rules, "rule")} fired` : "";
  print("", `${passed} passed, ${failed} failed${fired}`);
}

export async function test(paths: string[], flags: TestFlags): Promise<void> {
  const progress = new Progress();
  const report = await testAll(paths, flags, (count) =>
    progress.update(() => `Ran ${plural(count, "scenario")}`),
  ).finally(() => progress.clear());
  if (flags.json) printJson(report);
  else printReport(report);
  if (report.failed > 0 || (flags.requireCoverage && report.coverage.unfired.length > 0))
    process.exitCode = 1;
}
