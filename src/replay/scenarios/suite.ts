import { dirname, resolve } from "node:path";
import { PolicyError } from "../../errors.js";
import { compilePolicy } from "../../policy/compile.js";
import type { Policy } from "../../policy/types.js";
import { type CustomFunctors, importFunctors, readPolicy } from "../input/modules.js";
import type { SessionTerms } from "../input/terms.js";
import { type Field, readYaml } from "../input/yaml-file.js";
import { readScenario, readTerms, type Scenario, TERM_KEYS } from "./scenario.js";

export interface Suite {
  file: string;
  policy: Policy;
  scenarios: Scenario[];
}

/** What the command line gives to every file. */
interface SuiteDefaults {
  terms: SessionTerms;
  functors: CustomFunctors;
  /** Tested in place of the file's own. */
  policy: Policy | undefined;
}

const besideFile = (field: Field): string => resolve(dirname(field.file), field.name());

async function policyIn(field: Field, functors: CustomFunctors): Promise<Policy> {
  if (field.isCollection) {
    const source = field.map(["source"]).source ?? field.fail('must be a path, or a map with a "source"');
    // The padding makes a line of the policy the same line of this file.
    return compilePolicy("\n".repeat(source.textLine - 1) + source.text(), {
      functors,
      file: resolve(field.file),
    });
  }
  if (field.text().includes("\n")) field.fail('must be a path; put Datalog under "source" inside it');
  try {
    return await readPolicy(besideFile(field), functors);
  } catch (error) {
    if (error instanceof PolicyError && error.diagnostics.length === 0)
      field.fail(`cannot be loaded. ${error.message}`);
    throw error;
  }
}

export async function readSuite(file: string, defaults: SuiteDefaults): Promise<Suite> {
  const root: Field = await readYaml(file, "a scenario file");
  if (root.value === null) root.fail('needs a "policy" and "scenarios", but this one is empty');
  const fields = root.map(["policy", "scenarios", "functors", ...TERM_KEYS]);
  const terms = readTerms(fields, defaults.terms);
  const scenarios = (fields.scenarios?.list("a scenario") ?? []).map((scenario) =>
    readScenario(scenario, terms),
  );
  if (scenarios.length === 0) root.fail('needs a list of "scenarios"');
  const functors = {
    ...defaults.functors,
    ...(await importFunctors(fields.functors && besideFile(fields.functors))),
  };
  const policy =
    defaults.policy ?? (await policyIn(fields.policy ?? root.fail('needs a "policy"'), functors));
  return { file, policy, scenarios };
}
