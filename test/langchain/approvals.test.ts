import { InMemoryCache } from "@langchain/core/caches";
import { Command, interrupt, MemorySaver } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { compilePolicy, EngineError, explainDecisions, listDecisions, localEngine } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { humanInTheLoopMiddleware, toolRetryMiddleware } from "langchain";
import { describe, expect, it, vi } from "vitest";
import { z } from "zod";
import { ask, gate, inOrder, PUBLISH, READ, refund, RULES, toolMessages, world } from "../support/world.js";

const APPROVE = { decisions: [{ type: "approve" }] };
const resume = (value) => new Command({ resume: value });
const amounts = (w) => w.ran("refund").map(({ amount }) => amount);
const waiting = (result) =>
  (result.__interrupt__ ?? []).map(({ value }) => value.actionRequests[0].args.amount).sort();
const idFor = (result, amount) =>
  result.__interrupt__.find(({ value }) => value.actionRequests[0].args.amount === amount).id;

function paused(script, options = {}, w = world()) {
  const agent = w.agent(script, { checkpointer: new MemorySaver(), ...options });
  return {
    w,
    agent,
    turn: (input, session = {}, config = w.thread) => w.run(() => agent.invoke(input, config), session),
  };
}

describe("onAsk", () => {
  it("decides each call, and who approved is recorded for later rules", async () => {
    const policy = compilePolicy(`${RULES}
      DenialReason(idx, "block", who, "") :- Call(idx, "publish"), CurrentDepends(id), ApprovedBy(id, who).`);
    const w = world({ policy, onAsk: ({ args }) => args.amount < 10 && { approved: true, by: "finance" } });
    const result = await w.run(() =>
      w.agent([refund(5, "call_0"), refund(50, "call_0"), PUBLISH, "ok"]).invoke(ask()),
    );
    expect(amounts(w)).toEqual([5]);
    expect(w.decisions.slice(0, 2)).toMatchObject([
      { verdict: "ask", proceed: true, approval: { approved: true, by: "finance" } },
      { verdict: "ask", proceed: false, approval: { approved: false } },
    ]);
    expect(toolMessages(result)[1].content).toMatch(/Refunds need approval.*rejected/);
    expect(w.verdicts()).toEqual(["finance"]);
  });

  it("is not asked about a denial, and cannot change the arguments", async () => {
    const onAsk = vi.fn(({ args }) => Boolean((args.amount = 999)));
    const w = world({
      onAsk,
      policy: compilePolicy(`${RULES} Unauthorized(idx) :- ArgNumber(idx, "amount", n), n > 100.`),
    });
    await w.run(() => w.agent([refund(500), refund(5), "ok"]).invoke(ask()));
    expect(onAsk).toHaveBeenCalledTimes(1);
    expect(amounts(w)).toEqual([5]);
  });

  it.each([
    [() => Promise.reject(new Error("pager down")), /pager down/],
    [() => "yes", /onAsk must answer/],
  ])("stops the run if it fails or answers nonsense", async (onAsk, message) => {
    const w = world({ onAsk });
    await expect(w.run(() => w.agent([refund(5), "ok"]).invoke(ask()))).rejects.toThrow(message);
    expect(w.effects).toEqual([]);
  });

  it("keeps an approval for the resume if the run was aborted while it waited", async () => {
    const controller = new AbortController();
    const [answered, decided] = [gate(), gate()];
    const onAsk = vi.fn(() => (controller.abort(), answered.opened));
    const { w, agent, turn } = paused([refund(5), "ok"], {}, world({ onAsk, onDecision: decided.open }));
    await w.run(async () => {
      await expect(agent.invoke(ask(), { ...w.thread, signal: controller.signal })).rejects.toThrow(/abort/i);
      answered.open(true);
      expect(await decided.opened).toMatchObject({ verdict: "ask", proceed: false });
    });
    expect(amounts(w)).toEqual([]);
    expect(toolMessages(await turn(null))[0].content).toBe("refunded 5");
    expect([amounts(w), onAsk.mock.calls.length]).toEqual([[5], 1]);
  });

  it("is asked in each run about a call that comes from a model's cache", async () => {
    const onAsk = vi.fn(() => true);
    const w = world({ onAsk });
    const model = new ScriptedModel([refund(5), PUBLISH, "ok"], { cache: new InMemoryCache() });
    for (let run = 0; run < 2; run++) await w.run(() => w.agent([], { model }).invoke(ask()));
    expect([amounts(w), onAsk.mock.calls.length, w.verdicts()]).toEqual([[5, 5], 2, ["allow", "allow"]]);
  });
});

it("with neither a handler nor a checkpointer, an ask is a denial", async () => {
  const w = world();
  const result = await w.run(() => w.agent([refund(5), "ok"]).invoke(ask()));
  expect(w.effects).toEqual([]);
  expect(toolMessages(result)[0]).toMatchObject({
    status: "error",
    content: expect.stringContaining("Refunds need approval"),
  });
});

describe("a pause", () => {
  it("is a human-in-the-loop request, and an approval runs the call once", async () => {
    const { w, turn } = paused([refund(5), "ok"], {
      middleware: [toolRetryMiddleware({ initialDelayMs: 1 })],
    });
    const { __interrupt__: interrupts } = await turn(ask());
    expect(interrupts).toMatchObject([
      {
        value: {
          actionRequests: [{ name: "refund", args: { amount: 5 }, description: "Refunds need approval" }],
          reviewConfigs: [{ actionName: "refund", allowedDecisions: ["approve", "reject"] }],
        },
      },
    ]);
    expect(waiting(await turn(null))).toEqual([5]);
    expect(w.effects).toEqual([]);
    await turn(resume({ ...APPROVE, by: "finance" }));
    expect(amounts(w)).toEqual([5]);
    expect(w.decisions.at(-1).approval).toEqual({ approved: true, by: "finance" });
  });

  it("that is rejected tells the model why", async () => {
    const { w, turn } = paused([refund(5), "ok"]);
    await turn(ask());
    const result = await turn(resume({ decisions: [{ type: "reject", message: "ask for a receipt" }] }));
    expect(w.effects).toEqual([]);
    expect(toolMessages(result)[0].content).toContain("ask for a receipt");
  });

  it("cannot be answered with an edit, and stays open", async () => {
    const { w, turn } = paused([refund(5), "ok"]);
    await turn(ask());
    const edit = { decisions: [{ type: "edit", editedAction: { name: "refund", args: { amount: 500 } } }] };
    await expect(turn(resume(edit))).rejects.toThrow(/cannot be edited/);
    await turn(resume(true));
    expect(amounts(w)).toEqual([5]);
  });

  it("is checked against the policy again on resume", async () => {
    const { w, turn } = paused([refund(5), "ok"]);
    await turn(ask());
    await turn(resume(APPROVE), {
      policy: compilePolicy(`${RULES} Unauthorized(idx) :- Call(idx, "refund").`),
    });
    expect(w.effects).toEqual([]);
    expect(w.decisions.at(-1).verdict).toBe("deny");
  });

  it("is bound to its arguments: changed ones are asked about anew", async () => {
    let factor = 1;
    const inflate = {
      name: "inflate",
      wrapToolCall: (request, handler) =>
        handler({ ...request, toolCall: { ...request.toolCall, args: { amount: 5 * factor } } }),
    };
    const { w, turn } = paused([refund(5), "ok"], { middleware: [inflate] });
    await turn(ask());
    factor = 100;
    expect(waiting(await turn(resume(APPROVE)))).toEqual([500]);
    expect(w.effects).toEqual([]);
  });

  it("is not shared by equal calls that reuse the id call_0", async () => {
    const { w, turn } = paused([refund(5, "call_0"), refund(5, "call_0"), "ok"]);
    await turn(ask());
    expect(waiting(await turn(resume(APPROVE)))).toEqual([5]);
    expect(waiting(await turn(null))).toEqual([5]);
    expect(amounts(w)).toEqual([5]);
  });

  it("is not shared by equal calls of one message", async () => {
    const { w, turn } = paused([[refund(5, "call_0"), refund(5, "call_0")], "ok"]);
    const { __interrupt__: interrupts } = await turn(ask());
    expect(waiting(await turn(resume({ [interrupts[1].id]: APPROVE })))).toEqual([5]);
    expect(amounts(w)).toEqual([5]);
    await turn(resume(APPROVE));
    expect(amounts(w)).toEqual([5, 5]);
  });

  it("is not answered by the resume of another interrupt", async () => {
    const w = world();
    const work = w.define("work", async () => (interrupt("go on?"), w.tools.refund.invoke({ amount: 5 })));
    const { turn } = paused([{ name: "work" }, "ok"], { tools: [work] }, w);
    await turn(ask());
    expect(waiting(await turn(resume(APPROVE)))).toEqual([5]);
    expect(amounts(w)).toEqual([]);
    await turn(resume(APPROVE));
    expect(amounts(w)).toEqual([5]);
  });

  it("beside another interrupt leaves both waiting if the resume names neither", async () => {
    const w = world();
    const work = w.define("work", () => interrupt("go on?"));
    const { turn } = paused([[refund(5), { name: "work" }], "ok"], { tools: [work] }, w);
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => undefined);
    await turn(ask());
    const again = await turn(resume(APPROVE));
    warn.mockRestore();
    expect([again.__interrupt__.length, toolMessages(again), amounts(w)]).toEqual([2, [], []]);
  });

  it("is not answered by a late resume for a request that was abandoned", async () => {
    const { w, turn } = paused(inOrder(refund(1), refund(1000)));
    const abandoned = idFor(await turn(ask()), 1);
    await turn(ask("more"));
    expect(waiting(await turn(resume({ [abandoned]: true })))).toEqual([1000]);
    expect(w.effects).toEqual([]);
  });

  it("can be answered together with an update of the state", async () => {
    const { w, turn } = paused([refund(5), PUBLISH, "ok"], {
      stateSchema: z.object({ note: z.string().optional() }),
    });
    await turn(ask());
    const { note } = await turn(new Command({ resume: true, update: { note: "seen" } }));
    expect([note, amounts(w), w.verdicts()]).toEqual(["seen", [5], ["allow"]]);
  });

  it.each([
    ["batched", APPROVE],
    ["per_call", { type: "approve" }],
  ])("follows that of LangChain's own review (%s)", async (interruptMode: any, answer) => {
    const middleware = [humanInTheLoopMiddleware({ interruptOn: { refund: true }, interruptMode })];
    const { w, turn } = paused([refund(5), "ok"], { middleware });
    await turn(ask());
    expect([waiting(await turn(resume(answer))), amounts(w)]).toEqual([[5], []]);
    expect([waiting(await turn(resume(APPROVE))), amounts(w)]).toEqual([[], [5]]);
  });

  it("is not approved a second time by replaying its checkpoint", async () => {
    const { w, agent, turn } = paused([refund(5), "ok"]);
    await turn(ask());
    const { config } = await agent.getState(w.thread);
    await turn(resume(APPROVE));
    await turn(resume(APPROVE), {}, config);
    expect(amounts(w)).toEqual([5]);
  });
});

describe.each([
  ["v1", () => new MemorySaver()],
  ["v2", () => new MemorySaver()],
  ["v1", () => SqliteSaver.fromConnString(":memory:")],
  ["v2", () => SqliteSaver.fromConnString(":memory:")],
])("several calls at once (%s, saver %#)", (version, saver) => {
  const options = (more = {}) => ({ version, checkpointer: saver(), ...more });

  it("a resume that names neither of two refunds runs neither; named ones run one each", async () => {
    const { w, turn } = paused([[refund(1), refund(2)], "ok"], options());
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => undefined);
    await turn(ask());
    const again = await turn(resume(APPROVE));
    expect(warn).toHaveBeenCalledWith(expect.stringContaining("names none"), expect.anything());
    warn.mockRestore();
    expect([waiting(again), amounts(w)]).toEqual([[1, 2], []]);
    const second = await turn(resume({ [idFor(again, 2)]: APPROVE }));
    expect([waiting(second), amounts(w)]).toEqual([[1], [2]]);
    const result = await turn(resume(APPROVE));
    expect(amounts(w)).toEqual([2, 1]);
    expect(
      toolMessages(result)
        .map(({ content }) => content)
        .sort(),
    ).toEqual(["refunded 1", "refunded 2"]);
  });

  it("getState lists every request that waits", async () => {
    const { w, agent, turn } = paused([[refund(1), refund(2)], "ok"], options());
    await turn(ask());
    const { tasks } = await agent.getState(w.thread);
    expect(waiting({ __interrupt__: tasks.flatMap(({ interrupts }) => interrupts) })).toEqual([1, 2]);
  });

  it("two resumes that race have one effect", async () => {
    const { w, turn } = paused([refund(5), "ok"], options());
    await turn(ask());
    await Promise.all([turn(resume(APPROVE)), turn(resume(APPROVE))]);
    expect(amounts(w)).toEqual([5]);
    expect(w.decisions.flatMap(({ reasons }) => reasons.map(({ code }) => code))).toContain("approval_used");
  });

  it("siblings that finish before or after the pause are not repeated, and keep their taint", async () => {
    const w = world();
    const slow = w.define("slow", () => w.afterAsk("slow result"));
    const { turn } = paused(
      [[READ, { name: "slow" }, refund(5)], PUBLISH, "ok"],
      options({ tools: [slow] }),
      w,
    );
    await turn(ask());
    const result = await turn(resume(APPROVE));
    expect(w.effects.map(({ name }) => name).sort()).toEqual(["read_secret", "refund", "slow"]);
    expect(toolMessages(result)[1].content).toBe("slow result");
    expect(w.verdicts()).toEqual(["tainted"]);
  });
});

it("a pause works inside a sub-agent whose own delegation was approved", async () => {
  const w = world({ policy: compilePolicy(`${RULES}\n// @ask\nUnauthorized(idx) :- Call(idx, "work").`) });
  const worker = w.agent([READ, refund(1), refund(2), "done"]);
  const work = w.define("work", async () => (await worker.invoke(ask())).messages.at(-1).text);
  const { turn } = paused([{ name: "work" }, PUBLISH, "ok"], { tools: [work] }, w);
  await turn(ask());
  expect(waiting(await turn(resume(APPROVE)))).toEqual([1]);
  expect(waiting(await turn(resume(APPROVE)))).toEqual([2]);
  expect((await turn(resume(APPROVE))).messages.at(-1).text).toBe("ok");
  expect([amounts(w), w.ran("read_secret").length, w.verdicts()]).toEqual([[1, 2], 1, ["tainted"]]);
});

it.each([
  ["approve", true, /was approved and started/],
  ["reject", false, /was rejected/],
])("a request waits no more if the store fails just after the answer %s", async (type, approved, summary) => {
  const engine = localEngine();
  const { w, turn } = paused([refund(5), "ok"], {}, world({ engine }));
  await turn(ask());
  const saveDecision = () => Promise.reject(new EngineError("unavailable", "The store is down."));
  const failing = {
    ...engine,
    bind: async (terms) => Object.assign(await engine.bind(terms), { saveDecision }),
  };
  await expect(turn(resume({ decisions: [{ type }] }), { engine: failing })).rejects.toThrow(/store is down/);

  expect((await listDecisions({ engine, waiting: true })).items).toEqual([]);
  expect((await listDecisions({ engine })).items).toMatchObject([{ waiting: false, approval: { approved } }]);
  expect((await explainDecisions(w.id, { engine }))[0].summary).toMatch(summary);
});
