import { expect, test } from "vitest";
import { savedOnWindows, TAINT_POLICY, workspace } from "./support.js";

const SUITE = `policy: taint.dl
x-read: &read
  - user: Look it up
  - {tool: web, error: timed out, id: page}
scenarios:
  - name: an error taints
    history: [*read, {assistant: Done}]
    call: {tool: send}
    expect: deny
    reason: [web was read, denylisted]
    suggestion: afresh
  - name: a denial does not, nor does a branch that the call did not read
    history:
      - {user: Hi, id: hi}
      - {tool: web, denied: true}
      - {tool: send, expect: allow}
      - *read
    call: {tool: send, inputs: [hi]}
    expect: allow
  - name: unknown origin
    history: [{unattributed: pasted}]
    call: {tool: send}
    expect: deny
`;

test("scenarios pass, however the file was saved, and the rules that never fired are listed", () => {
  const { run } = workspace({
    "a/taint.dl": TAINT_POLICY,
    "a/x.test.yaml": SUITE,
    "a/y.test.yml": savedOnWindows(SUITE),
  });
  const { status, stdout } = run("test");
  expect(stdout).toContain(
    "Rules that no scenario fired\n  a/taint.dl:8 (ask)\n\n6 passed, 0 failed; 3 of 4 rules fired",
  );
  expect([status, run("test --require-coverage").status]).toEqual([0, 1]);
});

test("a policy in a folder named forebear is not taken for a shipped one", () => {
  const { run } = workspace({ "forebear/taint.dl": TAINT_POLICY, "x.test.yaml": SUITE });
  expect(run("test --policy forebear/taint.dl --require-coverage")).toMatchObject({
    status: 1,
    stdout: expect.stringContaining("forebear/taint.dl:8 (ask)"),
  });
});

test("a rule that fires in one module's policy does not cover the same line of another's", () => {
  const files = ["read", "write"].flatMap((tool) => [
    [
      `${tool}.mjs`,
      `import { compilePolicy } from "forebear/core";
      export default compilePolicy('IsAuthorized(i) :- Call(i, "${tool}").');`,
    ],
    [
      `${tool}.test.yaml`,
      `policy: ${tool}.mjs\nscenarios: [{call: {tool: read}, expect: ${tool === "read" ? "allow" : "deny"}}]`,
    ],
  ]);
  const { install, json } = workspace(Object.fromEntries(files));
  install();
  expect(json("test")).toMatchObject({ passed: 2, coverage: { rules: 2, fired: 1 } });
});

test("a failure gives the line, the verdict and the rule", () => {
  const wrong = SUITE.replace("web was read", "other words")
    .replace(/deny\n$/, "allow\n")
    .replace("unknown origin", '"a\\e[2Jb"');
  const { run, json } = workspace({ "taint.dl": TAINT_POLICY, "x.test.yaml": wrong });
  const { status, stdout } = run("test x.test.yaml");
  expect(status).toBe(1);
  expect(stdout).toContain('x.test.yaml:9: no reason contains "other words"');
  expect(stdout).toMatch(
    /FAIL a\\u001b\[2Jb\n +x.test.yaml:23: expected allow, but the verdict is deny\n +taint.dl:6: Unknown origin/,
  );
  expect(json("test --grep denial")).toMatchObject({ passed: 1, failed: 0 });
});

test("the policy sees the session, the agent, approvals, results and requests", () => {
  const { json } = workspace({
    "facts.json": '[["limit", "pay", 1.50]]',
    "x.test.yaml": `principal: alice
roles: finance
facts: [[code, 007]]
policy:
  source: |
    IsAuthorized(i) :- Call(i, "pay"), Principal("alice"), HasRole("finance"), TenantId("acme"),
      PolicyMetadata("code", "007", ""), PolicyMetadata("limit", "pay", "1.50"), CurrentAgent("clerk"),
      ToolResult(id, "quote", _), ApprovedBy(id, "bob"), ResultNumber(id, "total", 5), Current(c), Contents(c, "Paying").
    IsAuthorized(i) :- Actions(i, $HTTPRequest("https://a.test/", "{\\"k\\":1}", _)).
    ApplyTransform(i, "key") :- Request(i, _).
    Unauthorized(i) :- Call(i, "never").
scenarios:
  - &base
    tenant: acme
    history: [{tool: quote, result: {total: 5}, approvedBy: bob}]
    call: {tool: pay, agent: clerk, text: Paying}
    expect: allow
  - {<<: *base, roles: [], expect: deny, reason: not_allowlisted}
  - {request: {url: "https://A.test", body: {k: 1}}, expect: allow, transforms: [key]}
`,
  });
  expect(json("test --facts facts.json")).toMatchObject({
    passed: 3,
    failed: 0,
    coverage: { unfired: [{ line: 11, kind: "deny" }] },
  });
  expect(json("test").failed).toBe(1);
});

test("a policy that fails to evaluate fails the scenario, even one that expects a denial", () => {
  const { run } = workspace({
    "a.dl": 'IsAuthorized(i) :- ArgNumber(i, "n", n), 1 / n = 1.',
    "x.test.yaml": "scenarios: [{call: {tool: t, args: {n: 0}}, expect: deny}]",
  });
  expect(run("test --policy a.dl")).toMatchObject({
    status: 1,
    stdout: expect.stringContaining("failed to evaluate"),
  });
});

test.each([
  [
    "    suggestion: afresh",
    "    sugestion: afresh",
    /:11: error: "sugestion" is not a key of a scenario. Did you mean suggestion/,
  ],
  ["    expect: allow", "    expect: permit", /:19: error: "expect" must be one of allow, deny, ask/],
  ["    expect: allow", "", /:18: error: "call" needs an "expect"/],
  ["inputs: [hi]", "inputs: [ho]", /:18: error: "inputs" names "ho"/],
  ["    expect: allow", "\texpect: allow", /:19: error: Tabs/],
  ["- *read", "- *raed", /:17: error: no anchor &raed/],
  ["tool: web, error", "tool: \u201cweb\u201d, error", /:4: error: .*curly quotes/],
  ["denied: true", "denied: true, result: x", /:15: error: "denied" is a second answer/],
  ["{tool: send, inputs", "{tool:\u00a0send, inputs", /:18: error: a no-break space/],
  ["taint.dl", "gone.dl", /:1: error: "policy" cannot be loaded/],
])("replacing %j by %j gives the line and the cause", (good, bad, message) => {
  const { status, stderr } = workspace({
    "taint.dl": TAINT_POLICY,
    "x.test.yaml": SUITE.replace(good, bad),
  }).run("test");
  expect(status).toBe(2);
  expect(stderr).toMatch(new RegExp(`^x.test.yaml${message.source}.*\n$`));
});
