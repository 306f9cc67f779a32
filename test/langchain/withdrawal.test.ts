import { Command, MemorySaver } from "@langchain/langgraph";
import { answerApprovals, compilePolicy, configure, pendingApprovals } from "forebear";
import { describe, expect, it } from "vitest";
import { engine } from "../support/engine.js";
import { ask, refund, toolMessages, world } from "../support/world.js";

it("a rejection withdraws an approval that was stored but never used", async () => {
  const w = world();
  const agent = w.agent([refund(5), "ok"], { checkpointer: new MemorySaver() });
  await w.run(() => agent.invoke(ask(), w.thread));
  const [{ id }] = (await pendingApprovals(agent, w.thread)) as any;

  // The ledger takes the answer, and fails before the call is claimed.
  const ledger = (await engine.openLedger())!;
  const failing = new Proxy(ledger, {
    get: (real, name) =>
      name === "claim"
        ? (key, entry, value) =>
            entry.includes("/claim/")
              ? Promise.reject(new Error("ledger down"))
              : real.claim(key, entry, value)
        : real[name]?.bind(real),
  });
  configure({ ledger: failing });
  const approving = w.run(() => agent.invoke(answerApprovals({ [id]: true }), w.thread));
  await expect(approving.finally(() => configure({ ledger: undefined }))).rejects.toThrow("ledger down");

  const result = await w.run(() => agent.invoke(answerApprovals({ [id]: false }), w.thread));
  expect(w.effects).toEqual([]);
  expect(toolMessages(result)[0].content).toContain("rejected");
});

describe.each([
  ["ours", (id) => answerApprovals({ [id]: false })],
  ["LangChain's", () => new Command({ resume: { decisions: [{ type: "reject" }] } })],
  ["LangChain's, by id", (id) => new Command({ resume: { [id]: { decisions: [{ type: "reject" }] } } })],
])("a rejection stands (%s)", (_, reject) => {
  const ALLOW = "IsAuthorized(idx) :- Actions(idx, _).";
  const policy = compilePolicy(`${ALLOW}
    // @ask
    Unauthorized(idx) :- Call(idx, "refund"), PolicyMetadata("after_hours", _, _).`);

  it.each([
    ["the rule that asked no longer fires", {}, false],
    ["the policy was replaced", { policy: compilePolicy(ALLOW) }, false],
    ["a sub-agent asked, and the policy was replaced", { policy: compilePolicy(ALLOW) }, true],
  ])("when %s", async (_, later, delegates) => {
    const w = world({ policy });
    const script = [refund(5), "ok"];
    const tools = [w.define("clerk", async () => toolMessages(await w.agent(script).invoke(ask()))[0].text)];
    const agent = w.agent(delegates ? [{ name: "clerk" }, "ok"] : script, {
      tools,
      checkpointer: new MemorySaver(),
    });
    await w.run(() => agent.invoke(ask(), w.thread), { facts: [["after_hours", "yes"]] });
    const [{ id }] = (await pendingApprovals(agent, w.thread)) as any;
    const { config: paused } = await agent.graph.getState(w.thread);
    const result = await w.run(() => agent.invoke(reject(id), w.thread), later);
    expect(toolMessages(result)[0].content).toContain("rejected");
    // Going back to the checkpoint repeats the same call, except in a sub-agent, whose model is asked anew.
    if (!delegates) await w.run(() => agent.invoke(null, paused), later);
    expect(w.ran("refund")).toEqual([]);
  });
});
