import { recordUnattributed } from "../../provenance/sources.js";
import { type Slot, StateTracker } from "../../provenance/state.js";
import { SessionTaint } from "../../provenance/strict.js";
import { recallOrigin, rememberOrigin, subjectOf } from "../../provenance/values.js";
import { tolerate } from "../../session/observe.js";
import type { Scope } from "../../session/scope.js";
import { hasMark } from "../codec/mark.js";
import { isMessage, type Message } from "../codec/messages.js";
import { bringsNoText } from "../pauses/resumes.js";
import type { Run } from "./run.js";
import { GUARDED_CHECKPOINT, isSignal, NO_TASK, type PendingWrite, SENDS, START } from "./shapes.js";

const subjectOfTask = (task: string): string => subjectOf(["task"], task);
const subjectOfPause = ({ loop }: Run): string => subjectOf(["pause"], loop.checkpoint.id);

/** Tells provenance of each change to a run's channels, and of where the run stops and goes on. */
export class ChannelWatch {
  readonly #scope: Scope;
  readonly #run: Run;
  readonly #slots: Slot[];
  readonly #state: StateTracker<Message>;
  readonly #taint: SessionTaint | undefined;

  constructor(scope: Scope, run: Run) {
    const { channels, nodes, checkpoint, checkpointer } = run.loop;
    // An agent's Sends only repeat its state, and a StateGraph's first channel only repeats its input.
    const repeats = (key: string): boolean =>
      (key === SENDS && run.isAgent) || (key === START && START in nodes);
    this.#scope = scope;
    this.#run = run;
    this.#slots = Object.entries(channels)
      .filter(([key]) => !isSignal(key) && !repeats(key))
      .map(([key, channel]) => ({
        key,
        read: () => (channel.isAvailable() ? channel.get() : undefined),
        replaces: channel.lc_graph_name === "LastValue",
        beganUnset: checkpoint.channel_versions[key] === undefined,
      }));
    this.#state = new StateTracker(run, run.recorder, checkpointer && { thread: run.thread });
    if (run.session.strict && run.isTopLevel) this.#taint = new SessionTaint(run);
  }

  /** The tasks of an unfinished step whose results are saved, other than in messages that carry marks. */
  #savedTasks(): Set<string> {
    const needsOrigin = ([task, channel, value]: PendingWrite): boolean =>
      task !== NO_TASK &&
      !isSignal(channel) &&
      !(this.#run.isAgent && channel === SENDS) &&
      ![value].flat().every((item) => isMessage(item) && hasMark(item));
    return new Set(this.#run.loop.checkpointPendingWrites.filter(needsOrigin).map(([task]) => task));
  }

  async restore(): Promise<void> {
    const run = this.#run;
    const { session, loop } = run;
    if (!loop.checkpointer) return;
    await this.#state.settle("checkpoint", this.#slots);
    if (!loop.isResuming) return;
    if (bringsNoText(loop)) await this.#taint?.resume(subjectOfPause(run));
    if (!run.isAgent) this.#state.carry((await recallOrigin(session, subjectOfPause(run))) ?? []);
    for (const task of this.#savedTasks()) {
      const origin = await recallOrigin(session, subjectOfTask(task));
      this.#state.carry(origin ?? [await recordUnattributed(session, "saved task result")]);
    }
  }

  /** Settles the state after each change to it, before it is checkpointed or streamed. */
  start(): void {
    const [scope, run, state, taint] = [this.#scope, this.#run, this.#state, this.#taint];
    const { loop } = run;
    const isStart = (): boolean => Object.values(loop.tasks).every(({ name }) => name === START);
    const applyInput = loop._first.bind(loop);
    const putCheckpoint = loop._putCheckpoint.bind(loop);
    loop._first = async (inputKeys) => {
      await applyInput(inputKeys);
      await tolerate(scope, () => state.settle("input", this.#slots));
    };
    loop._putCheckpoint = (metadata) => {
      // The last call of a run repeats its metadata, changes nothing and is not awaited.
      if (metadata === loop.checkpointMetadata) return putCheckpoint(metadata);
      const isStep = metadata.source === "loop";
      const settled = tolerate(scope, () =>
        isStep && isStart() ? this.#settleStart() : state.settle(isStep ? "nodes" : "input", this.#slots),
      );
      return settled.then(() => {
        const isFlagged = loop.checkpointer && !run.isAgent;
        return putCheckpoint(isFlagged ? { ...metadata, [GUARDED_CHECKPOINT]: { version: 1 } } : metadata);
      });
    };
    if (!taint) return;
    const tick = loop.tick.bind(loop);
    loop.tick = async (parameters) => {
      const goesOn = await tick(parameters);
      // An agent's first step runs none of the app's code, and its input is not in the state yet.
      if (!(goesOn && run.isAgent && isStart())) await tolerate(scope, async () => taint.refresh());
      return goesOn;
    };
  }

  /** After the step that applies the input, whose routers are the graph's own code and may send work to nodes. */
  async #settleStart(): Promise<void> {
    const sends = this.#slots.filter(({ key }) => key === SENDS);
    const others = this.#slots.filter(({ key }) => key !== SENDS);
    await this.#state.settle("input", others);
    if (!this.#run.isAgent) await this.#state.settle("nodes", sends);
  }

  /** Leaves what a resume needs. */
  async finish(): Promise<void> {
    const run = this.#run;
    const { session, loop } = run;
    if (loop.checkpointer) {
      const read = run.frontier.inputs().filter((node) => !run.interrupted.has(node));
      for (const task of this.#savedTasks()) await rememberOrigin(session, subjectOfTask(task), read);
      if (Object.keys(loop.tasks).length > 0) {
        // The nodes of a custom graph may have passed on what they read by other ways than the state.
        if (!run.isAgent) await rememberOrigin(session, subjectOfPause(run), read);
        await this.#taint?.suspend(subjectOfPause(run));
      }
    }
    await this.#state.finish();
  }
}
