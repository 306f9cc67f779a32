import { interrupt, MemorySaver } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { answerApprovals, delegate, explainSession, listDenials, pendingApprovals } from "forebear";
import { describe, expect, it } from "vitest";
import { engine } from "../support/engine.js";
import { ask, PUBLISH, READ, refund, toolMessages, world } from "../support/world.js";

const amounts = (calls) => calls.map((call) => (call.args ?? call).amount).sort((a, b) => a - b);

function thread(script, options = {}, w = world()) {
  const agent = w.agent(script, { name: "clerk", checkpointer: new MemorySaver(), ...options });
  const turn = (input) => w.run(() => agent.invoke(input, w.thread));
  return { w, agent, turn, pending: () => pendingApprovals(agent, w.thread) };
}

describe("pendingApprovals and answerApprovals", () => {
  it("list a waiting call, and run it in the name of whoever approved", async () => {
    const { w, agent, turn, pending } = thread([refund(5), "ok"]);
    expect(await pending()).toEqual([]);
    const { __interrupt__: interrupts } = await turn(ask());
    const { id } = interrupts[0];
    const expected = [
      { id, tool: "refund", args: { amount: 5 }, reason: "Refunds need approval", agent: "clerk" },
    ];
    expect(await pending()).toEqual(expected);
    expect(await pendingApprovals(agent.graph, w.thread)).toEqual(expected);
    await turn(answerApprovals({ [id]: { approved: true, by: "finance" } }));
    expect(w.decisions.at(-1).approval).toEqual({ approved: true, by: "finance" });
    expect([amounts(w.ran("refund")), await pending()]).toEqual([[5], []]);
  });

  it("tell the model why a call was rejected", async () => {
    const { w, turn, pending } = thread([refund(5), "ok"]);
    await turn(ask());
    const [{ id }] = await pending();
    const result = await turn(answerApprovals({ [id]: { approved: false, message: "ask for a receipt" } }));
    expect(toolMessages(result)[0].content).toContain("ask for a receipt");
    expect(w.effects).toEqual([]);
  });

  it.each([
    ["v1", () => new MemorySaver()],
    ["v2", () => new MemorySaver()],
    ["v1", () => SqliteSaver.fromConnString(":memory:")],
    ["v2", () => SqliteSaver.fromConnString(":memory:")],
  ])("drop each of several calls once it is answered (%s, saver %#)", async (version, saver) => {
    const script = [[refund(1), refund(2), READ, refund(3)], "ok"];
    const { w, turn, pending } = thread(script, { version, checkpointer: saver() });
    await turn(ask());
    const ids = Object.fromEntries((await pending()).map(({ id, args }) => [args.amount, id]));
    expect(Object.keys(ids)).toEqual(["1", "2", "3"]);
    await turn(answerApprovals({ [ids[2]]: true }));
    expect(amounts(await pending())).toEqual([1, 3]);
    await turn(answerApprovals({ [ids[1]]: false, [ids[3]]: true }));
    expect([amounts(w.ran("refund")), await pending()]).toEqual([[2, 3], []]);
  });

  it("reach into a sub-agent, where an old answer does not approve the next call", async () => {
    const w = world();
    const worker = w.agent([refund(1), refund(2), "done"], { name: "worker" });
    const work = delegate(worker, { name: "work", description: "Works.", grant: { tools: ["refund"] } });
    const { turn, pending } = thread([{ name: "work", args: { task: "go" } }, "ok"], { tools: [work] }, w);
    await turn(ask());
    const [first] = await pending();
    expect(first).toMatchObject({ agent: "worker", args: { amount: 1 } });
    await turn(answerApprovals({ [first.id]: true }));
    await turn(answerApprovals({ [first.id]: true }));
    expect([amounts(w.ran("refund")), amounts(await pending())]).toEqual([[1], [2]]);
  });

  it("leave other interrupts alone", async () => {
    const w = world();
    const question = w.define("question", () => interrupt("Which colour?"));
    const { turn, pending } = thread([[{ name: "question" }, refund(5)], "ok"], { tools: [question] }, w);
    await turn(ask());
    const waiting = await pending();
    expect(waiting.map(({ tool }) => tool)).toEqual(["refund"]);
    const result = await turn(answerApprovals({ [waiting[0].id]: true }));
    expect(result.__interrupt__.map(({ value }) => value)).toEqual(["Which colour?"]);
    expect([amounts(w.ran("refund")), await pending()]).toEqual([[5], []]);
  });

  it.each([
    [{}, /at least one/],
    [undefined, /at least one/],
    [{ approved: true }, /"approved" is not the id/],
    [{ ["a".repeat(32)]: "false" }, /an answer is true, false/],
  ])("refuse the answers %j", (answers, message) => {
    expect(() => answerApprovals(answers)).toThrow(message);
  });

  it("say what is missing", async () => {
    const { w, agent } = thread(["ok"]);
    await expect(pendingApprovals(agent, {})).rejects.toThrow(/thread_id/);
    await expect(pendingApprovals(undefined, w.thread)).rejects.toThrow(/give an agent/);
    await expect(pendingApprovals(w.agent(["ok"]), w.thread)).rejects.toThrow(/checkpointer/i);
  });
});

describe("listDenials", () => {
  it("gives each denial its place on the explain page, past requests for approval", async () => {
    const w = world({ onAsk: () => true });
    await w.run(() => w.agent([{ name: "forbidden" }, refund(5), READ, PUBLISH, "ok"]).invoke(ask()));
    const denials = await listDenials(w.id, { engine });
    expect(denials.map(({ tool, reasons }) => [tool, reasons[0].message])).toEqual([
      ["forbidden", "forbidden"],
      ["publish", "tainted"],
    ]);
    const page = await explainSession(w.id, { engine });
    for (const { anchor, tool } of denials)
      expect(new RegExp(`id="detail-${anchor}">.*?<code>(\\w+)`, "s").exec(page)?.[1]).toBe(tool);
  });

  it("includes what observe mode let through", async () => {
    const w = world({ mode: "observe" });
    await w.run(() => w.agent([{ name: "forbidden" }, "ok"]).invoke(ask()));
    expect(await listDenials(w.id, { engine })).toMatchObject([{ tool: "forbidden", proceed: true }]);
  });

  it("has none for an unknown session, and refuses bad arguments", async () => {
    expect(await listDenials("never used", { engine })).toEqual([]);
    await expect(listDenials("")).rejects.toThrow(/not empty/);
    await expect(listDenials("x", { tennant: "acme" })).rejects.toThrow(/tennant/);
  });
});
