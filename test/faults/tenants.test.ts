import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { status } from "@grpc/grpc-js";
import { expect, test } from "vitest";
import { contentHash } from "../../src/engine/content-hash.js";
import { Observability } from "../../src/remote/generated/sasy/observability_pb.js";
import { PolicyEngine } from "../../src/remote/generated/sasy/policy_engine_pb.js";
import { RMProxy } from "../../src/remote/generated/sasy/reference_monitor_pb.js";
import { bind, failure, message, secret, verdict } from "../engine/fixtures.js";
import { connect, scratchDirectory, wireClient } from "../remote/servers.js";
import { spawnServer } from "./processes.js";

/** The outsider has the owner's name and every role, so only its tenant keeps it out. */
const KEYS = `
- { key: owner, principal: agent, tenant: acme }
- { key: colleague, principal: colleague, tenant: acme }
- { key: outsider, principal: agent, tenant: globex, roles: [admin] }
`;

async function ownedSession() {
  const directory = scratchDirectory();
  writeFileSync(join(directory, "keys.yaml"), KEYS);
  const server = await spawnServer([
    "--insecure",
    "--api-keys",
    join(directory, "keys.yaml"),
    "--store",
    join(directory, "sessions.db"),
  ]);
  const owner = connect(server, { apiKey: "owner" });
  const session = await bind(owner, { id: "shared" });
  const [, baseId] = await session.resolve([secret("read"), message("answer", ["read"])]);
  await session.ledger.put(session.key, "approval", "yes");
  const before = await owner.readSession(session.key);
  return {
    server,
    key: session.key,
    mark: { alias: "answer", baseId, contentHash: contentHash(message("answer").content) },
    expectUntouched: async () => {
      expect(await owner.readSession(session.key)).toEqual(before);
      expect(await verdict(session, [baseId])).toBe("deny");
    },
  };
}

test("one tenant cannot read, verify or end another's session", async () => {
  const { server, key, mark, expectUntouched } = await ownedSession();
  const call = wireClient(server, { "x-api-key": "outsider", "x-tenant": "acme", "x-principal": "agent" });
  const sessionId = key.id;
  const snapshots = [
    {
      event: { id: mark.alias },
      baseId: mark.baseId,
      reuseDependencies: true,
      contentHash: mark.contentHash,
    },
  ];
  await expect(
    call(Observability.method.backwardSlice, { sessionId, eventId: mark.baseId }),
  ).rejects.toMatchObject({ code: status.NOT_FOUND });
  await expect(call(Observability.method.resolveSnapshots, { sessionId, snapshots })).rejects.toMatchObject({
    code: status.INVALID_ARGUMENT,
  });
  await expect(
    call(RMProxy.method.checkToolCall, { sessionId, inputNodeIds: [mark.baseId] }),
  ).rejects.toMatchObject({ code: status.NOT_FOUND });
  expect((await call(PolicyEngine.method.endSession, { sessionId })).wasActive).toBe(false);

  const outsider = connect(server, { apiKey: "outsider" });
  const ledger = await outsider.openLedger();
  expect(await outsider.readSession(key)).toBeUndefined();
  expect(await ledger.list(key, "")).toEqual([]);
  await ledger.put(key, "approval", "no");
  const twin = await bind(outsider, { id: key.id, named: false });
  await expect(twin.resolve([mark])).rejects.toMatchObject(failure("rejected"));
  await expect(twin.slice(mark.baseId)).rejects.toMatchObject(failure("not_found"));
  await twin.end();
  await outsider.deleteSession(key);
  await expectUntouched();
});

test("nor can another principal of the same tenant", async () => {
  const { server, key, expectUntouched } = await ownedSession();
  const colleague = connect(server, { apiKey: "colleague" });
  const ledger = await colleague.openLedger();
  for (const attempt of [
    () => bind(colleague, { id: key.id }),
    () => colleague.readSession(key),
    () => colleague.deleteSession(key),
    () => ledger.read(key, ["approval"]),
    () => ledger.list(key, ""),
    () => ledger.put(key, "approval", "no"),
    () => ledger.claim(key, "other", "no"),
    () => ledger.spend(key, [{ key: "calls", amount: 1, limit: 1 }], []),
  ]) {
    await expect(attempt()).rejects.toMatchObject(failure("permission_denied"));
  }
  await expectUntouched();
});
