import { AsyncLocalStorage } from "node:async_hooks";
import { type ChannelCredentials, credentials } from "@grpc/grpc-js";
import { warnOfUnknownOptions } from "../../engine/unknown-options.js";
import { EngineError } from "../../errors.js";
import { MIB } from "../wire/method.js";
import { type Pem, readPem } from "../wire/pem.js";

/**
 * Where `remoteEngine` connects, and as whom. It uses TLS unless `url` or `insecure` says otherwise. Certificates
 * and keys are PEM text or paths.
 *
 * @example
 * const options: RemoteEngineOptions = { url: "guard.example.com:10089", token: getToken, tls: { ca: "ca.crt" } };
 */
export interface RemoteEngineOptions {
  /** `host:port`, `https://host:port`, or `http://host:port` for plaintext. Default: `SASY_URL`, else `localhost:10089`. */
  url?: string | URL;
  /** Sent as `x-api-key`. Default: `SASY_API_KEY`, unless `token` is given. */
  apiKey?: string;
  /** A bearer token. A function is asked before each call, so it should cache. */
  token?: string | (() => string | Promise<string>);
  /** Connect without TLS. Default: `SASY_INSECURE`, else false. */
  insecure?: boolean;
  tls?: {
    /** Who signed the server's certificate. Default: `TLS_CA_PATH`, else the roots that Node.js trusts. */
    ca?: Pem;
    /** With `key`, this client's certificate. Defaults: `TLS_CERT_PATH` and `TLS_KEY_PATH`. */
    cert?: Pem;
    key?: Pem;
  };
  /** The deadline of a call, with its retries. Default: 15,000. */
  timeoutMs?: number;
  /** The deadline of binding a policy, which SASY's engine compiles to native code. Default: 600,000. */
  bindTimeoutMs?: number;
  /** The deadline of an HTTP request that the engine sends, to the end of the response. Default: 600,000. */
  sendTimeoutMs?: number;
  /** Repeats of an idempotent call while the engine is unavailable, after 50 ms at first and a second at last. Default: 5. */
  retries?: number;
  /** The largest message in either direction. Default: 64 MiB. */
  maxMessageBytes?: number;
}

export interface Settings {
  address: string;
  credentials: ChannelCredentials;
  apiKey: string | undefined;
  token: RemoteEngineOptions["token"];
  timeoutMs: number;
  bindTimeoutMs: number;
  sendTimeoutMs: number;
  retries: number;
  maxMessageBytes: number;
}

const OPTION_NAMES: (keyof RemoteEngineOptions)[] = [
  "url",
  "apiKey",
  "token",
  "insecure",
  "tls",
  "timeoutMs",
  "bindTimeoutMs",
  "sendTimeoutMs",
  "retries",
  "maxMessageBytes",
];
const DEFAULT_PORT = "10089";
const PLAINTEXT_BY_SCHEME = new Map([
  ["http:", true],
  ["grpc:", true],
  ["https:", false],
  ["grpcs:", false],
]);

const invalid = (message: string, cause?: unknown): EngineError =>
  new EngineError("invalid_options", `remoteEngine: ${message}`, { cause });

/** An empty variable counts as unset. */
const variable = (name: string): string | undefined => process.env[name]?.trim() || undefined;

function parseUrl(text: string): { address: string; plaintext: boolean | undefined } {
  const hasScheme = text.includes("://");
  const url = URL.parse(hasScheme ? text : `grpc://${text}`);
  const plaintext = url ? PLAINTEXT_BY_SCHEME.get(url.protocol) : undefined;
  if (url?.username || url?.password)
    throw invalid("the url holds credentials; pass apiKey or token instead.");
  if (!url?.hostname || plaintext === undefined || url.pathname.length > 1 || url.search) {
    throw invalid(`${JSON.stringify(text)} is not host:port, https://host:port or http://host:port.`);
  }
  const port = url.port || ({ "http:": "80", "https:": "443" }[url.protocol] ?? DEFAULT_PORT);
  return { address: `${url.hostname}:${port}`, plaintext: hasScheme ? plaintext : undefined };
}

function tlsCredentials(tls: RemoteEngineOptions["tls"] = {}): ChannelCredentials {
  const read = (option: "ca" | "cert" | "key", name: string): Buffer | undefined => {
    const pem = tls[option] ?? variable(name);
    return pem === undefined ? undefined : readPem(pem, tls[option] === undefined ? name : `tls.${option}`);
  };
  const [ca, cert, key] = [
    read("ca", "TLS_CA_PATH"),
    read("cert", "TLS_CERT_PATH"),
    read("key", "TLS_KEY_PATH"),
  ];
  if (!cert !== !key) throw invalid("a client certificate and its key must be given together.");
  try {
    return credentials.createSsl(ca, key, cert);
  } catch (cause) {
    throw invalid(`the TLS files cannot be used: ${(cause as Error).message}`, cause);
  }
}

/** Refuses what cannot be a header's value, without showing it. */
export function checkedSecret(name: string, secret: unknown): string {
  if (typeof secret === "string" && /^[ -~]+$/.test(secret)) return secret;
  throw invalid(`${name} must be printable ASCII, with no line break, and not empty.`);
}

function count(name: string, value: number, least: number): number {
  if (Number.isInteger(value) && value >= least && value < 2 ** 31) return value;
  throw invalid(`${name} must be a whole number from ${least} to 2147483647.`);
}

export function settingsFrom(options: RemoteEngineOptions): Settings {
  if (typeof options !== "object" || options instanceof URL) throw invalid("pass the address as { url }.");
  warnOfUnknownOptions("remoteEngine", options, OPTION_NAMES);
  warnOfUnknownOptions("`tls` of remoteEngine", options.tls, ["ca", "cert", "key"]);
  const { address, plaintext } = parseUrl(
    String(options.url ?? variable("SASY_URL") ?? `localhost:${DEFAULT_PORT}`).trim(),
  );
  if (options.insecure !== undefined && typeof options.insecure !== "boolean") {
    throw invalid("insecure must be true or false.");
  }
  if (plaintext !== undefined && options.insecure === !plaintext) {
    throw invalid(`the url's scheme contradicts insecure: ${options.insecure}.`);
  }
  // A variable left in the environment does not turn off TLS that the code asks for.
  const insecure =
    options.insecure ??
    plaintext ??
    (!options.tls && /^(1|true|yes|on)$/i.test(variable("SASY_INSECURE") ?? ""));
  if (insecure && options.tls) throw invalid("tls cannot be used on a plaintext connection.");
  const { token } = options;
  if (token !== undefined && options.apiKey !== undefined) throw invalid("pass apiKey or token, not both.");
  const apiKey = token === undefined ? (options.apiKey ?? variable("SASY_API_KEY")) : undefined;
  return {
    address,
    credentials: insecure ? credentials.createInsecure() : tlsCredentials(options.tls),
    apiKey: apiKey === undefined ? undefined : checkedSecret("apiKey", apiKey),
    // Run inside a session, a function that fetches its token would need a check, which needs the token.
    token:
      typeof token === "function"
        ? AsyncLocalStorage.bind(token)
        : token === undefined
          ? token
          : checkedSecret("token", token),
    timeoutMs: count("timeoutMs", options.timeoutMs ?? 15_000, 1),
    bindTimeoutMs: count("bindTimeoutMs", options.bindTimeoutMs ?? 600_000, 1),
    sendTimeoutMs: count("sendTimeoutMs", options.sendTimeoutMs ?? 600_000, 1),
    retries: count("retries", options.retries ?? 5, 0),
    maxMessageBytes: count("maxMessageBytes", options.maxMessageBytes ?? 64 * MIB, 1),
  };
}
