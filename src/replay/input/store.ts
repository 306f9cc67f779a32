import { access } from "node:fs/promises";
import type { Engine, SessionRecord } from "../../engine/engine.js";
import { localEngine } from "../../engine/local-engine.js";
import type { Store } from "../../engine/store/store.js";
import { fileError, InputError } from "./input-error.js";

/** The store that `--store` names: the path of a SQLite file, or a postgres:// URL. */
export async function storeAt(
  location: string,
  options: { mustExist?: boolean; retentionSeconds?: number | undefined },
): Promise<Store> {
  if (/^postgres(?:ql)?:\/\//.test(location))
    return (await import("../../engine/postgres/index.js")).postgresStore(location, options);
  // The location is not repeated, since a mistyped URL may hold a password.
  if (location === "" || location.includes("://"))
    throw new InputError("--store must be the path of a SQLite file or a postgres:// URL");
  if (options.mustExist) {
    await access(location).catch((error: unknown) => {
      throw fileError(error, location);
    });
  }
  return (await import("../../engine/sqlite/index.js")).sqliteStore(location, options);
}

/** An engine over a store that exists. The caller closes it. */
export async function openStore(location: string): Promise<Engine> {
  return localEngine({ store: await storeAt(location, { mustExist: true }) });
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
