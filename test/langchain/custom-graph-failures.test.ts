import { END, interrupt, MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { EngineError, instrument } from "forebear";
import { AIMessage } from "langchain";
import { describe, expect, it, vi } from "vitest";
import { faultyEngine } from "../support/engine.js";
import { approve, ask, gate, world } from "../support/world.js";

instrument({ customGraphs: true });

const publish = (w) => w.tools.publish.invoke({ text: "x" });
const graphOf = (node, options = {}) =>
  new StateGraph(MessagesAnnotation).addNode("a", node, options).addEdge(START, "a");

it("an error handler has the ancestry of what the failed node read", async () => {
  const w = world();
  const failing = async () => Promise.reject(new Error(await w.tools.read_secret.invoke({})));
  const errorHandler = async () => void (await publish(w).catch(() => undefined));
  await w.run(() => graphOf(failing, { errorHandler }).compile().invoke(ask()));
  expect(w.verdicts()).toEqual(["tainted"]);
});

describe("an engine failure stops the run", () => {
  function failingOnce() {
    let checks = 0;
    return world({ engine: faultyEngine("check", (_, [{ name }]) => name === "publish" && ++checks === 1) });
  }
  async function expectStop(w, graph) {
    await expect(w.run(() => graph.invoke(ask(), w.thread))).rejects.toBeInstanceOf(EngineError);
    expect(w.ran("publish")).toEqual([]);
  }

  it("whatever a retry policy or an error handler does", async () => {
    const w = failingOnce();
    const publishing = async () => void (await publish(w));
    const retryPolicy = { initialInterval: 1, jitter: false, logWarning: false };
    await expectStop(w, graphOf(publishing, { retryPolicy, errorHandler: publishing }).compile());
  });

  it("though the last router swallows it", async () => {
    const w = failingOnce();
    const router = () => publish(w).catch(() => END);
    await expectStop(
      w,
      graphOf(() => ({}))
        .addConditionalEdges("a", router, [END])
        .compile(),
    );
  });

  it("and leaves no pause, though a node answers it with an interrupt", async () => {
    const w = failingOnce();
    const graph = graphOf(() => publish(w).catch(() => interrupt("try again?"))).compile({
      checkpointer: new MemorySaver(),
    });
    await expectStop(w, graph);
    expect((await graph.getState(w.thread)).tasks.flatMap(({ interrupts }) => interrupts)).toEqual([]);
  });

  it("and is what a tool's caller gets, though its body threw something else", async () => {
    const w = failingOnce();
    const work = w.define("work", () => publish(w).catch(() => Promise.reject(new Error("try later"))));
    let caught;
    await expectStop(
      w,
      graphOf(async () => void (caught = await work.invoke({}).catch((error) => error))).compile(),
    );
    expect(caught).toBeInstanceOf(EngineError);
  });
});

describe("another attempt at a node with an approved call", () => {
  const retryPolicy = { initialInterval: 1, jitter: false, logWarning: false };
  const refunding = (refund) => async (_, config) => void (await refund.invoke({}, config));
  function failingOnce(w) {
    return w.define("refund", () =>
      w.ran("refund").length === 1 ? Promise.reject(new Error("busy")) : "refunded",
    );
  }

  it("asks again if the call failed", async () => {
    const onAsk = vi.fn(() => true);
    const w = world({ onAsk });
    await w.run(() =>
      graphOf(refunding(failingOnce(w)), { retryPolicy })
        .compile()
        .invoke(ask()),
    );
    expect([onAsk.mock.calls.length, w.ran("refund").length]).toEqual([2, 2]);
  });

  it("pauses again if the call failed the run, and a replay does not repeat its success", async () => {
    const w = world();
    const graph: any = graphOf(refunding(failingOnce(w))).compile({ checkpointer: new MemorySaver() });
    await w.run(() => graph.invoke(ask(), w.thread));
    const { config } = await graph.getState(w.thread);
    await expect(w.run(() => graph.invoke(approve(), w.thread))).rejects.toThrow("busy");
    expect((await w.run(() => graph.invoke(null, w.thread))).__interrupt__).toHaveLength(1);
    expect(w.ran("refund")).toHaveLength(1);
    await w.run(() => graph.invoke(approve(), w.thread));
    await w.run(() => graph.invoke(null, config)).catch(() => undefined);
    expect(w.ran("refund")).toHaveLength(2);
  });

  it("runs again a sibling that had failed before the pause", async () => {
    const w = world();
    const flaky = w.define("flaky", async () => {
      if (w.ran("flaky").length === 1) throw new Error(await w.afterAsk("busy"));
      return "fine";
    });
    const tool_calls = [
      { id: "1", name: "refund", args: { amount: 5 } },
      { id: "2", name: "flaky", args: {} },
    ];
    const graph: any = graphOf(() => ({ messages: [new AIMessage({ content: "", tool_calls })] }))
      .addNode("tools", new ToolNode([w.tools.refund, flaky], { handleToolErrors: false }), { retryPolicy })
      .addEdge("a", "tools")
      .compile({ checkpointer: new MemorySaver() });
    await w.run(() => graph.invoke(ask(), w.thread));
    const { messages } = await w.run(() => graph.invoke(approve(), w.thread));
    expect([messages.at(-1).text, w.ran("refund").length]).toEqual(["fine", 1]);
  });

  it("does not ask again if the call was aborted, since it may yet succeed", async () => {
    const w = world({ onAsk: () => true });
    const [controller, ended] = [new AbortController(), gate()];
    const refund = w.define("refund", () => (controller.abort(), ended.opened));
    const graph: any = graphOf(refunding(refund)).compile({ checkpointer: new MemorySaver() });
    await expect(
      w.run(() => graph.invoke(ask(), { ...w.thread, signal: controller.signal })),
    ).rejects.toThrow();
    ended.open("refunded");
    await expect(w.run(() => graph.invoke(null, w.thread))).rejects.toThrow("already started");
    expect(w.ran("refund")).toHaveLength(1);
  });
});
