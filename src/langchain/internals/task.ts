import { Command, GraphInterrupt, isGraphInterrupt } from "@langchain/langgraph";
import { failClosed } from "../../session/active-session.js";
import type { Computation } from "../../session/computation.js";
import { isApprovalRequest } from "./approvals.js";
import type { Run } from "./run.js";
import { isCommand } from "./updates.js";

/** A tool call whose body has returned. */
export interface FinishedCall {
  key: string;
  json: string;
  returned: unknown;
  /** What the body had read. */
  inputs: string[];
  approvedBy?: string | undefined;
  /** It must not run again even if the pause is the app's own: it was approved, or is a ToolNode's. */
  once: boolean;
}

/** Stored in the ledger at `finished/<task id>`. `data` is the checkpointer's encoding of the calls, in base64. */
interface SavedCalls {
  version: 1;
  type: string;
  data: string;
}

/**
 * One execution of a graph node. LangGraph runs a paused node again from its start, so the calls that had
 * finished in it are saved, and their results given back instead of repeating their effects.
 */
export class Task {
  readonly run: Run;
  readonly id: string | undefined;
  readonly computation: Computation;
  /** What the node could read when it began. */
  readonly seeds: readonly string[];
  /** For an agent's model node, the name that it gives each answer. */
  readonly modelName: string | undefined;
  /** Calls that a model streamed to this node without finishing their arguments. */
  readonly unfinishedCallIds = new Set<string | undefined>();
  /** How many graphs have been started in the node. */
  subRuns = 0;
  readonly #running = new Set<Promise<unknown>>();
  readonly #finished: FinishedCall[] = [];
  readonly #pauses: unknown[] = [];
  #saved: Promise<FinishedCall[]> | undefined;

  constructor(run: Run, id: string | undefined, computation: Computation, modelName: string | undefined) {
    this.run = run;
    this.id = id;
    this.computation = computation;
    this.seeds = run.stepInputs;
    this.modelName = modelName;
  }

  /** Whether `id` is this task's, or that of a task which this one runs in. */
  isWithin(id: string): boolean {
    return id === this.id || (this.run.outerTask?.isWithin(id) ?? false);
  }

  /** Makes a pause wait for `call`, whose effect would otherwise be lost and then repeated. */
  track<T>(call: Promise<T>): Promise<T> {
    if (!this.run.canPause) return call;
    this.#running.add(call);
    const forget = (): boolean => this.#running.delete(call);
    call.then(forget, (error: unknown) => forget() && isGraphInterrupt(error) && this.#pauses.push(error));
    return call;
  }

  noteFinished(call: FinishedCall): void {
    if (this.run.canPause) this.#finished.push(call);
  }

  /** Undefined unless this node was paused before. */
  finishedEarlier(): Promise<FinishedCall[]> | undefined {
    const { loop, session, canPause } = this.run;
    const { ledger } = session;
    if (this.#saved || !canPause || !ledger) return this.#saved;
    const wasPaused = loop.checkpointPendingWrites.some(
      ([task, channel]) => task === this.id && channel === "__interrupt__",
    );
    if (!wasPaused) return undefined;
    return (this.#saved = failClosed(async () => {
      const [entry] = await ledger.read(session.key, [`finished/${this.id}`]);
      if (entry === undefined) return [];
      const { type, data }: SavedCalls = JSON.parse(entry);
      const calls = (await loop.checkpointer?.serde.loadsTyped(
        type,
        Buffer.from(data, "base64"),
      )) as FinishedCall[];
      return calls.map((call) =>
        isCommand(call.returned) ? { ...call, returned: new Command(call.returned as never) } : call,
      );
    }));
  }

  /** Saves the finished calls, and gives the error to throw: `pause` and every other request for approval. */
  async pause(pause: GraphInterrupt): Promise<GraphInterrupt> {
    const { session, loop, canPause } = this.run;
    if (!canPause) return pause;
    while (this.#running.size > 0) await Promise.allSettled(this.#running);
    const requests = (this.#pauses as GraphInterrupt[])
      .flatMap(({ interrupts }) => interrupts)
      .filter(isApprovalRequest);
    const interrupts = [...new Set([...pause.interrupts, ...requests])];
    const forApproval = interrupts.some(isApprovalRequest);
    const calls = this.#finished.filter((call) => call.once || forApproval);
    const { ledger } = session;
    const { checkpointer } = loop;
    if (calls.length > 0 && ledger && checkpointer) {
      await failClosed(async () => {
        const [type, bytes] = await checkpointer.serde.dumpsTyped(calls);
        const saved: SavedCalls = { version: 1, type, data: Buffer.from(bytes).toString("base64") };
        await ledger.put(session.key, `finished/${this.id}`, JSON.stringify(saved));
      });
    }
    return interrupts.length === pause.interrupts.length ? pause : new GraphInterrupt(interrupts);
  }
}
