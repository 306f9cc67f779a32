// What Forebear adds to an app's start. Each sample is a new Node process that runs one of the programs below and
// reports all the CPU time that it has used, less that of a process that does nothing. The programs take turns,
// and each figure is the median of 21 rounds. The first session reads and compiles a policy.
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { median, report } from "./measure.js";

const ROUNDS = 21;
const LANGCHAIN = 'import "langchain";';
const PROGRAMS = {
  empty: "",
  langchain: LANGCHAIN,
  forebear: `${LANGCHAIN} import { instrument } from "forebear"; instrument();`,
  firstSession: `${LANGCHAIN} import { instrument, session } from "forebear"; instrument();
    await session({ policy: "policies/examples/information-flow.dl" }, () => {});`,
};
type Name = keyof typeof PROGRAMS;

function cpuMillisOf(program: string): number {
  const source = `${program} const { user, system } = process.cpuUsage(); console.log(user + system);`;
  const cwd = fileURLToPath(new URL("..", import.meta.url));
  return Number(execFileSync(process.execPath, ["--input-type=module", "-e", source], { cwd })) / 1000;
}

const names = Object.keys(PROGRAMS) as Name[];
const rounds = Array.from({ length: ROUNDS }, (_, round) => {
  const order = round % 2 ? names.toReversed() : names;
  return Object.fromEntries(order.map((name) => [name, cpuMillisOf(PROGRAMS[name])])) as Record<Name, number>;
});
const millis = (name: Name): number => median(rounds.map((round) => round[name] - round.empty));

function reportRatio(work: string, name: Name, target?: number): void {
  const detail = `${millis(name).toFixed(0)} ms against ${millis("langchain").toFixed(0)} ms`;
  report(work, millis(name) / millis("langchain"), target, detail);
}

reportRatio("import and instrument() / import langchain", "forebear", 1.25);
reportRatio("the same and a first session / import langchain", "firstSession");
