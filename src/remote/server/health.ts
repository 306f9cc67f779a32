import type { Server, ServerUnaryCall, ServerWritableStream, sendUnaryData } from "@grpc/grpc-js";
import { status } from "@grpc/grpc-js";
import { Engine, Ledger } from "../generated/forebear/v1/engine_pb.js";
import {
  Health,
  type HealthCheckRequest,
  HealthCheckResponse_ServingStatus as Serving,
} from "../generated/grpc/health/v1/health_pb.js";
import { Observability } from "../generated/sasy/observability_pb.js";
import { PolicyEngine } from "../generated/sasy/policy_engine_pb.js";
import { RMProxy } from "../generated/sasy/reference_monitor_pb.js";
import { definitionOf } from "../wire/method.js";

const SERVICES = new Set([
  "",
  ...[Engine, Ledger, Observability, PolicyEngine, RMProxy].map((each) => each.typeName),
]);
const WATCH_INTERVAL_MS = 1000;

type Answer = { status: Serving };

/** The standard health service. It needs no credentials, and says SERVING while the store answers. */
export class HealthService {
  readonly #ping: () => Promise<void>;
  /** Ends each open Watch. */
  readonly #watches = new Set<() => void>();
  /** Shared by all who ask meanwhile, so that probes cannot use up the store's connections. */
  #pinging: Promise<Serving> | undefined;
  #draining = false;

  constructor(server: Server, ping: () => Promise<void>) {
    this.#ping = ping;
    const check = definitionOf(Health.method.check);
    const watch = definitionOf(Health.method.watch);
    server.register(
      check.path,
      this.#check.bind(this),
      check.responseSerialize,
      check.requestDeserialize,
      "unary",
    );
    server.register(
      watch.path,
      this.#watch.bind(this),
      watch.responseSerialize,
      watch.requestDeserialize,
      "serverStream",
    );
  }

  /** Tells watchers to go elsewhere, and ends their streams, which would hold up a graceful shutdown. */
  drain(): void {
    this.#draining = true;
    for (const end of this.#watches) end();
  }

  async #status(service: string): Promise<Serving> {
    if (!SERVICES.has(service)) return Serving.SERVICE_UNKNOWN;
    if (this.#draining) return Serving.NOT_SERVING;
    this.#pinging ??= this.#ping()
      .then(
        () => Serving.SERVING,
        () => Serving.NOT_SERVING,
      )
      .finally(() => {
        this.#pinging = undefined;
      });
    return this.#pinging;
  }

  #check(call: ServerUnaryCall<HealthCheckRequest, Answer>, answer: sendUnaryData<Answer>): void {
    void this.#status(call.request.service).then((serving) => {
      if (serving === Serving.SERVICE_UNKNOWN)
        answer({ code: status.NOT_FOUND, details: "There is no such service." });
      else answer(null, { status: serving });
    });
  }

  #watch(call: ServerWritableStream<HealthCheckRequest, Answer>): void {
    let last: Serving | undefined;
    const report = (serving: Serving): void => {
      if (serving !== last && this.#watches.has(end)) call.write({ status: serving });
      last = serving;
    };
    const poll = (): void => void this.#status(call.request.service).then(report);
    const timer = setInterval(poll, WATCH_INTERVAL_MS);
    const forget = (): void => {
      clearInterval(timer);
      this.#watches.delete(end);
    };
    const end = (): void => {
      report(Serving.NOT_SERVING);
      forget();
      call.end();
    };
    this.#watches.add(end);
    call.on("cancelled", forget);
    if (this.#draining) end();
    else poll();
  }
}
