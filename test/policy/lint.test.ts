import { readdirSync } from "node:fs";
import { compilePolicy, loadPolicy } from "forebear";
import { describe, expect, test } from "vitest";

const ALLOW_ALL = "IsAuthorized(i) :- Actions(i, _).";
const WARY = 'Unauthorized(i) :- Call(i, "send"), DependsOnUnattributedInput().';
const PAY = 'Actions(i, $CallTool("pay", args))';
const AMOUNT = '@json_get_int(args, "amount")';
const TO = '@json_get_str(args, "to")';

const warnings = (...lines) => compilePolicy(lines.join("\n")).warnings;

/** A line that ends in `// <- CODE` must get that warning, and no other line any. */
function cases(table) {
  test.each(Object.entries<string[]>(table))("%s", (_, lines) => {
    const expected = lines.flatMap((line, index) =>
      (line.match(/(?<=<- )\w+/g) ?? []).map((code) => `${index + 1} ${code}`),
    );
    const found = warnings(...lines.map((line) => line.replace(/ \/\/ <- .*/, "")));
    expect(found.map(({ line, code }) => `${line} ${code}`)).toEqual(expected);
  });
}

describe("relevance gates", () => {
  const gate = (tool) => `CurrentDependsPolicyRelevant() :- Actions(_, a), IsTool(a, "${tool}").`;
  cases({
    "a gate that omits a tool": [ALLOW_ALL, gate("pay"), `${WARY} // <- gate_omits_tool`],
    "a gate that names every tool": [ALLOW_ALL, gate("pay"), gate("send"), WARY],
    "ancestry through a helper, in an allow rule": [
      gate("pay"),
      ".decl Unknown()",
      "Unknown() :- DependsOnUnattributedInput().",
      'IsAuthorized(i) :- Call(i, "send"), !Unknown(). // <- gate_omits_tool',
    ],
    "only the branch that needs ancestry counts": [
      gate("pay"),
      ".decl Bad(i: unsigned)",
      'Bad(i) :- Call(i, "pay"), DependsOnUnattributedInput().',
      'Bad(i) :- Call(i, "wipe").',
      "Unauthorized(i) :- Bad(i).",
      'Unauthorized(i) :- (Call(i, "pay"), DependsOnUnattributedInput(); Call(i, "drop")).',
    ],
    "a rule for every tool": [
      ALLOW_ALL,
      gate("pay"),
      "Unauthorized(i) :- Actions(i, _), DependsOnUnattributedInput(). // <- gate_omits_tool",
    ],
    "a rule for HTTP requests": [
      ALLOW_ALL,
      gate("pay"),
      "Unauthorized(i) :- Actions(i, $HTTPRequest(_, _, _)), DependsOnUnattributedInput(). // <- gate_omits_tool",
    ],
    "the reachability gate opens the other": [
      ALLOW_ALL,
      gate("pay"),
      'ReachableFromPolicyRelevant() :- Call(_, "send").',
      WARY,
    ],
    "the reachability gate": [
      'ReachableFromPolicyRelevant() :- Call(_, "pay").',
      'IsAuthorized(i) :- Call(i, "send"), ReachableFrom(_, _). // <- gate_omits_tool',
    ],
  });

  test("the warning names the tool", () =>
    expect(warnings(ALLOW_ALL, gate("pay"), WARY)[0]?.message).toContain('"send"'));
});

describe("annotations", () => {
  const deny = 'Unauthorized(i) :- Call(i, "wipe").';
  cases({
    attached: [ALLOW_ALL, "// @ask", "// A comment between.", "// @hint: Wait", deny],
    "detached by a blank line": [ALLOW_ALL, "// @ask // <- detached_annotation", "", deny],
    misspelled: [
      "// @deny_mesage: No // <- unknown_annotation",
      "// @explanation: No // <- unknown_annotation",
      deny,
    ],
    "wrongly punctuated": [
      "// @ask: finance // <- unknown_annotation",
      "// @reason No // <- unknown_annotation",
      deny,
    ],
    "ask above an allow rule": ["// @ask // <- misplaced_annotation", ALLOW_ALL],
    "ordinary comments": ["// @author: Accounts", "// @json_get_str reads a field", deny],
    "a rule that is commented out": ["// @ask", `// ${deny}`, "", ALLOW_ALL],
  });
});

describe("ask rules", () => {
  const ask = 'Unauthorized(i) :- Call(i, "pay").';
  cases({
    "another tool is allowed": [
      'IsAuthorized(i) :- Call(i, "read").',
      "// @ask",
      `${ask} // <- ask_without_allow`,
    ],
    "nothing is allowed": ['DenialReason(i, "ask", "Check", "") :- Actions(i, _). // <- ask_without_allow'],
    "allowed through a table": [
      ".decl Ok(t: symbol)",
      'Ok("pay").',
      "IsAuthorized(i) :- Call(i, t), Ok(t).",
      "// @ask",
      ask,
    ],
  });
});

describe("defaults of missing fields", () => {
  const WARN = " // <- default_opens_rule";
  cases({
    "-1 is under a limit": [`IsAuthorized(i) :- ${PAY}, ${AMOUNT} <= 100.${WARN}`],
    "-1 passes for zero": [`IsAuthorized(i) :- ${PAY}, ${AMOUNT} <= 0.${WARN}`],
    "-1 is not over a limit": [ALLOW_ALL, `Unauthorized(i) :- ${PAY}, n = ${AMOUNT}, 100 < n.${WARN}`],
    "-1 is not over a total": [ALLOW_ALL, `Unauthorized(i) :- ${PAY}, 5 + ${AMOUNT} > 100.${WARN}`],
    "-1 hours have passed": [
      `IsAuthorized(i) :- ${PAY}, @hours_between(args, "2024-01-01T00:00:00") < 24.${WARN}`,
    ],
    '"" differs from a name': [`IsAuthorized(i) :- ${PAY}, ${TO} != "eve".${WARN}`],
    '"" is in every text': [
      `IsAuthorized(i) :- ${PAY}, UserInput(id), Contents(id, t), @str_contains(t, ${TO}) = 1.${WARN}`,
    ],
    '"" contains nothing': [
      ALLOW_ALL,
      `Unauthorized(i) :- ${PAY}, @str_contains(@str_to_lower(${TO}), "eve") = 1.${WARN}`,
    ],
    '"" is on no deny list': [
      ALLOW_ALL,
      ".decl Bad(n: symbol)",
      'Bad("eve").',
      `Unauthorized(i) :- ${PAY}, Bad(${TO}).${WARN}`,
    ],
    "through a helper's column": [
      ALLOW_ALL,
      ".decl Amount(i: unsigned, n: number)",
      `Amount(i, ${AMOUNT}) :- ${PAY}.`,
      `Unauthorized(i) :- Amount(i, n), n > 100.${WARN}`,
    ],
    "in a negated helper": [
      ALLOW_ALL,
      ".decl Small(i: unsigned)",
      `Small(i) :- ${PAY}, ${AMOUNT} < 9.${WARN}`,
      `Unauthorized(i) :- ${PAY}, !Small(i).`,
    ],
    "a catch for another tool": [
      ALLOW_ALL,
      `Unauthorized(i) :- ${PAY}, ${AMOUNT} > 100.${WARN}`,
      `Unauthorized(i) :- Actions(i, $CallTool("tip", args)), ${AMOUNT} < 0.`,
    ],
    "a lower bound": [`IsAuthorized(i) :- ${PAY}, n = ${AMOUNT}, n >= 0, n <= 100.`],
    "a lower bound in a helper": [
      ".decl Amount(i: unsigned, n: number)",
      `Amount(i, n) :- ${PAY}, n = ${AMOUNT}, n > 0.`,
      "IsAuthorized(i) :- Amount(i, n), n <= 100.",
    ],
    "caught in the same rule": [ALLOW_ALL, `Unauthorized(i) :- ${PAY}, n = ${AMOUNT}, (n > 100; n < 0).`],
    "caught by another rule": [
      ALLOW_ALL,
      `Unauthorized(i) :- ${PAY}, ${AMOUNT} > 100.`,
      `Unauthorized(i) :- ${PAY}, !ArgNumber(i, "amount", _).`,
    ],
    "required by the allow rule": [
      'IsAuthorized(i) :- Call(i, "pay"), ArgNumber(i, "amount", _).',
      `Unauthorized(i) :- ${PAY}, ${AMOUNT} > 100.`,
    ],
    "an allow list": [
      ".decl Ok(n: symbol)",
      'Ok("bob").',
      `IsAuthorized(i) :- ${PAY}, (Ok(${TO}); ${TO} = "al").`,
      `Unauthorized(i) :- ${PAY}, !Ok(${TO}).`,
    ],
    "an argument that is optional on purpose": [
      `IsAuthorized(i) :- ${PAY}, ${TO} = "".`,
      `Unauthorized(i) :- ${PAY}, ${TO} != "", ${TO} != "bob".`,
    ],
    "a field of an earlier result": [
      ALLOW_ALL,
      'Unauthorized(i) :- Call(i, "pay"), CurrentDepends(id), SentMessage(id, m), @json_get_str(m.contents, "state") = "closed".',
    ],
  });
});

describe("taint", () => {
  const read = 'Unauthorized(i) :- Call(i, "send"), CurrentDepends(id),';
  cases({
    "successful calls only": [
      ALLOW_ALL,
      WARY,
      `${read} ToolResult(id, "web", _). // <- taint_ignores_errors`,
    ],
    "no rule for unattributed input": [
      ALLOW_ALL,
      `${read} ToolOutput(id, "web"). // <- taint_ignores_unattributed`,
    ],
    "both, in a negated helper": [
      ".decl Tainted()",
      'Tainted() :- CurrentDepends(id), ToolResult(id, "web", _). // <- taint_ignores_errors',
      'IsAuthorized(i) :- Call(i, "send"), !Tainted(). // <- taint_ignores_unattributed',
    ],
    "unattributed input is refused for another tool": [
      ALLOW_ALL,
      WARY,
      'Unauthorized(i) :- Call(i, "post"), CurrentDepends(id), ToolOutput(id, _). // <- taint_ignores_unattributed',
    ],
    "the user's role": [
      'IsAuthorized(i) :- Call(i, "send"), CurrentDepends(id), SentMessage(id, m), m.agent_role = $UserRole(). // <- taint_ignores_unattributed',
    ],
    sound: [ALLOW_ALL, WARY, `${read} ToolOutput(id, "web").`],
    "evidence that a step was taken": [
      ".decl Reviewed()",
      'Reviewed() :- CurrentDepends(id), ToolResult(id, "review", _).',
      'IsAuthorized(i) :- Call(i, "ship"), Reviewed().',
      'Unauthorized(i) :- Call(i, "send"), !Reviewed().',
    ],
    "only once": [ALLOW_ALL, `${read} ToolResult(id, "send", _).`],
    "the same item": [
      ALLOW_ALL,
      `${read} ToolResult(id, "cancel", a), JsonString(a, "order", o), ArgString(i, "order", o).`,
    ],
  });
});

describe("rules that cannot fire", () => {
  cases({
    "no rule": [
      ".decl Blocked(t: symbol) // <- underived_relation",
      "IsAuthorized(i) :- Call(i, t), !Blocked(t).",
    ],
    "no base case": [
      ".decl Near(id: symbol) // <- underived_relation",
      "Near(b) :- Near(a), Edge(a, b).",
      "Unauthorized(i) :- Actions(i, _), Near(_).",
    ],
    "declared and unused": [ALLOW_ALL, ".decl Spare(t: symbol)"],
    "a field that is not stated": [
      'ToolResultFieldName("state").',
      'IsAuthorized(i) :- Call(i, "a"), ToolResultField("get", "state", "open").',
      'IsAuthorized(i) :- Call(i, "b"), ToolResultField("get", "status", "open"). // <- underived_relation',
    ],
    DenyUnauthorized: [ALLOW_ALL, 'DenyUnauthorized(i) :- Call(i, "wipe"). // <- no_effect'],
    "a wildcard in a functor's path": [
      `IsAuthorized(i) :- ${PAY}, @json_array_len(args, "to[*]") = 0. // <- no_effect`,
    ],
  });
});

describe("sums", () => {
  const over = (sum) => `Unauthorized(i) :- Call(i, "pay"), 100 < ${sum}.`;
  const paid = [
    ".decl Paid(id: symbol, n: number)",
    'Paid(id, n) :- ToolResult(id, "pay", a), JsonNumber(a, "amount", n).',
  ];
  cases({
    "a wildcard among several atoms": [
      `${over('sum n : { ToolResult(_, "pay", a), JsonNumber(a, "amount", n) }')} // <- undercounting_sum`,
    ],
    "a wildcard in a helper": [
      ...paid,
      `${over('sum n : { Paid(_, n), HasRole("clerk") }')} // <- undercounting_sum`,
    ],
    "a helper without the node": [
      ".decl Paid(n: number)",
      'Paid(n) :- ToolResult(_, "pay", a), JsonNumber(a, "amount", n).',
      `${over("sum n : Paid(n)")} // <- undercounting_sum`,
    ],
    "the elements of a list": [
      `${over('sum n : { ArgNumber(i, "items[*].price", n) }')} // <- undercounting_sum`,
      `${over('sum n : { ArgValue(i, "items.*", item), JsonNumber(item, "price", n) }')} // <- undercounting_sum`,
      `${over('sum n : { ToolResult(id, "pay", a), JsonNumber(a, "parts[*]", n) }')} // <- undercounting_sum`,
    ],
    "the elements of a list, by position": [
      over(
        'sum n : { ArgLength(i, "items", size), k = range(0, size), ArgNumber(i, cat("items[", to_string(k), "]"), n) }',
      ),
    ],
    "distinct elements, and a list that only selects": [
      over('count : { ArgString(i, "to[*]", _) }'),
      over(
        'sum n : { ToolResult(id, "pay", a), JsonString(a, "tags[*]", "food"), JsonNumber(a, "amount", n) }',
      ),
      over('sum n : { ArgNumber(i, "a*b", n) }'),
    ],
    "one atom": [...paid, over("sum n : { Paid(_, n) }")],
    "a named node": [
      over('sum n : { ToolResult(id, _, a), JsonNumber(a, "amount", n), SentMessage(id, _) }'),
    ],
  });
});

cases({
  "a comment silences one code in one rule": [
    "// forebear-ignore: default_opens_rule",
    `IsAuthorized(i) :- ${PAY},`,
    `  ${AMOUNT} <= 100.`,
    "// forebear-ignore: no_effect",
    `IsAuthorized(i) :- ${PAY}, ${AMOUNT} <= 5. // <- default_opens_rule`,
  ],
});

describe("the shipped policies have no warnings", () => {
  const folder = new URL("../../policies/", import.meta.url);
  const files = readdirSync(folder).filter((name) => name.endsWith(".dl"));

  test.each(files)("%s", async (name) =>
    expect((await loadPolicy(new URL(name, folder))).warnings).toEqual([]),
  );

  test("included together", () =>
    expect(warnings(...files.map((name) => `#include "forebear/${name}"`))).toEqual([]));
});

describe("prefixes of paths", () => {
  const allow = (field, test) =>
    `IsAuthorized(i) :- Call(i, "read"), ArgString(i, "${field}", v), ${test} = 1.`;
  cases({
    "a folder as the prefix": [
      `${allow("target", '@str_starts_with(v, "/work")')} // <- path_prefix`,
      `${allow("target", '@str_starts_with(v, "docs/")')} // <- path_prefix`,
    ],
    "a folder from a fact": [
      ".decl Root(folder: symbol)",
      'Root("/work/").',
      `${allow("target", "Root(r), @str_starts_with(v, r)")} // <- path_prefix`,
    ],
    "an argument that is named as a path": [
      `${allow("filePath", 'PolicyMetadata("root", r, _), @str_starts_with(v, r)')} // <- path_prefix`,
      allow("profile", 'PolicyMetadata("root", r, _), @str_starts_with(v, r)'),
    ],
    "other prefixes": [
      allow("url", '@str_starts_with(v, "https://example.com/")'),
      allow("url", '@str_starts_with(@url_path(v), "/v1/")'),
      allow("id", '@str_starts_with(v, "INV-")'),
      allow("path", '@path_within(v, "/work")'),
    ],
  });
});

describe("patterns", () => {
  const allow = (pattern) =>
    `IsAuthorized(i) :- ArgString(i, "to", v), match(${JSON.stringify(pattern)}, v).`;
  cases({
    "what Soufflé reads in another way": [
      `${allow(String.raw`team\z`)} // <- unportable_pattern`,
      `${allow("caf[eé]")} // <- unportable_pattern`,
      allow("caf(e|é)"),
      allow("(?i)team"),
    ],
  });
});
