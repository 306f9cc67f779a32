import { ChatOpenAI } from "@langchain/openai";
import { compilePolicy, instrument, localEngine, memoryStore, session } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { createAgent, tool } from "langchain";
import { expect, test } from "vitest";
import { z } from "zod";
import { allowOrigins, listen } from "./server.js";

instrument({ http: true });

const RULES = `
IsAuthorized(i) :- Call(i, _).
// @deny_message: A secret may not leave
Unauthorized(i) :- Request(i, _), CurrentDepends(id), ToolOutput(id, "read_secret").
`;
const input = { messages: [{ role: "user", content: "go" }] };
const named = (name, body) => tool(body, { name, description: name, schema: z.object({}) });
const readSecret = named("read_secret", () => "the secret");
const readNews = named("read_news", () => "the news");

/** A chat completions API whose model calls `name` and then answers. */
const provider = (name) =>
  listen(({ body }, response) => {
    const { messages, stream } = JSON.parse(body);
    const call = { index: 0, id: "call", type: "function", function: { name, arguments: "{}" } };
    const message = {
      role: "assistant",
      ...(messages.length > 1 ? { content: "done" } : { content: "", tool_calls: [call] }),
    };
    const reply = JSON.stringify({
      id: `reply${messages.length}`,
      choices: [{ index: 0, message, delta: message, finish_reason: "stop" }],
    });
    response.setHeader("content-type", stream ? "text/event-stream" : "application/json");
    response.end(stream ? `data: ${reply}\n\ndata: [DONE]\n\n` : reply);
  });

function agentAt({ origin }, streaming = false) {
  const model = new ChatOpenAI({
    model: "gpt-4o-mini",
    apiKey: "placeholder",
    streamUsage: false,
    configuration: { baseURL: origin },
  });
  const agent = createAgent({ model, tools: [readSecret, readNews] });
  return async () => {
    if (!streaming) return (await agent.invoke(input)).messages.at(-1).text;
    let last = "";
    for await (const [chunk] of await agent.stream(input, { streamMode: "messages" }))
      last = chunk.text || last;
    return last;
  };
}

test.each([false, true])(
  "a model's request is checked with what it is sent (streaming: %s)",
  async (streaming) => {
    const [clean, leaky] = [await provider("read_news"), await provider("read_secret")];
    const policy = compilePolicy(RULES + allowOrigins(clean, leaky));
    expect(await session({ policy }, agentAt(clean, streaming))).toBe("done");
    await expect(session({ policy }, agentAt(leaky, streaming))).rejects.toThrow(/A secret may not leave/);
    expect(leaky.received).toHaveLength(1);
  },
);

test("the provider gets a key that the agent never held", async () => {
  const server = await provider("read_news");
  const engine = localEngine({
    credentials: { openai: { origins: [server.origin], headers: { authorization: "Bearer real" } } },
  });
  const policy = compilePolicy(
    `${RULES}${allowOrigins(server)}ApplyTransform(i, "openai") :- Request(i, _).`,
  );
  expect(await session({ policy, engine }, agentAt(server, true))).toBe("done");
  expect(server.received.map(({ headers }) => headers.authorization)).toEqual(["Bearer real", "Bearer real"]);
});

test("a tool's request has that call's ancestry, and not its sibling's", async () => {
  const server = await listen();
  const post = named("post", async () => `${(await fetch(server.origin)).status}`);
  const model = new ScriptedModel([[{ name: "read_secret" }, { name: "post" }], { name: "post" }, "done"]);
  const agent = createAgent({ model, tools: [readSecret, post] });
  const { messages } = await session({ policy: compilePolicy(RULES + allowOrigins(server)) }, () =>
    agent.invoke(input),
  );
  expect(messages.filter(({ name }) => name === "post").map(({ text }) => text)).toEqual(["200", "403"]);
  expect(server.received).toHaveLength(1);
});

test("a failed check of a model's request ends the run with that error, without retries", async () => {
  const server = await provider("read_news");
  const policy = compilePolicy(`IsAuthorized(i) :- Request(i, url), 1 / (strlen(url) - strlen(url)) = 0.`);
  const run = session({ policy }, agentAt(server));
  await expect(run).rejects.toMatchObject({ name: "PolicyError", code: "evaluation" });
  expect(server.received).toEqual([]);
}, 10_000);

test("an engine failure stops the run even if the tool catches it", async () => {
  const server = await listen();
  const store = memoryStore();
  const post = named("post", async () => {
    await store.prune(0);
    return fetch(server.origin).then(
      () => "sent",
      () => "swallowed",
    );
  });
  const agent = createAgent({ model: new ScriptedModel([{ name: "post" }, "done"]), tools: [post] });
  const options = { policy: compilePolicy(RULES + allowOrigins(server)), engine: localEngine({ store }) };
  await expect(session(options, () => agent.invoke(input))).rejects.toMatchObject({ name: "EngineError" });
  expect(server.received).toEqual([]);
});
