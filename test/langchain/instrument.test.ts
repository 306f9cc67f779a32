import { Command, MemorySaver } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { instrument } from "forebear";
import { AIMessage } from "langchain";
import { afterEach, expect, it } from "vitest";
import { engine } from "../support/engine.js";
import { ask, drain, PUBLISH, policy, READ, refund, world } from "../support/world.js";

const early = world();
const builtEarly = early.agent([READ, PUBLISH, "ok"], { systemPrompt: "Be brief." });
const graphTakenEarly = early.agent([READ, PUBLISH, "ok"], { systemPrompt: "Be brief." }).graph;

afterEach(() => instrument({ requireSession: false, session: undefined }));

it("guards agents that were built before it, and repeating it changes nothing", async () => {
  instrument();
  instrument();
  for (const agent of [builtEarly, graphTakenEarly]) await early.run(() => agent.invoke(ask()));
  expect(early.decisions.map(({ verdict }) => verdict)).toEqual(["allow", "deny", "allow", "deny"]);
});

it("requireSession refuses every tool call outside a session, and a later call keeps it", async () => {
  instrument({ requireSession: true });
  instrument();
  const w = world();
  const request = new AIMessage({ content: "", tool_calls: [{ id: "c", name: "read_secret", args: {} }] });
  for (const attempt of [
    () => w.agent([READ, "ok"]).invoke(ask()),
    () => new ToolNode([w.tools.read_secret]).invoke([request]),
    () => w.tools.read_secret.invoke({}),
  ]) {
    await expect(attempt()).rejects.toMatchObject({ name: "InstrumentationError", code: "no_session" });
  }
  expect(w.effects).toEqual([]);
  expect((await w.agent(["no tools needed"]).invoke(ask())).messages).toHaveLength(2);
  await w.run(() => w.agent([READ, "ok"]).invoke(ask()));
  expect(w.effects).toHaveLength(1);
});

it("a default session guards each run on its own, and an explicit one wins", async () => {
  const [w, explicit] = [world(), world()];
  instrument({ session: { policy, engine, onDecision: (decision) => w.decisions.push(decision) } });
  const agent = w.agent([READ, PUBLISH, "ok"]);
  await agent.invoke(ask());
  await drain(agent.streamEvents(ask(), { version: "v2" }));
  await explicit.run(() => agent.invoke(ask()));
  expect([w.verdicts(), explicit.verdicts()]).toEqual([["tainted", "tainted"], ["tainted"]]);
  expect(new Set(w.decisions.map(({ sessionId }) => sessionId)).size).toBe(2);
});

it("a default session can follow the thread, across turns and a pause", async () => {
  const w = world();
  const onDecision = (decision) => w.decisions.push(decision);
  instrument({
    session: ({ configurable }) => ({ policy, engine, onDecision, id: configurable!.thread_id }),
  });
  const { graph } = w.agent([READ, "ok", refund(5), PUBLISH, "ok"], { checkpointer: new MemorySaver() });
  for (const input of [ask(), ask(), new Command({ resume: true })]) await graph.invoke(input, w.thread);
  expect([w.ran("refund"), w.verdicts()]).toEqual([[{ amount: 5 }], ["tainted"]]);
});

it.each([
  [{ requireSesion: true }, /unknown option "requireSesion"/],
  [{ session: {} }, /policy is required/],
  [{ langchain: true }, /langchain must be false/],
  [{ langchain: false }, /already guarded/],
])("refuses the options %o", (options: any, message) => {
  instrument();
  expect(() => instrument(options)).toThrow(message);
});
