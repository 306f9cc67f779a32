import type { ActiveSession } from "../../session/active-session.js";
import type { Approval } from "../../session/approval.js";
import { Computation } from "../../provenance/computation.js";
import type { Mark } from "../codec/mark.js";
import { Recorder, type Sightings } from "../../provenance/recorder.js";
import { Distinct } from "../../lib/distinct.js";
import { GrowingPrompt } from "./prompt.js";
import { reducersCoerce } from "./reducers.js";
import type { AgentOptions, Loop } from "./shapes.js";
import type { Task } from "../pauses/task.js";
import type { Coerces } from "../codec/updates.js";

export interface RunFields {
  session: ActiveSession;
  loop: Loop;
  /** The run whose node or tool body started this one. */
  outer: Run | undefined;
  outerTask: Task | undefined;
  /** That node or tool body. */
  caller: Computation | undefined;
  /** What the caller had read when it started this run. */
  entry: readonly string[];
  isAgent: boolean;
  agent: AgentOptions | undefined;
  /** The caller reads the run's output while it goes on. */
  streamed: boolean;
}

/** One guarded execution of a graph. */
export class Run {
  readonly session: ActiveSession;
  readonly recorder: Recorder;
  readonly loop: Loop;
  readonly outerTask: Task | undefined;
  readonly entry: readonly string[];
  /** `createAgent` built the graph, so its nodes pass data only through its state. */
  readonly isAgent: boolean;
  /** Undefined for a custom graph, and for an agent's graph that was taken before `instrument()`. */
  readonly agent: AgentOptions | undefined;
  readonly thread: string | undefined;
  /**
   * Which writes are marked as messages before the reducer makes them such. A checkpointer may replay a write as
   * it was saved, for a delta channel or an unfinished step, and an unmarked one would pass for the user's.
   */
  readonly coerces: Coerces | undefined;
  /** An interrupt can be resumed. */
  readonly canPause: boolean;
  /** The approvals that the resume which started the outermost run carries, by request. */
  readonly answers: Map<string, Approval>;
  /** Nodes whose ancestry covers all that a graph node could read now. */
  readonly frontier: Computation;
  /** The frontier, and what it has dropped: all that the caller could have seen. */
  readonly everything: Computation;
  /** The frontier when the step began, so that siblings do not see each other's results. */
  stepInputs: readonly string[] = [];
  /** What the state's keys, other than lists of messages, were computed from. */
  stateInputs: readonly string[] = [];
  /** Messages may have been edited in place since they were last compared with their records. */
  mayBeEdited = true;
  /** Messages that the input held, whose tool calls are history. */
  readonly history = new Set<string>();
  /** For a request that was edited while its calls ran, the node that it is again when the step is resumed. */
  readonly editedRequests = new Map<string, string>();
  /** Rewrites that were sent to the agent's model. */
  readonly rewrites = new Map<string, Mark>();
  systemPrompt: Promise<string> | undefined;
  /** These two keep the work on each of the agent's prompts for the next. */
  readonly lastPrompt: Sightings = [];
  readonly distinct = new Distinct();
  /** Undefined if middleware may rewrite the prompt. */
  readonly prompt: GrowingPrompt | undefined;
  /** The `everything` of this run and of those around it, where a tool body or node is reading the stream. */
  readonly #watchers: readonly Computation[];

  constructor({ session, loop, outer, outerTask, caller, entry, isAgent, agent, streamed }: RunFields) {
    this.session = session;
    this.recorder = Recorder.of(session);
    this.loop = loop;
    this.outerTask = outerTask;
    this.entry = entry;
    this.isAgent = isAgent;
    this.agent = agent;
    if (agent && !agent.middleware?.some(({ wrapModelCall }) => wrapModelCall))
      this.prompt = new GrowingPrompt();
    const thread = loop.config.configurable?.thread_id as string | number | undefined;
    this.thread = loop.checkpointer && thread !== undefined ? String(thread) : undefined;
    const reduced = loop.checkpointer && reducersCoerce(loop.channels);
    this.coerces = isAgent ? (key, write) => key === "messages" || reduced?.(key, write) === true : reduced;
    this.canPause = loop.checkpointer !== undefined && session.named && (outer?.canPause ?? true);
    this.answers = new Map(outer?.answers);
    this.frontier = new Computation(session, entry, { parent: caller });
    this.everything = new Computation(session, []);
    this.everything.follow(this.frontier);
    const inherited = outer?.session.sharesGraphWith(session) ? outer.#watchers : [];
    this.#watchers =
      streamed && caller?.session.sharesGraphWith(session) ? [...inherited, this.everything] : inherited;
  }

  get isWatched(): boolean {
    return this.#watchers.length > 0;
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
