import { GraphInterrupt, isGraphInterrupt } from "@langchain/langgraph";
import type { Computation } from "../../provenance/computation.js";
import { isApprovalRequest } from "./approvals.js";
import type { Run } from "../hooks/run.js";
import { loadCalls, type SavedCall, saveCalls } from "./saved-calls.js";
import { type Config, taskIdOf } from "../hooks/shapes.js";
import { type Scratchpad, TaskCounters } from "./task-counters.js";

/**
 * One execution of a graph node. LangGraph runs a paused node again from its start, so the calls that had
 * ended in it are saved, and their results given back instead of repeating their effects.
 */
export class Task {
  readonly run: Run;
  /** The task that its run was started in. */
  readonly #outer: Task | undefined;
  readonly id: string | undefined;
  readonly computation: Computation;
  readonly input: unknown;
  /** What the node could read when it began. */
  readonly seeds: readonly string[];
  /** For an agent's model node, the name that it gives each answer. */
  readonly modelName: string | undefined;
  /** The tools that have been checked in the node. */
  readonly checked: string[] = [];
  /** Calls that a model streamed to this node without finishing their arguments. */
  readonly unfinishedCalls: { name: string; given: string }[] = [];
  /** Only a run that can pause has this. */
  readonly #journal:
    | {
        /** Calls and sub-runs in progress, with the code that started each. */
        running: Map<Promise<unknown>, Computation>;
        requests: { pause: GraphInterrupt; in: Computation }[];
        calls: Map<string, SavedCall>;
        counters: Map<string | undefined, TaskCounters>;
        loaded?: Promise<SavedCall[]>;
      }
    | undefined;

  constructor(
    run: Run,
    outer: Task | undefined,
    id: string | undefined,
    computation: Computation,
    input: unknown,
    modelName?: string,
  ) {
    this.input = input;
    this.run = run;
    this.#outer = outer;
    this.id = id;
    this.computation = computation;
    this.seeds = run.stepInputs;
    this.modelName = modelName;
    if (run.canPause)
      this.#journal = { running: new Map(), requests: [], calls: new Map(), counters: new Map() };
  }

  /** Whether `id` is this task's, or that of a task which this one runs in. */
  isWithin(id: string): boolean {
    return id === this.id || (this.#outer?.isWithin(id) ?? false);
  }

  /** Makes a pause wait for `work`, whose effect would otherwise be lost and then repeated. */
  track<T>(work: Promise<T>, starter: Computation): Promise<T> {
    const journal = this.#journal;
    if (!journal) return work;
    journal.running.set(work, starter);
    work.then(
      () => journal.running.delete(work),
      (error: unknown) => {
        journal.running.delete(work);
        const asks = isGraphInterrupt(error) && error.interrupts.some(isApprovalRequest);
        if (asks) journal.requests.push({ pause: error, in: starter });
      },
    );
    return work;
  }

  /** `config`, with the functional tasks that are started through it tracked. */
  trackingTasks(config: Config | undefined): Config | undefined {
    const start = config?.configurable?.__pregel_call;
    if (!this.#journal || typeof start !== "function") return config;
    const __pregel_call = (...args: unknown[]): Promise<unknown> =>
      this.track(start(...args), this.computation);
    return { ...config, configurable: { ...config?.configurable, __pregel_call } };
  }

  /** Waits for all that `starter` has in progress. */
  async settle(starter: Computation): Promise<void> {
    for (;;) {
      const running = [...(this.#journal?.running ?? [])].filter(([, by]) => by.isWithin(starter));
      if (running.length === 0) return;
      await Promise.allSettled(running.map(([work]) => work));
    }
  }

  /** A request for approval that was thrown in `code`. It stands even if a `catch` has swallowed it. */
  requestIn(code: Computation): GraphInterrupt | undefined {
    return this.#journal?.requests.find((request) => request.in.isWithin(code))?.pause;
  }

  /** The counters of the LangGraph task that `config` belongs to: this one, or a functional task within it. */
  countersOf(config: Config | undefined): TaskCounters | undefined {
    const scratchpad = config?.configurable?.__pregel_scratchpad as Scratchpad | undefined;
    if (!this.#journal || !scratchpad) return undefined;
    const { counters } = this.#journal;
    const id = taskIdOf(config);
    if (!counters.has(id)) counters.set(id, new TaskCounters(scratchpad));
    return counters.get(id);
  }

  note(call: SavedCall): void {
    this.#journal?.calls.set(call.key, call);
  }

  /** Undefined unless this node was paused before. */
  savedCalls(): Promise<SavedCall[]> | undefined {
    const { id } = this;
    if (!this.#journal || id === undefined) return undefined;
    const writes = this.run.loop.checkpointPendingWrites;
    if (!writes.some(([task, channel]) => task === id && channel === "__interrupt__")) return undefined;
    return (this.#journal.loaded ??= loadCalls(this.run, id));
  }

  /** For a node that has failed. Another attempt would fail alike if it were given its calls' saved errors. */
  async forgetFailures(): Promise<void> {
    const saved = (await this.#journal?.loaded) ?? [];
    const attemptsAt = ({ key, given }: SavedCall): string => `${key.replace(/\d+$/, "")}${given}`;
    const succeeded = new Set(saved.filter(({ ending }) => ending && !ending.thrown).map(attemptsAt));
    // An error stays if a retry within the node got past it, or that call would succeed twice.
    const kept = saved.filter((call) => !call.ending?.thrown || succeeded.has(attemptsAt(call)));
    if (kept.length < saved.length) await saveCalls(this.run, this.id as string, kept);
  }

  /** Saves the calls, and gives the error to throw: `pause` and every other request for approval. */
  async pause(pause: GraphInterrupt): Promise<GraphInterrupt> {
    if (!this.#journal || this.id === undefined) return pause;
    await this.settle(this.computation);
    const { requests, calls } = this.#journal;
    const asked = requests.flatMap((request) => request.pause.interrupts).filter(isApprovalRequest);
    const interrupts = [...new Set([...pause.interrupts, ...asked])];
    const forApproval = interrupts.some(isApprovalRequest);
    // Those saved earlier stay saved, also if this attempt did not get as far as them.
    const earlier = ((await this.savedCalls()) ?? []).filter(({ key }) => !calls.has(key));
    const kept = [...calls.values()].filter((call) => call.once || forApproval);
    if (earlier.length + kept.length > 0) await saveCalls(this.run, this.id, [...earlier, ...kept]);
    return interrupts.length === pause.interrupts.length ? pause : new GraphInterrupt(interrupts);
  }
}
