import { PolicyError } from "../../errors.js";
import type { Policy, RuleLocation, Ruling } from "../../policy/types.js";
import { Recorder, withEvaluate } from "../recorder.js";
import type { Expectation, Scenario } from "./scenario.js";

export interface Failure {
  /** The line of the `expect`. */
  line: number;
  message: string;
  /** Absent if the policy failed to evaluate. */
  actual?: Pick<Ruling, "verdict" | "reasons" | "suggestions" | "transforms">;
}

export type PolicyRule = Policy["rules"][number];

/** Which rules have fired, over all the policies that share a file. */
export class Coverage {
  readonly #rules = new Map<string, PolicyRule>();
  readonly #fired = new Set<string>();

  /** `policy`, but noting each rule that holds in a check. */
  watch(policy: Policy): Policy {
    // The rules of a module's policy are in no file.
    const keyOf = ({ file = policy.hash, line }: RuleLocation): string => `${file}:${line}`;
    for (const rule of policy.rules) this.#rules.set(keyOf(rule), rule);
    const onRuleFired = (rule: RuleLocation): void => void this.#fired.add(keyOf(rule));
    const evaluate: Policy["evaluate"] = (query) => policy.evaluate({ ...query, onRuleFired });
    return withEvaluate(policy, evaluate);
  }

  rules(): (PolicyRule & { fired: boolean })[] {
    return [...this.#rules].map(([key, rule]) => ({ ...rule, fired: this.#fired.has(key) }));
  }
}

function mismatch(expected: Expectation, actual: Ruling): string | undefined {
  if (actual.verdict !== expected.verdict)
    return `expected ${expected.verdict}, but the verdict is ${actual.verdict}`;
  const reason = expected.reasons.find(
    (text) => !actual.reasons.some(({ code, message }) => code === text || message.includes(text)),
  );
  if (reason !== undefined) return `no reason contains ${JSON.stringify(reason)}`;
  const suggestion = expected.suggestions.find(
    (text) => !actual.suggestions.some((each) => each.includes(text)),
  );
  if (suggestion !== undefined) return `no suggestion contains ${JSON.stringify(suggestion)}`;
  const [wanted, applied] = [expected.transforms, actual.transforms].map((ids) => ids?.toSorted().join(", "));
  return wanted === undefined || wanted === applied
    ? undefined
    : `expected the transforms [${wanted}], but they are [${applied}]`;
}

export async function runScenario(policy: Policy, { terms, nodes }: Scenario): Promise<Failure[]> {
  const recorder = await Recorder.open(policy, terms);
  const ids: string[] = [];
  const failures: Failure[] = [];
  for (const { content, inputs, check } of nodes) {
    const id = await recorder.add(
      { ...content, entity: terms.entity },
      inputs.map((position) => ids[position] as string),
    );
    ids.push(id);
    if (!check) continue;
    const { line } = check.expectation;
    try {
      const ruling = await recorder.check(check.action, [id]);
      const message = mismatch(check.expectation, ruling);
      const { verdict, suggestions, transforms } = ruling;
      // Causes name nodes that exist only during this run.
      const reasons = ruling.reasons.map(({ code, message, rule, allowRules }) => ({
        code,
        message,
        rule,
        allowRules,
      }));
      if (message !== undefined)
        failures.push({ line, message, actual: { verdict, reasons, suggestions, transforms } });
    } catch (error) {
      if (!(error instanceof PolicyError)) throw error;
      failures.push({ line, message: `the policy failed to evaluate: ${error.message.split("\n", 1)[0]}` });
    }
  }
  return failures;
}
