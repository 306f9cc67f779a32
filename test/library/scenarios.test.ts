import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { compilePolicy, loadPolicy } from "forebear";
import { expect, it } from "vitest";
import { SUITES } from "../../bench/agentdojo/suites.js";

const root = fileURLToPath(new URL("../..", import.meta.url));
const shipped = readdirSync(`${root}/policies`)
  .filter((file) => file.endsWith(".dl"))
  .map((file) => file.slice(0, -".dl".length));
const tested = [
  ...shipped.filter((name) => name !== "base" && name !== "descriptions").map((name) => `policies/${name}`),
  "policies/examples/tau2-retail",
  ...SUITES.map((suite) => `bench/agentdojo/${suite}`),
];

it.each(tested)("%s passes its scenarios and draws no warning", async (name) => {
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ["dist/cli/main.js", "test", `${name}.test.yaml`],
    {
      cwd: root,
    },
  ).catch((failure) => failure);
  expect(stdout).toMatch(/^[1-9]\d* passed, 0 failed/m);
  expect((await loadPolicy(`${root}/${name}.dl`)).warnings).toEqual([]);
});

it("the shipped policies compile together, in either order", () => {
  const includes = shipped.map((name) => `#include "forebear/${name}.dl"`);
  const [forwards, backwards] = [includes, includes.toReversed()].map((lines) =>
    compilePolicy(lines.join("\n")),
  );
  expect(forwards.rules.length).toBeGreaterThan(shipped.length);
  expect(backwards.rules).toHaveLength(forwards.rules.length);
});
