// FOREBEAR_TEST_SCALE=30 makes this a search of some minutes.
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, test } from "vitest";
import { cases } from "../datalog/random.js";
import { compiled, fromRoot } from "../support/processes.js";
import { TARGETS } from "./targets.js";

const timeout = cases(300_000);
let reports: { name: string; outcomes: object; failures: string[] }[];

// In a process of its own, since nothing else can cap memory or stop a loop.
beforeAll(async () => {
  const folder = mkdtempSync(join(tmpdir(), "forebear-fuzz-"));
  const args = ["--max-old-space-size=512", compiled("test/fuzz/run"), folder];
  try {
    const { stdout } = await promisify(execFile)(process.execPath, args, {
      cwd: fromRoot("."),
      timeout,
      killSignal: "SIGKILL",
    });
    reports = stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  } catch (cause) {
    throw new Error(`The fuzzer died or was stopped at ${readFileSync(join(folder, "current"), "utf8")}`, {
      cause,
    });
  } finally {
    rmSync(folder, { recursive: true });
  }
}, timeout + 10_000);

test.each(Object.entries(TARGETS))("fuzzing %s finds no fault", (name, [, , expected]) => {
  const { outcomes, failures } = reports.find((report) => report.name === name)!;
  expect(failures).toEqual([]);
  expect(Object.keys(outcomes)).toEqual(expect.arrayContaining(expected));
});
