import { Command, Option } from "commander";
import type { ServeFlags } from "./serve-options.js";
import { collect, functorsOption, wholeNumber } from "./options.js";

const STOP_SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** Resolves on the first signal. A second one ends the process at once, as it would by default. */
function stopRequested(): Promise<void> {
  return new Promise((resolve) => {
    const stop = (): void => {
      for (const signal of STOP_SIGNALS) process.off(signal, stop);
      resolve();
    };
    for (const signal of STOP_SIGNALS) process.on(signal, stop);
  });
}

async function run(flags: ServeFlags): Promise<void> {
  const stopped = stopRequested();
  const [{ serve }, { serveOptions }] = await Promise.all([
    import("../remote/server/serve.js"),
    import("./serve-options.js"),
  ]);
  const options = await serveOptions(flags);
  const server = await serve(options).catch(async (error: unknown) => {
    await options.store?.close();
    throw error;
  });
  await stopped;
  await server.close();
}

export function serveCommand(): Command {
  return new Command("serve")
    .description("serve the engine over gRPC, for remoteEngine and SASY's SDKs")
    .option("--host <address>", "the address to listen on (default: 127.0.0.1)")
    .option("--port <number>", "the port; 0 picks a free one (default: 10089)", wholeNumber)
    .addOption(
      new Option("--store <location>", "a SQLite file or a postgres:// URL (default: memory)").env(
        "FOREBEAR_STORE",
      ),
    )
    .option("--retention <seconds>", "delete sessions that nothing has written to for this long", wholeNumber)
    .optionsGroup("TLS:")
    .option("--tls-cert <file>", "the server's certificate chain, in PEM")
    .option("--tls-key <file>", "its private key")
    .option("--tls-client-ca <file>", "require client certificates that this CA signed")
    .option("--insecure", "serve without TLS")
    .optionsGroup("Authentication:")
    .option("--api-keys <file>", "a YAML or JSON list of keys, each with its principal, tenant and roles")
    .option("--jwt-issuer <name>", "accept bearer tokens from this issuer")
    .option("--jwt-audience <name>", "the audience that they must name")
    .option("--jwt-keys <location>", "the issuer's public keys: a JWKS file or an https URL")
    .option("--jwt-principal-claim <path>", "the claim that names the caller (default: sub)")
    .option("--jwt-tenant-claim <path>", "the claim that must name its tenant (default: tenant, if there)")
    .option(
      "--jwt-roles-claim <path>",
      "the claim with its roles, such as realm_access.roles (default: roles)",
    )
    .option("--no-auth", 'treat every caller as the principal "local"')
    .optionsGroup("Policy:")
    .option("--policy <file>", "pin this policy, so that clients cannot bind another")
    .addOption(functorsOption())
    .option(
      "--client-fact <relation>",
      "let clients give such facts to the pinned policy; may be repeated",
      collect,
    )
    .optionsGroup("HTTP requests:")
    .option("--credentials <file>", "a YAML or JSON map of the credentials that transforms add")
    .option("--proxy-origin <origin>", 'another origin to send requests to, or "*"; may be repeated', collect)
    .optionsGroup("Limits:")
    .option("--max-message-bytes <n>", "one gRPC message (default: 64 MiB)", wholeNumber)
    .option(
      "--max-batch-size <n>",
      "snapshots, actions or ledger keys in one call (default: 20000)",
      wholeNumber,
    )
    .option("--max-policy-bytes <n>", "an uploaded policy (default: 1 MiB)", wholeNumber)
    .option("--max-session-nodes <n>", "nodes in one session (default: 100000)", wholeNumber)
    .option("--max-session-bytes <n>", "memory of one session (default: 256 MiB)", wholeNumber)
    .option("--max-slice-edges <n>", "edges in one slice (default: 100000)", wholeNumber)
    .option("--evaluation-ms <n>", "the time of one check (default: 1000)", wholeNumber)
    .option("--compile-ms <n>", "the time to compile an uploaded policy (default: 2000)", wholeNumber)
    .optionsGroup("Operation:")
    .addOption(
      new Option("--log-level <level>", "(default: info)").choices([
        "debug",
        "info",
        "warn",
        "error",
        "silent",
      ]),
    )
    .option("--shutdown-grace-ms <n>", "how long to wait for calls in progress (default: 10000)", wholeNumber)
    .action(run);
}
