import { checkToolCall, compilePolicy, consumeMessages, DeniedError, EngineError, record } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { AIMessage, createMiddleware, HumanMessage } from "langchain";
import { describe, expect, it } from "vitest";
import { faultyEngine, observedEngine } from "../support/engine.js";
import { ask, drain, gate, PUBLISH, READ, RULES, SECRET, toolMessages, world } from "../support/world.js";

const WORK = { name: "work" };
const answerOf = async (agent) => (await agent.invoke(ask("task"))).messages.at(-1).text;

/** Runs `body` as a tool of a supervisor that then publishes. */
const supervise = (w, body, before: any[] = [], options = {}) =>
  w.run(() =>
    w.agent([...before, WORK, PUBLISH, "ok"], { tools: [w.define("work", body)], ...options }).invoke(ask()),
  );
const reader = (w) => w.agent([READ, "nothing to report"]);
const publisher = (w) => w.agent([PUBLISH, "tried"]);

describe("ancestry", () => {
  it("flows into a sub-agent", async () => {
    const w = world();
    await supervise(w, () => answerOf(publisher(w)), [READ]);
    expect(w.verdicts()).toEqual(["tainted", "tainted"]);
  });

  it("flows out of one, directly after the requesting message", async () => {
    const w = world();
    const result = await supervise(w, () => answerOf(reader(w)));
    expect(w.verdicts()).toEqual(["tainted"]);
    const graph = await w.graph();
    const inputs = graph.inputsOf(graph.of(toolMessages(result)[0]));
    expect(inputs.map(({ content }) => content.text)).toEqual(["", "nothing to report"]);
  });

  it("flows out of one that fails", async () => {
    const w = world();
    const failing = w.agent([READ, () => Promise.reject(new Error(SECRET))]);
    await supervise(w, () => answerOf(failing).catch((error) => error.message));
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  it("flows out of a model call that fails, since its error can quote the prompt", async () => {
    const w = world();
    const { messages } = await w.run(() => reader(w).invoke(ask()));
    const failing = new ScriptedModel(() => Promise.reject(new Error(SECRET)));
    await supervise(w, () => failing.invoke(messages).catch((error) => error.message));
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  it("flows out of a stream while it is being read", async () => {
    const w = world();
    const tried = gate();
    const slow = w.agent([READ, () => tried.opened]);
    await supervise(w, async () => {
      for await (const update of await slow.stream(ask(), { streamMode: "updates" })) {
        if (!update.tools) continue;
        await w.tools.publish.invoke({ text: SECRET }).catch(() => undefined);
        tried.open("late");
      }
    });
    expect(w.verdicts()).toEqual(["tainted", "tainted"]);
  });

  it.each(["custom", "tools"])(
    "flows out of a %s stream before the step that wrote to it has ended",
    async (streamMode) => {
      const w = world();
      const tried = gate();
      const read = w.define("read_secret", (_, { writer }) => {
        writer(SECRET);
        return streamMode === "custom" ? tried.opened : SECRET;
      });
      const hold = createMiddleware({
        name: "hold",
        wrapToolCall: async (request, handler) => {
          const result = await handler(request);
          await tried.opened;
          return result;
        },
      });
      const worker = w.agent([READ, "done"], { tools: [read], middleware: [hold] });
      await supervise(w, async () => {
        for await (const chunk of await worker.stream(ask(), { streamMode })) {
          if (!JSON.stringify(chunk).includes(SECRET)) continue;
          await w.tools.publish.invoke({ text: SECRET }).catch(() => undefined);
          tried.open("read");
        }
      });
      expect(w.verdicts()).toEqual(["tainted", "tainted"]);
    },
  );

  it("flows out of a stream that the body abandons", async () => {
    const w = world();
    const result = await supervise(w, async () => {
      for await (const { event, data } of reader(w).streamEvents(ask(), { version: "v2" }))
        if (event === "on_tool_end") return data.output.content;
    });
    expect([toolMessages(result)[0].content, w.verdicts()]).toEqual([SECRET, ["tainted"]]);
  });

  it("chains through sequential sub-agents", async () => {
    const w = world();
    await supervise(w, async () => [
      await answerOf(publisher(w)),
      await answerOf(reader(w)),
      await answerOf(publisher(w)),
    ]);
    expect(w.verdicts()).toEqual(["allow", "tainted", "tainted"]);
  });
});

describe("isolation", () => {
  it.each(["v1", "v2"])("parallel tool calls share nothing (%s)", async (version) => {
    const w = world();
    const read = gate();
    const tools = [
      w.define("a", () => answerOf(reader(w)).finally(read.open)),
      w.define("b", () => read.opened.then(() => answerOf(publisher(w)))),
    ];
    await w.run(() =>
      w.agent([[{ name: "a" }, { name: "b" }], PUBLISH, "ok"], { tools, version }).invoke(ask()),
    );
    expect(w.verdicts()).toEqual(["allow", "tainted"]);
  });

  it("sub-agents started together share nothing", async () => {
    const w = world();
    for (const run of [answerOf, (agent) => drain(agent.stream(ask()))]) {
      await supervise(w, async () => {
        const reading = run(reader(w));
        await run(w.agent([() => reading.then(() => PUBLISH), "tried"]));
      });
    }
    expect(w.verdicts()).toEqual(["allow", "tainted", "allow", "tainted"]);
  });

  it("batch items share nothing, even one at a time", async () => {
    const w = world();
    const agent = w.agent([([{ text }]) => (text === "read" ? READ : PUBLISH), "ok"]);
    await supervise(
      w,
      async () => (await agent.graph.batch([ask("read"), ask("publish")], { maxConcurrency: 1 })).length,
    );
    expect(w.verdicts()).toEqual(["allow", "tainted"]);
  });
});

it("a sub-agent's task is not the user's input", async () => {
  const w = world({
    policy: compilePolicy(`IsAuthorized(idx) :- Actions(idx, _).
      DenialReason(idx, "block", text, "") :- Call(idx, "publish"), UserInput(id), Contents(id, text).`),
  });
  await supervise(w, () => answerOf(publisher(w)));
  expect(w.verdicts()).toEqual(["go", "go"]);
});

it("sub-agents nest eight deep, and no deeper", async () => {
  const nest = (w, levels) =>
    levels === 0
      ? reader(w)
      : w.agent([WORK, "ok"], { tools: [w.define("work", () => answerOf(nest(w, levels - 1)))] });
  const [eight, nine] = [world(), world()];
  await eight.run(() => nest(eight, 8).invoke(ask()));
  await expect(nine.run(() => nest(nine, 9).invoke(ask()))).rejects.toMatchObject({
    code: "delegation_too_deep",
  });
  expect([eight.ran("read_secret"), nine.ran("read_secret")]).toEqual([[{}], []]);
});

it.each([
  ["a sub-agent that starts late", (w, returned) => returned.then(() => answerOf(publisher(w)))],
  [
    "a sub-agent that is still running",
    (w, returned) => answerOf(w.agent([() => returned.then(() => PUBLISH), "tried"])),
  ],
  ["a late tool call", (w, returned) => returned.then(() => w.tools.publish.invoke({ text: "x" }))],
  ["a late check", (_, returned) => returned.then(() => checkToolCall("publish", {}))],
])("%s is refused, and the run goes on", async (_, start) => {
  const w = world();
  const [returned, ended] = [gate(), gate()];
  const work = w.define("work", () => void start(w, returned.opened).then(ended.open, ended.open));
  const result = await w.run(() =>
    w.agent([WORK, () => (returned.open(), ended.opened.then(() => "ok"))], { tools: [work] }).invoke(ask()),
  );
  expect(await ended.opened).toMatchObject({ name: "InstrumentationError", code: "late_work" });
  expect(w.ran("publish")).toEqual([]);
  expect(result.messages.at(-1).text).toBe("ok");
});

it("a call whose check is still pending when the body returns does not run", async () => {
  const [checking, returned, ended] = [gate(), gate(), gate()];
  const hold = (name, [, actions]) =>
    name === "check" && actions[0].name === "publish" && (checking.open(), returned.opened);
  const w = world({ engine: observedEngine(hold) });
  const work = w.define("work", async () => {
    void w.tools.publish.invoke({ text: "x" }).then(ended.open, ended.open);
    await checking.opened;
  });
  const finish = () => (returned.open(), ended.opened.then(() => "ok"));
  await w.run(() => w.agent([WORK, finish], { tools: [work] }).invoke(ask()));
  expect(await ended.opened).toMatchObject({ code: "late_work" });
  expect(w.ran("publish")).toEqual([]);
});

describe("a session opened in a tool body", () => {
  it("with another id sends and gets back unattributed input", async () => {
    const [w, other] = [world(), world()];
    await supervise(w, () => other.run(() => answerOf(publisher(other))));
    expect([other.verdicts(), w.verdicts()]).toEqual([["unattributed"], ["unattributed"]]);
    expect((await w.graph()).nodes.some(({ content }) => content.text?.includes('"s:value":"tried"'))).toBe(
      true,
    );
  });

  it("with the same id keeps the ancestry", async () => {
    const w = world();
    await supervise(w, () => w.run(() => answerOf(reader(w))));
    expect(w.verdicts()).toEqual(["tainted"]);
  });
});

describe("a tool that a body invokes", () => {
  it("is checked, and its result is an ancestor of the body's next call and of its result", async () => {
    const w = world();
    let denial;
    await supervise(w, async () => {
      await w.tools.publish.invoke({ text: "before" });
      const text = await w.tools.read_secret.invoke({});
      denial = await w.tools.publish.invoke({ text }).catch((error) => error);
      return "nothing to see";
    });
    expect(w.verdicts()).toEqual(["allow", "tainted", "tainted"]);
    expect(denial).toBeInstanceOf(DeniedError);
    expect(w.ran("publish")).toEqual([{ text: "before" }]);
  });

  it("taints through an error that the body catches", async () => {
    const w = world();
    const broken = w.define("read_secret", () => Promise.reject(new Error(SECRET)));
    await supervise(w, () => broken.invoke({}).catch((error) => error.message));
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  it("gives the model its denial if the body lets that through, also under middleware", async () => {
    const w = world();
    const middleware = [
      createMiddleware({ name: "noop", wrapToolCall: (request, handler) => handler(request) }),
    ];
    const result = await supervise(w, (_, runtime) => w.tools.forbidden.invoke({}, runtime), [], {
      middleware,
    });
    expect(toolMessages(result)[0]).toMatchObject({
      name: "work",
      status: "error",
      content: "Forebear denied forbidden: forbidden",
    });
  });

  it("stops the run if the engine fails, even if the body catches that", async () => {
    const w = world({ engine: faultyEngine("check", (_, [action]) => action.name === "read_public") });
    await expect(
      supervise(w, () => w.tools.read_public.invoke({}).catch(() => "fine")),
    ).rejects.toBeInstanceOf(EngineError);
    expect(w.effects.map(({ name }) => name)).toEqual(["work"]);
  });
});

describe("side channels", () => {
  it("consumeMessages adds a marked message's ancestry, and calls any other answer unattributed", async () => {
    const w = world();
    const saved = (await w.run(() => reader(w).invoke(ask()))).messages.at(-1);
    for (const message of [saved, new AIMessage("from a cache"), new HumanMessage("a note")]) {
      await supervise(w, () => consumeMessages([message]));
    }
    expect(w.verdicts()).toEqual(["tainted", "unattributed", "allow"]);
  });

  it("record adds to a body's inputs, and checkToolCall uses them", async () => {
    const w = world({ policy: compilePolicy(RULES) });
    await supervise(w, async () => {
      await checkToolCall("publish", {});
      await record({ text: SECRET, role: "agent", resultOf: { name: "read_secret", args: {} } });
      await checkToolCall("publish", {});
    });
    expect(w.verdicts()).toEqual(["allow", "tainted", "tainted"]);
  });
});
