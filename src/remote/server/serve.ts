import { isIPv6, type Socket } from "node:net";
import { createSecureContext } from "node:tls";
import { Server as GrpcServer, ServerCredentials } from "@grpc/grpc-js";
import { EngineError } from "../../errors.js";
import { loadPolicy } from "../../policy/compile.js";
import type { Policy } from "../../policy/types.js";
import { readPem } from "../wire/pem.js";
import { createAuthenticator } from "./authentication.js";
import { manageConnections } from "./connections.js";
import { addForebearServices } from "./forebear-services.js";
import { HealthService } from "./health.js";
import { createLog } from "./log.js";
import { checkOptions, limitsFrom, type ServeOptions } from "./options.js";
import { HttpProxy } from "./proxy.js";
import { Router } from "./router.js";
import { addSasyServices } from "./sasy-services.js";
import { Sessions } from "./sessions.js";
import { invalidOption } from "./validation.js";

/**
 * A server that is listening. It keeps the process alive until it is closed.
 *
 * @example
 * process.once("SIGTERM", () => void server.close());
 */
export interface Server {
  readonly port: number;
  /** For `remoteEngine`: `https://host:port`, or `http://host:port` without TLS. */
  readonly url: string;
  /** Takes no new calls, lets those in progress finish within `shutdownGraceMs`, and closes the store. */
  close(): Promise<void>;
}

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;
/** A longer timer would fire at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

function credentialsFrom(tls: ServeOptions["tls"]): ServerCredentials {
  if (!tls) return ServerCredentials.createInsecure();
  if (!tls.cert || !tls.key) throw invalidOption("TLS needs both a certificate and its key.");
  const cert = readPem(tls.cert, "the TLS certificate");
  const key = readPem(tls.key, "the TLS key");
  const ca = tls.clientCa === undefined ? null : readPem(tls.clientCa, "the client CA");
  try {
    createSecureContext({ cert, key });
  } catch (cause) {
    throw invalidOption(`The TLS certificate and key cannot be used: ${(cause as Error).message}`, cause);
  }
  return ServerCredentials.createSsl(ca, [{ cert_chain: cert, private_key: key }], ca !== null);
}

async function pinnedFrom({ pinnedPolicy }: ServeOptions): Promise<Policy | undefined> {
  if (typeof pinnedPolicy === "string" || pinnedPolicy instanceof URL) return loadPolicy(pinnedPolicy);
  if (pinnedPolicy === undefined || typeof pinnedPolicy?.evaluate === "function") return pinnedPolicy;
  throw invalidOption("pinnedPolicy must be a path or a compiled policy.");
}

function listen(server: GrpcServer, address: string, credentials: ServerCredentials): Promise<number> {
  return new Promise((resolve, reject) => {
    server.bindAsync(address, credentials, (cause, port) => {
      if (cause)
        reject(new EngineError("unavailable", `Cannot listen on ${address}: ${cause.message}`, { cause }));
      else resolve(port);
    });
  });
}

/** Whether every call finished in time. */
function shutDown(server: GrpcServer, connections: Iterable<Socket>, graceMs: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => {
      resolve(false);
      for (const connection of connections) connection.destroy();
    }, graceMs);
    server.tryShutdown(() => {
      clearTimeout(timer);
      resolve(true);
    });
  });
}

/**
 * Serves the engine over gRPC: SASY's protocol, `forebear.v1` and standard health. Resolves once it listens. Rejects
 * with `invalid_options` if TLS or authentication is neither set up nor turned off.
 *
 * @example
 * const server = await serve({
 *   store: postgresStore(databaseUrl),
 *   tls: { cert: "server.crt", key: "server.key" },
 *   apiKeys: [{ key: billingKey, principal: "billing", tenant: "acme" }],
 *   pinnedPolicy: "policy.dl",
 * });
 */
export async function serve(options: ServeOptions = {}): Promise<Server> {
  checkOptions(options);
  const { host: given = "127.0.0.1", port: wantedPort = 10_089, shutdownGraceMs = 10_000 } = options;
  const host = isIPv6(given) ? `[${given}]` : given;
  const onLoopback = LOOPBACK.test(host);
  const limits = limitsFrom(options.limits);
  const log = createLog(options.logLevel, options.log);
  const credentials = credentialsFrom(options.tls);
  const authenticate = await createAuthenticator(options);
  const pinned = await pinnedFrom(options);
  const proxy = new HttpProxy(options, onLoopback && options.noAuth === true);
  const sessions = new Sessions(options, limits, pinned, log);
  await sessions.host.ping();

  const server = new GrpcServer({
    "grpc.max_receive_message_length": limits.maxMessageBytes,
    "grpc.max_send_message_length": limits.maxMessageBytes,
    "grpc.enable_channelz": 0,
  });
  const connections = manageConnections(server);
  const router = new Router(server, authenticate, log);
  addSasyServices(router, sessions, proxy);
  addForebearServices(router, sessions, proxy);
  const health = new HealthService(server, () => sessions.host.ping());
  const port = await listen(server, `${host}:${wantedPort}`, credentials);

  const url = `${options.tls ? "https" : "http"}://${host}:${port}`;
  log.write("info", "listening", { url, port, authentication: !options.noAuth, pinnedPolicy: pinned?.hash });
  if (!onLoopback && (options.insecure || options.noAuth)) {
    log.write("warn", "exposed", {
      message: "Other machines can reach this server, and TLS or authentication is off.",
    });
  }

  const close = async (): Promise<void> => {
    log.write("info", "stopping");
    health.drain();
    const graceful = await shutDown(server, connections, Math.min(shutdownGraceMs, LONGEST_TIMER_MS));
    await sessions.host.close();
    log.write("info", "stopped", { graceful });
  };
  let closing: Promise<void> | undefined;
  return { port, url, close: () => (closing ??= close()) };
}
