import { InMemoryStore } from "@langchain/langgraph";
import { compilePolicy, instrument } from "forebear";
import { describe, expect, it } from "vitest";
import { listen } from "../egress/server.js";
import { ask, READ, RULES, SECRET, world } from "../support/world.js";

instrument({ http: true });

const policy = compilePolicy(`${RULES}
// @deny_message: tainted
Unauthorized(idx) :- Request(idx, _), CurrentDepends(id), ToolOutput(id, "read_secret").
// @deny_message: unattributed
Unauthorized(idx) :- Request(idx, _), DependsOnUnattributedInput().`);

describe.each(["an agent", "a sub-agent"])("a store's request for a tool of %s", (caller) => {
  it.each([
    [READ, "tainted"],
    [{ name: "read_public" }, "allow"],
  ])("has that tool's ancestry (%o)", async (read, verdict) => {
    const [w, server] = [world({ policy }), await listen()];
    const embedQuery = (body) => fetch(server.origin, { method: "POST", body }).then(() => [1, 0]);
    const embeddings: any = { embedQuery, embedDocuments: (texts) => Promise.all(texts.map(embedQuery)) };
    const store = new InMemoryStore({ index: { dims: 2, embeddings } });
    const save = w.define("save", (_, runtime) => runtime.store.put(["notes"], "k", { text: SECRET }));
    const worker = w.agent([read, { name: "save" }, "ok"], { tools: [save], store });
    const tools = [w.define("work", () => worker.invoke(ask()).then(() => "done"))];
    const agent = caller === "an agent" ? worker : w.agent([{ name: "work" }, "ok"], { tools });
    await w.run(() => agent.invoke(ask()));
    expect(w.verdicts("fetch")).toEqual([verdict]);
    expect((await store.get(["notes"], "k"))?.value).toEqual({ text: SECRET });
  });
});
