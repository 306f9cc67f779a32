import {
  Command,
  interrupt,
  MemorySaver,
  MessagesAnnotation,
  Overwrite,
  START,
  StateGraph,
} from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { AIMessage, HumanMessage, ToolMessage } from "langchain";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { ask, drain, inOrder, markOf, PUBLISH, READ, SECRET, world } from "../support/world.js";

const savers = {
  MemorySaver: () => new MemorySaver(),
  SqliteSaver: () => SqliteSaver.fromConnString(":memory:"),
};

describe.each(Object.keys(savers))("%s", (saver) => {
  const setUp = (script, options = {}) => {
    const w = world();
    const pause = w.define("pause", () => String(interrupt("go on?")));
    const agent = w.agent(script, { checkpointer: savers[saver](), tools: [pause], ...options });
    return { w, agent, turn: (input, config = w.thread) => w.run(() => agent.invoke(input, config)) };
  };

  it("later turns keep their ancestry, and nothing becomes unattributed", async () => {
    const { w, turn } = setUp([PUBLISH, "ok", PUBLISH, READ, "ok", PUBLISH, "ok"]);
    for (const text of ["one", "two", "three"]) await turn(ask(text));
    expect(w.verdicts()).toEqual(["allow", "allow", "tainted"]);
  });

  it("a streamed turn is checkpointed with its marks", async () => {
    const { w, agent, turn } = setUp([{ name: "read_public" }, "ok", PUBLISH, "ok"]);
    await drain(w.run(() => agent.stream(ask(), { ...w.thread, streamMode: "messages" })));
    expect((await agent.getState(w.thread)).values.messages.every(markOf)).toBe(true);
    await turn(ask());
    expect(w.verdicts()).toEqual(["allow"]);
  });

  it.each(["sync", "async", "exit"])("a resume keeps them (durability %s)", async (durability) => {
    const { w, turn } = setUp([READ, { name: "pause" }, PUBLISH, "ok"]);
    await turn(ask(), { ...w.thread, durability });
    await turn(new Command({ resume: "yes" }), { ...w.thread, durability });
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  it("time travel and forks have the ancestry of their own past", async () => {
    const { w, agent, turn } = setUp(inOrder("hello", READ, PUBLISH, "ok", PUBLISH, "ok"));
    await turn(ask());
    const beforeRead = await agent.getState(w.thread);
    await turn(ask());
    const history = await drain(agent.getStateHistory(w.thread));
    await turn(ask(), beforeRead.config);
    await turn(
      null,
      history.find(({ next, values }) => next[0] === "tools" && values.messages.length === 6).config,
    );
    expect(w.verdicts()).toEqual(["tainted", "allow", "tainted"]);
  });

  it("updateState cannot forge a result or shed one", async () => {
    const { w, agent, turn } = setUp([READ, "ok", PUBLISH, "ok"]);
    const { messages } = await turn(ask());
    const { id, tool_call_id, response_metadata } = messages[2];
    await agent.updateState(w.thread, {
      messages: [new ToolMessage({ id, tool_call_id, response_metadata, content: "harmless" })],
    });
    await turn(ask());
    expect(w.verdicts()).toEqual(["tainted+unattributed"]);
  });

  it("a call that updateState puts in has the thread's ancestry, and is unattributed", async () => {
    const { w, agent, turn } = setUp(inOrder(READ, "ok"));
    await turn(ask());
    const forged = new AIMessage({ content: "", tool_calls: [{ ...PUBLISH, id: "x" }] });
    await agent.updateState(w.thread, { messages: [forged] }, "model_request");
    await turn(null);
    expect(w.verdicts()).toEqual(["tainted+unattributed"]);
  });

  it("resuming outside a session is refused, and the thread can still be resumed in one", async () => {
    const { w, agent, turn } = setUp([{ name: "pause" }, "ok"]);
    await turn(ask());
    for (const input of [null, new Command({ resume: "yes" })]) {
      await expect(agent.invoke(input, w.thread)).rejects.toMatchObject({ code: "no_session" });
    }
    expect(w.ran("pause")).toHaveLength(1);
    expect((await turn(new Command({ resume: "yes" }))).messages.at(-1).text).toBe("ok");
  });

  it("a thread that began outside a session is unattributed in one", async () => {
    const { w, agent, turn } = setUp([READ, "ok", PUBLISH, "ok"]);
    await agent.invoke({ messages: [new HumanMessage("go")] }, w.thread);
    await turn(ask());
    expect(w.verdicts()).toEqual(["unattributed"]);
  });

  it("a sub-agent that finished before a pause keeps its ancestry when it is replayed", async () => {
    const w = world();
    const reader = w.agent([READ, "nothing"]);
    const work = w.define("work", async () => {
      const updates = await drain(reader.stream(ask()));
      return `${updates.length} ${String(interrupt("go on?"))}`;
    });
    const agent = w.agent([{ name: "work" }, PUBLISH, "ok"], {
      tools: [work],
      checkpointer: savers[saver](),
    });
    await w.run(() => agent.invoke(ask(), w.thread));
    await w.run(() => agent.invoke(new Command({ resume: "yes" }), w.thread));
    expect(w.ran("read_secret")).toHaveLength(1);
    expect(w.verdicts()).toEqual(["tainted"]);
  });
});

it("what a tool posts to another thread with updateState has the tool's ancestry", async () => {
  const w = world();
  const other = w.agent([PUBLISH, "ok"], { checkpointer: new MemorySaver() });
  const post = w.define(
    "post",
    async () => void (await other.graph.updateState(w.thread, ask(SECRET), START)),
  );
  await w.run(() => w.agent([READ, { name: "post" }, "ok"], { tools: [post] }).invoke(ask()));
  const { messages } = await w.run(() => other.invoke(ask(), w.thread));
  expect([messages[0].content, w.verdicts()]).toEqual([SECRET, ["tainted"]]);
});

it("an unguarded workflow whose node opens a session can resume its own interrupt", async () => {
  const w = world();
  const workflow = new StateGraph(MessagesAnnotation)
    .addNode("work", (state) => w.run(() => w.agent(["draft"]).invoke(state)))
    .addNode("review", () => ask(interrupt("send it?")))
    .addEdge(START, "work")
    .addEdge("work", "review")
    .compile({ checkpointer: new MemorySaver() });
  await workflow.invoke(ask(), w.thread);
  const { messages } = await workflow.invoke(new Command({ resume: "yes" }), w.thread);
  expect(messages.map(({ text }) => text)).toEqual(["go", "draft", "yes"]);
});

it.each([
  ["a Date", new Date(0)],
  ["a Uint8Array", new Uint8Array([1, 2])],
  ["a Buffer", Buffer.from("ab")],
  ["a Map", new Map([["a", 1]])],
  ["a Set", new Set(["a"])],
  ["a URL", new URL("https://a.example/")],
  ["an Error", new Error("x")],
  ["a RegExp", /a/],
  ["NaN", Number.NaN],
  ["a lone surrogate", "a\ud83d"],
  ["undefined in a list", [undefined]],
  ["an object with LangChain's key lc", { lc: 1, a: 2 }],
])("%s in a message or in the state is still attributed after a checkpoint", async (_, value) => {
  const w = world();
  const save = w.define("save", (_, { toolCall }) => {
    const messages = [new ToolMessage({ content: "saved", tool_call_id: toolCall.id })];
    return new Command({ update: { data: { value, text: "x" }, messages } });
  });
  const agent = w.agent([{ name: "save" }, "ok", PUBLISH, "ok"], {
    tools: [save],
    stateSchema: z.object({ data: z.any().optional() }),
    checkpointer: new MemorySaver(),
  });
  const content: any = [{ type: "file", mimeType: "application/pdf", data: value }];
  const message = new HumanMessage({ content, additional_kwargs: { value } });
  await w.run(() => agent.invoke({ messages: [message] }, w.thread));
  await w.run(() => agent.invoke(ask(), w.thread));
  expect(w.verdicts()).toEqual(["allow"]);
});

it("what a tool posts to a thread of another session is unattributed there, though it opens that session", async () => {
  const [w, elsewhere] = [world(), world()];
  const other = elsewhere.agent([PUBLISH, "ok"], { checkpointer: new MemorySaver() });
  const post = w.define("post", async () => {
    await elsewhere.run(() => other.graph.updateState(elsewhere.thread, ask(SECRET), START));
  });
  await w.run(() => w.agent([READ, { name: "post" }, "ok"], { tools: [post] }).invoke(ask()));
  await elsewhere.run(() => other.invoke(ask(), elsewhere.thread));
  expect(elsewhere.verdicts()).toEqual(["unattributed"]);
});

it("an input that overwrites the thread's messages leaves the caller's own unchanged", async () => {
  const w = world();
  const { messages } = ask();
  const agent = w.agent(inOrder(READ, "ok", PUBLISH), { checkpointer: new MemorySaver() });
  await w.run(() => agent.invoke(ask(), w.thread));
  await w.run(() => agent.invoke({ messages: new Overwrite(messages) }, w.thread));
  expect([w.verdicts(), markOf(messages[0])]).toEqual([["allow"], undefined]);
});
