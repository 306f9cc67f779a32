import { explainSession, listDecisions, listSessions } from "forebear";
import { expect, test } from "vitest";
import { Engine } from "../../src/remote/generated/forebear/v1/engine_pb.js";
import { PolicyEngine } from "../../src/remote/generated/sasy/policy_engine_pb.js";
import { bind, denial, failure, message, TAINT_SOURCE } from "../engine/fixtures.js";
import { connect, startRelay, startServer, wireClient } from "./servers.js";

async function twoTenants() {
  const apiKeys = ["acme", "globex"].flatMap((tenant) => [
    { key: `${tenant}-agent`, principal: "agent", tenant },
    { key: `${tenant}-auditor`, principal: "on call", tenant, roles: ["forebear-auditor"] },
    { key: `${tenant}-admin`, principal: "root", tenant, roles: ["admin"] },
  ]);
  const server = await startServer({ apiKeys });
  const as = (apiKey: string) => connect(server, { apiKey });
  for (const tenant of ["acme", "globex"]) {
    const session = await bind(as(`${tenant}-agent`), { id: `of ${tenant}` });
    await session.saveDecision(denial(tenant, session.key.id, await session.resolve([message("a")])));
  }
  return { server, as };
}

test("an auditor or admin lists its own tenant, whatever it asks for", async () => {
  const { server, as } = await twoTenants();
  const setDefault = { policySource: TAINT_SOURCE, scope: { target: { case: "default", value: {} } } };
  await wireClient(server, { "x-api-key": "acme-admin" })(PolicyEngine.method.setPolicy, setDefault);
  for (const engine of [as("acme-auditor"), as("acme-admin")]) {
    expect((await listSessions({ engine })).items).toMatchObject([{ tenant: "acme", id: "of acme" }]);
    expect((await engine.listDecisions({ tenant: "globex" })).items).toMatchObject([{ id: "acme" }]);
    expect((await listDecisions({ engine, decisionId: "globex" })).items).toEqual([]);
    for (const options of [{ tenant: "globex" }, { allTenants: true }])
      await expect(listSessions({ engine, ...options })).rejects.toMatchObject({ code: "invalid_options" });
  }
});

test("an auditor explains any session of its tenant and changes none, and an agent lists nothing", async () => {
  const { server, as } = await twoTenants();
  const engine = as("acme-auditor");
  expect(await explainSession("of acme", { engine, format: "text" })).toContain("A secret was read");
  await expect(explainSession("of globex", { engine })).rejects.toMatchObject(failure("not_found"));
  const refused = [
    () => engine.deleteSession({ tenant: "acme", id: "of acme" }),
    () => bind(engine, { id: "of acme" }),
    () => listSessions({ engine: as("acme-agent") }),
    () => listDecisions({ engine: as("acme-agent") }),
  ];
  for (const attempt of refused) await expect(attempt()).rejects.toMatchObject(failure("permission_denied"));
  const call = wireClient(server, { "x-api-key": "acme-auditor" });
  await expect(call(Engine.method.listDecisions, { verdict: "denied" })).rejects.toThrow(
    /allow, deny or ask/,
  );
  await expect(call(Engine.method.listDecisions, { since: Number.NaN })).rejects.toThrow(/must be times/);
});

test("an engine with SASY's protocol alone says that it cannot list", async () => {
  const engine = connect(await startRelay(await startServer(), { sasyOnly: true }));
  await expect(listDecisions({ engine })).rejects.toMatchObject(failure("unsupported"));
});
