import { MemorySaver } from "@langchain/langgraph";
import { answerApprovals, configure, pendingApprovals } from "forebear";
import { expect, it } from "vitest";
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
