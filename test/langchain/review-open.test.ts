import { Annotation, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import { instrument } from "forebear";
import { expect, it } from "vitest";
import { world } from "../support/world.js";

instrument({ customGraphs: true });

it("a reducer with a side effect runs as often as it does without a session", async () => {
  const w = world();
  const run = () => {
    let count = 0;
    const log = Annotation<any>({
      reducer: (list, line) => [...list, `${++count}. ${line}`],
      default: () => [],
    });
    return new StateGraph(Annotation.Root({ log }))
      .addNode("write", () => ({ log: "hello" }))
      .addEdge(START, "write")
      .compile({ checkpointer: new MemorySaver() })
      .invoke({}, w.thread);
  };
  expect(await w.run(run)).toEqual(await run());
});
