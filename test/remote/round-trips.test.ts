import { describe, expect, test } from "vitest";
import { testAgent } from "../faults/agent.js";
import { connect, startRelay, startServer } from "./servers.js";

describe.each([false, true])("an agent's calls to the engine (SASY only: %s)", (sasyOnly) => {
  async function relayedAgent() {
    const relay = await startRelay(await startServer(), { sasyOnly });
    const agent = testAgent({ engine: connect(relay), id: "thread" });
    const callsFor = async (steps: string[], history = []) => {
      relay.names();
      await agent.turn(steps, history);
      return relay.names().length;
    };
    return { ...agent, callsFor };
  }

  test("a step with one tool takes three", async () => {
    const { callsFor } = await relayedAgent();
    expect(
      (await callsFor(Array(12).fill("read_public"))) - (await callsFor(Array(2).fill("read_public"))),
    ).toBeLessThanOrEqual(30);
  });

  test("so does a denied one", async () => {
    const { callsFor, ran } = await relayedAgent();
    const denying = (count: number) => callsFor(["read_secret", ...Array(count).fill("publish")]);
    expect((await denying(12)) - (await denying(2))).toBeLessThanOrEqual(30);
    expect(ran).not.toContain("publish");
  });

  test("k bad marks among n take about k log n, and the good ones keep their ancestry", async () => {
    const { turn, callsFor, reasons } = await relayedAgent();
    const history = await turn(["read_secret", ...Array(62).fill("read_public")]);
    const intact = await callsFor(["publish"], history);
    for (const at of [21, 101]) history[at].content = "edited";
    const extra = (await callsFor(["publish"], history)) - intact;
    expect(extra).toBeLessThanOrEqual(2 * 2 * Math.log2(history.length) + 2);
    expect(reasons().sort()).toEqual(["secret", "unattributed"]);
  });
});
