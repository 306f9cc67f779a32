// `npm run check [commit]`: format, lint, types and the tests near what differs from that commit (default: HEAD).
// Nearly every test imports all of Forebear, so nearness goes by folder, not by imports. `npm test` runs them all.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

/** The folders of test/ for each part that has none of its own name. */
const TESTED_IN = {
  "README.md": ["docs"],
  policies: ["library", "origins"],
  proto: ["remote"],
  "src/audit": ["grants"],
  "src/lib": ["policy", "session"],
  "src/provenance": ["langchain", "session"],
  "src/replay": ["cli"],
  "src/toolset": ["cli"],
};

function testsNear(file) {
  if (file.endsWith(".test.ts")) return [file];
  const [top, folder] = file.split("/");
  const named = TESTED_IN[`${top}/${folder}`] ?? TESTED_IN[top];
  const folders = named ?? [folder, top].filter((name) => name && existsSync(`test/${name}`)).slice(0, 1);
  // test/packaging holds the list of the public API, and the rules for imports.
  return [...folders, ...(top === "src" ? ["packaging"] : [])].map((name) => `test/${name}/`);
}

const git = (...args) => execFileSync("git", args, { encoding: "utf8" }).split("\0").filter(Boolean);
const changed = [
  ...git("diff", "-z", "--name-only", process.argv[2] ?? "HEAD", "--"),
  ...git("ls-files", "-z", "--others", "--exclude-standard"),
];
const tests = [...new Set(changed.flatMap(testsNear))].filter(existsSync);

function run(...args) {
  const { status } = spawnSync(process.execPath, [process.env.npm_execpath, ...args], { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}

for (const script of ["format:check", "lint", "typecheck"]) run("run", script);
if (tests.length > 0) run("test", "--", "--passWithNoTests", ...tests);
else console.log("No tests are near this change. For committed work, name its base: npm run check main");
