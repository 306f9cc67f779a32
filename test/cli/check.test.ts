import { spawnSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { MAIN, TAINT_POLICY, workspace } from "./support.js";

const OPEN = 'IsAuthorized(i) :- CallArgs(i, a), @json_get_int(a, "n") < 9.';

test("every error of every file is reported in one pass", () => {
  const { run } = workspace({
    "p/a.dl": "IsAuthorized(i) :- Actons(i, _).\nUnauthorized(i) :- Call(i).",
    "p/b.dl": "IsAuthorized(i) :- Call(i, \u201cx\u201d).",
    "p/c.dl": TAINT_POLICY,
  });
  const { status, stdout } = run("check p");
  expect(status).toBe(1);
  expect(stdout).toMatch(
    /p\/a.dl:1:20: error: .*Actions.*\[undeclared\]\n {2}IsAuthorized.*\n +\^\np\/a.dl:2:.*\[arity\]/,
  );
  expect(stdout).toMatch(/p\/b.dl:1:.*curly/i);
  expect(stdout).toContain("Checked 3 files");
});

test("a warning fails only with --strict", () => {
  const { run, json } = workspace({ "a.dl": OPEN });
  expect([run("check a.dl").status, run("check a.dl --strict").status]).toEqual([0, 1]);
  expect(json("check a.dl")).toMatchObject({
    errors: 0,
    warnings: 1,
    diagnostics: [{ code: "default_opens_rule", line: 1, column: 36 }],
  });
});

test("custom functors come from a module", () => {
  const { run } = workspace({
    "a.dl": ".functor ok(t: symbol): unsigned\nIsAuthorized(i) :- Call(i, t), @ok(t) = 1.",
    "f.mjs": "export const ok = (tool) => 1;",
  });
  expect([run("check a.dl").status, run("check a.dl --functors f.mjs").status]).toEqual([1, 0]);
});

test("control characters in a policy or its name do not reach the terminal", () => {
  const { run } = workspace({ "p/\x1b[2J.dl": 'Nope("\x1b]0;x\x07\x9b\u202e").' });
  for (const line of ["check p", "check p --json"]) {
    const { stdout } = run(line);
    expect(stdout).toContain("Nope");
    expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  }
});

test("bad usage and a missing file exit with 2 and no stack", () => {
  const { run, json } = workspace();
  expect(run("check gone.dl")).toEqual({
    status: 2,
    stdout: "",
    stderr: "gone.dl: error: no such file or directory\n",
  });
  expect(json("check gone.dl").error).toEqual({ file: "gone.dl", message: "no such file or directory" });
  expect(run("chek")).toMatchObject({ status: 2, stderr: expect.stringContaining("check") });
  expect(run("check --help")).toMatchObject({ status: 0, stdout: expect.stringContaining("--strict") });
});

test("bad usage is reported as JSON too", () => {
  const { json } = workspace();
  expect(json("check").error.message).toBe("missing required argument 'policies'");
  expect(json("test --bogus").error.message).toContain("--bogus");
});

test("a policy in a directory that cannot be read exits with 2", () => {
  const { run, path } = workspace({ "policies/a.dl": TAINT_POLICY });
  symlinkSync("gone.dl", path("policies/b.dl"));
  expect(run("check policies")).toMatchObject({ status: 2, stderr: expect.stringContaining("b.dl") });
});

test("checking a policy loads neither LangChain nor gRPC", () => {
  const { path } = workspace({
    "a.dl": TAINT_POLICY,
    "hooks.mjs": `export function resolve(name, context, next) {
      if (/^@?(langchain|grpc)(\\/|$)/.test(name)) throw new Error(name);
      return next(name, context);
    }`,
    "register.mjs": 'import { register } from "node:module"; register("./hooks.mjs", import.meta.url);',
  });
  expect(
    spawnSync(process.execPath, ["--import", path("register.mjs"), MAIN, "check", path("a.dl")]).status,
  ).toBe(0);
});
