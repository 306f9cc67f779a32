import type { Engine, EngineSession, Snapshot } from "../engine/engine.js";
import type { Ledger, SessionKey } from "../engine/ledger.js";
import { EngineError, InstrumentationError } from "../errors.js";
import type { Credentials } from "../grants/credentials.js";
import { type EvidenceSink, toSinks } from "../audit/evidence.js";
import type { NodeContent } from "../policy/graph-view.js";
import type { Policy } from "../policy/types.js";
import { configuration } from "./config.js";
import type { SessionOptions } from "./options.js";
import { currentScope, fatal } from "./scope.js";
import { withFields } from "../lib/with-fields.js";

/** What `session` hands its body. */
export interface Session {
  readonly id: string;
  readonly tenant: string;
  /** Undefined if a remote engine does not tell. */
  readonly principal: string | undefined;
  readonly engine: Engine;
}

interface Opening {
  engine: Engine;
  bound: EngineSession;
  policy: Policy;
  options: SessionOptions;
  /** Counts this call among those at work on its id, until the returned function is called. */
  occupy: () => () => void;
}

/** Latches a failure of `work` on the current run. */
export async function failClosed<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw fatal(currentScope(), error);
  }
}

/** One `session()` call. It stays open while its body, its runs or a stream that it returned hold it. */
export class ActiveSession {
  readonly engine: Engine;
  readonly bound: EngineSession;
  readonly key: SessionKey;
  readonly policy: Policy;
  readonly options: SessionOptions;
  readonly sinks: readonly EvidenceSink[];
  readonly credentials: Credentials | undefined;
  /** Undefined if neither the engine nor `configure` gives one. */
  readonly ledger: Ledger | undefined;
  /** What the runs that its body started have read, and so what the body itself may have. */
  readonly returned: Set<string> = new Set();
  readonly #occupy: Opening["occupy"];
  #holds = 0;
  #ended = false;

  constructor({ engine, bound, policy, options, occupy }: Opening) {
    this.engine = engine;
    this.bound = bound;
    this.key = bound.key;
    this.policy = policy;
    this.options = options;
    this.sinks = [...configuration.sinks, ...toSinks(options.evidence, "session")];
    this.credentials = options.credentials ?? configuration.credentials;
    this.ledger = configuration.ledger ?? bound.ledger;
    this.#occupy = occupy;
  }

  get named(): boolean {
    return this.options.id !== undefined;
  }

  get open(): boolean {
    return !this.#ended;
  }

  sharesGraphWith(other: ActiveSession): boolean {
    return (
      this.engine === other.engine && this.key.id === other.key.id && this.key.tenant === other.key.tenant
    );
  }

  /** `feature` names what needs it, such as "Delegation". */
  requireLedger(feature: string): Ledger {
    if (this.ledger) return this.ledger;
    const advice = "Pass one to configure({ ledger }), such as sqliteStore(path).ledger.";
    const error = new EngineError(
      "unsupported",
      `${feature} needs a ledger, and this engine has none. ${advice}`,
    );
    throw fatal(currentScope(), error);
  }

  assertOpen(): void {
    if (!this.#ended) return;
    throw new InstrumentationError(
      "session_ended",
      "This work outlived its session. Await it in the body of session(), or return its stream from there.",
    );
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
      vacate?.();
      if (--this.#holds > 0 || this.#ended) return;
      this.#ended = true;
      // Every decision has been made by now, so a failure to tidy up must not fail the work.
      const ownsEntries = !this.named && this.ledger !== this.bound.ledger;
      await Promise.allSettled([
        this.bound.end(),
        ownsEntries && this.ledger?.deleteSession?.(this.key, true),
      ]);
    };
  }

  /** A node's content as this session records it. */
  stamp(content: NodeContent): NodeContent {
    const { entity } = this.options;
    return entity === undefined ? content : withFields(content, { entity });
  }

  async resolve(snapshots: readonly Snapshot[]): Promise<string[]> {
    try {
      this.assertOpen();
      return await this.bound.resolve(snapshots);
    } catch (error) {
      throw fatal(currentScope(), error);
    }
  }

  /** Records one node. Equal alias, content and inputs give the same node again. */
  async add(alias: string, content: NodeContent, inputs: readonly string[]): Promise<string> {
    const [id] = await this.resolve([{ alias, content: this.stamp(content), inputs }]);
    return id as string;
  }

  /** A node with no text that stands for all of `inputs`. */
  join(inputs: readonly string[], label = "inputs"): Promise<string> {
    return this.add(`forebear:${label}`, { text: "", role: "agent", agent: `forebear:${label}` }, inputs);
  }
}
