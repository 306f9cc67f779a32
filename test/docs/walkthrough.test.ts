import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { fromRoot } from "../support/processes.js";
import { blocksOf, PAGES } from "./markdown.js";

const PROGRAMS = { tsx: ["--import", "tsx"], forebear: [fromRoot("dist/cli/main.js")] };

/** A folder in the checkout, where "forebear" is the built package. */
function newProject() {
  mkdirSync(fromRoot(".cache"), { recursive: true });
  const cwd = mkdtempSync(fromRoot(".cache/walkthrough-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  cpSync(fromRoot("examples"), join(cwd, "examples"), { recursive: true });
  writeFileSync(join(cwd, "tsconfig.json"), "{}");
  return cwd;
}

const pages = PAGES.filter((page) => blocksOf(page).some(({ file }) => file));

// A block whose fence names a file is saved, or is an excerpt if the file is an example. A console block is run.
test.for(pages)("a reader who follows %s sees what it shows", { timeout: 180_000 }, async (page) => {
  const cwd = newProject();
  for (const { language, file, code } of blocksOf(page)) {
    if (file?.startsWith("examples/")) expect(readFileSync(fromRoot(file), "utf8")).toContain(code);
    else if (file) writeFileSync(join(cwd, file), code);
    if (language !== "console") continue;
    for (const [, program, line, output] of code.matchAll(/^\$ npx (\w+) (.*)\n((?:(?!\$ ).*\n)*)/gm)) {
      const args = [...PROGRAMS[program], ...line.split(" ")];
      const { stdout } = await promisify(execFile)(process.execPath, args, { cwd });
      expect(stdout, `${program} ${line}`).toBe(output);
    }
  }
});

test("the README, the tutorial and the primer are among them", () => {
  expect(pages).toEqual(expect.arrayContaining(["README.md", "docs/tutorial.md", "docs/datalog.md"]));
});
