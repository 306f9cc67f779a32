import type { Engine } from "../engine/engine.js";
import { InputError } from "../replay/input/input-error.js";
import { openStore } from "../replay/input/store.js";

export interface EngineFlags {
  store?: string;
  server?: string;
  tenant?: string;
}

async function openEngine({ store, server, tenant }: EngineFlags): Promise<Engine> {
  if (store !== undefined && server !== undefined) throw new InputError("give --store or --server, not both");
  if (server === undefined) {
    const location = store ?? process.env.FOREBEAR_STORE;
    if (!location) throw new InputError("name a store with --store, or a server with --server");
    return openStore(location);
  }
  if (tenant !== undefined)
    throw new InputError("a server takes the tenant from your key, so leave out --tenant");
  const { remoteEngine } = await import("../remote/client/remote-engine.js");
  return remoteEngine({ url: server, token: process.env.FOREBEAR_TOKEN || undefined });
}

/** Lends `use` an engine on the store or server that the flags name. Secrets come from the environment. */
export async function withEngine<T>(flags: EngineFlags, use: (engine: Engine) => Promise<T>): Promise<T> {
  const engine = await openEngine(flags);
  try {
    return await use(engine);
  } finally {
    await engine.close();
  }
}
