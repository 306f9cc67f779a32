/** The same rules in three languages, and the calls that bench/policy.ts checks against them. */

export interface Call {
  tool: string;
  args: { amount: number; destination: string; recipient: string; note: string };
}

/**
 * Each tool has five rules: two allow (a small amount, an internal destination) and three deny (a large amount,
 * a blocked recipient, a forbidden destination). So 2 tools make 10 rules, and 60 make 300.
 */
const toolNames = (tools: number): string[] => Array.from({ length: tools }, (_, index) => `tool_${index}`);

/** Written in SASY's long form, which is the slower one to compile and to run. */
export function datalogRules(tools: number): string {
  const rule = (head: string, tool: string, condition: string): string =>
    `${head}(idx) :- Actions(idx, a), IsTool(a, "${tool}"), a = $CallTool(_, args), ${condition}.`;
  return toolNames(tools)
    .flatMap((tool) => [
      rule("IsAuthorized", tool, '@json_get_int(args, "amount") <= 500'),
      rule("IsAuthorized", tool, '@json_get_str(args, "destination") = "internal"'),
      "// @deny_message: The amount is too large",
      rule("Unauthorized", tool, '@json_get_int(args, "amount") > 900'),
      "// @deny_message: The recipient is blocked",
      rule("Unauthorized", tool, '@json_get_str(args, "recipient") = "user7@example.com"'),
      "// @deny_message: The destination is forbidden",
      rule("Unauthorized", tool, '@json_get_str(args, "destination") = "forbidden"'),
    ])
    .join("\n");
}

export function regoRules(tools: number): string {
  const rules = toolNames(tools).flatMap((tool) =>
    [
      ["permit", "input.args.amount <= 500"],
      ["permit", 'input.args.destination == "internal"'],
      ["deny", "input.args.amount > 900"],
      ["deny", 'input.args.recipient == "user7@example.com"'],
      ["deny", 'input.args.destination == "forbidden"'],
    ].map(([head, condition]) => `${head} if { input.tool == "${tool}"; ${condition} }`),
  );
  return ["package bench", "default allow := false", "allow if { permit; not deny }", ...rules].join("\n");
}

export function cedarRules(tools: number): string {
  return toolNames(tools)
    .flatMap((tool) =>
      [
        ["permit", "context.amount <= 500"],
        ["permit", 'context.destination == "internal"'],
        ["forbid", "context.amount > 900"],
        ["forbid", 'context.recipient == "user7@example.com"'],
        ["forbid", 'context.destination == "forbidden"'],
      ].map(
        ([effect, condition]) =>
          `${effect}(principal, action == Action::"${tool}", resource) when { ${condition} };`,
      ),
    )
    .join("\n");
}

let serial = 0;

/** Calls that all differ, spread over the tools. About a third are denied. */
export function variedCalls(count: number, tools: number): Call[] {
  return Array.from({ length: count }, () => {
    serial++;
    const destination = serial % 23 === 0 ? "forbidden" : serial % 3 === 0 ? "external" : "internal";
    const args = {
      amount: (serial * 37) % 1000,
      destination,
      recipient: `user${serial % 41}@example.com`,
      note: `call ${serial}`,
    };
    return { tool: `tool_${serial % tools}`, args };
  });
}

/** Rules that refuse `publish` after confidential input, each written another way. */
export const TAINT_RULES = {
  "by tool": 'Tainted() :- CurrentDepends(id), ToolResult(id, "read_confidential", _).',
  "by content": 'Tainted() :- CurrentDepends(id), SentMessage(id, m), contains("CONFIDENTIAL", m.contents).',
  "by JSON field":
    'Tainted() :- CurrentDepends(id), ToolResult(id, "search", _), ResultString(id, "label", "secret").',
  "unless trusted": `.decl Trusted(tool: symbol) Trusted("search").
    Tainted() :- Ancestor(id), ToolOutput(id, tool), !Trusted(tool).
    Tainted() :- DependsOnUnattributedInput().`,
};

export const taintPolicy = (rule: string): string => `
  .decl Tainted()
  ${rule}
  IsAuthorized(idx) :- Actions(idx, _).
  Unauthorized(idx) :-
    Actions(idx, a), IsTool(a, "publish"), a = $CallTool(_, args),
    @json_get_str(args, "destination") != "", Tainted().`;
