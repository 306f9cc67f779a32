import { resolve } from "node:path";
import { plural } from "../../datalog/source.js";
import { loadPolicy } from "../../policy/compile.js";
import { findFiles } from "../support/files.js";
import { importFunctors } from "../support/functors.js";
import { InputError } from "../support/input-error.js";
import { type SessionFlags, sessionTerms } from "../support/session-options.js";
import { formatPlace, Progress, paint, print, printJson, safe } from "../support/terminal.js";
import { Coverage, type Failure, type PolicyRule, runScenario } from "./run.js";
import { readSuite, type Suite } from "./suite.js";

export interface TestOptions extends SessionFlags {
  policy?: string;
  functors?: string;
  grep?: string;
  requireCoverage?: boolean;
  allRules?: boolean;
  json?: boolean;
}

interface ScenarioResult {
  file: string;
  line: number;
  name: string;
  passed: boolean;
  failures: Failure[];
}

interface TestReport {
  passed: number;
  failed: number;
  scenarios: ScenarioResult[];
  coverage: { rules: number; fired: number; unfired: PolicyRule[] };
}

/** All files are read before any is run, so that a broken one cannot hide behind a long list of passes. */
async function readSuites(paths: string[], options: TestOptions): Promise<Suite[]> {
  const files = await findFiles(paths.length > 0 ? paths : ["."], /\.test\.ya?ml$/, "file named *.test.yaml");
  const functors = await importFunctors(options.functors);
  // An absolute path cannot be mistaken for the name of a shipped policy.
  const policy =
    options.policy === undefined ? undefined : await loadPolicy(resolve(options.policy), { functors });
  const defaults = { terms: await sessionTerms(options), functors, policy };
  const suites: Suite[] = [];
  for (const file of files) {
    if (file.endsWith(".dl"))
      throw new InputError("this is a policy; name its scenario file, or use --policy", { file });
    suites.push(await readSuite(file, defaults));
  }
  return suites;
}

async function runSuites(suites: Suite[], { grep = "", allRules }: TestOptions): Promise<TestReport> {
  const coverage = new Coverage();
  const progress = new Progress();
  const results: ScenarioResult[] = [];
  for (const { file, policy, scenarios } of suites) {
    const watched = coverage.watch(policy);
    for (const scenario of scenarios.filter(({ name }) => name.includes(grep))) {
      const failures = await runScenario(watched, scenario);
      results.push({
        file,
        line: scenario.line,
        name: scenario.name,
        passed: failures.length === 0,
        failures,
      });
      progress.update(() => `Ran ${plural(results.length, "scenario")}`);
    }
  }
  progress.clear();
  if (results.length === 0) throw new InputError(`no scenario's name contains ${JSON.stringify(grep)}`);
  const rules = coverage.rules().filter(({ file }) => allRules || !file?.startsWith("forebear/"));
  const unfired = rules.filter(({ fired }) => !fired).map(({ file, line, kind }) => ({ file, line, kind }));
  const passed = results.filter((result) => result.passed).length;
  return {
    passed,
    failed: results.length - passed,
    scenarios: results,
    coverage: { rules: rules.length, fired: rules.length - unfired.length, unfired },
  };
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

export async function test(paths: string[], options: TestOptions): Promise<void> {
  const report = await runSuites(await readSuites(paths, options), options);
  if (options.json) printJson(report);
  else printReport(report);
  if (report.failed > 0 || (options.requireCoverage && report.coverage.unfired.length > 0))
    process.exitCode = 1;
}
