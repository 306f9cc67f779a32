import { cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { localEngine } from "forebear";
import { sqliteStore } from "forebear/sqlite";
import { HumanMessage } from "langchain";
import { describe, expect, it, onTestFinished } from "vitest";
import { approve, inOrder, markOf, PUBLISH, SECRET, toolMessages, world } from "../support/world.js";

// Every release must read what earlier ones saved. fixtures/README.md says what each folder holds.
describe.each(["version-1"])("what was saved in %s", (version) => {
  function open(id) {
    const folder = mkdtempSync(join(tmpdir(), "forebear-fixture-"));
    cpSync(new URL(`fixtures/${version}`, import.meta.url), folder, { recursive: true });
    const engine = localEngine({ store: sqliteStore(join(folder, "sessions.sqlite")) });
    const checkpointer = SqliteSaver.fromConnString(join(folder, "checkpoints.sqlite"));
    onTestFinished(async () => {
      await engine.close();
      checkpointer.db.close();
      rmSync(folder, { recursive: true });
    });
    const history = JSON.parse(readFileSync(join(folder, "conversation.json"), "utf8"));
    return { w: world({ id, engine }), checkpointer, history };
  }
  const goOn = (w, history) =>
    w.run(() => w.agent(inOrder(PUBLISH)).invoke({ messages: [...history, new HumanMessage("publish")] }));

  it("a conversation's marks verify, and keep their nodes and ancestry", async () => {
    const { w, history } = open("conversation");
    const marks = history.map(({ kwargs }) => structuredClone(markOf(kwargs)));
    const { messages } = await goOn(w, history);
    expect(marks.map(({ version }) => version)).toEqual(Array(8).fill(1));
    expect(messages.slice(0, 8).map(markOf)).toEqual(marks);
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  it("an edit to that conversation is noticed", async () => {
    const { w, history } = open("conversation");
    history[2].kwargs.content = "harmless";
    await goOn(w, history);
    expect(w.verdicts()).toEqual(["tainted+unattributed"]);
  });

  it.each(["v1", "v2"])(
    "a thread paused for approval resumes in a session only, and repeats nothing (%s)",
    async (toolNode) => {
      const { w, checkpointer } = open(`paused-${toolNode}`);
      const agent = w.agent(inOrder(PUBLISH), { checkpointer, version: toolNode });
      const thread = { configurable: { thread_id: `paused-${toolNode}` } };
      await expect(agent.invoke(approve(), thread)).rejects.toMatchObject({ code: "no_session" });
      const result = await w.run(() => agent.invoke(approve(), thread));
      expect(w.effects).toEqual([{ name: "refund", args: { amount: 5 } }]);
      expect(
        toolMessages(result)
          .slice(0, 2)
          .map(({ content }) => content),
      ).toEqual([SECRET, "refunded 5"]);
      expect(w.verdicts()).toEqual(["tainted"]);
    },
  );
});
