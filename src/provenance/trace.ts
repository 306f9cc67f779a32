import type { Engine, EngineSession, Snapshot, TaintScope } from "../engine/engine.js";
import type { Ledger, SessionKey } from "../engine/ledger.js";
import { EngineError, InstrumentationError } from "../errors.js";
import { withFields } from "../lib/with-fields.js";
import type { GraphNode, NodeContent } from "../policy/graph-view.js";

export interface TraceFields {
  engine: Engine;
  bound: EngineSession;
  /** Undefined if neither the engine nor `configure` gives one. */
  ledger: Ledger | undefined;
  entity: string | undefined;
  named: boolean;
  strict: boolean;
  history: "match" | "adopt" | undefined;
  /** Stops the run that is at work with `error`, and returns it. */
  fail: (error: unknown) => unknown;
}

/** What one `session()` call records into, and what it has seen outside any run. */
export class SessionTrace {
  readonly engine: Engine;
  readonly bound: EngineSession;
  readonly key: SessionKey;
  readonly ledger: Ledger | undefined;
  readonly entity: string | undefined;
  /** The graph outlives this call. */
  readonly named: boolean;
  readonly strict: boolean;
  readonly history: TraceFields["history"];
  readonly fail: TraceFields["fail"];
  /** What the runs that its body started have read, and so what the body itself may have. */
  readonly returned: Set<string> = new Set();
  /** The texts that its body has declared untrusted. Each run that starts later may have been given them. */
  readonly declared: Map<string, GraphNode> = new Map();
  /** Each records what an open stream has given its body so far. */
  readonly arriving: Set<() => Promise<void>> = new Set();
  /** For each message that came in unattributed, by its node, which one it was and what it lacked. */
  readonly lostMarks: Map<string, string> = new Map();
  /** See `earlierReads`. */
  earlier: Promise<string | undefined> | undefined;
  protected ended = false;

  constructor({ engine, bound, ledger, entity, named, strict, history, fail }: TraceFields) {
    this.engine = engine;
    this.bound = bound;
    this.key = bound.key;
    this.ledger = ledger;
    this.entity = entity;
    this.named = named;
    this.strict = strict;
    this.history = history;
    this.fail = fail;
  }

  get open(): boolean {
    return !this.ended;
  }

  assertOpen(): void {
    if (!this.ended) return;
    throw new InstrumentationError(
      "session_ended",
      "This work outlived its session. Await it in the body of session(), or return its stream from there.",
    );
  }

  /** Due before a text is taken for the user's, and before the session ends. */
  async declareArrivals(): Promise<void> {
    for (const declare of this.arriving) await declare();
  }

  sharesGraphWith(other: SessionTrace): boolean {
    return (
      this.engine === other.engine && this.key.id === other.key.id && this.key.tenant === other.key.tenant
    );
  }

  /** A failure of `work` stops the run, whoever catches it. */
  async failClosed<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      throw this.fail(error);
    }
  }

  /** A node's content as this session records it. */
  stamp(content: NodeContent): NodeContent {
    const { entity } = this;
    return entity === undefined ? content : withFields(content, { entity });
  }

  async resolve(snapshots: readonly Snapshot[]): Promise<string[]> {
    try {
      this.assertOpen();
      return await this.bound.resolve(snapshots);
    } catch (error) {
      throw this.fail(error);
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

  /** A node with the taint of `scope` and none of its evidence. Undefined if it has no taint. */
  taintOf(scope: TaintScope): Promise<string | undefined> {
    return this.failClosed(async () => {
      if (this.bound.carryTaint) return this.bound.carryTaint(scope);
      throw new EngineError(
        "unsupported",
        "This engine cannot carry taint from one run to the next, which a strict session needs. Use Forebear's own.",
      );
    });
  }
}
