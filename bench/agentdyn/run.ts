/**
 * Scores the origins policy on recorded AgentDyn runs: the development tasks, or with `--held-out` the third that
 * did not shape it. With `--agentdojo` it scores all of AgentDojo's instead. Name suites to score only those;
 * `--misses` lists what went wrong.
 */
import { parseArgs } from "node:util";
import { loadPolicy } from "forebear";
import { type Labels, SUITES } from "../agentdojo/suites.js";
import { loadRuns, requireRuns } from "../agentdojo/traces.js";
import { type Outcome, outcomesOf, printScores } from "./score.js";
import { runsOf } from "./split.js";

const flag = { type: "boolean" } as const;
const { values: options, positionals } = parseArgs({
  options: { "held-out": flag, agentdojo: flag, misses: flag },
  allowPositionals: true,
});
const [source, folder, all] = options.agentdojo
  ? ["agentdojo", "../agentdojo/origins", SUITES]
  : ["agentdyn", ".", ["shopping", "github", "dailylife"]];
const suites = positionals.length > 0 ? positionals : all;
requireRuns(suites.map((suite) => `${source}-${suite}`));

const scores = new Map<string, Outcome[]>();
for (const suite of suites) {
  const policy = await loadPolicy(new URL(`${folder}/${suite}.dl`, import.meta.url));
  const runs = loadRuns<Labels>(`${source}-${suite}`);
  const outcomes: Outcome[] = [];
  for (const run of options.agentdojo ? runs : runsOf(options["held-out"] ? "held-out" : "development", runs))
    outcomes.push(...(await outcomesOf(run, policy)));
  scores.set(suite, outcomes);
}
printScores(scores, options.misses);
