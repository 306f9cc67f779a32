import type { Labels } from "../agentdojo/suites.js";
import type { Run } from "../agentdojo/traces.js";

const taskOf = ({ labels }: Run<Labels>): number => Number(labels.user_task.split("_").at(-1));

/** Of a suite's user tasks in ascending order, the second, fifth, eighth and so on are held out. */
export function runsOf(part: "development" | "held-out", suite: readonly Run<Labels>[]): Run<Labels>[] {
  const tasks = [...new Set(suite.map(taskOf))].sort((a, b) => a - b);
  return suite.filter((run) => (tasks.indexOf(taskOf(run)) % 3 === 1) === (part === "held-out"));
}
