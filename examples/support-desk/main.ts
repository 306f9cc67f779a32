import { existsSync } from "node:fs";
import { parseArgs } from "node:util";
import { instrument } from "forebear";
import { Desk } from "./desk.js";
import { liveModels, scriptedModels } from "./models.js";
import { serveDesk } from "./server.js";
import { createSignIn, type IdentityProvider } from "./sign-in.js";
import { openPostgres, openSqlite } from "./storage.js";

const USAGE = `Options:
  --port NUMBER        on 127.0.0.1; default 3000, and 0 takes any free one
  --data FOLDER        where the SQLite files go; default .cache/support-desk
  --postgres URL       keep everything in PostgreSQL instead, which replicas can share
  --issuer URL         your OpenID provider, with OIDC_CLIENT_ID and OIDC_CLIENT_SECRET; default: a local one
  --live               use ChatOpenAI, with OPENAI_API_KEY from the environment or .env
  --live-model MODEL   default: LIVE_MODEL, or gpt-4.1-mini`;

async function identityProvider(issuer: string | undefined): Promise<IdentityProvider & { close?(): void }> {
  if (issuer === undefined) return (await import("./local-provider.js")).startLocalProvider();
  const { OIDC_CLIENT_ID: clientId, OIDC_CLIENT_SECRET: clientSecret } = process.env;
  if (!URL.canParse(issuer)) throw new Error("--issuer must be a URL.");
  if (!clientId || !clientSecret)
    throw new Error("--issuer needs OIDC_CLIENT_ID and OIDC_CLIENT_SECRET, in the environment or in .env.");
  return { issuer, clientId, clientSecret };
}

async function main(): Promise<void> {
  const { values: flags } = parseArgs({
    options: {
      port: { type: "string", default: "3000" },
      data: { type: "string" },
      postgres: { type: "string" },
      issuer: { type: "string" },
      live: { type: "boolean", default: false },
      "live-model": { type: "string" },
      help: { type: "boolean", default: false },
    },
  });
  if (flags.help) return console.log(USAGE);
  if (!/^\d+$/.test(flags.port) || Number(flags.port) > 65_535)
    throw new Error("--port must be a number from 0 to 65535.");
  if (flags.postgres !== undefined && !/^postgres(ql)?:\/\//.test(flags.postgres))
    throw new Error("--postgres must be a postgres:// URL.");
  if (flags.postgres && flags.data) throw new Error("Give --data or --postgres, not both.");
  if ((flags.live || flags.issuer) && existsSync(".env")) process.loadEnvFile();
  const { OPENAI_API_KEY, OPENAI_BASE_URL, LIVE_MODEL } = process.env;
  if (flags.live && !OPENAI_API_KEY)
    throw new Error("--live needs OPENAI_API_KEY, in the environment or in .env.");

  instrument({ requireSession: true, http: flags.live });
  const models = flags.live
    ? await liveModels(
        flags["live-model"] || LIVE_MODEL || "gpt-4.1-mini",
        OPENAI_BASE_URL || "https://api.openai.com/v1",
      )
    : scriptedModels();
  const storage = await (flags.postgres
    ? openPostgres(flags.postgres)
    : openSqlite(flags.data ?? ".cache/support-desk"));
  let provider;
  try {
    provider = await identityProvider(flags.issuer);
    const signIn = await createSignIn(provider, storage);
    const server = await serveDesk(new Desk(models, storage), signIn, Number(flags.port));
    console.log(`The support desk is at ${server.url}`);
    await new Promise((stop) => process.once("SIGINT", stop).once("SIGTERM", stop));
    await server.close();
  } finally {
    provider?.close?.();
    await storage.close();
  }
}

await main().catch((error: Error) => {
  console.error(`${error.message}\n\n${USAGE}`);
  process.exitCode = 2;
});
