import {
  configure,
  delegate,
  deleteSession,
  explainSession,
  listGrants,
  memoryStore,
  revokeGrant,
  session,
} from "forebear";
import { expect, onTestFinished, test } from "vitest";
import { ask, policy, world } from "../support/world.js";
import { connect, startServer } from "./servers.js";

test("with a ledger of the app's own, a session is found under the tenant that the server knows", async () => {
  const apiKeys = ["acme", "default"].map((tenant) => ({ key: tenant, principal: "app", tenant }));
  const server = await startServer({ apiKeys });
  const [acme, other] = apiKeys.map(({ key }) => connect(server, { apiKey: key }));
  const { ledger } = memoryStore();
  configure({ ledger });
  onTestFinished(() => configure({ ledger: undefined }));

  const w = world();
  for (const [name, engine] of Object.entries({ acme, other })) {
    const grant = { tools: ["read_public"], unconstrained: ["read_public"] };
    const research = delegate(w.agent(["found"]), { name, description: name, grant });
    const supervisor = w.agent([{ name, args: { task: "look" } }, "done"], { tools: [research] });
    await session({ id: "s", engine, policy }, () => supervisor.invoke(ask()));
  }

  const grants = await listGrants({ sessionId: "s", engine: acme });
  expect(grants).toMatchObject([{ tenant: "acme" }]);
  await revokeGrant(grants[0].grantId, { sessionId: "s", engine: acme });
  expect(await explainSession("s", { engine: acme })).toContain(grants[0].grantId);

  await deleteSession("s", { engine: acme });
  expect(await ledger.list({ tenant: "acme", id: "s" }, "")).toEqual([]);
  expect(await listGrants({ sessionId: "s", engine: other })).toMatchObject([{ tenant: "default" }]);
});
