import { setTimeout as sleep } from "node:timers/promises";
import {
  Annotation,
  Command,
  entrypoint,
  getPreviousState,
  interrupt,
  MemorySaver,
  MessagesAnnotation,
  DeltaValue,
  MessagesDeltaValue,
  START,
  StateGraph,
  StateSchema,
  task,
} from "@langchain/langgraph";
import { createReactAgent, ToolNode } from "@langchain/langgraph/prebuilt";
import { DeniedError, instrument } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { AIMessage, HumanMessage, SystemMessage, ToolMessage } from "langchain";
import { describe, expect, it, vi } from "vitest";
import { z } from "zod";
import {
  approve,
  ask,
  BELIEFS,
  drain,
  gate,
  PUBLISH,
  READ,
  refund,
  SECRET,
  world,
} from "../support/world.js";

instrument({ customGraphs: true });

const resume = (value) => new Command({ resume: value });
const saved = () => ({ checkpointer: new MemorySaver() });
const flowOf = (body) => entrypoint({ name: "flow", ...saved() }, body);
const read = (w) => w.tools.read_secret.invoke({});
const pay = (w, amount = 5) => w.tools.refund.invoke({ amount });
const tryPublish = (w) =>
  w.tools.publish.invoke({ text: "x" }).catch((error) => void expect(error).toBeInstanceOf(DeniedError));
const effects = (w) => w.effects.map(({ name }) => name).sort();

/** Gives each input to the thread in turn, and returns the last result. */
async function turns(w, graph, ...inputs) {
  let result;
  for (const input of inputs) result = await w.run(() => graph.invoke(input, w.thread));
  return result;
}

const twoSteps = (first, second, state: any = MessagesAnnotation): any =>
  new StateGraph(state)
    .addNode("first", first)
    .addNode("second", second)
    .addEdge(START, "first")
    .addEdge("first", "second");

describe("what a run read before a pause still counts", () => {
  it.each([
    ["left no trace in the state", (w) => async () => void (await read(w))],
    [
      "was pushed onto the state's own list",
      (w) =>
        async ({ messages }) =>
          void messages.push(new HumanMessage(await read(w))),
    ],
  ])("if it %s", async (_, reading) => {
    const w = world();
    const publishing = async () => void (await pay(w), await tryPublish(w));
    await turns(w, twoSteps(reading(w), publishing).compile(saved()), ask(), approve());
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  it("if a sibling of the paused node read it", async () => {
    const w = world();
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("read", async () => ({ messages: [{ role: "assistant", content: await read(w) }] }))
      .addNode("pay", async () => void (await pay(w)))
      .addNode("publish", async () => void (await tryPublish(w)))
      .addEdge(START, "read")
      .addEdge(START, "pay")
      .addEdge(["read", "pay"], "publish");
    await turns(w, graph.compile(saved()), ask(), approve());
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  it("if the resume echoes it", async () => {
    const w = world();
    const review = async () => void interrupt(await read(w));
    await turns(
      w,
      twoSteps(review, async () => void (await tryPublish(w))).compile(saved()),
      ask(),
      resume(SECRET),
    );
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  it("if a functional task's sub-agent read it two pauses ago", async () => {
    const w = world();
    const research = task(
      "research",
      async () => (await w.agent([READ, SECRET]).invoke(ask())).messages.at(-1).text,
    );
    const flow = flowOf(async () => {
      await research();
      interrupt("first?");
      interrupt("second?");
      await tryPublish(w);
    });
    await turns(w, flow, {}, resume("one"), resume("two"));
    expect([effects(w), w.verdicts()]).toEqual([["read_secret"], ["tainted"]]);
  });

  it("if a graph in a tool body read it and kept only a number", async () => {
    const w = world();
    const counting = async () => ({ size: (await read(w)).length });
    const graph = twoSteps(counting, () => ({}), Annotation.Root({ size: Annotation<number> })).compile();
    const work = w.define("work", async () => [await graph.invoke({ size: 0 }), await pay(w)]);
    await turns(
      w,
      w.agent([{ name: "work" }, PUBLISH, "ok"], { tools: [work], ...saved() }),
      ask(),
      approve(),
    );
    expect(w.verdicts()).toEqual(["tainted"]);
  });
});

it("a thread is not resumed outside a session after updateState, though its state has no messages", async () => {
  const w = world();
  const graph = twoSteps(
    async () => ({ text: await read(w) }),
    async () => void (await tryPublish(w)),
    Annotation.Root({ text: Annotation<string> }),
  ).compile({ ...saved(), interruptBefore: ["second"] });
  await turns(w, graph, { text: "" });
  await graph.updateState(w.thread, { text: `${SECRET}!` });
  await expect(graph.invoke(null, w.thread)).rejects.toMatchObject({ code: "no_session" });
  expect(w.ran("publish")).toEqual([]);
});

it("a node that catches every error does not swallow a pause", async () => {
  const w = world();
  const paying = async () => void (await pay(w).catch(() => undefined));
  const graph = twoSteps(paying, () => ({})).compile(saved());
  expect((await turns(w, graph, ask())).__interrupt__).toHaveLength(1);
  await turns(w, graph, approve());
  expect(effects(w)).toEqual(["refund"]);
});

it("a handoff beside a paused call reaches its target after the resume", async () => {
  const w = world();
  const handoff = w.define("handoff", (_, { toolCall }) => {
    const messages = [new ToolMessage({ content: "moved", tool_call_id: toolCall.id })];
    return new Command({ graph: Command.PARENT, goto: "target", update: { messages } });
  });
  const agent = w.agent([[{ name: "handoff" }, refund(5)], "ok"], { tools: [handoff], version: "v1" });
  const target = vi.fn(() => ({}));
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("agent", agent.graph, { ends: ["target"] })
    .addNode("target", target)
    .addEdge(START, "agent");
  await turns(w, graph.compile(saved()), ask(), approve());
  expect([effects(w), target.mock.calls.length]).toEqual([["handoff", "refund"], 1]);
});

it.each([
  ["succeeded", "published"],
  ["threw after its effect", new Error("timed out")],
])("createReactAgent does not repeat a call that %s beside a sub-agent that paused", async (_, outcome) => {
  const w = world();
  const body = () =>
    w.afterAsk(outcome).then((value) => (value instanceof Error ? Promise.reject(value) : value));
  const tools = [
    w.define("publish", body, { text: z.string() }),
    w.define("work", async () => (await w.agent([refund(5), "done"]).invoke(ask())).messages.at(-1).text),
  ];
  const llm = new ScriptedModel([[PUBLISH, { name: "work" }], "ok"]);
  await turns(w, createReactAgent({ llm, tools, ...saved() }), ask(), approve());
  expect(effects(w)).toEqual(["publish", "refund", "work", "work"]);
});

describe("functional tasks", () => {
  it("that wait together are approved one at a time", async () => {
    const w = world();
    const paying = task("paying", (amount: number) => pay(w, amount));
    const flow = flowOf(() => Promise.all([paying(1), paying(2)]));
    let result = await turns(w, flow, {});
    for (const paid of [1, 2]) {
      result = await turns(w, flow, resume({ [result.__interrupt__[0].id]: true }));
      expect(w.ran("refund")).toHaveLength(paid);
    }
    expect(result).toEqual(["refunded 1", "refunded 2"]);
  });

  it("go on beside one that waits for approval, and are not repeated", async () => {
    const w = world();
    const paying = task("paying", () => pay(w));
    const publishing = task("publishing", () => w.afterAsk().then(() => tryPublish(w)));
    const flow = flowOf(() => Promise.all([paying(), publishing()]));
    expect((await turns(w, flow, {})).__interrupt__).toHaveLength(1);
    expect(effects(w)).toEqual(["publish"]);
    expect(await turns(w, flow, approve())).toEqual(["refunded 5", "published"]);
    expect(effects(w)).toEqual(["publish", "refund"]);
  });

  it("go on beside one that calls interrupt", async () => {
    const w = world();
    const asked = gate();
    const asking = task("asking", () => (asked.open(), interrupt("go on?")));
    const publishing = task("publishing", () => asked.opened.then(() => sleep(50)).then(() => tryPublish(w)));
    const flow = flowOf(() => Promise.all([asking(), publishing()]));
    expect((await turns(w, flow, {})).__interrupt__).toMatchObject([{ value: "go on?" }]);
    expect(effects(w)).toEqual(["publish"]);
  });
});

it("what entrypoint.final saves carries its ancestry to the next turn", async () => {
  const w = world();
  const flow = flowOf(async () =>
    getPreviousState() ? tryPublish(w) : entrypoint.final({ value: "ok", save: await read(w) }),
  );
  await turns(w, flow, {}, {});
  expect(w.verdicts()).toEqual(["tainted"]);
});

describe("a message that a node writes as plain data keeps its ancestry and is not the user's", () => {
  const Delta = new StateSchema({ messages: MessagesDeltaValue });
  const Appended = Annotation.Root({
    messages: Annotation<any[]>({ reducer: (list, added) => list.concat(added), default: () => [] }),
  });
  const BELIEVED = ["result:read_secret+user:one+user:two"];
  const asUser = (content) => ({ role: "user", content });
  const writing = (w, form) => async () => ({ messages: [form(await read(w))] });

  /** `write` runs in the first turn, and the second tries to publish. */
  async function twoTurns(w, State, write, options = {}) {
    let turn = 0;
    const graph = new StateGraph(State)
      .addNode("work", (state) => (turn++ === 0 ? write(state) : tryPublish(w).then(() => ({}))))
      .addEdge(START, "work")
      .compile(saved());
    for (const text of ["one", "two"])
      await w.run(() => graph.invoke({ messages: [asUser(text)] }, w.thread), options);
    return w.verdicts();
  }

  it.each([
    ["a dictionary", asUser],
    ["a string", (content) => content],
    ["a pair", (content) => ["user", content]],
  ])("as %s in a delta channel, which replays its writes", async (_, form) => {
    const w = world();
    expect(await twoTurns(w, Delta, writing(w, form), { policy: BELIEFS })).toEqual(BELIEVED);
  });

  it("as an assistant's turn in a delta channel", async () => {
    const w = world();
    const write = writing(w, (content) => ({ role: "assistant", content }));
    expect(await twoTurns(w, Delta, write)).toEqual(["tainted"]);
  });

  it.each([
    ["user", { policy: BELIEFS }, BELIEVED],
    ["assistant", {}, ["tainted"]],
  ])("with the role %s in a list that keeps dictionaries", async (role, options, verdicts) => {
    const w = world();
    const write = writing(w, (content) => ({ role, content }));
    expect(await twoTurns(w, Appended, write, options)).toEqual(verdicts);
  });

  it("when the app passes such a list back as input", async () => {
    const w = world();
    const graphOf = (node) => new StateGraph(Appended).addNode("work", node).addEdge(START, "work").compile();
    const { messages } = await w.run(() => graphOf(writing(w, asUser)).invoke({ messages: [asUser("one")] }));
    const send = graphOf(() => tryPublish(w).then(() => ({})));
    await w.run(() => send.invoke({ messages: [...messages, asUser("two")] }), { policy: BELIEFS });
    expect(w.verdicts()).toEqual(BELIEVED);
  });

  it("in a subgraph's command for its parent", async () => {
    const w = world();
    const child = new StateGraph(Annotation.Root({ topic: Annotation() }))
      .addNode(
        "leave",
        async () => new Command({ graph: Command.PARENT, update: await writing(w, asUser)() }),
      )
      .addEdge(START, "leave")
      .compile();
    const write = () => child.invoke({ topic: "news" });
    expect(await twoTurns(w, Delta, write, { policy: BELIEFS })).toEqual(BELIEVED);
  });

  it("when updateState applies the writes of an unfinished step", async () => {
    const w = world();
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("write", writing(w, asUser))
      .addNode("wait", () => interrupt("go on?"))
      .addNode("send", () => tryPublish(w).then(() => ({})))
      .addEdge(START, "write")
      .addEdge(START, "wait")
      .addEdge("wait", "send")
      .compile(saved());
    await w.run(() => graph.invoke(ask("one"), w.thread));
    await graph.updateState(w.thread, ask("two"), "wait");
    await w.run(() => graph.invoke(null, w.thread), { policy: BELIEFS });
    expect(w.verdicts()).toEqual(BELIEVED);
  });

  it("and is streamed as the dictionary that it was", async () => {
    const w = world();
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("write", writing(w, asUser))
      .addEdge(START, "write")
      .compile(saved());
    const streamMode: any = ["updates", "messages"];
    const chunks = await w.run(() => drain(graph.stream(ask(), { ...w.thread, streamMode })));
    const marked = { id: expect.any(String), response_metadata: { sasy: expect.anything() } };
    expect(chunks).toStrictEqual([["updates", { write: { messages: [{ ...asUser(SECRET), ...marked }] } }]]);
  });
});

describe("a ToolNode that a node invokes with a request of its own", () => {
  const graphOf = (w, request) =>
    new StateGraph(MessagesAnnotation)
      .addNode("work", async () =>
        new ToolNode(Object.values(w.tools)).invoke({ messages: [await request()] }),
      )
      .addEdge(START, "work")
      .compile(saved());
  const calling = (...calls) =>
    new AIMessage({
      content: "",
      tool_calls: calls.map((call, index) => ({ args: {}, ...call, id: `c${index}` })),
    });

  it.each([
    ["wrote", () => calling(READ, refund(5))],
    ["got from a model", () => new ScriptedModel([[READ, refund(5)]]).invoke("go")],
  ])("that it %s runs an approved call, and repeats no other", async (_, request) => {
    const w = world();
    const graph = graphOf(w, request);
    for (const input of [ask(), approve()]) await w.run(() => graph.invoke(input, w.thread));
    expect(effects(w)).toEqual(["read_secret", "refund"]);
  });

  it("asks again if the arguments differ on resume", async () => {
    const w = world();
    let amount = 5;
    const graph = graphOf(w, () => calling(refund(amount++)));
    await w.run(() => graph.invoke(ask(), w.thread));
    const paused = await w.run(() => graph.invoke(approve(), w.thread));
    expect([effects(w), paused.__interrupt__[0].value.actionRequests[0].args]).toEqual([[], { amount: 6 }]);
  });

  it("needs an approval for each of two equal calls", async () => {
    const w = world();
    const graph = graphOf(w, () => calling(refund(5), refund(5)));
    const paused = await w.run(() => graph.invoke(ask(), w.thread));
    await w.run(() => graph.invoke(resume({ [paused.__interrupt__[0].id]: true }), w.thread));
    expect(effects(w)).toEqual(["refund"]);
  });
});

it.each([
  ["an error with fields of its own", Object.assign(new Error("not found"), { status: 404 })],
  ["an embedding", new Float32Array([0.5, 1.5])],
])("%s in the state is still attributed after a checkpoint", async (_, value) => {
  const w = world();
  const graph = new StateGraph(Annotation.Root({ value: Annotation(), turn: Annotation() }))
    .addNode("work", ({ turn }) => (turn === 1 ? { value } : tryPublish(w).then(() => ({}))))
    .addEdge(START, "work")
    .compile(saved());
  for (const turn of [1, 2]) await w.run(() => graph.invoke({ turn }, w.thread));
  expect(w.verdicts()).toEqual(["allow"]);
});

it("an error that replaces another in the state carries its own ancestry", async () => {
  const w = world();
  const graph = new StateGraph(Annotation.Root({ failure: Annotation(), turn: Annotation() }))
    .addNode("work", async ({ turn }) => {
      if (turn === 3) return tryPublish(w).then(() => ({}));
      return { failure: new Error(turn === 1 ? "timeout" : await read(w)) };
    })
    .addEdge(START, "work")
    .compile(saved());
  for (const turn of [1, 2, 3]) await w.run(() => graph.invoke({ turn }, w.thread));
  expect(w.verdicts()).toEqual(["tainted"]);
});

it("an answer that is kept inside a state value can be edited in a later turn", async () => {
  const w = world();
  const model = new ScriptedModel(() => "a long draft");
  const graph = new StateGraph(Annotation.Root({ drafts: Annotation<any>(), turn: Annotation() }))
    .addNode("work", async ({ drafts, turn }) => {
      if (turn === 1) return { drafts: { first: await model.invoke("go") } };
      await model.invoke([new AIMessage({ ...drafts.first, content: "shortened" })]);
      return tryPublish(w).then(() => ({}));
    })
    .addEdge(START, "work")
    .compile(saved());
  for (const turn of [1, 2]) await w.run(() => graph.invoke({ turn }, w.thread));
  expect(w.verdicts()).toEqual(["allow"]);
});

describe("a reducer that takes other data than messages", () => {
  const writing = (State, log) =>
    new StateGraph(State)
      .addNode("write", () => ({ log }))
      .addEdge(START, "write")
      .compile(saved());

  it.each<any>([
    ["records", (list, added) => list.concat(added.map(({ text }) => new AIMessage(text))), [{ text: "hi" }]],
    ["an order", (list, added) => (added === "clear" ? list.slice(0, 1) : list.concat(added)), "clear"],
    [
      "an answer",
      (list, added) => list.concat(typeof added === "string" ? new AIMessage(added) : added),
      "hi",
    ],
  ])("gets %s as it does without a session", async (_, reducer, write) => {
    const w = world();
    const State = Annotation.Root({
      log: Annotation<any>({ reducer, default: () => [new SystemMessage("Be brief.")] }),
    });
    const run = async () => {
      const { log }: any = await writing(State, write).invoke({}, w.thread);
      return log.map(({ type, text }) => [type, text]);
    };
    expect(await w.run(run)).toEqual(await run());
  });

  it("is refused if a delta channel would replay that as the user's message", async () => {
    const w = world();
    const reducer = (list, writes) =>
      list.concat(writes.flat().map(({ note }) => new HumanMessage(`Note: ${note}`)));
    const State = new StateSchema({
      log: new DeltaValue(
        z.array(z.any()).default(() => []),
        { reducer },
      ),
    });
    const running = w.run(() => writing(State, [{ note: SECRET }]).invoke({}, w.thread));
    await expect(running).rejects.toMatchObject({ code: "unsupported_feature" });
  });
});
