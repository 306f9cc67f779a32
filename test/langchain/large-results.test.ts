import { hash, randomBytes } from "node:crypto";
import { load } from "@langchain/core/load";
import { Command, MemorySaver } from "@langchain/langgraph";
import { compilePolicy } from "forebear";
import { createMiddleware, HumanMessage, ToolMessage } from "langchain";
import { afterEach, describe, expect, it, vi } from "vitest";
import { z } from "zod";
import { engine, isRemote } from "../support/engine.js";
import { ask, inOrder, markOf, PUBLISH, policy, READ, world } from "../support/world.js";

const bytes = randomBytes(70_000);
const base64 = bytes.toString("base64");
const picture = (block) => new HumanMessage({ content: [{ type: "text", text: "Look" }, block] });
const publishAfter = (w, history) =>
  w.run(() => w.agent(inOrder(PUBLISH)).invoke({ messages: [...history, new HumanMessage("publish")] }));

describe("large media", () => {
  it.each([
    ["bytes", { type: "image", mimeType: "image/png", data: new Uint8Array(bytes) }, bytes],
    ["base64", { type: "image", mimeType: "image/png", data: base64 }, base64],
    ["Anthropic's source", { type: "document", source: { type: "base64", data: base64 } }, base64],
    [
      "a data URL",
      { type: "image_url", image_url: { url: `data:image/png;base64,${base64}` } },
      `data:image/png;base64,${base64}`,
    ],
  ])("as %s are recorded by their hash, and keep their node in a checkpoint", async (_, block, data) => {
    const w = world();
    const agent = w.agent(["A cat.", PUBLISH, "Done."], { checkpointer: new MemorySaver() });
    const { messages } = await w.run(() => agent.invoke({ messages: [picture(block)] }, w.thread));
    await w.run(() => agent.invoke(ask("publish"), w.thread));
    expect(w.verdicts()).toEqual(["allow"]);
    expect(messages[0].content[1]).toEqual(block);
    const node = (await w.graph()).of(messages[0]);
    expect(node.content.text).toContain(hash("sha256", data));
    expect(JSON.stringify(node).length).toBeLessThan(2000);
  });

  it("do not include a long text, which rules must be able to read", async () => {
    const w = world();
    const file = { type: "file", mimeType: "text/plain", data: "word ".repeat(20_000) };
    const { messages } = await w.run(() => w.agent(["Read."]).invoke({ messages: [picture(file)] }));
    expect((await w.graph()).of(messages[0]).content.text).toContain(file.data);
  });

  it("lose their mark when one byte is changed in place", async () => {
    const w = world();
    const data = new Uint8Array(bytes);
    const { messages } = await w.run(() =>
      w.agent(["A cat."]).invoke({ messages: [picture({ type: "image", data })] }),
    );
    await publishAfter(w, messages);
    data[50_000]! ^= 1;
    await publishAfter(w, messages);
    expect(w.verdicts()).toEqual(["allow", "unattributed"]);
  });

  it("still verify under an older mark, whose record has them whole", async () => {
    const w = world();
    const text = `[{"s:data":"${base64}","s:type":"image"}]`;
    const metadata = `{"s:additional_kwargs":{},"s:content":${text},"s:id":"m1","s:name":null,"s:response_metadata":{},"s:type":"human"}`;
    const bound = await engine.bind({ id: w.id, policy, named: true, facts: [] });
    const [node] = await bound.resolve([
      { alias: "first", content: { text, agent: "langchain", role: "user", metadata }, inputs: [] },
    ]);
    const response_metadata = { sasy: { version: 1, node, origin: "first" } };
    const old = new HumanMessage({ id: "m1", content: [{ type: "image", data: base64 }], response_metadata });
    const { messages } = await publishAfter(w, [old]);
    await publishAfter(w, await load(JSON.stringify(messages)));
    expect(w.verdicts()).toEqual(["allow", "allow"]);
    expect(markOf(messages[0])).toEqual(response_metadata.sasy);
  });
});

describe("a result of 20,000 levels", () => {
  const deep = () => JSON.parse(`${'{"a":['.repeat(10_000)}"what an outsider wrote"${"]}".repeat(10_000)}`);
  const answer = ({ toolCallId }, fields) =>
    new ToolMessage({ tool_call_id: toolCallId, content: "Read.", ...fields });

  it.each([
    ["text", () => `${"[".repeat(20_000)}${"]".repeat(20_000)}`],
    ["a value", deep],
    ["a block", (runtime) => answer(runtime, { content: [{ type: "json", json: deep() }] })],
    ["metadata", (runtime) => answer(runtime, { response_metadata: deep() })],
    ["state", (runtime) => new Command({ update: { notes: deep(), messages: [answer(runtime, {})] } })],
  ])("as %s taints, and the session goes on", async (_, result) => {
    const w = world({ strict: true });
    const tools = [w.define("read_secret", (_args, runtime) => result(runtime))];
    const middleware = [
      createMiddleware({ name: "notes", stateSchema: z.object({ notes: z.any().optional() }) }),
    ];
    await w.run(() => w.agent([READ, PUBLISH, "Done."], { tools, middleware }).invoke(ask()));
    await w.run(() => w.agent([{ name: "read_public" }, PUBLISH, "Done."]).invoke(ask()));
    expect([...w.verdicts("read_public"), ...w.verdicts()]).toEqual(["allow", "tainted", "tainted"]);
  });
});

describe("a long text", () => {
  afterEach(() => vi.restoreAllMocks());

  it.each([
    ["copies", 400, {}, 1],
    ["renames", 400, { name: "page" }, 2],
    ["copies", 4000, {}, 1],
  ])(
    "is serialized once in each form, though middleware %s its %i words at every step",
    async (_, words, fields, forms) => {
      const w = world();
      const page = "word ".repeat(words);
      const copy = (message) =>
        message.content === page ? new ToolMessage({ ...message, ...fields }) : message;
      const wrapModelCall = (request, next) => next({ ...request, messages: request.messages.map(copy) });
      const options = {
        tools: [w.define("read_secret", () => page)],
        middleware: [createMiddleware({ name: "copy", wrapModelCall })],
      };
      const stringify = vi.spyOn(JSON, "stringify");
      await w.run(() => w.agent([READ, PUBLISH, PUBLISH, PUBLISH, "Done."], options).invoke(ask()));
      expect(stringify.mock.calls.filter(([value]) => value === page)).toHaveLength(forms);
      expect(w.verdicts()).toEqual(["tainted", "tainted", "tainted"]);
    },
  );

  it("of a user's is not serialized again for each check that asks whether it is a tool's output", async () => {
    const w = world({
      policy: compilePolicy(`IsAuthorized(i) :- Actions(i, _).
        Unauthorized(i) :- Actions(i, _), count : { CurrentDepends(id), !ToolOutput(id, _) } > 100.`),
    });
    const texts = ["one ", "two "].map((word) => word.repeat(1000));
    const stringify = vi.spyOn(JSON, "stringify");
    const count = () => stringify.mock.calls.filter(([value]) => texts.includes(value)).length;
    const counts = [];
    const tools = [w.define("read_secret", () => String(counts.push(count())))];
    const messages = texts.map((text) => new HumanMessage(text));
    await w.run(() => w.agent([READ, READ, READ, "Done."], { tools }).invoke({ messages }));
    expect(counts).toEqual([counts[0], counts[0], counts[0]]);
  });

  it("of a model's is split into words once, and again only for a user's message that quotes it", async () => {
    const w = world();
    const answer = Array.from({ length: 500 }, (_, n) => `word${n}`).join(" ");
    await w.run(() => w.agent([READ, answer]).invoke(ask()));
    const matchAll = vi.spyOn(String.prototype, "matchAll");
    for (const text of ["Go on. ", "Once more. ", "And again. "].map((words) => words.repeat(20)))
      await w.run(() => w.agent([PUBLISH, "Done."]).invoke(ask(text)));
    await w.run(() => w.agent([PUBLISH, "Done."]).invoke(ask(answer.slice(1000, 1200))));
    // A server does that in its own process.
    expect(matchAll.mock.contexts.filter((text) => text === answer)).toHaveLength(isRemote ? 0 : 2);
    expect(w.verdicts()).toEqual(["allow", "allow", "allow", "tainted"]);
  });
});

describe("a long text, which is kept once though its metadata repeats it,", () => {
  const long = `${'a "quoted" line\n'.repeat(400)}\u0001é\\`;

  it.each([
    ["a string", long],
    ["a string that looks like blocks", JSON.stringify([{ type: "text", text: long }])],
    ["blocks", [{ type: "text", text: long }]],
  ])("is whole for rules, records and later turns, as %s", async (_, content) => {
    const w = world({
      policy: compilePolicy(`IsAuthorized(i) :- Actions(i, _).
        DenialReason(i, "block", cat(name, ":", @json_get_str_path(fields, "s:status")), "") :-
          Call(i, "publish"), CurrentDepends(id), ToolOutput(id, name), MessageMetadata(id, fields),
          contains("quoted", fields).
        DenialReason(i, "block", "unattributed", "") :- Actions(i, _), DependsOnUnattributedInput().`),
    });
    // A failure is an output only by the notes in its metadata.
    const fail = (_args, { toolCallId }) =>
      new ToolMessage({ content, tool_call_id: toolCallId, status: "error" });
    const agent = w.agent([READ, "Read.", PUBLISH, "Done."], {
      tools: [w.define("read_secret", fail)],
      checkpointer: new MemorySaver(),
    });
    const { messages } = await w.run(() => agent.invoke(ask(), w.thread));
    await w.run(() => agent.invoke(ask("publish"), w.thread));
    expect(w.verdicts()).toEqual(["read_secret:error"]);
    const kept = JSON.parse((await w.graph()).of(messages[2]).content.metadata)["s:content"];
    expect(kept).toEqual(typeof content === "string" ? content : [{ "s:type": "text", "s:text": long }]);
  });

  it("does not take the place of another text in a client's own metadata", async () => {
    const w = world();
    const metadata = JSON.stringify({ "s:content": long.replace("line", "lime") });
    const bound = await engine.bind({ id: w.id, policy, named: true, facts: [] });
    await bound.resolve([{ alias: "own", content: { text: long, metadata }, inputs: [] }]);
    expect((await w.graph()).nodes[0]!.content).toEqual({ text: long, metadata });
  });
});
