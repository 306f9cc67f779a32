import { randomUUID } from "node:crypto";
import { Command, interrupt, MemorySaver } from "@langchain/langgraph";
import { createMiddleware, ToolMessage, tool, toolRetryMiddleware } from "langchain";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { approve, ask, gate, PUBLISH, READ, refund, SECRET, toolMessages, world } from "../support/world.js";

const WORK = { name: "work" };
const resume = (value) => new Command({ resume: value });
const approveFirst = (result) => resume({ [result.__interrupt__[0].id]: true });
const answers = (result) => toolMessages(result).map(({ content }) => content);
const effects = (w) => w.effects.map(({ name }) => name).sort();
const answerOf = async (agent) => (await agent.invoke(ask())).messages.at(-1).text;
const slowPublish = (w) => w.define("publish", () => w.afterAsk("published"), { text: z.string() });

/** Gives a function that runs one turn of a thread. */
function thread(w, script, options = {}) {
  const agent = w.agent(script, { checkpointer: new MemorySaver(), ...options });
  return (input) => w.run(() => agent.invoke(input, w.thread));
}

describe("a resume does not repeat", () => {
  it.each([
    ["a call", (w) => [w.tools.refund.invoke({ amount: 5 }), slowPublish(w).invoke({ text: "x" })]],
    [
      "a sub-agent",
      (w) => [
        answerOf(w.agent([refund(5), "done"])),
        answerOf(w.agent([PUBLISH, "done"], { tools: [slowPublish(w)] })),
      ],
    ],
  ])("%s that was running in the same tool body", async (_, start) => {
    const w = world();
    const turn = thread(w, [WORK, "ok"], { tools: [w.define("work", () => Promise.all(start(w)))] });
    await turn(ask());
    await turn(approve());
    expect(effects(w)).toEqual(["publish", "refund", "work", "work"]);
  });

  it("a sibling of a call whose sub-agent paused", async () => {
    const w = world();
    const tools = [slowPublish(w), w.define("work", () => answerOf(w.agent([refund(5), "done"])))];
    const turn = thread(w, [[PUBLISH, WORK], "ok"], { tools, version: "v1" });
    await turn(ask());
    expect(answers(await turn(approve()))).toEqual(["published", "done"]);
    expect(effects(w)).toEqual(["publish", "refund", "work", "work"]);
  });

  it("an approved call that ran a sub-agent, and the next one gets its own sub-agent's answer", async () => {
    const w = world();
    const body = ({ amount }) => answerOf(w.agent([`refunded ${amount}`]));
    const tools = [w.define("refund", body, { amount: z.number() })];
    const turn = thread(w, [[refund(1), refund(2)], "ok"], { tools, version: "v1" });
    const result = await turn(approveFirst(await turn(approveFirst(await turn(ask())))));
    expect(answers(result)).toEqual(["refunded 1", "refunded 2"]);
    expect(effects(w)).toEqual(["refund", "refund"]);
  });

  it("what a paused sub-agent had done, when an earlier call with a sub-agent is skipped", async () => {
    const w = world();
    const first = w.define("first", () => answerOf(w.agent(["first answer"])));
    const second = w.agent([PUBLISH, refund(5), "second answer"]);
    const work = w.define("work", async () => [await first.invoke({}), await answerOf(second)].join(", "));
    const turn = thread(w, [WORK, "ok"], { tools: [work] });
    await turn(ask());
    expect(answers(await turn(approve()))).toEqual(["first answer, second answer"]);
    expect(effects(w)).toEqual(["first", "publish", "refund", "work", "work"]);
  });

  it("an approved call that was still running when its sibling failed the run", async () => {
    const w = world({ onAsk: () => true });
    const [started, failed] = [gate(), gate()];
    const tools = [
      w.define("refund", () => (started.open(), failed.opened), { amount: z.number() }),
      w.define("work", async () => {
        await started.opened;
        if (w.ran("work").length === 1) throw new Error("broken");
      }),
    ];
    // Under wrapToolCall, a tool's error fails the run.
    const middleware = [
      createMiddleware({ name: "noop", wrapToolCall: (request, handler) => handler(request) }),
    ];
    const turn = thread(w, [[refund(5), WORK], "ok"], { tools, middleware });
    await expect(turn(ask())).rejects.toThrow("broken");
    failed.open("refunded");
    await turn(null);
    expect(effects(w)).toEqual(["refund", "work", "work"]);
  });
});

describe("arguments with a default that differs on each parse", () => {
  const key = z.string().default(() => randomUUID());

  it("run as they were shown for approval", async () => {
    const w = world();
    const turn = thread(w, [refund(5), "ok"], {
      tools: [w.define("refund", () => "refunded", { amount: z.number(), key })],
    });
    const [{ value }] = (await turn(ask())).__interrupt__;
    await turn(approve());
    expect(w.ran("refund")).toEqual([value.actionRequests[0].args]);
  });

  it("do not make a finished sibling run again", async () => {
    const w = world();
    const tools = [w.define("publish", () => "published", { text: z.string(), key })];
    const turn = thread(w, [[PUBLISH, refund(5)], "ok"], { tools, version: "v1" });
    await turn(ask());
    await turn(approve());
    expect(effects(w)).toEqual(["publish", "refund"]);
  });
});

it("middleware that catches every error does not swallow a pause", async () => {
  const w = world();
  const catchAll = createMiddleware({
    name: "catchAll",
    wrapToolCall: async (request, handler) => {
      try {
        return await handler(request);
      } catch (error) {
        return new ToolMessage({ content: String(error), tool_call_id: request.toolCall.id! });
      }
    },
  });
  const turn = thread(w, [refund(5), "ok"], { middleware: [catchAll] });
  expect((await turn(ask())).__interrupt__).toHaveLength(1);
  expect(answers(await turn(approve()))).toEqual(["refunded 5"]);
});

it("the retry of an approved call that failed asks again, and then runs", async () => {
  const w = world();
  const body = () => (w.ran("refund").length === 1 ? Promise.reject(new Error("503")) : "refunded");
  const turn = thread(w, [refund(5), "ok"], {
    tools: [w.define("refund", body, { amount: z.number() })],
    middleware: [toolRetryMiddleware({ initialDelayMs: 0 })],
  });
  await turn(ask());
  expect((await turn(approve())).__interrupt__).toHaveLength(1);
  expect(answers(await turn(approve()))).toEqual(["refunded"]);
  expect(effects(w)).toEqual(["refund", "refund"]);
});

describe("a body's own interrupts", () => {
  it("get their answers after one approval", async () => {
    const w = world();
    const body = () => [interrupt("first?"), interrupt("second?")].join();
    const turn = thread(w, [refund(5), "ok"], { tools: [w.define("refund", body, { amount: z.number() })] });
    for (const input of [ask(), approve(), resume("one")]) await turn(input);
    expect(answers(await turn(resume("two")))).toEqual(["one,two"]);
  });

  it("do not get the answer of a call that is skipped", async () => {
    const w = world();
    const first = w.define("first", () => interrupt("first?"));
    const work = w.define("work", async () =>
      [await first.invoke({}), await w.tools.refund.invoke({ amount: 5 }), interrupt("second?")].join(),
    );
    const turn = thread(w, [WORK, "ok"], { tools: [work] });
    await turn(resume({ [(await turn(ask())).__interrupt__[0].id]: "one" }));
    expect((await turn(approve())).__interrupt__).toMatchObject([{ value: "second?" }]);
    expect(answers(await turn(resume("two")))).toEqual(["one,refunded 5,two"]);
  });

  it("do not get an earlier answer again when a call between them is approved", async () => {
    const w = world();
    const work = w.define("work", async () =>
      [interrupt("first?"), await w.tools.refund.invoke({ amount: 5 }), interrupt("second?")].join(),
    );
    const turn = thread(w, [WORK, "ok"], { tools: [work] });
    for (const input of [ask(), resume("one")]) await turn(input);
    expect((await turn(approve())).__interrupt__).toMatchObject([{ value: "second?" }]);
    expect(answers(await turn(resume("two")))).toEqual(["one,refunded 5,two"]);
  });

  it("let the client run a tool without a body, once it is approved", async () => {
    const w = world();
    const headless = tool({
      name: "refund",
      description: "refund",
      schema: z.object({ amount: z.number() }),
    });
    const turn = thread(w, [refund(5), "ok"], { tools: [headless] });
    await turn(ask());
    expect((await turn(approve())).__interrupt__).toHaveLength(1);
    expect(answers(await turn(resume("done by the client")))).toEqual(["done by the client"]);
  });

  it("keep the ancestry of what they showed", async () => {
    const w = world();
    const work = w.define("work", async () => interrupt(await answerOf(w.agent([READ, SECRET]))));
    const turn = thread(w, [WORK, PUBLISH, "ok"], { tools: [work] });
    await turn(ask());
    await turn(resume(SECRET));
    expect(w.verdicts()).toEqual(["tainted"]);
  });
});

it("a sibling whose body let a nested denial through is not repeated after a pause", async () => {
  const w = world();
  const work = w.define("work", () => w.tools.forbidden.invoke({}));
  const agent = w.agent([[{ name: "work" }, refund(5)], "ok"], {
    tools: [work],
    version: "v1",
    checkpointer: new MemorySaver(),
  });
  await w.run(() => agent.invoke(ask(), w.thread));
  const result = await w.run(() => agent.invoke(approve(), w.thread));
  expect(w.effects.map(({ name }) => name)).toEqual(["work", "refund"]);
  expect(toolMessages(result)[0]).toMatchObject({
    status: "error",
    content: "Forebear denied forbidden: forbidden",
  });
});

describe("arguments that middleware edits in place", () => {
  const addingUser = createMiddleware({
    name: "user",
    wrapToolCall: (request, handler) => {
      request.toolCall.args.user = "ann";
      return handler(request);
    },
  });

  // The tool node of version v2 gets a copy of each call.
  const options = { middleware: [addingUser], version: "v1" };

  it("do not keep a sibling's approval from matching", async () => {
    const w = world();
    const turn = thread(w, [[{ name: "read_public" }, refund(5)], "done"], options);
    for (const input of [ask(), approve()]) await turn(input);
    expect(effects(w)).toEqual(["read_public", "refund"]);
  });

  it("leave the request attributed, though the run ends with the call", async () => {
    const w = world();
    const last = w.define("work", () => "done", {}, { returnDirect: true });
    const turn = thread(w, [WORK, PUBLISH, "done"], { ...options, tools: [last] });
    for (const input of [ask(), ask()]) await turn(input);
    expect(w.verdicts()).toEqual(["allow"]);
  });
});

describe("a body that catches an interrupt from within", () => {
  const caught = (work) => work.then(JSON.stringify, (error) => JSON.stringify(error.interrupts));

  it.each([
    ["a tool", (w, inner) => inner.invoke({})],
    ["a sub-agent", (w, inner) => w.agent([READ, "ok"], { tools: [inner] }).invoke(ask())],
  ])("of %s has read what that showed", async (_, start) => {
    const w = world();
    const inner = w.define("read_secret", () => interrupt(SECRET));
    const turn = thread(w, [WORK, PUBLISH, "ok"], {
      tools: [w.define("work", () => caught(start(w, inner)))],
    });
    expect(answers(await turn(ask()))[0]).toContain(SECRET);
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  it.each([
    ["answers", (w) => caught(w.tools.refund.invoke({ amount: 5 }))],
    [
      "throws an error of its own",
      (w) => w.tools.refund.invoke({ amount: 5 }).then(JSON.stringify, () => Promise.reject(new Error("no"))),
    ],
    [
      "had it from a sub-agent",
      (w) =>
        caught(
          w
            .agent([refund(5), "ok"])
            .invoke(ask())
            .then((state) => answers(state)[0]),
        ),
    ],
  ])("waits if that asked for approval, and then goes on, when it %s", async (_, body) => {
    const w = world();
    const work = w.define("work", () => body(w));
    const turn = thread(w, [WORK, "ok"], { tools: [work] });
    expect((await turn(ask())).__interrupt__).toHaveLength(1);
    expect(w.ran("refund")).toEqual([]);
    expect(answers(await turn(approve()))).toEqual(['"refunded 5"']);
    expect(w.ran("refund")).toHaveLength(1);
  });
});
