import type { Mark } from "./codec.js";
import { Computation } from "./computation.js";
import type { SessionTrace } from "./trace.js";

export interface FlowFields {
  /** The run whose node or tool body started this one. */
  outer: Flow | undefined;
  /** That node or tool body. */
  caller: Computation | undefined;
  /** What the caller had read when it started this run. */
  entry: readonly string[];
  isAgent: boolean;
  /** The caller reads the run's output while it goes on. */
  streamed: boolean;
}

/** What one run of a graph has read, from step to step. */
export class Flow {
  readonly session: SessionTrace;
  /** What its input was computed from. Empty at the top level, where the input is the user's and the app's. */
  readonly entry: readonly string[];
  /** Its nodes pass data only through its state, as those that `createAgent` builds do. */
  readonly isAgent: boolean;
  /** No tool body or node of its session started it. */
  readonly isTopLevel: boolean;
  /** Nodes whose ancestry covers all that a graph node could read now. */
  readonly frontier: Computation;
  /** The frontier, and what it has dropped: all that the caller could have seen. */
  readonly everything: Computation;
  /** What may have reached the run by another way than its state. No trimming removes it. */
  surroundings: readonly string[] = [];
  /** The frontier when the step began, so that siblings do not see each other's results. */
  stepInputs: readonly string[] = [];
  /** What the state's keys, other than lists of messages, were computed from. */
  stateInputs: readonly string[] = [];
  /** How often the frontier has been made anew from the state, which may cut ancestry. */
  restarts = 0;
  /** Messages may have been edited in place since they were last compared with their records. */
  mayBeEdited = true;
  /** Rewrites that were sent to the agent's model. */
  readonly rewrites = new Map<string, Mark>();
  /** The outputs of bodies that were interrupted, here or in a run around this one. They start anew on a resume. */
  readonly interrupted: Set<string>;
  /** The `everything` of this run and of those around it, where a tool body or node is reading the stream. */
  readonly #watchers: readonly Computation[];

  constructor(session: SessionTrace, { outer, caller, entry, isAgent, streamed }: FlowFields) {
    this.session = session;
    this.entry = entry;
    this.isAgent = isAgent;
    this.isTopLevel = !caller?.session.sharesGraphWith(session);
    this.frontier = new Computation(session, entry, { parent: caller });
    this.everything = new Computation(session, []);
    this.everything.follow(this.frontier);
    this.interrupted = outer?.interrupted ?? new Set();
    const inherited = outer?.session.sharesGraphWith(session) ? outer.#watchers : [];
    this.#watchers =
      streamed && caller?.session.sharesGraphWith(session) ? [...inherited, this.everything] : inherited;
  }

  get isWatched(): boolean {
    return this.#watchers.length > 0;
  }

  /** Makes all that the run does from now on depend on `nodes`. Call it between steps. */
  surround(nodes: readonly string[]): void {
    if (nodes.length === 0) return;
    this.surroundings = [...new Set([...this.surroundings, ...nodes])];
    this.frontier.consumeAll(nodes);
    this.stepInputs = this.frontier.inputs();
  }

  /**
   * Counts what `work` reads as seen by the readers of the stream, until the result is called. With `keep` it
   * stays so: a reader has seen a sub-run's tokens even if only released findings go on to its caller.
   */
  expose(work: Computation): ((options?: { keep: boolean }) => void) | undefined {
    if (!this.isWatched) return undefined;
    const stops = this.#watchers.map((watcher) => watcher.follow(work));
    return (options) => {
      if (options?.keep) for (const watcher of this.#watchers) watcher.consumeAll(work.inputs());
      for (const stop of stops) stop();
    };
  }
}
