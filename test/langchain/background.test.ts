import { createRequire } from "node:module";
import { awaitAllCallbacks } from "@langchain/core/callbacks/promises";
import { InMemoryStore } from "@langchain/langgraph";
import { compilePolicy } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { createMiddleware } from "langchain";
import { expect, it } from "vitest";
import { ask, gate, PUBLISH, world } from "../support/world.js";

const afterTool = (handleToolEnd) => ({ callbacks: [{ handleToolEnd }] });

it("a callback that outlives its run can use a store and a model", async () => {
  const [w, store, ended] = [world(), new InMemoryStore(), gate()];
  const log = afterTool(async () => {
    await ended.opened;
    const { text } = await new ScriptedModel(["a title"]).invoke("name this");
    await store.put(["log"], "k", { text });
  });
  await w.run(() => w.agent([PUBLISH, "ok"]).invoke(ask(), log));
  ended.open();
  await awaitAllCallbacks();
  expect((await store.get(["log"], "k"))?.value).toEqual({ text: "a title" });
});

it("the callback of a run outside any session does not run in the session that is ahead of it in the queue", async () => {
  const [w, plain, queued] = [world(), world(), gate()];
  await w.run(() =>
    w.agent([PUBLISH, "ok"]).invoke(
      ask(),
      afterTool(() => queued.opened),
    ),
  );
  await plain.agent([PUBLISH, "ok"]).invoke(
    ask(),
    afterTool(() => plain.tools.forbidden.invoke({})),
  );
  queued.open();
  await awaitAllCallbacks();
  expect([plain.ran("forbidden"), w.verdicts("forbidden")]).toEqual([[{}], []]);
});

it("a run that waits in the app's own p-queue stays under its own session's policy", async () => {
  const fromLangChain = createRequire(createRequire(import.meta.url).resolve("@langchain/core/messages"));
  const queue = new (fromLangChain("p-queue").default)({ concurrency: 1 });
  const [lax, strict] = [world({ policy: compilePolicy("IsAuthorized(idx) :- Actions(idx, _).") }), world()];
  const [started, queued] = [gate(), gate()];
  const ahead = lax.run(async () => {
    await queue.add(() => (started.open(), queued.opened));
    await queue.onIdle();
  });
  await started.opened;
  await strict.run(() => {
    const waiting = queue.add(() => strict.agent([{ name: "forbidden" }, "ok"]).invoke(ask()));
    queued.open();
    return waiting;
  });
  await ahead;
  expect([strict.effects, strict.verdicts("forbidden"), lax.decisions]).toEqual([[], ["forbidden"], []]);
});

it("a model call that one hook starts can be awaited in a later one", async () => {
  const [w, answered] = [world(), gate()];
  const judge = new ScriptedModel(() => answered.opened);
  let judging!: Promise<any>;
  let verdict;
  const guardrail = createMiddleware({
    name: "guardrail",
    beforeModel: ({ messages }) => void (judging = judge.invoke(messages)),
    afterModel: async () => {
      answered.open("safe");
      verdict = (await judging).text;
    },
  });
  const { messages } = await w.run(() => w.agent(["hi"], { middleware: [guardrail] }).invoke(ask()));
  expect([verdict, messages.at(-1).text]).toEqual(["safe", "hi"]);
});
