import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { MemorySaver } from "@langchain/langgraph";
import { approvalHistory, idempotencyKey, listDenials, localEngine } from "forebear";
import { sqliteStore } from "forebear/sqlite";
import { toolRetryMiddleware } from "langchain";
import { expect, onTestFinished, test } from "vitest";
import { scratchDirectory } from "../remote/servers.js";
import { engine } from "../support/engine.js";
import { fromRoot } from "../support/processes.js";
import { approve, ask, refund, world } from "../support/world.js";

function payer(cents: number) {
  const cwd = scratchDirectory();
  return {
    cwd,
    turn(...args: string[]) {
      const command = [fromRoot("test/faults/payer.mjs"), String(cents), ...args];
      const { signal, stdout, stderr } = spawnSync(process.execPath, command, { cwd, encoding: "utf8" });
      return signal ?? (stderr + stdout).trim();
    },
    payments: () => readFileSync(join(cwd, "payments"), "utf8").trim().split("\n"),
  };
}

test("an approved call whose process is killed has an unknown outcome, and is no denial", async () => {
  const { cwd, turn, payments } = payer(500);
  expect([turn("start"), turn("approve", "die")]).toEqual(["paused", "SIGKILL"]);
  const engine = localEngine({ store: sqliteStore(join(cwd, "forebear.db")) });
  onTestFinished(() => engine.close());
  const history = [{ tool: "pay", state: "outcome_unknown", idempotencyKey: payments()[0] }];
  expect(await approvalHistory("bill", { engine })).toMatchObject(history);

  expect(turn("continue")).toMatch(/^Forebear did not repeat pay: .*outcome is unknown/);
  expect(await approvalHistory("bill", { engine })).toMatchObject(history);
  expect([payments().length, await listDenials("bill", { engine })]).toEqual([1, []]);
}, 60_000);

test("a call that is run again after a kill has the same idempotency key", () => {
  const { turn, payments } = payer(50);
  expect([turn("start", "die"), turn("continue")]).toEqual(["SIGKILL", "paid"]);
  expect(payments()).toEqual([expect.stringMatching(/^[0-9a-f]{32}$/), payments()[0]]);
}, 60_000);

test("a retry shares its call's key, and an equal call of the model's does not", async () => {
  const w = world();
  const keys: string[] = [];
  const pay = w.define("pay", () =>
    keys.push(idempotencyKey()) > 1 ? "paid" : Promise.reject(new Error("late")),
  );
  const middleware = [toolRetryMiddleware({ initialDelayMs: 0, jitter: false })];
  const script = [{ name: "pay" }, [{ name: "pay" }, { name: "pay" }], "ok"];
  await w.run(() => w.agent(script, { tools: [pay], middleware }).invoke(ask()));
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 2, 3]);
  await expect(w.run(idempotencyKey)).rejects.toThrow("in the body of a tool");
});

test("the history follows each request from unanswered to its end", async () => {
  const w = world();
  const failing = w.define(
    "refund",
    ({ amount }) => (amount === 2 ? Promise.reject(new Error("no")) : "paid"),
    {
      amount: w.tools.refund.schema.shape.amount,
    },
  );
  const script = [refund(1), refund(2), refund(3), refund(4), "ok"];
  const agent = w.agent(script, { tools: [failing], checkpointer: new MemorySaver() });
  for (const input of [ask(), approve(), approve()]) await w.run(() => agent.invoke(input, w.thread));
  const answers = [{ approved: false, by: "finance" }];
  const onAsk = () => answers.shift() ?? Promise.reject(new Error("away"));
  expect((await approvalHistory(w.id, { engine })).at(-1).state).toBe("unanswered");
  await expect(w.run(() => agent.invoke(null, w.thread), { onAsk })).rejects.toThrow("away");
  expect(await approvalHistory(w.id, { engine })).toMatchObject([
    { state: "succeeded" },
    { state: "failed" },
    { state: "rejected", approval: { by: "finance" } },
  ]);
});

test("an approval that was spent just before the engine failed is not reported as unanswered", async () => {
  const w = world();
  const agent = w.agent([refund(1), "ok"], { checkpointer: new MemorySaver() });
  await w.run(() => agent.invoke(ask(), w.thread));
  const bind = async (binding) =>
    Object.assign(await engine.bind(binding), { saveDecision: () => Promise.reject(new Error("down")) });
  const failing = { authenticates: engine.authenticates, bind };
  await expect(w.run(() => agent.invoke(approve(), w.thread), { engine: failing })).rejects.toThrow("down");
  await w.run(() => agent.invoke(approve(), w.thread));
  expect(w.ran("refund")).toEqual([]);
  expect(await approvalHistory(w.id, { engine })).toMatchObject([{ state: "outcome_unknown" }]);
});
