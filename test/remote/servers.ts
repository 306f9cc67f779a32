import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client, credentials, Metadata, Server, ServerCredentials } from "@grpc/grpc-js";
import { remoteEngine, type RemoteEngineOptions, type ServeOptions, serve } from "forebear/remote";
import { onTestFinished } from "vitest";
import { Engine, Ledger } from "../../src/remote/generated/forebear/v1/engine_pb.js";
import { Observability } from "../../src/remote/generated/sasy/observability_pb.js";
import { PolicyEngine } from "../../src/remote/generated/sasy/policy_engine_pb.js";
import { RMProxy } from "../../src/remote/generated/sasy/reference_monitor_pb.js";
import { definitionOf } from "../../src/remote/wire/method.js";

/** No test may pick up a developer's own engine or credentials. */
for (const name of [
  "SASY_URL",
  "SASY_API_KEY",
  "SASY_INSECURE",
  "TLS_CA_PATH",
  "TLS_CERT_PATH",
  "TLS_KEY_PATH",
]) {
  delete process.env[name];
}

/** On a free loopback port. It is open to all unless `options` says otherwise. */
export function openServer(options: ServeOptions = {}) {
  const noAuth = !options.apiKeys && !options.jwt && !options.tls?.clientCa;
  return serve({
    port: 0,
    insecure: !options.tls,
    noAuth,
    logLevel: options.log ? "info" : "silent",
    shutdownGraceMs: 200,
    ...options,
  });
}

/** Closed when the test ends, as is everything below. */
export async function startServer(options: ServeOptions = {}) {
  const server = await openServer(options);
  onTestFinished(() => server.close());
  return server;
}

export function connect({ url }: { url: string }, options: RemoteEngineOptions = {}) {
  const engine = remoteEngine({ url, ...options });
  onTestFinished(() => engine.close());
  return engine;
}

export function scratchDirectory() {
  const directory = mkdtempSync(join(tmpdir(), "forebear-remote-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Calls unary methods as any gRPC client would. A failure has the status as its `code`. */
export function wireClient({ port }: { port: number }, headers: Record<string, string> = {}) {
  const client = new Client(`127.0.0.1:${port}`, credentials.createInsecure());
  onTestFinished(() => client.close());
  const call = (method: any, request: object = {}) =>
    new Promise<any>((resolve, reject) => {
      const { path, requestSerialize, responseDeserialize } = definitionOf(method);
      const metadata = new Metadata();
      for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
      client.makeUnaryRequest(
        path,
        requestSerialize,
        responseDeserialize,
        request,
        metadata,
        (error, response) => (error ? reject(error) : resolve(response)),
      );
    });
  return Object.assign(call, { client });
}

export const SASY_SERVICES = [Observability, PolicyEngine, RMProxy];

export interface RelayedCall {
  name: string;
  bytes: number;
  request: any;
  metadata: Metadata;
}

/**
 * Stands between a client and a server, to count calls and inject faults. With `sasyOnly` it is an engine that has no
 * forebear.v1. `intercept` may return a response or throw a status, before or after it calls `forward`.
 */
export async function openRelay(target: { port: number }, { sasyOnly = false } = {}) {
  const upstream = new Client(`127.0.0.1:${target.port}`, credentials.createInsecure(), {
    "grpc.max_receive_message_length": -1,
  });
  const server = new Server({ "grpc.max_receive_message_length": 16 * 2 ** 20 });
  const raw = (bytes: Buffer) => bytes;
  const relay = {
    port: 0,
    url: "",
    calls: [] as RelayedCall[],
    intercept: (_: RelayedCall, forward: () => Promise<any>): unknown => forward(),
    names: () => relay.calls.splice(0).map(({ name }) => name),
    close() {
      server.forceShutdown();
      upstream.close();
    },
  };
  for (const method of [...SASY_SERVICES, ...(sasyOnly ? [] : [Engine, Ledger])].flatMap(
    ({ methods }) => methods,
  )) {
    const { path, requestDeserialize, responseSerialize, responseDeserialize } = definitionOf(method);
    const unary = ({ request: bytes, metadata }, answer) => {
      const call = { name: method.name, bytes: bytes.length, request: requestDeserialize(bytes), metadata };
      relay.calls.push(call);
      const forward = () =>
        new Promise((resolve, reject) => {
          upstream.makeUnaryRequest(path, raw, responseDeserialize, bytes, metadata, (error, response) =>
            error
              ? reject(sasyOnly ? { code: error.code, details: error.details } : error)
              : resolve(response),
          );
        });
      void (async () => relay.intercept(call, forward))().then((response) => answer(null, response), answer);
    };
    const streaming = (call) => {
      relay.calls.push({ name: method.name, bytes: 0, request: undefined, metadata: call.metadata });
      const onward = upstream.makeBidiStreamRequest(path, raw, raw, call.metadata);
      call.on("cancelled", () => onward.cancel()).pipe(onward);
      onward.on("error", (error) => call.emit("error", error)).pipe(call);
    };
    if (method.methodKind === "unary") server.register(path, unary, responseSerialize, raw, "unary");
    else server.register(path, streaming, raw, raw, "bidi");
  }
  relay.port = await new Promise<number>((resolve, reject) => {
    server.bindAsync("127.0.0.1:0", ServerCredentials.createInsecure(), (error, port) =>
      error ? reject(error) : resolve(port),
    );
  });
  relay.url = `http://127.0.0.1:${relay.port}`;
  return relay;
}

export async function startRelay(target: { port: number }, options?: { sasyOnly?: boolean }) {
  const relay = await openRelay(target, options);
  onTestFinished(() => relay.close());
  return relay;
}

/** Paths of a new CA's certificate, and of certificates that it signs for `localhost` and for the client `worker`. */
export function makeCertificates() {
  const directory = scratchDirectory();
  const make = (name: string, ...extra: string[]) => {
    const [cert, key] = [join(directory, `${name}.crt`), join(directory, `${name}.key`)];
    const common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2".split(" ");
    execFileSync("openssl", [...common, "-subj", `/CN=${name}`, "-out", cert, "-keyout", key, ...extra], {
      stdio: "pipe",
    });
    return { cert, key };
  };
  const authority = make("authority");
  const signed = ["-CA", authority.cert, "-CAkey", authority.key, "-addext", "basicConstraints=CA:FALSE"];
  return {
    ca: authority.cert,
    server: make("localhost", ...signed, "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"),
    client: make("worker", ...signed),
  };
}
