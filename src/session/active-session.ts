import { type EvidenceSink, toSinks } from "../audit/evidence.js";
import type { Engine, EngineSession } from "../engine/engine.js";
import type { Ledger } from "../engine/ledger.js";
import { EngineError } from "../errors.js";
import type { Credentials } from "../grants/credentials.js";
import type { Policy } from "../policy/types.js";
import { SessionTrace, type TraceFields } from "../provenance/trace.js";
import { configuration } from "./config.js";
import type { SessionOptions } from "./options.js";

/**
 * What `session` hands its body.
 *
 * @example
 * await session({ policy }, ({ id, tenant }: Session) => console.log(`${tenant}/${id}`));
 */
export interface Session {
  readonly id: string;
  readonly tenant: string;
  /** Undefined if a remote engine does not tell. */
  readonly principal: string | undefined;
  readonly engine: Engine;
}

interface Opening extends Pick<TraceFields, "fail"> {
  engine: Engine;
  bound: EngineSession;
  policy: Policy;
  options: SessionOptions;
  observes: boolean;
  /** Counts this call among those at work on its id, until the returned function is called. */
  occupy: () => () => void;
}

/** One `session()` call. It stays open while its body, its runs or a stream that it returned hold it. */
export class ActiveSession extends SessionTrace {
  readonly policy: Policy;
  readonly options: SessionOptions;
  /** Failures are only reported. In a run that another session enforces they are not, whatever the mode. */
  readonly observes: boolean;
  /** The messages of the failures that have been reported. */
  readonly reported: Set<string> = new Set();
  readonly sinks: readonly EvidenceSink[];
  readonly credentials: Credentials | undefined;
  readonly #occupy: Opening["occupy"];
  #holds = 0;

  constructor({ engine, bound, policy, options, observes, occupy, fail }: Opening) {
    super({
      engine,
      bound,
      ledger: configuration.ledger ?? bound.ledger,
      entity: options.entity,
      named: options.id !== undefined,
      strict: options.strict === true || policy.strict === true,
      history: options.history,
      fail,
    });
    this.policy = policy;
    this.options = options;
    this.observes = observes;
    this.sinks = [...configuration.sinks, ...toSinks(options.evidence, "session")];
    this.credentials = options.credentials ?? configuration.credentials;
    this.#occupy = occupy;
  }

  /** `feature` names what needs it, such as "Delegation". */
  requireLedger(feature: string): Ledger {
    if (this.ledger) return this.ledger;
    const advice = "Pass one to configure({ ledger }), such as sqliteStore(path).ledger.";
    const error = new EngineError(
      "unsupported",
      `${feature} needs a ledger, and this engine has none. ${advice}`,
    );
    throw this.fail(error);
  }

  /**
   * Keeps the session open until the returned function is called. An `idle` hold, such as that of a stream
   * that nobody may ever read, does not count as an overlapping call.
   */
  hold({ idle = false } = {}): () => Promise<void> {
    if (!idle) this.assertOpen();
    const vacate = idle ? undefined : this.#occupy();
    let released = false;
    this.#holds++;
    return async () => {
      if (released) return;
      released = true;
      // What a returned stream gave after the body had ended.
      if (this.arriving.size > 0) await Promise.allSettled([this.declareArrivals()]);
      vacate?.();
      if (--this.#holds > 0 || this.ended) return;
      this.ended = true;
      // Every decision has been made by now, so a failure to tidy up must not fail the work.
      const ownsEntries = !this.named && this.ledger !== this.bound.ledger;
      await Promise.allSettled([
        this.bound.end(),
        ownsEntries && this.ledger?.deleteSession?.(this.key, true),
      ]);
    };
  }
}
