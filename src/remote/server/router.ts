import { setTimeout as sleep } from "node:timers/promises";
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import {
  type Server,
  type ServerDuplexStream,
  type ServerUnaryCall,
  type StatusObject,
  type sendUnaryData,
  status,
} from "@grpc/grpc-js";
import { EngineError, ForebearError, PolicyError } from "../../errors.js";
import { definitionOf, type Method } from "../wire/method.js";
import { toStatus, UnknownTerms } from "../wire/status.js";
import type { Authenticate } from "./authentication.js";
import { OverShare } from "./fair-share.js";
import { type Identity, requireRole, type ServiceRole } from "./identity.js";
import type { Log } from "./log.js";

/** A tenant that stays over its share this long is told so, since some clients set no deadline. */
const LONGEST_WAIT_MS = 10_000;
/** Failures that the operator must hear the cause of. The messages of others may quote a client's data. */
const SERVER_FAULTS = new Set(["internal", "storage", "unavailable"]);

type Call = ServerUnaryCall<Buffer, Buffer> | ServerDuplexStream<Buffer, Buffer>;

interface Route {
  /** Undefined admits any authenticated caller. */
  role: ServiceRole | undefined;
  /** The status for a policy that fails to evaluate, where the protocol fixes one. */
  evaluationFailure?: status;
}

const raw = (bytes: Buffer): Buffer => bytes;

function decode<In extends DescMessage>(method: Method<In>, bytes: Buffer): MessageShape<In> {
  try {
    return definitionOf(method).requestDeserialize(bytes);
  } catch (cause) {
    // Not INVALID_ARGUMENT, which a client would take for a verdict on its marks.
    throw new EngineError("internal", `The request is not a valid ${method.input.name}.`, { cause });
  }
}

/** Resolves when the client has room for more, or has gone. */
function drained(call: ServerDuplexStream<Buffer, Buffer>): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      call.off("drain", done).off("cancelled", done);
      resolve();
    };
    call.on("drain", done).on("cancelled", done);
  });
}

/** Registers methods so that each call is authenticated, checked for its role, given its fair turn and logged. */
export class Router {
  readonly #server: Server;
  readonly #authenticate: Authenticate;
  readonly #log: Log;

  constructor(server: Server, authenticate: Authenticate, log: Log) {
    this.#server = server;
    this.#authenticate = authenticate;
    this.#log = log;
  }

  /** `handle` runs again if it throws `OverShare`, so it must change nothing before it compiles or evaluates. */
  unary<In extends DescMessage, Out extends DescMessage>(
    method: Method<In, Out>,
    route: Route,
    handle: (
      request: MessageShape<In>,
      caller: Identity,
    ) => MessageInitShape<Out> | Promise<MessageInitShape<Out>>,
  ): void {
    const { path, responseSerialize } = definitionOf(method);
    const serve = (call: ServerUnaryCall<Buffer, Buffer>, answer: sendUnaryData<Buffer>): void => {
      void this.#run(method, route, call, answer, async (caller) => {
        answer(null, responseSerialize(await handle(decode(method, call.request), caller)));
      });
    };
    this.#server.register(path, serve, raw, raw, "unary");
  }

  /** For a method that streams its response. `handle` gets each request, once the client has sent them all. */
  stream<In extends DescMessage, Out extends DescMessage>(
    method: Method<In, Out>,
    route: Route & { maxRequestBytes: number },
    handle: (
      requests: MessageShape<In>[],
      caller: Identity,
      gone: AbortSignal,
    ) => AsyncIterable<MessageInitShape<Out>>,
  ): void {
    const { path, responseSerialize } = definitionOf(method);
    const serve = (call: ServerDuplexStream<Buffer, Buffer>): void => {
      const gone = new AbortController();
      call.on("cancelled", () => gone.abort());
      let requests: MessageShape<In>[] | undefined;
      const fail = (failure: StatusObject): void => void call.emit("error", failure);
      void this.#run(method, route, call, fail, async (caller) => {
        requests ??= await this.#readAll(method, call, route.maxRequestBytes);
        for await (const response of handle(requests, caller, gone.signal)) {
          if (call.cancelled) return;
          if (!call.write(responseSerialize(response))) await drained(call);
        }
        call.end();
      });
    };
    this.#server.register(path, serve, raw, raw, "bidi");
  }

  async #readAll<In extends DescMessage>(
    method: Method<In>,
    call: ServerDuplexStream<Buffer, Buffer>,
    maxBytes: number,
  ): Promise<MessageShape<In>[]> {
    const requests: MessageShape<In>[] = [];
    let size = 0;
    for await (const bytes of call.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      // Empty messages take memory too.
      size += Math.max(bytes.length, 256);
      if (size > maxBytes)
        throw new EngineError("limit_exceeded", `The request passes the limit of ${maxBytes} bytes.`);
      requests.push(decode(method, bytes));
    }
    return requests;
  }

  async #run(
    method: Method,
    { role, evaluationFailure }: Route,
    call: Call,
    fail: (failure: StatusObject) => void,
    work: (caller: Identity) => Promise<void>,
  ): Promise<void> {
    const start = performance.now();
    let caller: Identity | undefined;
    const fields = (): Record<string, unknown> => ({
      method: method.name,
      tenant: caller?.tenant,
      principal: caller?.principal,
      ms: Math.round((performance.now() - start) * 10) / 10,
    });
    try {
      caller = await this.#authenticate(call);
      if (role) requireRole(caller, role, `call ${method.name}`);
      while (!call.cancelled) {
        try {
          await work(caller);
          break;
        } catch (error) {
          if (!(error instanceof OverShare)) throw error;
          if (performance.now() - start > LONGEST_WAIT_MS) {
            throw new EngineError(
              "limit_exceeded",
              "This tenant's policies take more than its share of the server's time.",
            );
          }
          await sleep(error.waitMs);
        }
      }
      if (this.#log.debugging) this.#log.write("debug", "call", fields());
    } catch (error) {
      const failure = toStatus(error);
      if (error instanceof PolicyError) failure.code = evaluationFailure ?? failure.code;
      if (!call.cancelled)
        this.#logFailure(error, { ...fields(), status: status[failure.code], peer: call.getPeer() });
      fail(failure);
    }
  }

  #logFailure(error: unknown, fields: Record<string, unknown>): void {
    const code = error instanceof ForebearError ? error.code : "internal";
    if (SERVER_FAULTS.has(code)) {
      const cause = error instanceof ForebearError ? error.message : String((error as Error)?.stack ?? error);
      this.#log.write("error", "call_failed", { ...fields, code, cause });
    } else {
      const routine = error instanceof UnknownTerms || code === "rejected";
      this.#log.write(routine ? "debug" : "warn", "call_failed", { ...fields, code });
    }
  }
}
