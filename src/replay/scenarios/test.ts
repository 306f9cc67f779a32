import { resolve } from "node:path";
import { findFiles } from "../input/files.js";
import { importFunctors, isModule, readPolicy } from "../input/modules.js";
import { InputError } from "../input/input-error.js";
import { type SessionFlags, sessionTerms } from "../input/terms.js";
import { Coverage, type Failure, type PolicyRule, runScenario } from "./run.js";
import { readSuite, type Suite } from "./suite.js";

export interface TestOptions extends SessionFlags {
  policy?: string;
  functors?: string;
  grep?: string;
  allRules?: boolean;
}

interface ScenarioResult {
  file: string;
  line: number;
  name: string;
  passed: boolean;
  failures: Failure[];
}

export interface TestReport {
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
    options.policy === undefined ? undefined : await readPolicy(resolve(options.policy), functors);
  const defaults = { terms: await sessionTerms(options), functors, policy };
  const suites: Suite[] = [];
  for (const file of files) {
    if (file.endsWith(".dl") || isModule(file))
      throw new InputError("this is a policy; name its scenario file, or use --policy", { file });
    suites.push(await readSuite(file, defaults));
  }
  return suites;
}

/** Runs the scenario files at `paths`. */
export async function testAll(
  paths: string[],
  options: TestOptions,
  onProgress: (count: number) => void,
): Promise<TestReport> {
  const { grep = "", allRules } = options;
  const coverage = new Coverage();
  const results: ScenarioResult[] = [];
  for (const { file, policy, scenarios } of await readSuites(paths, options)) {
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
      onProgress(results.length);
    }
  }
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
