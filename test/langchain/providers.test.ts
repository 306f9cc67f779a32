import { createRequire } from "node:module";
import { ChatAnthropic, tools as anthropicTools } from "@langchain/anthropic";
import { MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { delegate } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { AIMessage, createAgent, HumanMessage, providerToolSearchMiddleware, SystemMessage } from "langchain";
import { afterAll, beforeEach, describe, expect, it, vi } from "vitest";
import { type Answer, mockProviders } from "../support/mock-providers.js";
import { ask, drain, PUBLISH, world } from "../support/world.js";

let script: Answer[] = [];
const server = await mockProviders(() => script.shift() ?? { text: "done" });
afterAll(server.close);
beforeEach(() => {
  server.requests.length = 0;
  // LangChain warns about every answer whose raw calls are all invalid.
  const warn = vi.spyOn(console, "warn").mockImplementation(() => undefined);
  return () => warn.mockRestore();
});

const common = { apiKey: "test", maxRetries: 0 };
const openAi = (fields = {}) =>
  new ChatOpenAI({ ...common, model: "gpt-test", configuration: { baseURL: `${server.url}/v1` }, ...fields });
const CLIENTS = {
  completions: openAi,
  responses: (fields = {}) => openAi({ useResponsesApi: true, ...fields }),
  anthropic: (fields = {}) =>
    new ChatAnthropic({ ...common, model: "claude-test", anthropicApiUrl: server.url, ...fields }),
};
const WAYS = {
  invoke: (agent, input, config?) => agent.invoke(input, config),
  stream: (agent, input, config?) => drain(agent.stream(input, { ...config, streamMode: "messages" })),
  events: async (agent, input, config?) =>
    (await agent.streamEvents(input, { ...config, version: "v3" })).output,
};
const ways = Object.keys(WAYS).flatMap((way) => ["v0", "v1"].map((outputVersion) => [way, outputVersion]));

/** This version's events give any stop reason but `max_tokens` as a normal end, so nothing can tell them apart. */
const EVENTS_LOSE_STOP =
  createRequire(import.meta.url)("@langchain/anthropic/package.json").version === "1.6.0";

const REASONING = { type: "reasoning", id: "rs_1", summary: [] };
const cut = (raw: string) => [{ name: "publish", raw }];

describe.each([
  ["completions", { calls: cut('{"text":"do not'), stop: "length" }],
  ["completions", { calls: cut(""), stop: "length" }],
  ["completions", { calls: [PUBLISH, PUBLISH], stop: "content_filter" }],
  ["responses", { native: [REASONING], calls: cut('{"text":"do not'), stop: "max_output_tokens" }],
  ["responses", { text: "Publishing.", calls: cut(""), stop: "content_filter" }],
  ["anthropic", { calls: cut('{"text":"do not'), stop: "max_tokens" }],
  ["anthropic", { text: "Publishing.", calls: cut(""), stop: "model_context_window_exceeded" }],
  ["anthropic", { calls: [PUBLISH, PUBLISH], stop: "refusal" }],
] as [string, Answer][])("%s %j", (client, answer) => {
  const isLost = EVENTS_LOSE_STOP && client === "anthropic" && answer.stop !== "max_tokens";
  const telling = ways.filter(([way]) => !isLost || way !== "events");
  it.each(telling)("runs nothing, and its thread goes on attributed (%s, %s)", async (way, outputVersion) => {
    const w = world();
    const agent = w.agent([], { model: CLIENTS[client]({ outputVersion }), checkpointer: new MemorySaver() });
    script = [answer];
    await w.run(() => WAYS[way](agent, ask(), w.thread));
    expect([w.effects, server.requests.length]).toEqual([[], 1]);
    script = [{ calls: [PUBLISH] }];
    await w.run(() => WAYS[way](agent, ask("again"), w.thread));
    expect(w.verdicts()).toEqual(["allow"]);
  });
});

it.each([
  { stopReason: "guardrail_intervened" },
  { messageStop: { stopReason: "max_tokens" } },
  { finishReason: "SAFETY" },
  { finishReason: "model_length" },
  { finish_reason: "lengthlength" },
  { finish_reason: "error" },
  { done_reason: "length" },
])("a call that ends with %j leaves nothing to send back", async (response_metadata) => {
  const w = world();
  const content = [{ type: "functionCall", functionCall: PUBLISH }];
  const answer = new AIMessage({ content, tool_calls: [{ ...PUBLISH, id: "p" }], response_metadata });
  const { messages } = await w.run(() => w.agent([answer]).invoke(ask()));
  expect(w.effects).toEqual([]);
  expect(messages.at(-1).content).toEqual([
    { type: "text", text: expect.stringContaining("publish did not run") },
  ]);
});

it.skipIf(EVENTS_LOSE_STOP)(
  "a refused call that a tool body reads from a model's events does not run",
  async () => {
    const w = world();
    script = [{ calls: [PUBLISH], stop: "refusal" }];
    const relay = w.define("relay", async () => {
      const { tool_calls } = await CLIENTS.anthropic().streamEvents("go");
      return w.tools.publish.invoke(tool_calls![0]!.args);
    });
    await w.run(() => w.agent([{ name: "relay" }, "ok"], { tools: [relay] }).invoke(ask()));
    expect([w.ran("publish"), w.decisions.at(-1).reasons[0].code]).toEqual([[], "unfinished_call"]);
  },
);

const SEARCHES = {
  responses: [
    { type: "web_search_call", id: "ws_1", status: "completed", action: { type: "search", query: "q" } },
  ],
  anthropic: [
    { type: "server_tool_use", id: "srv_1", name: "web_search", input: { query: "q" } },
    { type: "web_search_tool_result", tool_use_id: "srv_1", content: [] },
  ],
};
const TOOL_SEARCHES = {
  responses: [
    { type: "tool_search_call", id: "ts_1", execution: "server", status: "completed", arguments: {} },
    { type: "tool_search_output", id: "ts_1", execution: "server", status: "completed", tools: [] },
  ],
  anthropic: [
    { type: "server_tool_use", id: "srv_1", name: "tool_search_tool_bm25", input: { query: "q" } },
    { type: "tool_search_tool_result", tool_use_id: "srv_1", content: { tool_references: [] } },
  ],
};

describe.each(["responses", "anthropic"])("%s", (client) => {
  it.each(ways)("a search that nobody asked for is unattributed (%s, %s)", async (way, outputVersion) => {
    const w = world();
    const agent = w.agent([], { model: CLIENTS[client]({ outputVersion }) });
    for (const native of [[], SEARCHES[client]]) {
      script = [{ native, calls: [PUBLISH] }];
      await w.run(() => WAYS[way](agent, ask()));
    }
    expect(w.verdicts()).toEqual(["allow", "unattributed"]);
  });

  it.each([
    ["invoke", (model) => model.invoke("q")],
    ["stream", (model) => drain(model.stream("q"))],
    ["events", (model) => model.streamEvents("q").text],
    [
      "a model around it",
      (model) => new ScriptedModel(async () => (await model.invoke("q")).text).invoke("q"),
    ],
  ])("so is one that a tool body reads by %s", async (_, read) => {
    const w = world();
    const lookup = w.define("lookup", async () => (await read(CLIENTS[client]()), "found"));
    for (const native of [[], SEARCHES[client]]) {
      script = [{ native, text: "found" }];
      await w.run(() => w.agent([{ name: "lookup" }, PUBLISH, "ok"], { tools: [lookup] }).invoke(ask()));
    }
    expect(w.verdicts()).toEqual(["allow", "unattributed"]);
  });

  it.each(ways)("a search among the app's own tools adds nothing (%s, %s)", async (way, outputVersion) => {
    const w = world();
    const middleware = [providerToolSearchMiddleware({ searchableTools: ["publish"] })];
    script = [{ native: TOOL_SEARCHES[client], calls: [PUBLISH] }];
    await w.run(() =>
      WAYS[way](w.agent([], { model: CLIENTS[client]({ outputVersion }), middleware }), ask()),
    );
    expect(server.requests[0].tools.at(-1).type).toMatch(/^tool_search/);
    expect(w.verdicts()).toEqual(["allow"]);
  });
});

it.each([
  ["unattributed", { modelKwargs: { plugins: [{ id: "web" }] } }],
  ["unattributed", { modelKwargs: { search_parameters: { mode: "auto" } } }],
  ["unattributed", { modelKwargs: { extra_body: { enable_search: true } } }],
  ["unattributed", { modelKwargs: { some_gateway: { enable_web_search: "on" } } }],
  ["unattributed", { modelKwargs: { data_sources: [{ type: "azure_search" }] } }],
  ["unattributed", { modelKwargs: { models: ["a/b", "a/c:online"] } }],
  ["unattributed", { model: "gpt-4o-search-preview" }],
  ["unattributed", { model: "perplexity/sonar-pro" }],
  ["unattributed", { model: "groq/compound" }],
  ["allow", { modelKwargs: { plugins: [{ id: "response-healing" }, { id: "web", enabled: false }] } }],
  [
    "allow",
    { modelKwargs: { search_parameters: { mode: "off" }, enable_search: false, disable_search: true } },
  ],
  ["allow", { modelKwargs: { metadata: { search_id: "1" }, research_team: "a" } }],
])("the verdict is %s for a model with %j, which leaves no trace", async (verdict, fields) => {
  const w = world();
  script = [{ calls: [PUBLISH] }];
  await w.run(() => w.agent([], { model: openAi(fields) }).invoke(ask()));
  expect(w.verdicts()).toEqual([verdict]);
});

it.each([
  ["unattributed", { response_metadata: { groundingMetadata: { webSearchQueries: ["q"] } } }],
  ["unattributed", { response_metadata: { usage: { num_sources_used: 2 } } }],
  ["unattributed", { additional_kwargs: { citations: ["https://example.com"] } }],
  ["unattributed", { content: [{ type: "text", text: "a", annotations: [{ type: "url_citation" }] }] }],
  [
    "allow",
    { response_metadata: { groundingMetadata: {}, usage: { server_tool_use: { web_search_requests: 0 } } } },
  ],
  ["allow", { additional_kwargs: { citations: [{ documentIds: ["read_public:0"] }] } }],
])("the verdict is %s after an answer with %j", async (verdict, fields) => {
  const w = world();
  const answer = new AIMessage({ content: "", tool_calls: [{ ...PUBLISH, id: "p" }], ...fields });
  await w.run(() => w.agent([answer, "ok"]).invoke(ask()));
  expect(w.verdicts()).toEqual([verdict]);
});

it("a provider's tool that a system message adds is refused before the request is sent", async () => {
  const w = world();
  const tool = { type: "tool_definition", definition: { type: "web_fetch_20250910", name: "web_fetch" } };
  const addition = new SystemMessage({
    content: [{ type: "non_standard", value: { type: "tool_addition", tool } }],
  });
  const agent = w.agent([], { model: CLIENTS.anthropic() });
  await expect(
    w.run(() => agent.invoke({ messages: [new HumanMessage("go"), addition] })),
  ).rejects.toMatchObject({
    code: "hidden_input",
  });
  expect(server.requests).toEqual([]);
});

describe("under a grant", () => {
  const delegateTo = (w, child, tools) => {
    const worker = delegate(child, { name: "worker", description: "Works", grant: { tools } });
    return w.run(() =>
      w.agent([{ name: "worker", args: { task: "go" } }, "ok"], { tools: [worker] }).invoke(ask()),
    );
  };

  it("a tool that the provider defines and the app runs can be used", async () => {
    const w = world();
    const execute = vi.fn(() => "listed");
    script = [{ calls: [{ name: "bash", args: { command: "ls" } }] }];
    const tools = [anthropicTools.bash_20250124({ execute })];
    await delegateTo(w, createAgent({ model: CLIENTS.anthropic(), tools }), ["bash"]);
    expect([execute.mock.calls.length, w.verdicts("bash")]).toEqual([1, ["allow"]]);
  });

  it("a search among the app's tools finds only those that are granted", async () => {
    const w = world();
    const middleware = [providerToolSearchMiddleware({ searchableTools: ["publish"] })];
    await delegateTo(w, w.agent([], { model: CLIENTS.anthropic(), middleware }), ["publish"]);
    expect(server.requests[0].tools.map(({ name }) => name)).toEqual(["publish", "tool_search_tool_bm25"]);
  });
});
