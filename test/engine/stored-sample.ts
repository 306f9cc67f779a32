// The session in fixtures/version-N.*. Those files never change: a new schema version adds a pair.
import { expect } from "vitest";
import { contentHash } from "../../src/engine/content-hash.js";
import type { Engine } from "../../src/engine/engine.js";
import { bind, denial, failure, message, secret, verdict } from "./fixtures.js";

const BINDING = {
  id: "sample",
  tenant: "acme",
  principal: "alice",
  roles: ["support"],
  facts: [["blocked", "wire"] as const],
};
const TEXT = "NUL \0, lone \ud800, pair 😀";

async function recordSample(engine: Engine) {
  const session = await bind(engine, BINDING);
  const [user] = await session.resolve([message("user")]);
  const [read, answer] = await session.resolve([
    secret("read", [user], TEXT),
    message("answer", [user, "read"]),
  ]);
  const [aside] = await session.resolve([message("aside", [{ source: user, proximal: true, entity: "e" }])]);
  return { session, ids: [user, read, answer, aside] };
}

export async function writeSample(engine: Engine) {
  const { session, ids } = await recordSample(engine);
  await session.saveDecision(denial("1", "sample", [ids[2]]));
  await session.ledger.claim(session.key, "approval", TEXT);
  await session.ledger.spend(session.key, [{ key: "budget", amount: 2, limit: 3 }], []);
}

export async function checkSample(engine: Engine) {
  const stored = await engine.readSession({ tenant: "acme", id: "sample" });
  expect(stored).toMatchObject({
    binding: { principal: "alice", roles: ["support"], facts: [["blocked", "wire"]] },
    decisions: [{ tool: "publish", verdict: "deny" }],
    ledger: [
      ["approval", TEXT],
      ["budget", "2"],
    ],
  });
  expect((await engine.listDecisions({ tenant: "acme" })).items).toMatchObject(stored.decisions);
  await expect(bind(engine, { ...BINDING, principal: "bob" })).rejects.toMatchObject(
    failure("permission_denied"),
  );
  const { session, ids } = await recordSample(engine);
  expect(ids).toEqual(stored.nodes.map(({ id }) => id));
  const mark = { alias: "read", baseId: ids[1], contentHash: contentHash(secret("read", [], TEXT).content) };
  const [, next] = await session.resolve([mark, message("next", ["read"])]);
  expect([await verdict(session, [next]), await verdict(session, [ids[3]])]).toEqual(["deny", "allow"]);
  expect(await session.ledger.spend(session.key, [{ key: "budget", amount: 2, limit: 3 }], [])).toBe(
    "budget",
  );
}
