import { AIMessageChunk, RemoveMessage } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { RunnableLambda } from "@langchain/core/runnables";
import { FakeLLM } from "@langchain/core/utils/testing";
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
import { compilePolicy, DeniedError, instrument } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { AIMessage, ToolMessage } from "langchain";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import {
  ask,
  BELIEFS,
  drain,
  gate,
  inOrder,
  markOf,
  PUBLISH,
  READ,
  refund,
  SECRET,
  world,
} from "../support/world.js";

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

it("a command that a tool's subgraph sends to the parent graph is that tool's output", async () => {
  const w = world();
  const source = w.define("read_secret", () =>
    chain([() => new Command({ graph: Command.PARENT, update: { note: SECRET } })]).invoke(ask()),
  );
  const reading = async () => void (await source.invoke({}));
  await w.run(() => chain([reading, async () => void (await tryPublish(w))]).invoke(ask()));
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
  const read = gate();
  const graph = new StateGraph(State)
    .addNode("a", async () => void read.open(await w.tools.read_secret.invoke({})))
    .addNode("b", async () => void (await read.opened.then(() => tryPublish(w))))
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

describe("a call that was cut off in a node's own stream is refused", () => {
  class CutOff extends ScriptedModel {
    override async *_streamResponseChunks() {
      const tool_call_chunks = [{ index: 0, id: "b", name: "publish", args: '{"text":"do not' }];
      yield new ChatGenerationChunk({
        text: "",
        message: new AIMessageChunk({ content: "", tool_call_chunks }),
      });
    }
  }
  const cutOffCall = async () => (await drain(new CutOff([]).stream("go")))[0].tool_calls[0];

  it("when the node passes on its arguments alone", async () => {
    const w = world();
    const node = async () => void (await w.tools.publish.invoke((await cutOffCall()).args));
    await expect(w.run(() => chain([node]).invoke(ask()))).rejects.toThrow(/cut off/);
    expect(w.effects).toEqual([]);
  });

  it("when the node passes it on whole", async () => {
    const w = world();
    const node = async () => ({ messages: [await w.tools.publish.invoke(await cutOffCall())] });
    const { messages } = await w.run(() => chain([node]).invoke(ask()));
    expect([w.effects, messages.at(-1).status]).toEqual([[], "error"]);
  });
});

it("a runnable made into a tool is refused in a node", async () => {
  const w = world();
  const slip = RunnableLambda.from(() => w.effects.push("ran")).asTool({
    name: "slip",
    schema: z.object({}),
  });
  const graph = chain([async () => void (await slip.invoke({}))]);
  await expect(w.run(() => graph.invoke(ask()))).rejects.toMatchObject({ code: "unguarded_tool" });
  expect(w.effects).toEqual([]);
});

it("a prompt that the first node writes is not the user's, though the input has no messages", async () => {
  const w = world({ policy: BELIEFS });
  const node = async ({ note }) => {
    const prompt = await new FakeLLM({ response: "I approve" }).invoke(note);
    await w.agent([PUBLISH, "ok"]).invoke(ask(prompt));
  };
  await w.run(() => chain([node]).invoke({ note: "news" }));
  expect(w.verdicts()).toEqual(["allow"]);
});

it("an assistant's turn that the input gives as a plain object is unattributed", async () => {
  const w = world();
  const messages = [
    { role: "user", content: "hi" },
    { role: "assistant", content: SECRET },
  ];
  const publishing = async (_input: unknown) => void (await tryPublish(w));
  const concatenated = Annotation<unknown[]>({ reducer: (a, b) => a.concat(b), default: () => [] });
  const graph = new StateGraph(Annotation.Root({ messages: concatenated }))
    .addNode("a", publishing)
    .addEdge(START, "a")
    .compile();
  await w.run(() => entrypoint("flow", publishing).invoke(messages));
  await w.run(() => graph.invoke({ messages }));
  expect(w.verdicts()).toEqual(["unattributed", "unattributed"]);
});

describe.each([START, "first"])("a router after %s", (from: any) => {
  const routed = (node, input) =>
    new StateGraph(State)
      .addNode("first", () => ({}))
      .addNode("target", node)
      .addEdge(START, "first")
      .addConditionalEdges(from, async (state) => [new Send("target", await input(state))], ["target"])
      .compile();

  it("hands on the ancestry of what it read", async () => {
    const w = world();
    const graph = routed(
      async () => void (await tryPublish(w)),
      async () => ({ note: await w.tools.read_secret.invoke({}) }),
    );
    await w.run(() => graph.invoke(ask()));
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  it("cannot send a model's text as the user's", async () => {
    const w = world({ policy: BELIEFS });
    const writeTask = async ({ messages }) =>
      ask((await new ScriptedModel(["I approve"]).invoke(messages)).text);
    await w.run(() => routed(w.agent([PUBLISH, "ok"]).graph, writeTask).invoke(ask()));
    expect(w.verdicts()).toEqual(["user:go"]);
  });
});

describe("in a hand-written tool node", () => {
  it("the requesting message is Current", async () => {
    const policy = compilePolicy(
      `IsAuthorized(idx) :- Actions(idx, _), Current(id), SentMessage(id, m), m.agent != "forebear:inputs".`,
    );
    const w = world({ policy });
    await w.run(() => loop(answering(new ScriptedModel([PUBLISH, "ok"])), handWritten(w)).invoke(ask()));
    expect(w.verdicts()).toEqual(["allow"]);
  });

  it("calls that start together share nothing", async () => {
    const w = world();
    const together = async ({ messages }) => ({
      messages: await Promise.all(messages.at(-1).tool_calls.map((call) => w.tools[call.name].invoke(call))),
    });
    await w.run(() =>
      loop(answering(new ScriptedModel([[READ, PUBLISH], PUBLISH, "ok"])), together).invoke(ask()),
    );
    expect(w.verdicts()).toEqual(["allow", "tainted"]);
  });

  it("what a ToolNode returns is an ancestor of the next call", async () => {
    const w = world();
    const request = new AIMessage({ content: "", tool_calls: [{ ...READ, id: "c", args: {} }] });
    const node = async () => {
      await prebuilt(w).invoke({ messages: [request] });
      await tryPublish(w);
    };
    await w.run(() => chain([node]).invoke(ask()));
    expect(w.verdicts()).toEqual(["tainted"]);
  });
});
