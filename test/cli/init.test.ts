import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { workspace } from "./support.js";

test.each([
  "init read_inbox,send_email 007 mcp.files/read",
  "init read send pay --read-only read --guard send:to:email --guard send:link:url --guard pay:payee.iban -o policy.dl",
])("%s gives a policy with no warnings whose scenarios pass", (line) => {
  const { run, json } = workspace();
  expect(run(line).status).toBe(0);
  expect(json("check policy.dl").diagnostics).toEqual([]);
  const { passed, failed, scenarios } = json("test");
  expect(scenarios.flatMap(({ failures }) => failures)).toEqual([]);
  expect([passed > 5, failed]).toEqual([true, 0]);
});

test("the lines that are commented out compile, and change what the scenarios see", () => {
  const { run, json, path } = workspace();
  run("init get_time find_contact send_email refund -o rules/app.dl");
  const policy = readFileSync(path("rules/app.dl"), "utf8");
  writeFileSync(path("rules/app.dl"), policy.replace(/^\/\/ (\w+\(|#include)/gm, "$1"));
  expect(json("check rules").diagnostics).toEqual([]);
  expect(run("test rules").status).toBe(1);
});

test("nothing is written if either file exists", () => {
  const { run, path } = workspace({ "policy.test.yaml": "mine" });
  expect(run("init a")).toMatchObject({ status: 2, stderr: expect.stringContaining("--force") });
  expect(readFileSync(path("policy.test.yaml"), "utf8")).toBe("mine");
  expect(() => readFileSync(path("policy.dl"))).toThrow();
  expect(run("init a --force").status).toBe(0);
});

test.each([
  ['init a").AllowTool("b', "is not a tool's name"],
  ["init a --read-only b", "not among the tools"],
  ["init a --guard a", "TOOL:ARGUMENT"],
])("%s is refused", (line, cause) => {
  expect(workspace().run(line)).toMatchObject({ status: 2, stderr: expect.stringContaining(cause) });
});

test("a misspelled file of tools is not silently taken for a tool", () => {
  expect(workspace().run("init src/tols.ts").stderr).toContain("there is no file src/tols.ts");
});
