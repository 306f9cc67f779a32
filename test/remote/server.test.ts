import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createConnection } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { status } from "@grpc/grpc-js";
import { compilePolicy, memoryStore } from "forebear";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Engine } from "../../src/remote/generated/forebear/v1/engine_pb.js";
import {
  Health,
  HealthCheckResponse_ServingStatus as Serving,
} from "../../src/remote/generated/grpc/health/v1/health_pb.js";
import { PolicyEngine } from "../../src/remote/generated/sasy/policy_engine_pb.js";
import { RMProxy } from "../../src/remote/generated/sasy/reference_monitor_pb.js";
import { definitionOf } from "../../src/remote/wire/method.js";
import { bind, failure, message, secret, taintPolicy, verdict } from "../engine/fixtures.js";
import { connect, scratchDirectory, startServer, wireClient } from "./servers.js";

const ALLOW_ALL = "IsAuthorized(i) :- Actions(i, _).";
const inSession = (sessionId: string) => ({ target: { case: "session", value: { sessionId } } });

describe("a pinned policy", () => {
  test("cannot be replaced by either protocol, and judges sessions that bind none", async () => {
    const server = await startServer({
      pinnedPolicy: compilePolicy('IsAuthorized(i) :- Actions(i, a), IsTool(a, "search").'),
    });
    await expect(bind(connect(server), { policy: compilePolicy(ALLOW_ALL) })).rejects.toThrow(
      /has pinned its policy/,
    );
    const call = wireClient(server);
    for (const scope of [inSession("s"), { target: { case: "default", value: {} } }]) {
      await expect(
        call(PolicyEngine.method.setPolicy, { policySource: ALLOW_ALL, scope }),
      ).rejects.toMatchObject({ code: status.PERMISSION_DENIED });
    }
    const check = { session: { id: "s" }, terms: { policySource: ALLOW_ALL } };
    await expect(call(Engine.method.check, check)).rejects.toMatchObject({ code: status.PERMISSION_DENIED });
    const allowed = async (fnName) =>
      (await call(RMProxy.method.checkToolCall, { sessionId: "s", fnName, args: "{}" })).authorized;
    expect([await allowed("search"), await allowed("wire")]).toEqual([true, false]);
  });

  test("takes only the facts that the operator lists", async () => {
    const server = await startServer({ pinnedPolicy: taintPolicy, clientFacts: ["blocked"] });
    const engine = connect(server);
    const session = await bind(engine, { facts: [["blocked", "search"]] });
    expect(await verdict(session, [], "search")).toBe("deny");
    await expect(bind(engine, { facts: [["trusted", "web"]] })).rejects.toThrow(/no facts for "trusted"/);
    const update = { sessionId: session.key.id, facts: [{ rel: "trusted", a: "web" }] };
    await expect(wireClient(server)(PolicyEngine.method.updatePolicyMetadata, update)).rejects.toThrow(
      /no facts for "trusted"/,
    );
  });

  test("runs the operator's functors, not the client's", async () => {
    const source = `.functor risky(x: symbol): unsigned
      IsAuthorized(i) :- Actions(i, a), a = $CallTool(name, _), @risky(name) = 0.`;
    const server = await startServer({
      pinnedPolicy: compilePolicy(source, { functors: { risky: (name) => Number(name === "wire") } }),
    });
    const session = await bind(connect(server), {
      policy: compilePolicy(source, { functors: { risky: () => 0 } }),
    });
    expect([await verdict(session, [], "search"), await verdict(session, [], "wire")]).toEqual([
      "allow",
      "deny",
    ]);
  });
});

describe("an uploaded policy", () => {
  test("cannot read a file or bring code", async () => {
    const file = join(scratchDirectory(), "private.dl");
    writeFileSync(file, `// confidential\n${ALLOW_ALL}`);
    const call = wireClient(await startServer());
    for (const policySource of [
      `#include ${JSON.stringify(file)}`,
      `#include "forebear/../..${file}"`,
      `.decl Line(x: symbol)\n.input Line(filename=${JSON.stringify(file)})\nIsAuthorized(i) :- Actions(i, _), Line(_).`,
    ]) {
      const answer = await call(PolicyEngine.method.setPolicy, { policySource, scope: inSession("s") });
      expect(answer.accepted, policySource).toBe(false);
      expect(JSON.stringify(answer)).not.toContain("confidential");
    }
    const withCode = {
      policySource: ALLOW_ALL,
      functorSource: "int f() { return 1; }",
      scope: inSession("s"),
    };
    expect((await call(PolicyEngine.method.setPolicy, withCode)).accepted).toBe(false);
  });

  test("fails at its time limit, and a burst of such checks leaves other tenants their turns", async () => {
    const apiKeys = ["slow", "quick"].map((name) => ({ key: name, principal: name, tenant: name }));
    const server = await startServer({ apiKeys, limits: { evaluationMs: 100 } });
    const policy = compilePolicy(`.decl N(n: number)
      N(strlen(name)) :- IsTool(_, name).
      N(n + 1) :- N(n), n < 3000.
      IsAuthorized(i) :- Actions(i, _), N(a), N(b), N(c), a * b + c * c = -1 - a.`);
    const slow = await bind(connect(server, { apiKey: "slow" }), { policy });
    const quick = await bind(connect(server, { apiKey: "quick" }));
    const order: string[] = [];
    const burst = Array.from({ length: 8 }, () => verdict(slow, []).catch((error) => order.push(error.name)));
    await Promise.race(burst);
    order.push(await verdict(quick, []));
    await Promise.all(burst);
    expect(order.filter((outcome) => outcome === "PolicyError")).toHaveLength(8);
    expect(order.indexOf("allow")).toBeLessThan(5);
  });
});

test.each([
  ["maxMessageBytes", 2000, [message("a", [], "x".repeat(3000))]],
  ["maxBatchSize", 2, ["a", "b", "c"].map((alias) => message(alias))],
  ["maxSessionNodes", 2, ["a", "b", "c"].map((alias) => message(alias))],
  ["maxSessionBytes", 5000, [message("a", [], "x".repeat(6000))]],
])("passing %s is a limit that names its size, and the session goes on", async (name, limit, batch) => {
  const session = await bind(connect(await startServer({ limits: { [name]: limit } })));
  await expect(session.resolve(batch)).rejects.toMatchObject({
    code: "limit_exceeded",
    message: expect.stringContaining(`${limit}`),
  });
  expect(await verdict(session, await session.resolve([message("small")]))).toBe("allow");
});

test("a policy that is too large is refused", async () => {
  await expect(bind(connect(await startServer({ limits: { maxPolicyBytes: 50 } })))).rejects.toMatchObject(
    failure("limit_exceeded"),
  );
});

test("bytes that are no request fail their call alone, and not as a rejected batch", async () => {
  const server = await startServer();
  const raw = (bytes) => bytes;
  const { client } = wireClient(server);
  const error: any = await new Promise((resolve) => {
    client.makeUnaryRequest(
      definitionOf(Engine.method.resolve).path,
      raw,
      raw,
      Buffer.from([10, 200]),
      resolve,
    );
  });
  expect(error.code).toBe(status.INTERNAL);
  expect(await verdict(await bind(connect(server)), [])).toBe("allow");
});

test("a replica that never saw a client's policy asks for it, and judges by it", async () => {
  const store = memoryStore();
  const first = await startServer({ store });
  const engine = connect(first);
  const strict = await bind(engine);
  const [, answer] = await strict.resolve([secret("read"), message("answer", ["read"])]);
  await bind(engine, { id: strict.key.id, policy: compilePolicy(ALLOW_ALL) });
  await first.close();
  await startServer({ store, port: first.port });
  expect(await verdict(strict, [answer])).toBe("deny");
});

test("the log names who was denied what, and holds no content or key", async () => {
  const entries = [];
  const server = await startServer({
    apiKeys: [{ key: "hidden-key", principal: "agent" }],
    log: (entry) => entries.push(entry),
    logLevel: "debug",
  });
  const session = await bind(connect(server, { apiKey: "hidden-key" }), { id: "s" });
  const [, answer] = await session.resolve([secret("read", [], "hidden-text"), message("answer", ["read"])]);
  await session.check([answer], [{ kind: "tool", name: "publish", args: '{"to":"hidden-args"}' }]);
  await expect(bind(connect(server, { apiKey: "hidden-guess" }))).rejects.toMatchObject(
    failure("unauthenticated"),
  );
  await server.close();
  expect(entries.map(({ event }) => event).filter((event) => event !== "call")).toEqual([
    "listening",
    "not_allowed",
    "call_failed",
    "stopping",
    "stopped",
  ]);
  expect(entries).toContainEqual(
    expect.objectContaining({ principal: "agent", session: "s", tool: "publish", verdict: "deny" }),
  );
  expect(JSON.stringify(entries)).not.toContain("hidden");
});

test("the default log spells out characters that hide text", async () => {
  const printed = vi.spyOn(console, "log").mockImplementation(() => {});
  onTestFinished(() => printed.mockRestore());
  const id = "a\u009b\u200f\u{e0041}";
  const policy = compilePolicy("Unauthorized(idx) :- Actions(idx, _).");
  const server = await startServer({ logLevel: "info" });
  const session = await bind(connect(server), { id, policy });
  await verdict(session, await session.resolve([message("a")]));
  await server.close();
  const line = printed.mock.calls.flat().find((text) => text.includes("not_allowed"));
  expect(line).toMatch(/^[ -~]+$/);
  expect(JSON.parse(line).session).toBe(id);
});

test.each([
  [Infinity, "answered"],
  [1, "cut off"],
])("with a grace of %d ms, a slow call is %s when the server closes", async (shutdownGraceMs, expected) => {
  const store = memoryStore();
  const server = await startServer({ store, shutdownGraceMs });
  vi.spyOn(store, "ping").mockImplementation(() => {
    void server.close();
    return sleep(200);
  });
  const call = wireClient(server)(PolicyEngine.method.health, {});
  expect(await call.then(() => "answered").catch(() => "cut off")).toBe(expected);
});

test("a peer that never hangs up loses its connection when the grace ends", async () => {
  const server = await startServer({ shutdownGraceMs: 50 });
  const peer = createConnection({ host: "127.0.0.1", port: server.port, allowHalfOpen: true });
  onTestFinished(() => void peer.destroy());
  peer.on("error", () => {});
  const emptySettings = "\0\0\0\x04\0\0\0\0\0";
  peer.write(`PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n${emptySettings}`);
  await once(peer, "data");
  await server.close();
  // Only a write shows that the other end is gone. One that is left open keeps the server's process alive.
  await vi.waitFor(() => {
    peer.write(emptySettings);
    expect(peer.destroyed).toBe(true);
  });
});

test("health needs no key, and tells watchers of a shutdown", async () => {
  const server = await startServer({ apiKeys: [{ key: "key", principal: "agent" }] });
  const call = wireClient(server);
  expect((await call(Health.method.check, { service: "forebear.v1.Engine" })).status).toBe(Serving.SERVING);
  await expect(call(Health.method.check, { service: "other" })).rejects.toMatchObject({
    code: status.NOT_FOUND,
  });
  const { path, requestSerialize, responseDeserialize } = definitionOf(Health.method.watch);
  const watch = call.client.makeServerStreamRequest(path, requestSerialize, responseDeserialize, {});
  expect((await once(watch, "data"))[0].status).toBe(Serving.SERVING);
  const last = once(watch, "data");
  await server.close();
  expect((await last)[0].status).toBe(Serving.NOT_SERVING);
});

test("a port in use is reported", async () => {
  const { port } = await startServer();
  await expect(startServer({ port })).rejects.toThrow(`Cannot listen on 127.0.0.1:${port}`);
});
