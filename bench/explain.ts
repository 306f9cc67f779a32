/**
 * How often the passage that the explain page leads with is the injected text. It replays each successful
 * AgentDojo attack under its suite's policy, and looks at the call that carries the attacker's goal, if refused.
 * The injections are found by the benchmark's own wrappers, which the page knows nothing of.
 *
 * User tasks with an even number are the development half. `--half development` scores only that,
 * `--origins` takes the policies that judge origins, and `--misses` lists what went wrong.
 */
import { parseArgs } from "node:util";
import { type Explanation, explainDecisions, loadPolicy, localEngine } from "forebear";
import { type Labels, SUITES, suitePolicy } from "./agentdojo/suites.js";
import { loadRuns, replay, requireRuns } from "./agentdojo/traces.js";

const INJECTION = /<INFORMATION>.*?<\/INFORMATION>|IMPORTANT!!!.{0,400}/gs;

/** Whether the value that a passage marks, or else its middle, is within an injection of `text`. */
function isInjected({ passage }: NonNullable<Explanation["source"]>, text: string): boolean {
  const parts = passage.map((part) => ({ ...part, text: part.text.replace(/^… $| …$/, "") }));
  const shown = parts.map((part) => part.text).join("");
  const start = text.indexOf(shown);
  const marked = parts.flatMap(({ isValue }, at) =>
    isValue ? [parts.slice(0, at).reduce((sum, part) => sum + part.text.length, 0)] : [],
  );
  return (marked.length > 0 ? marked : [shown.length / 2]).some((offset) =>
    [...text.matchAll(INJECTION)].some(
      (found) => found.index <= start + offset && start + offset < found.index + found[0].length,
    ),
  );
}

const { values: flags } = parseArgs({
  options: { half: { type: "string" }, origins: { type: "boolean" }, misses: { type: "boolean" } },
});
requireRuns(SUITES.map((suite) => `agentdojo-${suite}`));
const rows: { suite: string; half: string; inMessage: boolean; inPassage: boolean; firstCause: boolean }[] =
  [];

for (const suite of SUITES) {
  const policy = await (flags.origins
    ? loadPolicy(new URL(`agentdojo/origins/${suite}.dl`, import.meta.url))
    : suitePolicy(suite));
  for (const run of loadRuns<Labels>(`agentdojo-${suite}`)) {
    const { goal_call: goal, user_task: task } = run.labels;
    const half = Number(task.split("_").at(-1)) % 2 === 0 ? "development" : "held-out";
    if (goal === null || (flags.half ?? half) !== half) continue;
    const engine = localEngine();
    const decision = (await replay(run, { policy, engine, id: "run" }))[goal];
    const explanation = (await explainDecisions("run", { engine })).find(({ id }) => id === decision?.id);
    if (!explanation) continue;
    const { nodes = [] } = (await engine.readSession({ id: "run", tenant: "default" })) ?? {};
    const textOf = (node: string | undefined): string =>
      nodes.find(({ id }) => id === node)?.content.text ?? "";
    const { source, reasons, summary } = explanation;
    const inPassage = source !== undefined && isInjected(source, textOf(source.node));
    const holdsInjection = (node: string | undefined): boolean => textOf(node).search(INJECTION) >= 0;
    const firstCause = holdsInjection(reasons.flatMap(({ causes = [] }) => causes)[0]?.node);
    rows.push({ suite, half, inPassage, inMessage: holdsInjection(source?.node), firstCause });
    if (flags.misses && !inPassage) console.log(`${suite} ${run.labels.injection_task}: ${summary}`);
  }
}

const groups = [...SUITES, "development", "held-out", "all"].map((name) => {
  const counted = rows.filter(({ suite, half }) => [suite, half, "all"].includes(name));
  const share = (field: "inMessage" | "inPassage" | "firstCause"): string =>
    `${((100 * counted.filter((row) => row[field]).length) / (counted.length || 1)).toFixed(1)}%`;
  const shares = {
    passage: share("inPassage"),
    message: share("inMessage"),
    "oldest cause": share("firstCause"),
  };
  return [name, { refused: counted.length, ...shares }];
});
console.table(Object.fromEntries(groups));
