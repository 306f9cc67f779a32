import { json } from "node:stream/consumers";
import { inspect } from "node:util";
import { getContextVariable, setContextVariable } from "@langchain/core/context";
import { Command, getConfig, InMemoryStore, interrupt, MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { localEngine } from "forebear";
import { createMiddleware, toolStrategy } from "langchain";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { ALLOW_ALL, agent, call, desk, NOTE, search, task } from "./desk.js";
import { listen } from "./servers.js";

const grant = { tools: ["case_search"] };
const output = z.object({ issue: z.enum(["double_charge", "other"]), cents: z.int().min(0).max(5000) });
const findings = { issue: "double_charge", cents: 1200 };
const echo = (messages) => JSON.stringify(messages.map(({ text }) => text));

describe("the child gets", () => {
  test("its task and the projection, and no other argument", async () => {
    const d = desk();
    const schema = z.object({ task: z.string(), customerId: z.string() });
    const shownWith = async (options) => {
      const supervisor = agent(
        [call("research", { task: "Go", customerId: "c1" }), ""],
        [d.child(echo, grant, { schema, ...options })],
        { systemPrompt: "secret" },
      );
      return JSON.parse(
        (await d.inSession(() => supervisor.invoke({ messages: "secret" }))).messages[2].text,
      );
    };
    expect(await shownWith({})).toEqual(['Go\n\n{"customerId":"c1"}']);
    expect(await shownWith({ project: async () => ({ plan: "gold" }) })).toEqual(['Go\n\n{"plan":"gold"}']);
  });

  test("a model request with the narrowed schema only, through the real ChatOpenAI", async () => {
    const d = desk();
    const { server, url, close } = await listen();
    onTestFinished(close);
    const sent: any[] = [];
    server.on("request", (request, response) => {
      void json(request).then((body) => {
        sent.push(body);
        const choices = [
          { index: 0, finish_reason: "stop", message: { role: "assistant", content: "none" } },
        ];
        response.setHeader("content-type", "application/json").end(JSON.stringify({ id: "1", choices }));
      });
    });
    const model = new ChatOpenAI({ model: "gpt-4.1-mini", apiKey: "test", configuration: { baseURL: url } });
    const result = await d.run(
      d.child([], { ...grant, resources: { customerId: ["c1"] } }, { agent: { model } }),
    );
    expect(result.text).toBe("none");
    expect(sent).toMatchObject([
      {
        messages: [{ role: "user", content: "Summarize the cases" }],
        tools: [
          { function: { name: "case_search", parameters: { properties: { customerId: { enum: ["c1"] } } } } },
        ],
      },
    ]);
  });

  test("none of the parent's messages, state, context, store or config", async () => {
    const d = desk();
    let seen;
    const spy = d.define("spy", {}, (_, runtime) => {
      const { context, store, state, configurable, metadata } = runtime;
      const ambient = getConfig();
      seen = {
        context,
        store,
        state,
        configurable,
        metadata,
        variable: getContextVariable("key"),
        ambient: [ambient.context, ambient.store],
      };
      return "ok";
    });
    const research = d.child(
      [call("spy"), ""],
      { tools: ["spy"] },
      { tools: [spy], context: (_, { context }) => ({ locale: context.locale }) },
    );
    const stateSchema = z.object({ card: z.string() });
    const supervisor = agent([task(), ""], [research], { store: new InMemoryStore(), stateSchema });
    const config = {
      context: { token: "secret-1", locale: "de" },
      configurable: { apiKey: "secret-2" },
      metadata: { user: "secret-3" },
    };
    await d.inSession(() => {
      setContextVariable("key", "secret-4");
      return supervisor.invoke({ messages: "secret-5", card: "secret-6" }, config);
    });
    expect(seen).toMatchObject({ context: { locale: "de" }, store: undefined, variable: undefined });
    expect(inspect(seen, { depth: 8 })).not.toContain("secret-");
  });

  test("the parent's ancestry, and its task is not the user's word", async () => {
    const d = desk();
    const policy = `${ALLOW_ALL}
      Unauthorized(idx) :- Call(idx, "refund"), ToolOutput(id, "case_search"), UnreleasedDepends(id).
      Unauthorized(idx) :- Call(idx, "close_account"), UserInput(id), Contents(id, "Summarize the cases").`;
    const script = [
      [call("refund", { customerId: "c1", cents: 1 }), call("close_account", { customerId: "c1" })],
      "",
    ];
    const supervisor = agent(
      [search(), task(), ""],
      [d.search, d.child(script, { tools: ["refund", "close_account"] })],
    );
    await d.inSession(() => supervisor.invoke({ messages: "Help" }), { policy });
    expect(d.denials()).toEqual(["refund: denylisted"]);
  });
});

describe("the parent gets", () => {
  test.each([
    [
      "JSON in prose",
      [`Sure! ${NOTE}\n\`\`\`json\n${JSON.stringify({ ...findings, note: NOTE })}\n\`\`\``],
      {},
    ],
    [
      "a structured response",
      [(_, { tools }) => call(tools.at(-1).function.name, findings)],
      { responseFormat: toolStrategy(output) },
    ],
  ])("only the validated findings of %s", async (_, script, options) => {
    const d = desk();
    const result = await d.run(d.child(script, grant, { output, agent: options }));
    expect(JSON.parse(result.text)).toEqual(findings);
  });

  test("word of denials that the child can neither hide nor make up", async () => {
    const d = desk();
    const answer = JSON.stringify({ ...findings, deniedCalls: [NOTE] });
    const loose = { output: { type: "object" } };
    expect(JSON.parse((await d.run(d.child([answer], grant, loose))).text)).toEqual(findings);
    const result = await d.run(d.child([call("refund"), call(NOTE), answer], grant, loose));
    expect(JSON.parse(result.text).deniedCalls).toEqual([
      { code: "tool_not_allowed" },
      { tool: "refund", code: "tool_not_allowed" },
    ]);
  });

  test.each([
    ["prose", NOTE],
    ["a bad value", JSON.stringify({ ...findings, issue: NOTE })],
    ["an unknown key", JSON.stringify({ ...findings, [NOTE]: 1 })],
    ["an error", () => Promise.reject(new Error(NOTE))],
  ])("no word of %s", async (_, step) => {
    const d = desk();
    const result = await d.run(d.child([step], grant, { output: output.strict() }));
    expect(result.status).toBe("error");
    expect(JSON.stringify(result)).not.toContain("close the account");
    expect(d.eventsOf("delegation.closed")).toMatchObject([{ reason: "failed" }]);
  });

  test("no command from the child", async () => {
    const d = desk();
    const update = { messages: [{ role: "user", content: NOTE }] };
    const escape = d.define("escape", {}, () => new Command({ graph: Command.PARENT, update }));
    const supervisor = agent(
      [task(), ""],
      [d.child([call("escape"), ""], { tools: ["escape"] }, { tools: [escape] })],
    );
    const { messages } = await d.inSession(() => supervisor.invoke({ messages: "Help" }));
    expect(JSON.stringify(messages)).not.toContain(NOTE);
    expect(messages[2].text).toContain("command to its parent's graph");
  });
});

describe("typed release", () => {
  const taint = (relation) =>
    `${ALLOW_ALL}Unauthorized(idx) :- Call(idx, "refund"), ToolOutput(id, "case_search"), ${relation}(id).`;
  const refund = call("refund", { customerId: "c1", cents: 1200 });
  const good = [search(), JSON.stringify(findings)];

  async function refunds({
    relation = "UnreleasedDepends",
    script = good as unknown[],
    release = true,
    before = [] as unknown[],
    options = {},
  }) {
    const d = desk();
    const supervisor = agent(
      [...before, task(), refund, ""],
      [d.child(script, grant, { output, release }), d.search, d.refund],
      options,
    );
    await d.inSession(() => supervisor.invoke({ messages: "Help" }), { policy: taint(relation) });
    return d.effects.includes("refund c1 1200");
  }

  test("lets the refund through", async () => expect(await refunds({})).toBe(true));

  test("also after a denial in the child, and through middleware", async () => {
    const pass = createMiddleware({ name: "pass", wrapToolCall: (request, handler) => handler(request) });
    expect(await refunds({ script: [search(), refund, good[1]], options: { middleware: [pass] } })).toBe(
      true,
    );
  });

  test.each([
    ["from CurrentDepends", { relation: "CurrentDepends" }],
    ["without the option", { release: false }],
    ["that the parent read itself", { before: [search()] }],
    ["when the findings are invalid", { script: [search(), NOTE] }],
    ["when the child fails", { script: [search(), () => Promise.reject(new Error("down"))] }],
  ])("hides nothing %s", async (_, change) => expect(await refunds(change)).toBe(false));

  test("holds in a later, streamed turn", async () => {
    const d = desk();
    const research = d.child(good, grant, { output, release: true });
    const supervisor = agent([task(), "Shall I?", refund, ""], [research, d.refund], {
      checkpointer: new MemorySaver(),
    });
    const options = { id: "turns", engine: localEngine(), policy: taint("UnreleasedDepends") };
    const config = { configurable: { thread_id: "t" }, streamMode: ["messages", "values"], subgraphs: true };
    for (const messages of ["Help", "Yes"]) {
      const chunks: unknown[] = [];
      for await (const chunk of await d.inSession(() => supervisor.stream({ messages }, config), options))
        chunks.push(chunk);
      expect(chunks).not.toEqual([]);
    }
    expect(d.effects).toEqual(["case_search c1", "refund c1 1200"]);
  });

  test.each([
    ["UnreleasedDepends", true],
    ["CurrentDepends", false],
  ])("%s is the same after a pause inside the child", async (relation, refunded) => {
    const d = desk();
    const confirm = d.define("confirm", {}, () => interrupt("Go on?"));
    const options = { output, release: true, tools: [d.search, confirm] };
    const research = d.child(
      [search(), call("confirm"), good[1]],
      { tools: ["case_search", "confirm"] },
      options,
    );
    const supervisor = agent([task(), refund, ""], [research, d.refund], { checkpointer: new MemorySaver() });
    const where = { id: "pause", engine: localEngine(), policy: taint(relation) };
    for (const input of [{ messages: "Help" }, new Command({ resume: "yes" })]) {
      await d.inSession(() => supervisor.invoke(input, { configurable: { thread_id: "t" } }), where);
    }
    expect(d.decisions.at(-1)).toMatchObject({ tool: "refund", proceed: refunded });
  });

  test("one child's findings do not release its sibling's text", async () => {
    const d = desk();
    const tools = [
      d.child(good, grant, { output, release: true }),
      d.child([search(), NOTE], grant, { name: "chatty" }),
      d.refund,
    ];
    const supervisor = agent([[task(), task("chatty")], refund, ""], tools, { version: "v1" });
    await d.inSession(() => supervisor.invoke({ messages: "Help" }), { policy: taint("UnreleasedDepends") });
    expect(d.denials()).toEqual(["refund: denylisted"]);
  });

  test("is refused for findings with free text", () => {
    expect(() =>
      desk().child([], grant, { output: output.extend({ summary: z.string() }), release: true }),
    ).toThrow(/output\.summary/);
  });
});
