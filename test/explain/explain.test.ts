import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { checkToolCall, compilePolicy, explainSession, localEngine, record, session } from "forebear";
import { sqliteStore } from "forebear/sqlite";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { converse, POLICY, policy, supervise } from "./sample.js";

const asText = (live, options = {}) => explainSession(live, { format: "text", ...options });

describe("explainSession", () => {
  test("prints the rule and the path", async () => {
    expect(await converse(2, "note", asText)).toMatchInlineSnapshot(`
      "Session note 2: 6 messages, 1 agent, 1 denial

      1. denied: publish {"text":"note","to":"external"} by note at #6
         Confidential data may not leave the company (policy.dl:5)
           | // @deny_message: Confidential data may not leave the company
           | // @suggestion: Publish it internally
           | Unauthorized(idx) :-
           |     Call(idx, "publish"),
           |     ArgString(idx, "to", "external"),
           |     CurrentDepends(id),
           |     ToolOutput(id, "read_contract").
           from #3 [note] read_contract result: note result 0.
             -> #6 [note] model: note
             -> publish
         Suggested: Publish it internally
      "
    `);
  });

  test("quotes the rule that decided, even after the session is rejoined under another policy", async () => {
    const id = await converse(1, "rejoined", (live) => live.id);
    await session(
      { id, principal: "rejoined", policy: compilePolicy(`\n\n\n\nIsAuthorized(i) :- Call(i, "other").`) },
      () => {},
    );
    expect(await asText(id)).toContain('ToolOutput(id, "read_contract").');
  });

  test("tells denials, observed denials and approvals apart", async () => {
    const asking = compilePolicy(
      'IsAuthorized(i) :- Call(i, "pay").\n// @ask\nUnauthorized(i) :- Call(i, "pay").',
    );
    const cases = [
      ["other", {}],
      ["other", { mode: "observe" }],
      ["pay", {}],
      ["pay", { onAsk: () => true }],
      ["pay", { onAsk: () => false }],
    ] as const;
    for (const [name, options] of cases) {
      await session({ id: "outcomes", policy: asking, ...options }, () =>
        checkToolCall(name, {}, { inputs: [] }),
      );
    }
    expect((await asText("outcomes")).match(/(?<=^\d\. )[^:]+/gm)).toEqual([
      "denied",
      "would be denied",
      "needs approval",
      "approved",
      "not approved",
    ]);
  });

  test("text cannot drive the terminal or forge a line", async () => {
    const text = await converse(1, "\x1b[2J\n2. denied\r\x9b\u202e", asText);
    expect(text.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
    expect(text.match(/^\d\. /gm)).toHaveLength(1);
  });

  test("an unknown or ended session is an error", async () => {
    const ended = await session({ policy }, (live) => live);
    await expect(explainSession(ended)).rejects.toMatchObject({ code: "not_found" });
    await expect(explainSession(undefined)).rejects.toMatchObject({ code: "invalid_options" });
  });

  test("draws exactly the edges that no other path implies", async () => {
    const graphs = fc.array(fc.array(fc.nat(), { maxLength: 6 }), { minLength: 20, maxLength: 60 });
    const property = fc.asyncProperty(graphs, (picks) =>
      session({ policy }, async (live) => {
        const [ids, ancestors, expected] = [[], [], []];
        for (const [at, pick] of picks.entries()) {
          const inputs = at === 0 ? [] : [...new Set(pick.map((number) => number % at))];
          ids.push(await record({ role: "llm", text: "", inputs: inputs.map((input) => ids[input]) }));
          const implied = new Set(inputs.flatMap((input) => [...ancestors[input]]));
          ancestors.push(new Set([...implied, ...inputs]));
          expected.push(
            ...inputs.filter((input) => !implied.has(input)).map((input) => `${input + 1} ${at + 1}`),
          );
        }
        expect((await explainSession(live)).match(/(?<=data-edge=")[\d ]+/g) ?? []).toEqual(expected);
      }),
    );
    await fc.assert(property, { seed: 1, numRuns: 25 });
  });
});

describe("forebear explain", () => {
  const main = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
  const cwd = mkdtempSync(join(tmpdir(), "forebear-explain-"));
  const explain = (...args) =>
    spawnSync(process.execPath, [main, "explain", ...args], { cwd, encoding: "utf8" });
  const stored = ["--store", "sessions.db", "--session", "story", "--tenant", "acme"];
  let live;

  beforeAll(async () => {
    const engine = localEngine({ store: sqliteStore(join(cwd, "sessions.db")) });
    live = await supervise({ engine, id: "story", tenant: "acme" }, async (running) => ({
      html: await explainSession(running),
      text: await asText(running),
    }));
    await engine.close();
    const asks = (name, args) => ({
      role: "assistant",
      tool_calls: [{ id: name, type: "function", function: { name, arguments: JSON.stringify(args) } }],
    });
    const messages = [
      { role: "user", content: "Publish the contract" },
      asks("read_contract", {}),
      { role: "tool", tool_call_id: "read_contract", content: "38% discount" },
      asks("publish", { to: "external" }),
    ];
    writeFileSync(join(cwd, "run.json"), JSON.stringify({ messages }));
    writeFileSync(join(cwd, "policy.dl"), POLICY);
  });
  afterAll(() => rmSync(cwd, { recursive: true }));

  test("gives a stored session the same page and text as the live one", () => {
    expect(explain(...stored)).toMatchObject({ status: 0, stdout: live.text });
    expect(readFileSync(join(cwd, "explain.html"), "utf8")).toBe(live.html);
    expect(explain(...stored, "--out", "-").stdout).toBe(live.html);
  });

  test("replays a conversation, and with --json writes no page", () => {
    const files = readdirSync(cwd);
    const { decisions } = JSON.parse(explain("policy.dl", "run.json", "--json").stdout);
    const path = [{ number: 3, preview: "38% discount" }, { number: 4 }];
    expect(decisions).toMatchObject([
      { outcome: "denied", tool: "publish", reasons: [{ place: "policy.dl:5", paths: [path] }] },
    ]);
    expect(readdirSync(cwd)).toEqual(files);
  });

  test.each([
    [[], /name a policy and a trace file/],
    [["--store", "sessions.db", "--session", "story"], /no session "story" of the tenant "default"/],
    [["--store", "typo.db", "--session", "story"], /typo\.db.*no such file/],
    [[...stored, "--out", "sessions.db"], /would overwrite/],
    [[...stored, "--out", "missing/page.html"], /missing\/page\.html.*no such file/],
    [[...stored, "--principal", "bob"], /--principal is for a replayed conversation/],
  ])("bad input gets one line and exit code 2: %j", (args, message) => {
    const { status, stderr } = explain(...args);
    expect([status, stderr.trim().split("\n")]).toEqual([2, [expect.stringMatching(message)]]);
  });
});
