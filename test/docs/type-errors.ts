import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fromRoot } from "../support/processes.js";

/** What the compiler finds in `files`, which are texts by path. Each error starts with its path. */
export function typeErrors(files: Record<string, string>): string[] {
  // Inside the checkout, so that the files find its packages.
  mkdirSync(fromRoot(".cache"), { recursive: true });
  const cwd = mkdtempSync(fromRoot(".cache/samples-"));
  const config = {
    extends: "../../tsconfig.json",
    compilerOptions: { moduleDetection: "force" },
    include: ["."],
  };
  for (const [path, text] of Object.entries({ ...files, "tsconfig.json": JSON.stringify(config) })) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), text);
  }
  const { stdout } = spawnSync(fromRoot("node_modules/.bin/tsc"), ["--pretty", "false"], {
    cwd,
    encoding: "utf8",
  });
  rmSync(cwd, { recursive: true });
  return stdout.split(/\n(?=\S)/).filter(Boolean);
}
