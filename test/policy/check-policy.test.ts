import { checkPolicy, compilePolicy, definePolicy } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { createAgent, createMiddleware, tool } from "langchain";
import { expect, test } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod/v3";

const send = tool(() => "", {
  name: "send",
  schema: z.object({
    to: z.array(z.string()),
    cc: z.string().nullish(),
    items: z.array(z.object({ sku: z.string() })),
    headers: z.record(z.string(), z.string()),
    target: z.union([z.object({ url: z.string() }), z.object({ file: z.string() })]),
  }),
});
const read = tool(() => "", { name: "read", schema: z3.object({ id: z3.string() }) });

/** Each finding as its code and the first name that it quotes, or for an argument the last. */
async function findings(policy, tools: object = [send, read], options?) {
  const error = await checkPolicy(policy, tools, options).catch((error) => error);
  if (error && !error.diagnostics) throw error;
  return (error?.diagnostics ?? []).map(
    ({ code, message }) => `${code} ${message.match(/"[^"]*"/g).join(" ")}`,
  );
}
const described = (authority, more = {}) =>
  definePolicy({ tools: { read: { does: "read" }, send: { does: "act", authority }, ...more } });

test("paths through lists, unions, maps and optional values are found", async () => {
  const paths = [
    "to",
    "to[*]",
    "cc?",
    "items[*].sku",
    "items[0].*",
    "headers.any",
    "target.url",
    "target.file",
  ];
  expect(await findings(described(Object.fromEntries(paths.map((path) => [path, "word"]))))).toEqual([]);
});

test.each(["bcc", "items[*].id", "cc.name", "target.path", "to[*].address"])(
  "send has no %s",
  async (path) => {
    expect(await findings(described({ [`${path}?`]: "word" }))).toEqual([
      `unknown_argument "send" "${path}"`,
    ]);
  },
);

test("the error names the place and what may have been meant", async () => {
  const policy = compilePolicy('#include "forebear/origins.dl"\nReads("read"). Acts("sned").', {
    file: "a.dl",
  });
  await expect(checkPolicy(policy, [send, read])).rejects.toMatchObject({
    name: "PolicyError",
    message: expect.stringMatching(
      /a\.dl:2:21: .*no tool "sned"\. Did you mean send\?[^]*nothing about the tool "send"/,
    ),
  });
});

test.each([
  { destination: "email", optional: true },
  { from: "account" },
  { from: "user" },
  { askAbove: 1 },
  { askAboveTotal: 1 },
  { boundTo: "tenant" },
  { boundTo: "principal" },
] as const)("a misspelled path with %j is found", async (rules) => {
  const policy = definePolicy({ tools: { read: {}, send: { effect: "action", arguments: { ccc: rules } } } });
  expect(await findings(policy)).toEqual(['unknown_argument "send" "ccc"']);
});

test("a path into another tool's arguments is checked, and one into an answer is not", async () => {
  const of = (argument) => ({ tool: "read" as const, argument });
  const to = { readFirst: [of("a")], afterOtherAgent: of("b"), notAuthor: { ...of("c"), field: "author" } };
  const policy = definePolicy({
    tools: { read: { directory: { email: "[*].email" } }, send: { arguments: { to } } },
  });
  expect(await findings(policy)).toEqual(["a", "b", "c"].map((path) => `unknown_argument "read" "${path}"`));
  const writtenBy = [{ argument: "d" }, { app: { "[*].sku": "item" }, searchedBy: ["e"] }, { field: "from" }];
  expect(await findings(described({}, { read: { does: "read", writtenBy } }))).toEqual(
    ["d", "e"].map((path) => `unknown_argument "read" "${path}"`),
  );
});

test("rules and relations of one's own are read too", async () => {
  const policy = compilePolicy(`IsAuthorized(i) :- Call(i, t), (t = "send"; t = "raed").
    Unauthorized(i) :- Call(i, "send"), CurrentDepends(id), ToolOutput(id, "secret").
    Unauthorized(i) :- Call(i, "send"), HasArg(i, "bcc").
    Unauthorized(i) :- Actions(i, $CallTool("read", args)), @json_get_str(args, "key") = "x".
    Unauthorized(i) :- ArgString(i, "nowhere", _); ArgString(i, "id", "x").
    .decl Cap(name: symbol, field: symbol, most: number)
    Cap("send", "amount", 1). Cap("wire", "amount", 1).
    Unauthorized(i) :- Call(i, t), Cap(t, path, most), ArgNumber(i, path, n), n > most.
    .decl Setting(name: symbol, value: symbol)
    Setting("greeting", "Hello").
    Unauthorized(i) :- Call(i, t), Setting("barred", t), ToolOutput(_, "forebear:attachment").`);
  expect((await findings(policy)).sort()).toEqual([
    'unknown_argument "nowhere"',
    'unknown_argument "read" "key"',
    'unknown_argument "send" "amount"',
    'unknown_argument "send" "bcc"',
    'unknown_tool "raed"',
    'unknown_tool "secret"',
    'unknown_tool "wire"',
  ]);
});

test("an agent stands for its tools and its middleware's, and findings can be left out", async () => {
  const middleware = [createMiddleware({ name: "extra", tools: [read] })];
  const agent = createAgent({ model: new ScriptedModel([]), tools: [send], middleware });
  const policy = definePolicy({ tools: { send: { does: "read" }, crm: { does: "read" } } });
  expect(await findings(policy, agent)).toEqual(['unknown_tool "crm"', 'missing_tool "read"']);
  expect(await findings(policy, [agent, "crm"], { ignore: ["read"] })).toEqual([]);
  expect(await findings(policy, agent, { ignore: ["unknown_tool", "missing_tool"] })).toEqual([]);
  await expect(checkPolicy(policy, [])).rejects.toThrow("holds no tool");
});

const schema = { type: "object", properties: { to: { type: "string" } } };

test.each(
  Object.entries({
    "OpenAI's chat": { tools: [{ type: "function", function: { name: "send", parameters: schema } }] },
    "OpenAI's Responses": [{ type: "function", name: "send", parameters: schema }],
    Anthropic: [{ name: "send", input_schema: schema }],
    MCP: { jsonrpc: "2.0", result: { tools: [{ name: "send", inputSchema: schema }] } },
    Bedrock: { toolConfig: { tools: [{ toolSpec: { name: "send", inputSchema: { json: schema } } }] } },
    Gemini: [{ functionDeclarations: [{ name: "send", parameters: schema }] }],
    "the AI SDK": { send: { inputSchema: z.object({ to: z.string() }) } },
  }),
)("tools are read as %s has them", async (_, tools) => {
  const policy = definePolicy({
    tools: { send: { does: "act", authority: { to: "email", "cc?": "email" } } },
  });
  expect(await findings(policy, tools)).toEqual(['unknown_argument "send" "cc"']);
});
