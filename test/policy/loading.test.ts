import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { compilePolicy, loadPolicy } from "forebear";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { compileUploadedPolicy } from "../../src/policy/compile.js";
import { ALLOW_ALL, call, errorFrom, Harness } from "./harness.js";

const scratch = mkdtempSync(join(tmpdir(), "forebear-policy-"));
afterAll(() => rmSync(scratch, { recursive: true }));

/** Writes files into a new folder and returns the path of the first. */
function write(files: Record<string, string | Buffer>): string {
  const folder = mkdtempSync(join(scratch, "case-"));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return join(folder, Object.keys(files)[0]!);
}

const failure = (code: string, text: string) => ({ code, message: expect.stringContaining(text) });

describe("errors", () => {
  test("give the file, line, column, source line and nearest name", () => {
    const error = errorFrom(() =>
      compilePolicy(`${ALLOW_ALL}\nUnauthorized(i) :- Call(i, _), CurentDepends(_).`, { file: "p.dl" }),
    );
    expect(error).toMatchObject({ code: "undeclared", file: "p.dl", line: 2, column: 32 });
    expect(error.message.split("\n")).toEqual([
      "p.dl:2:32: error: Unknown relation CurentDepends. Did you mean CurrentDepends?",
      "  Unauthorized(i) :- Call(i, _), CurentDepends(_).",
      `  ${" ".repeat(31)}^`,
    ]);
  });

  test("are all reported in one pass, each once", () => {
    const { diagnostics } = errorFrom(() =>
      compilePolicy(`.decl Broken(x symbol)
IsAuthorized(i) :- Call(i, t), Broken(t).
IsAuthorized(i) :- Call(i, "a")
IsAuthorized(i) :- Call(i).
IsAuthorized(i) :- Call(i, t), (t = 1; t = "b").
IsAuthorized(i) :- (Call(j, "a"); Call(j, "b")).
Unauthorized(i) :- Call(i, _), !Authorized(i).`),
    );
    expect(diagnostics.map(({ line, code }) => `${line} ${code}`)).toEqual([
      "1 syntax",
      "3 syntax",
      "4 arity",
      "5 type",
      "6 ungrounded",
      "7 unstratifiable",
    ]);
  });

  test.each([
    ['@json_get_string(t, "a") = ""', "undeclared", "Did you mean @json_get_str?"],
    ["Actions(i, $Calltool(_, _))", "undeclared", "Did you mean $CallTool?"],
    ['SentMessage(_, m), m.content = ""', "undeclared", "Did you mean contents?"],
    ["_Ancestors(t)", "undeclared", "Unknown relation _Ancestors"],
    ['t.contents = ""', "type", "Only a record"],
    ['json_get_str(t, "a") = ""', "syntax", "@json_get_str"],
    ['@str_contains(t, "a")', "syntax", "= 1"],
    ["t = “send”", "syntax", "Curly quote “"],
    ['t = "send”', "syntax", "Curly quote ”"],
    ["t = 'send'", "syntax", "double quotes"],
    ['t\u200B = "a"', "syntax", "U+200B"],
    ['t == "a"', "syntax", "not =="],
    ['ArgString(i, path, "a")', "ungrounded", "path"],
    ['ArgString(i, _, "a")', "ungrounded", "needs a value for path"],
    ['ArgString(i, "a[", "a")', "syntax", "a["],
    ['!ArgString(i, "a[", "a")', "syntax", "a["],
    ['ArgNumber(i, "a", n), n > 0.5', "type", "float"],
    ["@dangerous_rm(t) = 1", "unsupported", "@dangerous_rm"],
    ['@llm_check_fn("q", t) = 1', "unsupported", "@llm_check_fn has no implementation"],
  ])("%s", (condition, code, text) => {
    const { diagnostics } = errorFrom(() => compilePolicy(`Unauthorized(i) :- Call(i, t), ${condition}.`));
    expect(diagnostics).toMatchObject([failure(code, text)]);
  });

  test.each([
    ".decl Current(id: symbol)",
    ".decl SasyAllowAll()",
    ".type Message = [a: number]",
    'ArgString(0, "a", "b").',
  ])("%s redefines a built-in name", (text) =>
    expect(errorFrom(() => compilePolicy(text)).code).toBe("redefinition"),
  );

  test("keep control characters of the source away from a terminal", () => {
    expect(errorFrom(() => compilePolicy('Nope("\x1b[2J").')).message).not.toContain("\x1b");
  });
});

describe("files", () => {
  const CLEAN = `${ALLOW_ALL}\n// @deny_message: Nicht für Müller 日本\nUnauthorized(i) :-\n  ArgString(i, "to", "Müller").\n`;

  test.each([
    ["a byte order mark", `\uFEFF${CLEAN}`],
    ["CRLF", CLEAN.replaceAll("\n", "\r\n")],
    ["CR", CLEAN.replaceAll("\n", "\r")],
    ["tabs and no-break spaces", CLEAN.replaceAll("\n", " \t\n\t").replaceAll(", ", ",\u00A0")],
  ])("%s change nothing", async (_, text) => {
    const file = write({ "p.dl": text });
    expect(new Harness(await loadPolicy(file)).check(call("pay", { to: "Müller" })).reasons).toEqual([
      { code: "denylisted", message: "Nicht für Müller 日本", rule: { file, line: 3 } },
    ]);
  });

  test.each([
    ["UTF-16", Buffer.from(`\uFEFF${CLEAN}`, "utf16le")],
    ["Latin-1", Buffer.from(CLEAN, "latin1")],
  ])("%s is refused", async (_, bytes) => {
    await expect(loadPolicy(write({ "p.dl": bytes }))).rejects.toMatchObject(failure("syntax", "UTF-8"));
  });

  test("a wrong kind of argument is named", async () => {
    await expect(loadPolicy(join(scratch, "none.dl"))).rejects.toMatchObject(failure("not_found", "none.dl"));
    await expect(loadPolicy(scratch)).rejects.toMatchObject(failure("not_found", "not a file"));
    await expect(loadPolicy(ALLOW_ALL)).rejects.toMatchObject(failure("not_found", "compilePolicy"));
    expect(errorFrom(() => compilePolicy("policy.dl")).message).toContain("loadPolicy");
  });

  test("a policy is reused until it, an include or an option changes", async () => {
    const file = write({ "p.dl": '#include "rules.dl"', "rules.dl": ALLOW_ALL });
    const first = await loadPolicy(file);
    expect(await loadPolicy(pathToFileURL(file))).toBe(first);
    writeFileSync(join(dirname(file), "rules.dl"), "");
    const second = await loadPolicy(file);
    expect(new Harness(second).check(call("a")).verdict).toBe("deny");
    expect(await loadPolicy(file, { functors: { f: () => 1 } })).not.toBe(second);
  });
});

describe("#include", () => {
  test("warns once of a file that is dropped because its name ends like that of SASY's prelude", async () => {
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const file = write({
      "p.dl": `#include "common_policy.dl"\n#include "team_common_policy.dl"\n${ALLOW_ALL}`,
    });
    await loadPolicy(file);
    await loadPolicy(file);
    expect(warn.mock.calls.map(([text]) => text)).toEqual([
      expect.stringContaining('"team_common_policy.dl" is dropped'),
    ]);
  });

  test("expands each file once, and keeps every rule's own file and line", async () => {
    const file = write({
      "p.dl": `#include "sub/a.dl"\n#include "b.dl" // again\n#include "../common_policy.dl"\n${ALLOW_ALL}`,
      "sub/a.dl": '\n#include "../b.dl"\n\nUnauthorized(i) :- Call(i, t), Bad(t).',
      "b.dl": '.decl Bad(t: symbol)\nBad("rm").\n// @ask\nUnauthorized(i) :- Call(i, "pay").',
    });
    const policy = await loadPolicy(file);
    expect(policy.rules).toEqual([
      { file: join(dirname(file), "b.dl"), line: 4, kind: "ask" },
      { file: join(dirname(file), "sub/a.dl"), line: 4, kind: "deny" },
      { file, line: 4, kind: "allow" },
    ]);
    const uploaded = compileUploadedPolicy(policy.source);
    expect(uploaded.hash).toBe(policy.hash);
    expect(uploaded.rules.map(({ line, kind }) => ({ ...policy.locate(line), kind }))).toEqual(policy.rules);
  });

  test("lets no annotation cross from one file into another", async () => {
    const deny = 'Unauthorized(i) :- Call(i, "a").';
    const file = write({ "p.dl": `// @ask\n#include "a.dl"\n${deny}`, "a.dl": `${deny}\n// @ask` });
    expect((await loadPolicy(file)).rules.map(({ kind }) => kind)).toEqual(["deny", "deny"]);
  });

  test("is inert in comments and strings", () => {
    const text = '// #include "a.dl"\n/*\n#include "a.dl"\n*/\nApplyTransform(0, "#include \\"a.dl\\"").';
    expect(compilePolicy(text).source).toBe(text);
  });

  test.each([
    [{ "p.dl": '\n#include "none.dl"' }, "none.dl"],
    [{ "p.dl": '#include "a.dl"', "a.dl": '\n#include "p.dl"' }, "includes itself"],
    [{ "in/p.dl": '\n#include "../a.dl"', "a.dl": "" }, "inside the folder"],
    [{ "p.dl": '\n#include "forebear/../package.json"' }, "ships no such policy"],
    [{ "p.dl": '\n#include "forebear/none.dl"' }, "ships no such policy"],
    [{ "p.dl": '#include "a.dl"\n/* */', "a.dl": "\n/* open" }, "not closed"],
  ])("refuses %j", async (files, text) => {
    await expect(loadPolicy(write(files))).rejects.toMatchObject({ ...failure("include", text), line: 2 });
  });

  test("does not follow a link out of the folder", async () => {
    const file = write({ "in/p.dl": '#include "link.dl"', "outside.dl": ALLOW_ALL });
    symlinkSync("../outside.dl", join(dirname(file), "link.dl"));
    await expect(loadPolicy(file)).rejects.toMatchObject(failure("include", "inside the folder"));
  });

  test("in an upload, reaches shipped policies and no other file", () => {
    const file = write({ "p.dl": "", "a.dl": ALLOW_ALL });
    expect(compilePolicy('#include "a.dl"', { file }).rules).toHaveLength(1);
    expect(errorFrom(() => compileUploadedPolicy('#include "a.dl"', { file })).code).toBe("include");
    const shipped = compileUploadedPolicy('#include "forebear/base.dl"\nAllowTool("a").');
    expect(shipped.rules[0]!.file).toBe("forebear/base.dl");
    expect(new Harness(shipped).check(call("a")).verdict).toBe("allow");
  });
});

describe("custom functors", () => {
  const RISK = `.functor risk(to: symbol, amount: number): number stateful
    ${ALLOW_ALL}
    Unauthorized(i) :- @risk(to, n) > 5, ArgString(i, "to", to), ArgNumber(i, "n", n), n > 0.
    Unauthorized(i) :- @risk(to, n) < 0, ArgString(i, "to", to), ArgNumber(i, "n", n), n > 0.`;
  const withRisk = (risk: Function) => new Harness(compilePolicy(RISK, { functors: { risk } }));

  test("run after the other conditions, once per check and arguments", () => {
    const calls: unknown[] = [];
    const session = withRisk((...args: unknown[]) => calls.push(args) * 4);
    const verdicts = [0, 1, 1].map((n) => session.check(call("pay", { to: "x", n })).verdict);
    expect(verdicts).toEqual(["allow", "allow", "deny"]);
    expect(calls).toEqual([
      ["x", 1],
      ["x", 1],
    ]);
    expect(session.policy.customFunctors).toEqual(["risk"]);
  });

  test("are asked again in each check, even about an old node", () => {
    let isBad = false;
    const text = `${ALLOW_ALL} .decl Bad(id: symbol) Bad(id) :- Contents(id, text), @llm_check_fn("bad?", text) = 1.
      Unauthorized(i) :- Call(i, _), CurrentDepends(id), Bad(id).`;
    const session = new Harness(compilePolicy(text, { functors: { llm_check_fn: () => isBad } }));
    const request = session.request(session.result("read"));
    expect(session.check(call("a"), request).verdict).toBe("allow");
    isBad = true;
    expect(session.check(call("a"), request).verdict).toBe("deny");
  });

  test.each([
    [() => JSON.parse("{"), "@risk failed"],
    [() => "7", "a string"],
    [() => undefined, "undefined"],
    [() => 1.5, "1.5"],
    [() => Promise.reject(new Error("late")), "synchronous"],
  ])("%s fails the check", (risk, text) => {
    expect(errorFrom(() => withRisk(risk).check(call("pay", { to: "x", n: 1 })))).toMatchObject({
      ...failure("evaluation", text),
      line: 3,
    });
  });

  test.each([
    [{}, "unsupported", "no implementation"],
    [{ risk: 5 }, "type", "not a function"],
    [{ risk: async () => 1 }, "type", "synchronous"],
    [{ risk: (a: string, b: string, c: string) => a + b + c }, "arity", "needs 3"],
  ])("%o is refused at load", (functors, code, text) => {
    expect(errorFrom(() => compilePolicy(RISK, { functors: functors as never })).diagnostics).toMatchObject([
      failure(code, text),
    ]);
  });

  test("calls are checked against the declaration", () => {
    const functors = { risk: () => 1 };
    expect(errorFrom(() => compilePolicy(RISK.replace("(to, n)", "(n, to)"), { functors })).code).toBe(
      "type",
    );
    expect(
      errorFrom(() => compilePolicy('IsAuthorized(0) :- @risk("a") = 1.', { functors })).message,
    ).toContain(".functor risk");
  });
});
