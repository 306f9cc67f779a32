import { END, interrupt, MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { EngineError, instrument } from "forebear";
import { describe, expect, it } from "vitest";
import { faultyEngine } from "../support/engine.js";
import { ask, world } from "../support/world.js";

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
