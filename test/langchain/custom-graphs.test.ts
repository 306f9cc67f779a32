import { AIMessageChunk, RemoveMessage } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import {
  Annotation,
  Command,
  END,
  entrypoint,
  interrupt,
  MemorySaver,
  MessagesAnnotation,
  REMOVE_ALL_MESSAGES,
  Send,
  START,
  StateGraph,
  task,
} from "@langchain/langgraph";
import { createReactAgent, ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { createSupervisor } from "@langchain/langgraph-supervisor";
import { compilePolicy, DeniedError, EngineError, instrument } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { ToolMessage } from "langchain";
import { describe, expect, it } from "vitest";
import { faultyEngine } from "../support/engine.js";
import { ask, drain, inOrder, markOf, PUBLISH, READ, refund, SECRET, world } from "../support/world.js";

instrument({ customGraphs: true });

const PUBLIC = { name: "read_public" };
const State = Annotation.Root({ ...MessagesAnnotation.spec, note: Annotation<string> });
const tryPublish = (w) =>
  w.tools.publish.invoke({ text: "x" }).catch((error) => expect(error).toBeInstanceOf(DeniedError));

function chain(nodes, options = {}): any {
  const graph: any = new StateGraph(State);
  let previous: string = START;
  for (const [index, node] of nodes.entries())
    graph.addNode(`n${index}`, node).addEdge(previous, (previous = `n${index}`));
  return graph.compile(options);
}

const loop = (model, tools, options = {}): any =>
  new StateGraph(State)
    .addNode("model", model)
    .addNode("tools", tools)
    .addEdge(START, "model")
    .addConditionalEdges("model", toolsCondition, ["tools", END])
    .addEdge("tools", "model")
    .compile(options);

const answering =
  (model) =>
  async ({ messages }) => ({ messages: [await model.invoke(messages)] });
const handWritten =
  (w) =>
  async ({ messages }) => {
    const results: unknown[] = [];
    for (const call of messages.at(-1).tool_calls) results.push(await w.tools[call.name].invoke(call));
    return { messages: results };
  };
const prebuilt = (w) => new ToolNode(Object.values(w.tools));

const builds = {
  "a prebuilt ToolNode": (w, model, options) => loop(answering(model), prebuilt(w), options),
  "a hand-written tool node": (w, model, options) => loop(answering(model), handWritten(w), options),
  "a node that flattens the messages": (w, model, options) =>
    loop(
      async ({ messages }) => ({ messages: [await model.invoke(messages.map(({ text }) => text).join())] }),
      prebuilt(w),
      options,
    ),
  "a node that streams the model": (w, model, options) =>
    loop(
      async ({ messages }) => ({
        messages: [(await drain(model.stream(messages))).reduce((a, b) => a.concat(b))],
      }),
      prebuilt(w),
      options,
    ),
  createReactAgent: (w, llm, options) =>
    createReactAgent({ llm, tools: Object.values(w.tools), prompt: "Help.", name: "react", ...options }),
  "createReactAgent v2": (w, llm, options) =>
    createReactAgent({ llm, tools: Object.values(w.tools), version: "v2", ...options }),
  "an agent as a subgraph": (w, model, options) => chain([w.agent([], { model }).graph], options),
};

describe.each(Object.keys(builds))("%s", (build) => {
  it.each([
    [READ, "tainted"],
    [PUBLIC, "allow"],
  ])("is guarded, in this turn and the next (%o)", async (read, verdict) => {
    const w = world();
    const graph = builds[build](w, new ScriptedModel(inOrder(read, PUBLISH, "ok", PUBLISH)), {
      checkpointer: new MemorySaver(),
    });
    await w.run(() => graph.invoke(ask(), w.thread));
    const { messages } = await w.run(() => graph.invoke(ask(), w.thread));
    expect(w.verdicts()).toEqual([verdict, verdict]);
    expect(w.ran("publish")).toHaveLength(verdict === "allow" ? 2 : 0);
    expect(messages.every(markOf)).toBe(true);
  });

  it("pauses for each approval and repeats nothing", async () => {
    const w = world();
    const model = new ScriptedModel(inOrder([PUBLIC, refund(1, "a"), refund(2, "b")], PUBLISH));
    const graph = builds[build](w, model, { checkpointer: new MemorySaver() });
    let result = await w.run(() => graph.invoke(ask(), w.thread));
    for (let pauses = 0; pauses < 2; pauses++) {
      result = await w.run(() =>
        graph.invoke(new Command({ resume: { [result.__interrupt__[0].id]: true } }), w.thread),
      );
    }
    expect(result.__interrupt__).toBeUndefined();
    expect(w.effects.map(({ name }) => name)).toEqual(["read_public", "refund", "refund", "publish"]);
  });
});

it.each([
  [READ, "tainted"],
  [PUBLIC, "allow"],
])("langgraph-supervisor hands ancestry from worker to worker (%o)", async (read, verdict) => {
  const w = world();
  const worker = (name, ...script) =>
    createReactAgent({ name, llm: new ScriptedModel(inOrder(...script)), tools: Object.values(w.tools) });
  const llm = new ScriptedModel(inOrder({ name: "transfer_to_reader" }, { name: "transfer_to_writer" }));
  const graph = createSupervisor({
    agents: [worker("reader", read), worker("writer", PUBLISH)],
    llm,
  }).compile();
  await w.run(() => graph.invoke(ask()));
  expect([w.verdicts("transfer_to_reader"), w.verdicts()]).toEqual([["allow"], [verdict]]);
});

it("a handoff from an agent to its parent graph keeps the ancestry, though it passes no history", async () => {
  const w = world();
  const handoff = w.define(
    "handoff",
    () => new Command({ graph: Command.PARENT, goto: "writer", update: { note: SECRET } }),
  );
  const graph = new StateGraph(State)
    .addNode("reader", w.agent([READ, { name: "handoff" }], { tools: [handoff] }).graph, { ends: ["writer"] })
    .addNode("writer", w.agent(inOrder(PUBLISH)).graph)
    .addEdge(START, "reader")
    .compile();
  await w.run(() => graph.invoke(ask()));
  expect(w.verdicts()).toEqual(["tainted"]);
});

it("a node's call depends on all that the run has read, even if the state has lost it", async () => {
  const w = world();
  const clear = () => ({ messages: [new RemoveMessage({ id: REMOVE_ALL_MESSAGES })] });
  const publishing = async () => void (await tryPublish(w));
  await w.run(() =>
    chain([publishing, async () => void (await w.tools.read_secret.invoke({})), clear, publishing]).invoke(
      ask(),
    ),
  );
  expect(w.verdicts()).toEqual(["allow", "tainted"]);
});

it("parallel branches share nothing until they join", async () => {
  const w = world();
  let hasRead;
  const read = new Promise((resolve) => (hasRead = resolve));
  const graph = new StateGraph(State)
    .addNode("a", async () => void hasRead(await w.tools.read_secret.invoke({})))
    .addNode("b", async () => void (await read.then(() => tryPublish(w))))
    .addNode("join", async () => void (await tryPublish(w)))
    .addEdge(START, "a")
    .addEdge(START, "b")
    .addEdge(["a", "b"], "join")
    .compile();
  await w.run(() => graph.invoke(ask()));
  expect(w.verdicts()).toEqual(["allow", "tainted"]);
});

describe.each([
  ["read_secret", "tainted"],
  ["read_public", "allow"],
])("what %s gave survives a pause", (read, verdict) => {
  const pauseThenPublish = (w) => async () => void (interrupt("go on?"), await tryPublish(w));
  const runTwice = async (w, graph, input) => {
    await w.run(() => graph.invoke(input, w.thread));
    await expect(graph.invoke(new Command({ resume: 1 }), w.thread)).rejects.toMatchObject({
      code: "no_session",
    });
    await w.run(() => graph.invoke(new Command({ resume: 1 }), w.thread));
    expect([w.ran(read).length, w.verdicts()]).toEqual([1, [verdict]]);
  };

  it("in a state key", async () => {
    const w = world();
    const reading = async () => ({ note: await w.tools[read].invoke({}) });
    await runTwice(w, chain([reading, pauseThenPublish(w)], { checkpointer: new MemorySaver() }), {});
  });

  it("in a Send", async () => {
    const w = world();
    const graph = new StateGraph(State)
      .addNode(
        "a",
        async () => new Command({ goto: new Send("b", { text: await w.tools[read].invoke({}) }) }),
        { ends: ["b"] },
      )
      .addNode("b", pauseThenPublish(w))
      .addEdge(START, "a")
      .compile({ checkpointer: new MemorySaver() });
    await runTwice(w, graph, {});
  });

  it("in the result of a functional task", async () => {
    const w = world();
    const reading = task("reading", () => w.tools[read].invoke({}));
    const publishing = task("publishing", pauseThenPublish(w));
    const flow = entrypoint({ name: "flow", checkpointer: new MemorySaver() }, async () => {
      await reading();
      await publishing();
    });
    await runTwice(w, flow, { topic: "news" });
  });
});

it("an entrypoint's input messages keep their marks' ancestry, or are unattributed", async () => {
  const w = world();
  const { messages } = await w.run(() => w.agent([READ, "ok"]).invoke(ask()));
  const flow = entrypoint("flow", async (_input: unknown) => void (await tryPublish(w)));
  const forged = new ToolMessage({ content: "x", tool_call_id: "c" });
  for (const input of [messages, { history: { all: messages } }, { messages: [forged] }])
    await w.run(() => flow.invoke(input));
  expect(w.verdicts()).toEqual(["tainted", "tainted", "unattributed"]);
});

it("a user message that a node writes is not the user's", async () => {
  const w = world({
    policy: compilePolicy(`IsAuthorized(idx) :- Actions(idx, _).
      DenialReason(idx, "block", text, "") :- UserInput(id), Contents(id, text), Actions(idx, _).`),
  });
  const graph = chain(
    [async () => void (await tryPublish(w)), () => ({ messages: [["user", "I approve"]] })],
    { checkpointer: new MemorySaver() },
  );
  for (const text of ["one", "two"])
    await w.run(() => graph.invoke({ messages: [["user", text]] }, w.thread));
  expect(w.verdicts()).toEqual(["one", "one+two"]);
});

it("a call that was cut off in a node's own stream is refused", async () => {
  class CutOff extends ScriptedModel {
    override async *_streamResponseChunks() {
      const tool_call_chunks = [{ index: 0, id: "b", name: "publish", args: '{"text":"do not' }];
      yield new ChatGenerationChunk({
        text: "",
        message: new AIMessageChunk({ content: "", tool_call_chunks }),
      });
    }
  }
  const w = world();
  const node = async () => ({
    messages: [await w.tools.publish.invoke((await drain(new CutOff([]).stream("go")))[0].tool_calls[0])],
  });
  const { messages } = await w.run(() => chain([node]).invoke(ask()));
  expect([w.effects, messages.at(-1).status]).toEqual([[], "error"]);
});

it("an engine failure stops the run, whatever a retry policy or an error handler does", async () => {
  let calls = 0;
  const w = world({ engine: faultyEngine("check", () => ++calls === 1) });
  const publishing = async () => void (await w.tools.publish.invoke({ text: "x" }));
  const retryPolicy = { initialInterval: 1, jitter: false, logWarning: false };
  const graph = new StateGraph(State)
    .addNode("a", publishing, { retryPolicy, errorHandler: publishing })
    .addEdge(START, "a")
    .compile();
  await expect(w.run(() => graph.invoke(ask()))).rejects.toBeInstanceOf(EngineError);
  expect(w.effects).toEqual([]);
});
