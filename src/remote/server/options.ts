import type { Credential } from "../../engine/egress.js";
import type { Store } from "../../engine/store/store.js";
import type { Policy } from "../../policy/types.js";
import { MIB } from "../wire/method.js";
import type { Pem } from "../wire/pem.js";
import type { ApiKey, JwtOptions } from "./authentication.js";
import type { LogEntry, LogLevel } from "./log.js";
import { invalidOption, requireKnownKeys, requireNames } from "./validation.js";

/**
 * A call that passes a size limit fails whole with RESOURCE_EXHAUSTED, which clients report as `limit_exceeded`.
 *
 * @example
 * const limits: Partial<ServerLimits> = { evaluationMs: 250, maxSessionNodes: 10_000 };
 */
export interface ServerLimits {
  /** One gRPC message, each way. A LangChain message takes about twice its text. Default: 64 MiB. */
  maxMessageBytes: number;
  /** Snapshots, actions or ledger keys in one call. Default: 20,000. */
  maxBatchSize: number;
  /** An uploaded policy. Default: 1 MiB. */
  maxPolicyBytes: number;
  /** Default: 100,000. */
  maxSessionNodes: number;
  /** Roughly the memory of one session's graph, policies, facts and decisions. Default: 256 MiB. */
  maxSessionBytes: number;
  /** Default: 100,000. */
  maxSliceEdges: number;
  /** The time that one check may take, after which it fails. Default: 1,000. */
  evaluationMs: number;
  /** The time that compiling an uploaded policy may take. Default: 2,000. */
  compileMs: number;
}

/**
 * Headers that the server adds to a checked HTTP request for one of `origins`, so that agents never hold them.
 *
 * @example
 * const openai: ServerCredential = {
 *   origins: ["https://api.openai.com"],
 *   headers: { authorization: `Bearer ${apiKey}` },
 *   tenants: ["acme"],
 * };
 */
export interface ServerCredential extends Credential {
  /** The tenants whose policies may apply it. Default: only the tenant "default". */
  tenants?: readonly string[];
}

/**
 * The settings of `serve`, which `forebear serve` takes as flags. Keys and certificates are read once, at the start.
 *
 * @example
 * const forTests: ServeOptions = { port: 0, insecure: true, noAuth: true, logLevel: "silent" };
 */
export interface ServeOptions {
  /** Default: 127.0.0.1. */
  host?: string;
  /** 0 picks a free port. Default: 10089. */
  port?: number;
  /** Default: memory. Closing the server closes it. */
  store?: Store;
  /** Required unless `insecure`. With `clientCa`, each client must show a certificate that it signed. */
  tls?: { cert: Pem; key: Pem; clientCa?: Pem };
  /** Serve without TLS. */
  insecure?: boolean;
  /** One of `apiKeys`, `jwt` and `tls.clientCa` is required unless `noAuth`. */
  apiKeys?: readonly ApiKey[];
  jwt?: JwtOptions;
  /** Every caller is the principal "local" in the tenant "default", and may do anything. */
  noAuth?: boolean;
  /** Judges every call. Binding any other policy is refused. A string is a path. */
  pinnedPolicy?: string | URL | Policy;
  /** The `PolicyMetadata` relations that clients may give facts for under a pinned policy. Default: none. */
  clientFacts?: readonly string[];
  /** What the server adds to an HTTP request, by the transform id that the policy applies. */
  credentials?: Readonly<Record<string, ServerCredential>>;
  /**
   * Where the server sends HTTP requests for its clients, besides the origins of `credentials`. "*" is anywhere.
   * Default: nowhere, except that a server on loopback with `noAuth` sends anywhere.
   */
  proxyOrigins?: readonly string[];
  limits?: Partial<ServerLimits>;
  /** Default: one line of JSON on standard output for each entry. */
  log?: (entry: LogEntry) => void;
  /** "debug" adds an entry for each call. Default: "info". */
  logLevel?: LogLevel | "silent";
  /** How long `close` waits for calls in progress. Default: 10,000. */
  shutdownGraceMs?: number;
}

const DEFAULT_LIMITS: ServerLimits = {
  maxMessageBytes: 64 * MIB,
  maxBatchSize: 20_000,
  maxPolicyBytes: MIB,
  maxSessionNodes: 100_000,
  maxSessionBytes: 256 * MIB,
  maxSliceEdges: 100_000,
  evaluationMs: 1000,
  compileMs: 2000,
};

export const LIMIT_NAMES = Object.keys(DEFAULT_LIMITS) as (keyof ServerLimits)[];

export function limitsFrom(given: Partial<ServerLimits> = {}): ServerLimits {
  requireKnownKeys("limits", given, LIMIT_NAMES);
  const limits = { ...DEFAULT_LIMITS };
  for (const [name, value] of Object.entries(given) as [keyof ServerLimits, number | undefined][]) {
    if (value === undefined) continue;
    if (!Number.isInteger(value) || value < 1 || value >= 2 ** 31) {
      throw invalidOption(`The limit ${name} must be a whole number from 1 to 2147483647.`);
    }
    limits[name] = value;
  }
  return limits;
}

const OPTION_NAMES: (keyof ServeOptions)[] = [
  "host",
  "port",
  "store",
  "tls",
  "insecure",
  "apiKeys",
  "jwt",
  "noAuth",
  "pinnedPolicy",
  "clientFacts",
  "credentials",
  "proxyOrigins",
  "limits",
  "log",
  "logLevel",
  "shutdownGraceMs",
];

/** Refuses a setup that is open by accident or contradicts itself. */
export function checkOptions(options: ServeOptions): void {
  requireKnownKeys("The server's configuration", options, OPTION_NAMES);
  const { tls, insecure, apiKeys, jwt, noAuth, port = 0 } = options;
  if (!tls && insecure !== true) {
    throw invalidOption(
      "The server needs a TLS certificate and key, unless `insecure` (--insecure) turns TLS off.",
    );
  }
  if (tls && insecure) throw invalidOption("The server was given TLS files and also `insecure`. Choose one.");
  if (tls) requireKnownKeys("tls", tls, ["cert", "key", "clientCa"]);
  if (!apiKeys && !jwt && !tls?.clientCa && noAuth !== true) {
    throw invalidOption(
      "The server needs API keys, a token issuer or a client CA, unless `noAuth` (--no-auth) turns authentication off.",
    );
  }
  if ((apiKeys || jwt) && noAuth) {
    throw invalidOption("The server was given API keys or a token issuer and also `noAuth`. Choose one.");
  }
  if (options.host === "") throw invalidOption("The host cannot be empty.");
  if (!Number.isInteger(port) || port < 0 || port > 65_535) {
    throw invalidOption("The port must be a whole number from 0 to 65535.");
  }
  if (options.store !== undefined && typeof options.store?.update !== "function") {
    throw invalidOption("store must come from memoryStore, sqliteStore or postgresStore.");
  }
  requireNames("clientFacts", options.clientFacts);
  requireNames("proxyOrigins", options.proxyOrigins);
  if (options.clientFacts && !options.pinnedPolicy) throw invalidOption("clientFacts needs a pinned policy.");
}
