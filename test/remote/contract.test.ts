import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { postgresStore } from "forebear/postgres";
import { remoteEngine } from "forebear/remote";
import { sqliteStore } from "forebear/sqlite";
import { afterAll, describe } from "vitest";
import { AGENT_ROLES } from "../../src/remote/server/identity.js";
import { engineContract } from "../engine/contract.js";
import { hasPostgres, usePostgres } from "../engine/postgres.js";
import { openRelay, openServer } from "./servers.js";

const cleanUps: (() => unknown)[] = [];
afterAll(async () => {
  for (const cleanUp of cleanUps.toReversed()) await cleanUp();
});

async function serverOn(store?) {
  const roles = [...AGENT_ROLES, "forebear-auditor"];
  const server = await openServer({
    store,
    apiKeys: [{ key: "key", principal: "agent", tenant: "acme", roles }],
  });
  cleanUps.push(() => server.close());
  return server;
}

const engineAt = ({ url }) => remoteEngine({ url, apiKey: "key" });

engineContract("remote, in memory", async () => engineAt(await serverOn()));

engineContract("remote, on SQLite", async () => {
  const directory = mkdtempSync(join(tmpdir(), "forebear-remote-"));
  cleanUps.push(() => rmSync(directory, { recursive: true }));
  return engineAt(await serverOn(sqliteStore(join(directory, "sessions.db"))));
});

describe.skipIf(!hasPostgres)("with PostgreSQL", () => {
  engineContract("remote, on PostgreSQL", async () => {
    const postgres = await usePostgres();
    cleanUps.push(() => postgres.remove());
    return engineAt(await serverOn(postgresStore(await postgres.newDatabase())));
  });
});

engineContract(
  "remote, over SASY's protocol alone",
  async () => {
    const relay = await openRelay(await serverOn(), { sasyOnly: true });
    cleanUps.push(() => relay.close());
    return engineAt(relay);
  },
  { wireOnly: true },
);
