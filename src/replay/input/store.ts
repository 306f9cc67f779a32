import { access } from "node:fs/promises";
import type { Engine, SessionRecord } from "../../engine/engine.js";
import { localEngine } from "../../engine/local-engine.js";
import { fileError, InputError } from "./input-error.js";

/** An engine over a store that exists: the path of a SQLite file, or a postgres:// URL. The caller closes it. */
export async function openStore(location: string): Promise<Engine> {
  if (/^postgres(?:ql)?:\/\//.test(location)) {
    const { postgresStore } = await import("../../engine/postgres/index.js");
    return localEngine({ store: postgresStore(location, { mustExist: true }) });
  }
  await access(location).catch((error: unknown) => {
    throw fileError(error, location);
  });
  const { sqliteStore } = await import("../../engine/sqlite/index.js");
  return localEngine({ store: sqliteStore(location, { mustExist: true }) });
}

export async function readStoredSession(
  engine: Engine,
  id: string,
  tenant = "default",
): Promise<SessionRecord> {
  const record = await engine.readSession({ tenant, id });
  if (record) return record;
  throw new InputError(
    `the store has no session ${JSON.stringify(id)} of the tenant ${JSON.stringify(tenant)}`,
  );
}
