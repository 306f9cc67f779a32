import { join } from "node:path";
import { status } from "@grpc/grpc-js";
import { sqliteStore } from "forebear/sqlite";
import { expect, test } from "vitest";
import { Observability } from "../../src/remote/generated/sasy/observability_pb.js";
import { PolicyEngine } from "../../src/remote/generated/sasy/policy_engine_pb.js";
import { RMProxy } from "../../src/remote/generated/sasy/reference_monitor_pb.js";
import { TAINT_SOURCE } from "../engine/fixtures.js";
import { scratchDirectory, startServer, wireClient } from "./servers.js";

const { registerEvents, registerDependencies, registerEventsWithDependencies, backwardSlice, forwardSlice } =
  Observability.method;

const event = (id: string) => ({ id, text: id });
const SECRET = { ...event("secret"), derivedFrom: { name: "read_secret", arguments: "{}" } };
const edges = (...pairs: string[]) =>
  pairs.map((pair) => pair.split(">")).map(([source, destination]) => ({ source, destination }));
const fails = (answer: Promise<unknown>, code: status) => expect(answer).rejects.toMatchObject({ code });

/** Calls go to two servers on one file in turn, so nothing can rest on one's memory. */
async function replicas(limits = {}) {
  const file = join(scratchDirectory(), "sessions.db");
  const apiKeys = ["owner", "other"].map((key) => ({ key, principal: key }));
  const servers = await Promise.all(
    [0, 1].map(() => startServer({ store: sqliteStore(file), apiKeys, limits })),
  );
  const clients = servers.map((server) => wireClient(server, { "x-api-key": "owner" }));
  let turn = 0;
  const call = (method, request) => clients[turn++ % 2](method, { sessionId: "s", ...request });
  const scope = { target: { case: "session", value: { sessionId: "s" } } };
  await call(PolicyEngine.method.setPolicy, { policySource: TAINT_SOURCE, scope });
  return {
    call,
    other: wireClient(servers[0], { "x-api-key": "other" }),
    mayPublish: async (id: string) =>
      (await call(RMProxy.method.checkToolCall, { fnName: "publish", args: "{}", inputNodeIds: [id] }))
        .authorized,
    slice: async (method, eventId: string, maxDepth?: number) =>
      (await call(method, { eventId, maxDepth })).nodes.map(({ id }) => id).sort(),
  };
}

test("edges may follow their nodes in any order, and fields may be added", async () => {
  const { call, mayPublish, slice } = await replicas();
  await call(registerEvents, { events: ["answer", "draft", "secret", "aside"].map(event) });
  await call(registerDependencies, { edges: edges("draft>answer") });
  await call(registerEventsWithDependencies, {
    events: [{ ...SECRET, text: undefined }],
    edges: edges("secret>draft"),
  });
  expect([await mayPublish("answer"), await mayPublish("aside")]).toEqual([false, true]);
  await call(registerEventsWithDependencies, {
    events: [event("later")],
    edges: edges("answer>later", "aside>later"),
  });
  expect(await slice(backwardSlice, "answer")).toEqual(["answer", "draft", "secret"]);
  expect(await slice(forwardSlice, "secret")).toEqual(["answer", "draft", "later", "secret"]);
  expect(await slice(forwardSlice, "draft", 1)).toEqual(["answer", "draft"]);
  expect((await call(backwardSlice, { eventId: "secret" })).nodes).toMatchObject([
    { ...SECRET, principal: "owner" },
  ]);
});

test("ids come in order, are made up if missing, and are empty for events with no content", async () => {
  const { call } = await replicas();
  const { ids } = await call(registerEvents, { events: [event("a"), { id: "empty" }, { text: "" }] });
  expect(ids).toEqual(["a", "", expect.stringMatching(/^[0-9a-f-]{36}$/)]);
  expect((await call(registerEvents, { events: [{ id: "empty" }] })).ids).toEqual([]);
});

test("once checked, a node can be registered again but not changed", async () => {
  const { call, mayPublish } = await replicas();
  const batch = { events: [SECRET, event("question"), event("answer")], edges: edges("question>answer") };
  await call(registerEventsWithDependencies, batch);
  expect(await mayPublish("answer")).toBe(true);
  await call(registerEventsWithDependencies, batch);
  for (const late of [{ edges: edges("secret>answer") }, { events: [{ id: "answer", text: "other" }] }])
    await expect(call(registerEventsWithDependencies, late)).rejects.toThrow(
      /"answer" has been read or checked/,
    );
});

test("an edge that races a check is kept or refused", async () => {
  const { call, mayPublish } = await replicas();
  for (const id of ["0", "1", "2", "3"]) {
    await call(registerEvents, { events: [SECRET, event(id)] });
    const racers = [() => call(registerDependencies, { edges: edges(`secret>${id}`) }), () => mayPublish(id)];
    const flipped = Number(id) % 2;
    const outcomes = await Promise.allSettled((flipped ? racers.toReversed() : racers).map((race) => race()));
    expect(await mayPublish(id)).toBe(outcomes[flipped].status === "rejected");
  }
});

test.each([
  ["an unknown source", { edges: edges("nowhere>a") }],
  ["an unknown destination", { edges: edges("a>nowhere") }],
  ["a circle through earlier drafts", { edges: edges("b>good", "good>a") }],
  ["a node that depends on itself", { edges: edges("good>good") }],
  ["an id that looks like a version's", { events: [event("good"), event("sasy:mv1:a")] }],
  ["NUL", { events: [event("good"), event("\0")] }],
])("%s rejects the whole call", async (_, bad) => {
  const { call, slice } = await replicas();
  await call(registerEventsWithDependencies, { events: [event("a"), event("b")], edges: edges("a>b") });
  await fails(
    call(registerEventsWithDependencies, { events: [event("good")], ...bad }),
    status.INVALID_ARGUMENT,
  );
  await fails(slice(backwardSlice, "good"), status.NOT_FOUND);
  expect(await slice(backwardSlice, "b")).toEqual(["a", "b"]);
});

test("drafts count towards limits, and only their owner can add to them or seal them", async () => {
  const { call, other } = await replicas({ maxSessionNodes: 2, maxSessionBytes: 5000 });
  await call(registerEvents, { events: [event("a"), event("b")] });
  for (const events of [[event("c")], [{ id: "a", text: "x".repeat(5000) }]])
    await fails(call(registerEvents, { events }), status.RESOURCE_EXHAUSTED);
  await fails(other(registerDependencies, { sessionId: "s", edges: edges("b>a") }), status.PERMISSION_DENIED);
  await fails(other(forwardSlice, { sessionId: "s", eventId: "a" }), status.NOT_FOUND);
  await call(registerDependencies, { edges: edges("a>b") });
});

test("a snapshot's alias is not taken for a registered node of the same name", async () => {
  const { call, mayPublish } = await replicas();
  await call(registerEvents, { events: [event("secret")] });
  expect(await mayPublish("secret")).toBe(true);
  const snapshots = [{ event: event("answer"), dependencies: edges("secret>answer") }, { event: SECRET }];
  const { ids } = await call(Observability.method.resolveSnapshots, { snapshots });
  expect(await mayPublish(ids[0])).toBe(false);
});
