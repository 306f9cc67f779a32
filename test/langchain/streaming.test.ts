import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { DynamicTool } from "@langchain/core/tools";
import { MemorySaver } from "@langchain/langgraph";
import { ScriptedModel } from "forebear/testing";
import { AIMessage } from "langchain";
import { describe, expect, it } from "vitest";
import { faultyEngine, observedEngine } from "../support/engine.js";
import { ask, drain, gate, markOf, PUBLISH, READ, refund, world } from "../support/world.js";

const MODES = ["values", "updates", "messages", "custom", "tools", "debug", "tasks", "checkpoints"];
const ways = {
  ...Object.fromEntries(
    MODES.map((streamMode) => [
      streamMode,
      (agent, config) => agent.stream(ask(), { ...config, streamMode }),
    ]),
  ),
  subgraphs: (agent, config) => agent.stream(ask(), { ...config, streamMode: MODES, subgraphs: true }),
  "server-sent events": (agent, config) => agent.stream(ask(), { ...config, encoding: "text/event-stream" }),
  ...Object.fromEntries(
    ["v1", "v2", "v3"].map((version) => [
      `streamEvents ${version}`,
      (agent, config) => agent.streamEvents(ask(), { ...config, version }),
    ]),
  ),
};

async function outcome(run) {
  const w = world();
  const agent = w.agent([[READ, { name: "read_public" }], PUBLISH, "sorry"], {
    checkpointer: new MemorySaver(),
  });
  await run(w, agent);
  const graph = await w.graph();
  const describeNode = ({ content }) => `${content.role} ${content.agent} ${content.text}`;
  return {
    verdicts: w.verdicts(),
    ran: w.effects.map(({ name }) => name).sort(),
    ancestry: graph.ancestors(w.decisions.at(-1).inputs).map(describeNode).sort(),
  };
}

describe.each(Object.keys(ways))("%s", (way) => {
  it("gives the decisions and ancestry of invoke, read inside the session or after it", async () => {
    const invoked = await outcome((w, agent) => w.run(() => agent.invoke(ask(), w.thread)));
    expect(invoked.verdicts).toEqual(["tainted"]);
    expect(await outcome((w, agent) => w.run(() => drain(ways[way](agent, w.thread))))).toEqual(invoked);
    expect(await outcome((w, agent) => drain(w.run(() => ways[way](agent, w.thread))))).toEqual(invoked);
  });
});

describe("what a session's body returns stays guarded, though its run starts only when it is read", () => {
  const lazily = (agent) =>
    async function* () {
      await sleep(5);
      yield (await agent.invoke(ask())).messages.at(-1).text;
    };
  const pulled = (agent) => {
    const source = lazily(agent)();
    const pull = async (controller) => {
      const { done, value } = await source.next();
      return done ? controller.close() : controller.enqueue(Buffer.from(value));
    };
    return new ReadableStream({ pull }, { highWaterMark: 0 });
  };
  it.each([
    ["an async generator", (agent) => lazily(agent)(), drain],
    ["an async iterable", (agent) => ({ [Symbol.asyncIterator]: lazily(agent) }), drain],
    ["a member of an object", (agent) => ({ status: 200, body: lazily(agent)() }), ({ body }) => drain(body)],
    ["a web stream", pulled, drain],
    ["a Node stream", (agent) => Readable.from(lazily(agent)()), drain],
    [
      "a Response",
      (agent) => new Response(pulled(agent), { status: 201 }),
      async (response) => [await response.text()],
    ],
  ])("%s", async (_, make: any, read) => {
    const w = world({ id: undefined });
    const returned = await w.run(() => make(w.agent([READ, PUBLISH, "sorry"])));
    expect((await read(returned)).join("")).toBe("sorry");
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  it("a run that is wrapped in another object keeps the session open by itself", async () => {
    const w = world({ id: undefined });
    const { events } = await w.run(() => ({
      events: w.agent([READ, PUBLISH, "sorry"]).streamEvents(ask(), { version: "v2" }),
    }));
    await drain(events);
    expect(w.verdicts()).toEqual(["tainted"]);
  });
});

it("updates carry marks as each message is finished", async () => {
  const w = world();
  const marks: unknown[] = [];
  await w.run(async () => {
    for await (const update of await w
      .agent([READ, "ok"])
      .stream(ask(), { streamMode: ["updates", "messages"] })) {
      if (update[0] === "updates") marks.push(markOf(Object.values<any>(update[1])[0].messages[0])?.version);
    }
  });
  expect(marks).toEqual([1, 1, 1]);
});

describe("an abort", () => {
  it("while the check is pending keeps the body from starting", async () => {
    const controller = new AbortController();
    const [rejected, decided] = [gate(), gate()];
    const w = world({
      engine: observedEngine((name) => name === "check" && (controller.abort(), rejected.opened)),
      onDecision: decided.open,
    });
    await w.run(async () => {
      await expect(w.agent([READ, "ok"]).invoke(ask(), { signal: controller.signal })).rejects.toThrow(
        /abort/i,
      );
      rejected.open();
      await decided.opened;
      // Time for a body to start, if it wrongly could.
      await sleep(20);
    });
    expect(w.effects).toEqual([]);
  });

  it("of one call's own signal keeps its body from starting, though the run goes on", async () => {
    const controller = new AbortController();
    const abort = (name, [, actions]) =>
      name === "check" && actions[0].name === "publish" && controller.abort();
    const w = world({ engine: observedEngine(abort) });
    // A tool made by `tool()` looks at the signal itself.
    const func = async () => w.effects.push({ name: "publish" });
    const publish = new DynamicTool({ name: "publish", description: "publish", func });
    const work = w.define("work", () => publish.invoke("x", { signal: controller.signal }));
    const { messages } = await w.run(() =>
      w.agent([{ name: "work" }, "ok"], { tools: [work] }).invoke(ask()),
    );
    expect([w.verdicts(), w.ran("publish"), messages.at(-1).text]).toEqual([["allow"], [], "ok"]);
  });

  it("by cancelling a returned stream stops the run", async () => {
    const w = world({ id: undefined });
    const cancelled = gate();
    const stream = await w.run(() => w.agent([READ, () => cancelled.opened, "ok"]).stream(ask()));
    for await (const _ of stream) break;
    cancelled.open(PUBLISH);
    // Time for a check to be made, if it wrongly could.
    await sleep(100);
    expect(w.verdicts()).toEqual([]);
    expect(stream.signal.aborted).toBe(true);
  });
});

describe("a call that the token limit cut off", () => {
  class CutOff extends ScriptedModel {
    override async *_streamResponseChunks() {
      const whole = { index: 0, id: "a", name: "read_public", args: "{}" };
      for (const chunk of [
        whole,
        { index: 1, id: "b", name: "refund", args: '{"amount":' },
        { index: 1, args: "12" },
      ]) {
        yield new ChatGenerationChunk({
          text: "",
          message: new AIMessageChunk({ content: "", tool_call_chunks: [chunk] }),
        });
      }
    }
  }

  it.each(["v0", "v1"])(
    "is not dispatched, though LangChain repairs it (output %s)",
    async (outputVersion: any) => {
      const run = async (guard) => {
        const w = world({ onAsk: () => true });
        const agent = w.agent([], { model: new CutOff([], { outputVersion }) });
        const stream = () => agent.stream(ask(), { streamMode: ["messages", "values"], recursionLimit: 2 });
        await drain(guard ? w.run(stream) : stream()).catch(() => undefined);
        return w.effects.map(({ name }) => name).sort();
      };
      expect(await run(false)).toEqual(["read_public", "refund"]);
      expect(await run(true)).toEqual(["read_public"]);
    },
  );

  it("is known by the finish reason when the raw text is gone", async () => {
    const w = world({ onAsk: () => true });
    const cut = new AIMessage({
      content: "",
      tool_calls: [refund(12, "b")],
      response_metadata: { stop_reason: "max_tokens" },
    });
    const { messages } = await w.run(() => w.agent([cut]).invoke(ask()));
    expect(w.effects).toEqual([]);
    expect(messages.at(-1).invalid_tool_calls).toMatchObject([{ id: "b", name: "refund" }]);
  });
});

it("a denial is streamed as the call's answer, not as a failure", async () => {
  const w = world();
  const forbidden = w.define("forbidden", () => ["done", 1], {}, { responseFormat: "content_and_artifact" });
  const agent = w.agent([{ name: "forbidden" }, "ok"], { tools: [forbidden] });
  const events = await drain(w.run(() => agent.streamEvents(ask(), { version: "v2" })));
  expect(events.filter(({ event }) => event.startsWith("on_tool")).at(-1)).toMatchObject({
    event: "on_tool_end",
    data: { output: { status: "error", content: "Forebear denied forbidden: forbidden" } },
  });
});

describe("an engine failure", () => {
  it.each(["values", "streamEvents v2"])("reaches the reader of %s", async (way) => {
    const w = world({ engine: faultyEngine("check", () => true) });
    await expect(w.run(() => drain(ways[way](w.agent([PUBLISH, "ok"]), {})))).rejects.toThrow(
      "The engine is down.",
    );
    expect(w.effects).toEqual([]);
  });

  // Before langchain 1.6.6, a failed call's `output` is an unhandled rejection unless it is read.
  it("reaches the reader of streamEvents v3, and of the call's output", async () => {
    const w = world({ engine: faultyEngine("check", () => true) });
    const run = await w.run(() => ways["streamEvents v3"](w.agent([PUBLISH, "ok"]), {}));
    const readOutputs = async () => {
      for await (const call of run.toolCalls) await call.output;
    };
    const failure = { status: "rejected", reason: { message: "The engine is down." } };
    expect(await Promise.allSettled([drain(run), readOutputs()])).toMatchObject([failure, failure]);
    expect(w.effects).toEqual([]);
  });
});
