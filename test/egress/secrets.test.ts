import { AsyncLocalStorage } from "node:async_hooks";
import { awaitAllCallbacks } from "@langchain/core/callbacks/promises";
import { LangChainTracer } from "@langchain/core/tracers/tracer_langchain";
import { compilePolicy, instrument, localEngine, session } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { createAgent } from "langchain";
import { Client, overrideFetchImplementation } from "langsmith";
import { expect, test } from "vitest";
import { allowOrigins, listen } from "./server.js";

instrument({ http: true });

test("a credential's function may fetch, from a host that the agent cannot reach", async () => {
  const [vault, api] = [await listen(), await listen()];
  const headers = async () => ({ authorization: await (await fetch(vault.origin)).text() });
  const engine = localEngine({ credentials: { key: { origins: [api.origin], headers } } });
  const policy = compilePolicy(`${allowOrigins(api)} ApplyTransform(i, "key") :- Request(i, _).`);
  await session({ policy, engine }, () => fetch(api.origin));
  expect(api.received.map(({ headers }) => headers.authorization)).toEqual(["ok"]);
});

test("a tracer that sends after the session has ended works with a fetch bound outside it", async () => {
  const tracing = await listen((_, response) => response.end("{}"));
  overrideFetchImplementation(AsyncLocalStorage.bind(fetch));
  const client = new Client({ apiUrl: tracing.origin, apiKey: "placeholder" });
  const agent = createAgent({ model: new ScriptedModel(["the last answer"]), tools: [] });
  const callbacks = [new LangChainTracer({ client })];
  await session({ policy: compilePolicy("") }, () => agent.invoke({ messages: "go" }, { callbacks }));
  await awaitAllCallbacks();
  await client.awaitPendingTraceBatches();
  expect(tracing.received.map(({ body }) => body).join()).toContain("the last answer");
});

test.each(["access_key", "secretKey", "auth", "pwd", "userPassword"])(
  "a decision does not hold the query parameter %s",
  async (name) => {
    const api = await listen();
    const decisions = [];
    await session(
      { policy: compilePolicy(""), onDecision: (decision) => void decisions.push(decision) },
      () => fetch(`${api.origin}/?author=ann&${name}=hunter2`),
    );
    expect(decisions[0].args.url).toBe(`${api.origin}/?author=ann&${name}=redacted`);
  },
);

test.each(["x-auth-key", "x-functions-key", "x-secret-key", "authentication"])(
  "the header %s does not follow a redirect to another origin",
  async (name) => {
    const [api, other] = [await listen(), await listen()];
    const headers = { [name]: "hunter2", "idempotency-key": "1" };
    await session({ policy: compilePolicy(allowOrigins(api, other)) }, () =>
      fetch(api.redirect(other.origin), { headers }),
    );
    expect(api.received[0].headers).toMatchObject(headers);
    expect(other.received[0].headers).toHaveProperty("idempotency-key");
    expect(other.received[0].headers).not.toHaveProperty(name);
  },
);
