import { status } from "@grpc/grpc-js";
import { expect, test } from "vitest";
import { contentHash } from "../../src/engine/content-hash.js";
import { Observability } from "../../src/remote/generated/sasy/observability_pb.js";
import { DenialReasonType, PolicyEngine } from "../../src/remote/generated/sasy/policy_engine_pb.js";
import { RMProxy } from "../../src/remote/generated/sasy/reference_monitor_pb.js";
import { TAINT_SOURCE, taintPolicy } from "../engine/fixtures.js";
import { connect, startServer, wireClient } from "./servers.js";

const { setPolicy, endSession, updatePolicyMetadata, validatePolicy, checkAuthorization, health } =
  PolicyEngine.method;
const { resolveSnapshots, resolveEvents, backwardSlice } = Observability.method;

const scope = (sessionId = "s") => ({ target: { case: "session", value: { sessionId } } });
const fails = (answer: Promise<unknown>, code: status) => expect(answer).rejects.toMatchObject({ code });

async function clients() {
  const server = await startServer({
    apiKeys: [
      { key: "owner", principal: "owner" },
      { key: "other", principal: "other" },
      { key: "admin", principal: "admin", roles: ["admin"] },
      { key: "stranger", principal: "owner", tenant: "elsewhere" },
    ],
  });
  const [owner, other, admin, stranger] = ["owner", "other", "admin", "stranger"].map((key) =>
    wireClient(server, { "x-api-key": key }),
  );
  return { server, owner, other, admin, stranger };
}

const checkTool = (call, fnName = "search", sessionId = "s") =>
  call(RMProxy.method.checkToolCall, { sessionId, fnName, args: "{}" });

const HI = { text: "hi", role: 0 };
const HI_HASH = contentHash({ text: "hi", role: "system" });
const compact = (baseId, changes = {}) => ({
  event: { id: "a" },
  baseId,
  reuseDependencies: true,
  contentHash: HI_HASH,
  ...changes,
});

test("a version is found again in each of the protocol's shapes", async () => {
  const { owner } = await clients();
  const resolve = async (snapshot) =>
    (await owner(resolveSnapshots, { sessionId: "s", snapshots: [snapshot] })).ids[0];
  const event = { id: "a", ...HI, principal: "someone else" };
  const baseId = await resolve({ event });
  for (const snapshot of [
    { event },
    { event, baseId },
    { event, baseId, reuseDependencies: true },
    compact(baseId),
  ]) {
    expect(await resolve(snapshot)).toBe(baseId);
  }
  expect((await owner(backwardSlice, { sessionId: "s", eventId: baseId })).nodes).toMatchObject([
    { ...HI, id: baseId, principal: "owner" },
  ]);
  await fails(
    owner(resolveEvents, { sessionId: "s", snapshots: [compact(baseId)] }),
    status.INVALID_ARGUMENT,
  );
});

test.each(
  Object.entries({
    "no event": () => ({}),
    "an unknown role": () => ({ event: { id: "b", role: 9 } }),
    "a NUL": () => ({ event: { id: "b", tools: [{ name: "t", arguments: "\0" }] } }),
    "an edge to another event": (id) => ({
      event: { id: "b" },
      dependencies: [{ source: id, destination: "c" }],
    }),
    "reuse without a base": () => ({ event: { id: "a", ...HI }, reuseDependencies: true }),
    "reuse with edges": (id) => compact(id, { dependencies: [{ source: id, destination: "a" }] }),
    "reuse with changed content": (baseId) => ({
      event: { id: "a", text: "bye" },
      baseId,
      reuseDependencies: true,
    }),
    "a hash without reuse": (id) => compact(id, { reuseDependencies: false }),
    "a hash beside content": (id) => compact(id, { event: { id: "a", ...HI } }),
    "an empty hash": (id) => compact(id, { contentHash: new Uint8Array() }),
  }),
)("a snapshot with %s is an invalid argument", async (_, make) => {
  const { owner } = await clients();
  const { ids } = await owner(resolveSnapshots, {
    sessionId: "s",
    snapshots: [{ event: { id: "a", ...HI } }],
  });
  await fails(
    owner(resolveSnapshots, { sessionId: "s", snapshots: [make(ids[0])] }),
    status.INVALID_ARGUMENT,
  );
});

test("facts are appended, and a denial has its trace", async () => {
  const { owner } = await clients();
  await owner(setPolicy, {
    policySource: TAINT_SOURCE,
    scope: scope(),
    policyMetadata: [{ rel: "blocked", a: "wire" }],
  });
  expect((await checkTool(owner)).authorized).toBe(true);
  await owner(updatePolicyMetadata, { sessionId: "s", facts: [{ rel: "blocked", a: "search" }] });
  expect(await checkTool(owner)).toMatchObject({
    authorized: false,
    denialTrace: {
      actionDescription: "Tool call: search",
      reasons: [{ reasonType: DenialReasonType.DENYLISTED, details: "Blocked by a fact" }],
    },
  });
  const actions = ["wire", "read"].map((fnName) => ({
    actionType: { case: "toolCall", value: { fnName, args: "{}" } },
  }));
  expect((await owner(checkAuthorization, { sessionId: "s", actions })).results).toMatchObject([
    { index: 0, authorized: false, denyIfUnauthorized: true },
    { index: 1, authorized: true },
  ]);
});

test("a session is its first principal's until it ends, and its graph stays", async () => {
  const { server, owner, other, admin } = await clients();
  const binding = { policySource: TAINT_SOURCE, scope: scope() };
  await owner(setPolicy, binding);
  const { ids } = await owner(resolveSnapshots, { sessionId: "s", snapshots: [{ event: { id: "a" } }] });
  const slice = { sessionId: "s", eventId: ids[0] };
  await fails(other(setPolicy, binding), status.PERMISSION_DENIED);
  await fails(checkTool(other), status.PERMISSION_DENIED);
  await fails(other(updatePolicyMetadata, { sessionId: "s" }), status.PERMISSION_DENIED);
  await fails(other(endSession, { sessionId: "s" }), status.PERMISSION_DENIED);
  await fails(other(backwardSlice, slice), status.NOT_FOUND);
  expect((await admin(backwardSlice, slice)).nodes).toHaveLength(1);

  expect((await owner(endSession, { sessionId: "s" })).wasActive).toBe(true);
  expect((await owner(endSession, { sessionId: "s" })).wasActive).toBe(false);
  expect((await checkTool(owner)).authorized).toBe(false);
  expect((await owner(backwardSlice, slice)).nodes).toHaveLength(1);
  expect((await other(setPolicy, binding)).accepted).toBe(true);
  await expect(
    connect(server, { apiKey: "other" }).readSession({ tenant: "default", id: "s" }),
  ).rejects.toThrow(/only an admin/);
});

test("an admin sets the default of one tenant, and alone writes its global session", async () => {
  const { owner, admin, stranger } = await clients();
  const asDefault = {
    policySource: TAINT_SOURCE,
    scope: { target: { case: "default", value: {} } },
    policyMetadata: [{ rel: "blocked", a: "wire" }],
  };
  await fails(owner(setPolicy, asDefault), status.PERMISSION_DENIED);
  expect((await checkTool(owner)).authorized).toBe(false);
  await admin(setPolicy, asDefault);
  const answers = await Promise.all([checkTool(owner), checkTool(owner, "wire"), checkTool(stranger)]);
  expect(answers.map(({ authorized }) => authorized)).toEqual([true, false, false]);

  const global = { snapshots: [{ event: { id: "a" } }] };
  await fails(owner(resolveSnapshots, global), status.PERMISSION_DENIED);
  await fails(owner(setPolicy, { policySource: TAINT_SOURCE, scope: scope("") }), status.PERMISSION_DENIED);
  expect((await admin(resolveSnapshots, global)).ids).toHaveLength(1);
  await fails(
    admin(setPolicy, { ...asDefault, scope: { target: { case: "force", value: {} } } }),
    status.UNIMPLEMENTED,
  );
});

test("a policy can be selected by hash only in the tenant that uploaded it", async () => {
  const { owner, stranger } = await clients();
  const byHash = { bindContentHash: taintPolicy.hash, scope: scope("t") };
  await fails(owner(setPolicy, byHash), status.FAILED_PRECONDITION);
  await owner(setPolicy, { policySource: TAINT_SOURCE, scope: scope() });
  expect((await owner(setPolicy, byHash)).accepted).toBe(true);
  await fails(stranger(setPolicy, byHash), status.FAILED_PRECONDITION);
});

test("statuses for bad requests and failed evaluations", async () => {
  const { owner } = await clients();
  expect(await owner(setPolicy, { policySource: "Oops(", scope: scope() })).toMatchObject({
    accepted: false,
    errorOutput: expect.stringContaining(":1:"),
  });
  expect((await owner(validatePolicy, { policySource: "Oops(" })).valid).toBe(false);
  expect((await owner(validatePolicy, { policySource: TAINT_SOURCE })).valid).toBe(true);
  expect((await owner(health)).healthy).toBe(true);
  await fails(owner(validatePolicy, { policySource: " ".repeat(2 ** 20 + 1) }), status.INVALID_ARGUMENT);
  for (const method of [setPolicy, endSession, updatePolicyMetadata, backwardSlice])
    await fails(owner(method), status.INVALID_ARGUMENT);

  await owner(setPolicy, {
    policySource: 'DenialReason(i + 5, "block", "", "") :- Actions(i, _).',
    scope: scope(),
  });
  await fails(checkTool(owner), status.PERMISSION_DENIED);
  await fails(
    owner(checkAuthorization, { sessionId: "s", actions: [{ actionType: { case: "toolCall", value: {} } }] }),
    status.INTERNAL,
  );
  await fails(
    owner(RMProxy.method.checkToolCall, { sessionId: "s", inputNodeIds: ["unknown"] }),
    status.NOT_FOUND,
  );
});
