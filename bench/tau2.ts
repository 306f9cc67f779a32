/**
 * Replays recorded τ²-bench retail conversations under policies/examples/tau2-retail.dl, through `record` and
 * `checkToolCall`. Prints how many runs have every call allowed, and with `--denials` each denial.
 *
 * Check time: the CPU time of one replay of all runs, less that of the same replay with the checks left out,
 * divided by the number of calls. It includes the first parse of each result. The baseline is a policy that
 * allows everything. Each figure is the median of 21 rounds in which the three take turns.
 */
import { parseArgs } from "node:util";
import { type checkToolCall, compilePolicy, type Decision, loadPolicy, type SessionOptions } from "forebear";
import { loadRuns, replay, requireRuns } from "./agentdojo/traces.js";
import { compare, report } from "./measure.js";

const { values: options } = parseArgs({ options: { denials: { type: "boolean" } } });
requireRuns(["tau2-retail"]);
const runs = loadRuns<{ reward: number }>("tau2-retail");
const policy = await loadPolicy(new URL("../policies/examples/tau2-retail.dl", import.meta.url));

async function replayAll(session: SessionOptions, check?: typeof checkToolCall): Promise<Decision[][]> {
  const decisions: Decision[][] = [];
  for (const run of runs) decisions.push(await replay(run, session, check));
  return decisions;
}

function printOutcome(title: string, decisions: Decision[][], listDenials: boolean): void {
  console.log(title);
  for (const [name, reward] of Object.entries({ solved: 1, unsolved: 0 })) {
    const denials = runs.flatMap(({ id, labels }, index) =>
      labels.reward === reward
        ? [{ id, denied: decisions[index]!.filter(({ verdict }) => verdict !== "allow") }]
        : [],
    );
    const unbroken = denials.filter(({ denied }) => denied.length === 0).length;
    console.log(`  ${name} runs with every call allowed: ${unbroken} of ${denials.length}`);
    if (!listDenials) continue;
    for (const { id, denied } of denials) {
      for (const { tool, args, reasons } of denied) {
        console.log(`    ${id} ${tool} ${JSON.stringify(args)}`);
        for (const { message } of reasons) console.log(`      ${message}`);
      }
    }
  }
}

const decisions = await replayAll({ policy });
printOutcome("tau2 retail policy", decisions, options.denials ?? false);
printOutcome("with the rules of manner", await replayAll({ policy, facts: [["strict", "on"]] }), false);

const allowAll = compilePolicy("IsAuthorized(idx) :- Call(idx, _).");
const times = await compare({
  unchecked: () => () => replayAll({ policy: allowAll }, async () => decisions[0]![0]!),
  allowAll: () => () => replayAll({ policy: allowAll }),
  retail: () => () => replayAll({ policy }),
});
const calls = decisions.flat().length;
const perCheck = (total: number): string => `${((total - times.unchecked) / calls).toFixed(0)} µs`;
report(
  "tau2 retail replay, over one that allows everything",
  times.retail / times.allowAll,
  undefined,
  `${perCheck(times.retail)} a check against ${perCheck(times.allowAll)}, ${calls} calls`,
);
