import type { Binding, Engine, EngineSession, SessionRecord } from "../../engine/engine.js";
import type { Ledger, SessionKey } from "../../engine/ledger.js";
import type { ListedDecision, ListedSession, ListQuery, Page } from "../../engine/listing.js";
import { EngineError } from "../../errors.js";
import { Engine as EngineService } from "../generated/forebear/v1/engine_pb.js";
import { fromDecisionPage, fromSessionPage } from "../wire/listing.js";
import { Connection, hasCode, IDEMPOTENT } from "./connection.js";
import { ForebearSession } from "./forebear-session.js";
import { remoteLedger } from "./ledger.js";
import { SasySession } from "./sasy-session.js";
import { type RemoteEngineOptions, settingsFrom } from "./settings.js";

class RemoteEngine implements Engine {
  readonly authenticates = true;
  readonly #connection: Connection;
  /** Learnt from the first call that succeeds, and kept: a passing fault must not switch protocols. */
  #protocol: "forebear" | "sasy" | undefined;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async ownTenant(): Promise<string | undefined> {
    const identify = EngineService.method.identify;
    return (await this.#ifOffered(() => this.#connection.call(identify, {}, IDEMPOTENT)))?.tenant;
  }

  async bind(binding: Binding): Promise<EngineSession> {
    const claimed = (["principal", "roles", "tenant"] as const).find((name) => binding[name] !== undefined);
    if (claimed) {
      throw new EngineError("invalid_options", `A remote engine takes ${claimed} from its authentication.`);
    }
    if (binding.id === "") throw new EngineError("invalid_options", "A session's id cannot be empty.");
    const own = await this.#ifOffered(() => ForebearSession.open(this.#connection, binding));
    if (own) return own;
    const session = await SasySession.open(this.#connection, binding);
    this.#protocol ??= "sasy";
    return session;
  }

  async readSession({ id }: SessionKey): Promise<SessionRecord | undefined> {
    const pieces = await this.#required("read a whole session", async () => {
      const stream = await this.#connection.stream(EngineService.method.readSession, { id });
      const received: Uint8Array[] = [];
      for (let piece = await stream.next(); piece; piece = await stream.next()) received.push(piece.data);
      return received;
    });
    return pieces.length > 0 ? JSON.parse(Buffer.concat(pieces).toString()) : undefined;
  }

  listSessions(query: ListQuery): Promise<Page<ListedSession>> {
    return this.#required("list sessions", () =>
      this.#connection.call(EngineService.method.listSessions, query, IDEMPOTENT).then(fromSessionPage),
    );
  }

  listDecisions(query: ListQuery): Promise<Page<ListedDecision>> {
    return this.#required("list decisions", () =>
      this.#connection.call(EngineService.method.listDecisions, query, IDEMPOTENT).then(fromDecisionPage),
    );
  }

  async deleteSession({ id }: SessionKey): Promise<void> {
    await this.#required("delete a session", () =>
      this.#connection.call(EngineService.method.deleteSession, { session: { id } }, IDEMPOTENT),
    );
  }

  async openLedger(): Promise<Ledger | undefined> {
    const offered = this.#protocol === "forebear" || (await this.ownTenant()) !== undefined;
    return offered ? remoteLedger(this.#connection) : undefined;
  }

  async close(): Promise<void> {
    this.#connection.close();
  }

  /** Undefined if the engine has no `forebear.v1` service. */
  async #ifOffered<Result>(call: () => Promise<Result>): Promise<Result | undefined> {
    if (this.#protocol === "sasy") return undefined;
    try {
      const result = await call();
      this.#protocol = "forebear";
      return result;
    } catch (error) {
      if (this.#protocol === "forebear" || !hasCode(error, "unsupported")) throw error;
      return undefined;
    }
  }

  async #required<Result>(purpose: string, call: () => Promise<Result>): Promise<Result> {
    const result = await this.#ifOffered(call);
    if (result) return result;
    throw new EngineError(
      "unsupported",
      `The engine at ${this.#connection.settings.address} cannot ${purpose}: it has no forebear.v1 service.`,
    );
  }
}

/**
 * An engine on a Forebear server or a SASY engine. It connects on first use: make one, outside any session, and
 * share it. Principal, roles and tenant come from its authentication. Bad options throw at once; a call that fails
 * stops the run with an `EngineError`.
 *
 * @example
 * configure({ engine: remoteEngine({ url: "https://guard.example.com:10089", apiKey }) });
 */
export function remoteEngine(options: RemoteEngineOptions = {}): Engine {
  return new RemoteEngine(new Connection(settingsFrom(options)));
}
