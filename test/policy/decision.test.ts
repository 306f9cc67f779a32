import { checkToolCall, compilePolicy, record, session as inSession } from "forebear";
import { describe, expect, test } from "vitest";
import { withNotes } from "../../src/policy/node-notes.js";
import type { Action, RuleLocation } from "../../src/policy/types.js";
import { ALLOW_ALL, call, errorFrom, Harness } from "./harness.js";

const http = (url: string): Action => ({ kind: "http", url, body: "", headers: [] });

describe("the decision rule", () => {
  const session = new Harness(`IsAuthorized(i) :- Call(i, t), t != "unlisted".
    // @ask
    // @message: first
    // a remark does not break the run
    // @reason: Needs approval
    // @fix: Ask Bob
    Unauthorized(i) :- HasArg(i, "ask").
    Unauthorized(i) :- HasArg(i, "deny").
    // @ask

    Unauthorized(i) :- HasArg(i, "detached").
    DenialReason(i, kind, cat("Not ", t), "") :- Call(i, t), ArgString(i, "kind", kind).
    ApplyTransform(i, "sign") :- Authorized(i), Call(i, "signed").
    AllowPassthrough(i) :- Request(i, _).
    DenyUnauthorized(i) :- Call(i, _).`);

  test.each([
    ["a", {}, "allow", []],
    ["a", { ask: 1 }, "ask", ["ask"]],
    ["a", { deny: 1 }, "deny", ["denylisted"]],
    ["a", { detached: 1 }, "deny", ["denylisted"]],
    ["a", { ask: 1, deny: 1 }, "deny", ["denylisted", "ask"]],
    ["a", { kind: "ask" }, "ask", ["ask"]],
    ["a", { kind: "block" }, "deny", ["denylisted"]],
    ["unlisted", {}, "deny", ["not_allowlisted"]],
    ["unlisted", { ask: 1 }, "deny", ["ask", "not_allowlisted"]],
  ])("%s %j gives %s", (tool, args, verdict, codes) => {
    const ruling = session.check(call(tool, args));
    expect([ruling.verdict, ruling.reasons.map(({ code }) => code)]).toEqual([verdict, codes]);
  });

  test("annotations give the message and the suggestion, and the last wins", () => {
    expect(session.check(call("a", { ask: 1, deny: 1, kind: "block" }))).toMatchObject({
      reasons: [
        { message: "Action is denylisted", rule: { line: 8 } },
        { message: "Not a", rule: { line: 12 } },
        { message: "Needs approval", rule: { line: 7 } },
      ],
      suggestions: ["Ask Bob"],
    });
  });

  test("transforms and passthrough", () => {
    expect(session.check(call("signed")).transforms).toEqual(["sign"]);
    expect(session.check(call("signed", { deny: 1 })).transforms).toEqual([]);
    expect(session.check(http("https://a.test"))).toMatchObject({ verdict: "deny", passthrough: true });
  });

  test("each action of a batch gets its own ruling", () => {
    const rulings = session.checkAll([call("a", { deny: 1 }), call("b"), call("unlisted")]);
    expect(rulings.map(({ verdict }) => verdict)).toEqual(["deny", "allow", "deny"]);
  });

  test("without a principal nothing is allowed", () => {
    expect(new Harness(ALLOW_ALL, { principal: undefined }).check(call("a"))).toMatchObject({
      verdict: "deny",
      reasons: [{ code: "not_authenticated", message: "Not authenticated" }],
    });
  });

  test("a reason of an unknown kind or for no action is an error", () => {
    expect(errorFrom(() => session.check(call("a", { kind: "warn" })))).toMatchObject({
      code: "evaluation",
      line: 12,
    });
    expect(errorFrom(() => new Harness(`${ALLOW_ALL} Unauthorized(1).`).check(call("a"))).code).toBe(
      "evaluation",
    );
  });

  test("an Unauthorized rule may read DenialReason", () => {
    const strict = new Harness(`${ALLOW_ALL} DenialReason(i, "ask", "Sure?", "") :- Call(i, "pay").
      Unauthorized(i) :- DenialReason(i, "ask", _, _).`);
    expect(strict.check(call("pay")).verdict).toBe("deny");
    expect(strict.check(call("read")).verdict).toBe("allow");
  });

  test("reports the rules that hold, for coverage", () => {
    const fired: RuleLocation[] = [];
    const { graph, context, policy } = session;
    policy.evaluate({
      graph,
      context,
      current: [],
      actions: [call("signed", { ask: 1 })],
      onRuleFired: (rule) => fired.push(rule),
    });
    expect(fired).toEqual([{ line: 1 }, { line: 7 }, { line: 13 }]);
  });
});

describe("a call that no rule allows", () => {
  const session = new Harness(`.decl Payment(tool: symbol) Payment("pay").
    // @deny_message: Only small payments
    // @suggestion: Pay less
    // @hint: Split it
    IsAuthorized(i) :- Call(i, t), Payment(t), (ArgNumber(i, "n", 1); ArgNumber(i, "n", 2)).
    // @suggestion: Give a reason
    IsAuthorized(i) :- Call(i, "pay"), HasRole("admin"), HasArg(i, "reason").
    IsAuthorized(i) :- Actions(i, a), IsTool(a, "read"), HasArg(i, "path").
    // @url_pattern: ^https://api\\.
    // @message: Only our API
    IsAuthorized(i) :- Actions(i, a), QueriesHost(a, "api.own.test").`);

  test("names the allow rules of that tool, with the hints that could help", () => {
    expect(session.check(call("pay", { n: 3 }))).toMatchObject({
      reasons: [
        { code: "not_allowlisted", message: "Only small payments", allowRules: [{ line: 5 }, { line: 7 }] },
      ],
      suggestions: ["Pay less", "Split it"],
    });
    expect(new Harness(session.policy, { roles: ["admin"] }).check(call("pay")).suggestions).toContain(
      "Give a reason",
    );
    expect(session.check(call("read")).reasons).toEqual([
      { code: "not_allowlisted", message: "Action not on allowlist", allowRules: [{ line: 8 }] },
    ]);
    expect(session.check(call("other"))).toMatchObject({
      reasons: [{ allowRules: [] }],
      suggestions: [expect.stringContaining("other")],
    });
  });

  test("patterns limit the hints", () => {
    expect(session.check(http("https://api.else.test/")).reasons[0]!.message).toBe("Only our API");
    expect(session.check(http("https://else.test/")).reasons[0]!.message).toBe("Action not on allowlist");
    const invalid = new Harness(
      '// @tool_pattern: a(\n// @message: hinted\nIsAuthorized(i) :- Actions(i, _), HasRole("x").',
    );
    const messages = [call("ba(c"), call("a"), http("a(")].map(
      (action) => invalid.check(action).reasons[0]!.message,
    );
    expect(messages).toEqual(["hinted", "Action not on allowlist", "Action not on allowlist"]);
  });
});

describe("causes", () => {
  const denyIf = (condition: string, helpers = "") =>
    new Harness(`${ALLOW_ALL} ${helpers} Unauthorized(i) :- Call(i, "send"), ${condition}.`);

  test.each([
    ['CurrentDepends(id), ToolResult(id, "secret", _)', ""],
    ['Ancestor(id), ResultString(id, "level", "top")', ""],
    [
      "Tainted()",
      '.decl Tainted() .decl S(id: symbol) Tainted() :- S(_). S(id) :- CurrentDepends(id), ToolOutput(id, "secret").',
    ],
    ['count : { CurrentDepends(id), ToolOutput(id, "secret") } > 0', ""],
    ['ToolResultField("secret", "level", "top")', 'ToolResultFieldName("level").'],
  ])("of %s are the matching ancestors, each with a path to the call", (condition, helpers) => {
    const session = denyIf(condition, helpers);
    session.result("secret", '{"level":"top","sibling":true}');
    const [secret, harmless] = [session.result("secret", '{"level":"top"}'), session.result("weather")];
    const draft = session.request(harmless, secret);
    const later = session.request(draft);
    const request = session.request(harmless, draft, later);
    expect(session.check(call("send"), request).reasons[0]!.causes).toEqual([
      { node: secret, tool: "secret", path: [secret, draft, request] },
    ]);
  });

  test("come from each condition, however many ancestors match the first", () => {
    const session = denyIf(
      'CurrentDepends(a), ToolOutput(a, "web"), CurrentDepends(b), ToolOutput(b, "secret")',
    );
    const pages = Array.from({ length: 50 }, () => session.result("web"));
    const failed = session.add({ role: "agent", metadata: withNotes({ output: "secret" }) });
    const { causes } = session.check(call("send"), session.request(...pages, failed)).reasons[0]!;
    expect(causes!.map(({ tool }) => tool)).toEqual([...Array(9).fill("web"), "secret"]);
  });

  test("are cut short, and the verdict kept, if looking for more of them fails", () => {
    const session = denyIf(
      'CurrentDepends(id), ToolResult(id, "read", _), Contents(id, text), to_number(text) > 5',
    );
    const [large, garbled] = [session.result("read", "9"), session.result("read", "many")];
    expect(session.check(call("send"), session.request(large, garbled))).toMatchObject({
      verdict: "deny",
      reasons: [{ causes: [{ node: large }] }],
    });
  });

  test("follow a rule that walks the edges itself, however long the walk", () => {
    const session = denyIf(
      "Current(id), T(id)",
      '.decl T(id: symbol) T(id) :- ToolResult(id, "secret", _). T(id) :- T(from), Edge(from, id).',
    );
    const secret = session.result("secret");
    let last = session.request(session.request(secret));
    expect(session.check(call("send"), last).reasons[0]!.causes![0]).toMatchObject({
      node: secret,
      tool: "secret",
    });
    for (let step = 0; step < 3000; step++) last = session.request(last);
    expect(session.check(call("send"), last).verdict).toBe("deny");
  });

  test("are absent when a rule fires on what is missing", () => {
    const session = denyIf(
      "!Checked()",
      '.decl Checked() Checked() :- CurrentDepends(id), ToolResult(id, "check", _).',
    );
    expect(session.check(call("send"), session.request(session.result("web"))).reasons[0]).not.toHaveProperty(
      "causes",
    );
  });
});

describe("a failed evaluation", () => {
  const RUNAWAY = `${ALLOW_ALL} .decl N(n: number) N(0). N(n + 1) :- N(n).
    Unauthorized(i) :- Call(i, "a"), N(-1).`;

  test("gives no decision to act on", async () => {
    const policy = compilePolicy(RUNAWAY, { limits: { maxRows: 100 } });
    const checked = inSession({ policy }, async () =>
      checkToolCall("a", {}, { inputs: [await record({ role: "llm", text: "" })] }),
    );
    await expect(checked).rejects.toMatchObject({ name: "PolicyError", code: "limit" });
  });

  test("leaves no half-computed relation behind", () => {
    const session = new Harness(compilePolicy(RUNAWAY, { limits: { maxRows: 100 } }));
    for (const _ of [1, 2]) expect(errorFrom(() => session.check(call("a"))).code).toBe("limit");
    expect(session.check(call("b")).verdict).toBe("allow");
  });

  test("does not skip the node that it failed on", () => {
    const session = new Harness(`${ALLOW_ALL} .decl Size(id: symbol, n: number)
      Size(id, to_number(text)) :- ToolResult(id, _, _), Contents(id, text).
      Unauthorized(i) :- Call(i, _), CurrentDepends(id), Size(id, n), n > 5.`);
    const request = session.request(session.result("read", "many"));
    for (const _ of [1, 2])
      expect(errorFrom(() => session.check(call("a"), request)).code).toBe("evaluation");
  });

  test("obeys a query's shorter time limit", () => {
    const { policy, graph, context } = new Harness(
      compilePolicy(RUNAWAY, { limits: { maxRows: 1e9, timeoutMs: 1e6 } }),
    );
    const query = { graph, context, current: [], actions: [call("a")], timeoutMs: 5 };
    expect(errorFrom(() => policy.evaluate(query)).message).toContain("5 ms");
  });
});
