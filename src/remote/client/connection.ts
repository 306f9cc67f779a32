import { setTimeout as sleep } from "node:timers/promises";
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import {
  Client,
  connectivityState,
  type ClientDuplexStream,
  Metadata,
  type StatusObject,
} from "@grpc/grpc-js";
import { EngineError, ForebearError } from "../../errors.js";
import { definitionOf, type Method, WINDOW_BYTES } from "../wire/method.js";
import { fromStatus } from "../wire/status.js";
import { checkedSecret, type Settings } from "./settings.js";

interface CallOptions {
  /** True if the engine may safely see the call twice. No other call is retried. */
  idempotent: boolean;
  /** True for a batch of snapshots, where INVALID_ARGUMENT means that the engine rejects it. */
  resolving?: boolean;
  timeoutMs?: number;
}

export const IDEMPOTENT: CallOptions = { idempotent: true };
export const ONCE: CallOptions = { idempotent: false };
export const RESOLVING: CallOptions = { idempotent: true, resolving: true };

const FIRST_RETRY_MS = 50;
const LONGEST_RETRY_MS = 1000;

/** A call whose responses are being read. */
export interface Stream<Response> {
  /** Undefined at the end. */
  next(): Promise<Response | undefined>;
  cancel(): void;
}

export const hasCode = (error: unknown, code: EngineError["code"]): boolean =>
  error instanceof EngineError && error.code === code;

/** One channel to an engine. It gives each call credentials and a deadline, and turns statuses into errors. */
export class Connection {
  readonly settings: Settings;
  #client: Client | undefined;

  constructor(settings: Settings) {
    this.settings = settings;
    this.#client = new Client(settings.address, settings.credentials, {
      "grpc.max_send_message_length": settings.maxMessageBytes,
      "grpc.max_receive_message_length": settings.maxMessageBytes,
      // Retries are decided here, so neither the library nor a DNS record may add any.
      "grpc.enable_retries": 0,
      "grpc.service_config_disable_resolution": 1,
      "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
      "grpc.initial_reconnect_backoff_ms": FIRST_RETRY_MS,
      "grpc.max_reconnect_backoff_ms": LONGEST_RETRY_MS,
      // Finds a connection whose other end has vanished. Pings are sent only while a call is open.
      "grpc.keepalive_time_ms": 30_000,
      "grpc.keepalive_timeout_ms": 10_000,
      "grpc-node.flow_control_window": WINDOW_BYTES,
      "grpc.enable_channelz": 0,
      "grpc.use_local_subchannel_pool": 1,
    });
  }

  async call<In extends DescMessage, Out extends DescMessage>(
    method: Method<In, Out>,
    request: MessageInitShape<In>,
    { idempotent, resolving = false, timeoutMs = this.settings.timeoutMs }: CallOptions,
  ): Promise<MessageShape<Out>> {
    const { path, requestSerialize, responseDeserialize } = definitionOf(method);
    const deadline = Date.now() + timeoutMs;
    if (!idempotent) await this.#connected(deadline);
    for (let attempt = 0; ; attempt++) {
      const headers = await this.#headers(deadline);
      try {
        return await new Promise((resolve, reject) => {
          this.#open().makeUnaryRequest(
            path,
            requestSerialize,
            responseDeserialize,
            request,
            headers,
            { deadline },
            (failure, response) =>
              failure
                ? reject(this.#errorOf(failure, method, resolving))
                : resolve(response as MessageShape<Out>),
          );
        });
      } catch (error) {
        // The random part keeps clients from returning to a restarted engine all at once.
        const pauseMs = Math.min(FIRST_RETRY_MS * 2 ** attempt, LONGEST_RETRY_MS) * (1 + Math.random() / 2);
        const mayRetry = idempotent && attempt < this.settings.retries && Date.now() + pauseMs < deadline;
        if (!mayRetry || !this.#client || !hasCode(error, "unavailable")) throw error;
        await sleep(pauseMs);
      }
    }
  }

  /** Sends one request to a method that streams its response. Never retried. */
  async stream<In extends DescMessage, Out extends DescMessage>(
    method: Method<In, Out>,
    request: MessageInitShape<In>,
    timeoutMs = this.settings.timeoutMs,
  ): Promise<Stream<MessageShape<Out>>> {
    const { path, requestSerialize, responseDeserialize } = definitionOf(method);
    const deadline = Date.now() + timeoutMs;
    await this.#connected(deadline);
    const metadata = await this.#headers(deadline);
    const call: ClientDuplexStream<
      MessageInitShape<In>,
      MessageShape<Out>
    > = this.#open().makeBidiStreamRequest(path, requestSerialize, responseDeserialize, metadata, {
      deadline,
    });
    // The failure may come while nobody reads, or after the reader has gone.
    let failed: StatusObject | undefined;
    call.on("error", (failure) => {
      failed = failure as Error & StatusObject;
    });
    const ended = new Promise((resolve) => call.once("status", resolve));
    call.end(request);
    const responses: AsyncIterator<MessageShape<Out>> = call[Symbol.asyncIterator]();
    return {
      next: async () => {
        const step = failed ? undefined : await responses.next().catch(() => undefined);
        if (step && !step.done) return step.value;
        await ended;
        if (failed) throw this.#errorOf(failed, method, false);
        return undefined;
      },
      cancel: () => call.cancel(),
    };
  }

  close(): void {
    this.#client?.close();
    this.#client = undefined;
  }

  #open(): Client {
    if (!this.#client) throw new EngineError("unavailable", "This remote engine was closed.");
    return this.#client;
  }

  /** A call that has one try waits out a restart before it takes that try, for about as long as retries would. */
  #connected(deadline: number): Promise<unknown> | undefined {
    const client = this.#open();
    if (client.getChannel().getConnectivityState(true) === connectivityState.READY) return undefined;
    const patience = Date.now() + (this.settings.retries * LONGEST_RETRY_MS) / 2;
    return new Promise((resolve) => client.waitForReady(Math.min(deadline, patience), resolve));
  }

  #errorOf(failure: StatusObject, method: Method, resolving: boolean): Error {
    return fromStatus(failure, `${method.name} on the engine at ${this.settings.address}`, resolving);
  }

  #headers(deadline: number): Metadata | Promise<Metadata> {
    const { apiKey, token } = this.settings;
    const headers = new Metadata();
    if (apiKey) headers.set("x-api-key", apiKey);
    if (token === undefined) return headers;
    return fetchToken(token, deadline).then((value) => {
      headers.set("authorization", `Bearer ${value}`);
      return headers;
    });
  }
}

async function fetchToken(token: NonNullable<Settings["token"]>, deadline: number): Promise<string> {
  if (typeof token === "string") return token;
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    const fail = (): void =>
      reject(new EngineError("deadline_exceeded", "The token function did not answer in time."));
    timer = setTimeout(fail, deadline - Date.now());
  });
  try {
    return checkedSecret("token", await Promise.race([token(), late]));
  } catch (cause) {
    if (cause instanceof ForebearError) throw cause;
    throw new EngineError("unauthenticated", `The token function failed: ${String(cause)}`, { cause });
  } finally {
    clearTimeout(timer);
  }
}
