import { commonPrefix } from "../lib/common-prefix.js";
import { recallOrigin, rememberOrigin } from "./values.js";
import { recordUnattributed } from "./sources.js";
import { admit, derive } from "./identify.js";
import { hasMark } from "../langchain/codec/mark.js";
import { copySighted, type Sightings, wasSighted } from "./recorder.js";
import { castShadow, matchesShadow, type Shadow } from "../lib/shadow.js";
import { copyMessage, isMessage, type Message } from "../langchain/codec/messages.js";
import type { Run } from "../langchain/hooks/run.js";
import { type Channel, NO_TASK, START } from "../langchain/hooks/shapes.js";
import { isEmpty, messagesBeyond, messagesWithin, piecesOf, subjectOf } from "../langchain/codec/values.js";

/** Who changed the channels: a checkpoint that was loaded, the run's input, or the nodes of one step. */
export type Writer = "checkpoint" | "input" | "nodes";

const SENDS = "__pregel_tasks";
const isSignal = (channel: string): boolean =>
  /^(branch:|join:|jumpTo$|__(interrupt|resume|error|no_writes)__$)/.test(channel);
const subjectOfTask = (task: string): string => subjectOf(["task"], task);

const subjectOfPause = ({ loop }: Run): string => subjectOf(["pause"], loop.checkpoint.id);

/** Undefined for a value with a cycle, such as a client. It cannot be stored, and is known by its identity alone. */
function shadowOf(value: unknown): Shadow | undefined {
  try {
    return castShadow(value);
  } catch {
    return undefined;
  }
}

/**
 * Follows a run's state from step to step. A list of messages carries its ancestry in marks. Any other value
 * stands for all that the run had read when it changed, and the session remembers that for later turns.
 */
export class StateTracker {
  readonly #run: Run;
  readonly #channels: [string, Channel][];
  readonly #lists = new Map<string, { messages: Message[]; nodes: string[]; sightings: Sightings }>();
  readonly #values = new Map<
    string,
    { value: unknown; shadow: Shadow | undefined; origin: readonly string[] }
  >();
  /** The keys that nodes have changed, and the pieces of values whose origin has been dealt with. */
  readonly #written = new Set<string>();
  readonly #pieces = new Set<string>();
  /** The messages within each value of the checkpoint, and the pieces of the input that an earlier run wrote. */
  readonly #restored = new Map<string, Message[]>();
  readonly #recalled = new Set<string>();
  /** What was read outside the state: before a pause, or on the way in. */
  readonly #carried: string[] = [];

  constructor(run: Run) {
    this.#run = run;
    const { channels, nodes } = run.loop;
    // An agent's Sends only repeat its state, and a StateGraph's first channel only repeats its input.
    const repeats = (key: string): boolean =>
      (key === SENDS && run.isAgent) || (key === START && START in nodes);
    this.#channels = Object.entries(channels).filter(([key]) => !isSignal(key) && !repeats(key));
  }

  /** The tasks of an unfinished step whose results are saved, other than in messages that carry marks. */
  #savedTasks(): Set<string> {
    const needsOrigin = ([task, channel, value]: [string, string, unknown]): boolean =>
      task !== NO_TASK &&
      !isSignal(channel) &&
      !(this.#run.isAgent && channel === SENDS) &&
      ![value].flat().every((item) => isMessage(item) && hasMark(item));
    return new Set(this.#run.loop.checkpointPendingWrites.filter(needsOrigin).map(([task]) => task));
  }

  async restore(): Promise<void> {
    const { session, loop } = this.#run;
    if (!loop.checkpointer) return;
    await this.settle("checkpoint");
    if (!loop.isResuming) return;
    if (!this.#run.isAgent)
      this.#carried.push(...((await recallOrigin(session, subjectOfPause(this.#run))) ?? []));
    for (const task of this.#savedTasks()) {
      const origin = await recallOrigin(session, subjectOfTask(task));
      this.#carried.push(...(origin ?? [await recordUnattributed(session, "saved task result")]));
    }
  }

  /** Leaves what a later run needs: the origins of saved task results, and of state that may be passed back. */
  async finish(): Promise<void> {
    const { session, loop, frontier } = this.#run;
    for (const task of loop.checkpointer ? this.#savedTasks() : []) {
      await rememberOrigin(session, subjectOfTask(task), frontier.inputs());
    }
    // The nodes of a custom graph may have passed on what they read by other ways than the state.
    if (loop.checkpointer && !this.#run.isAgent && Object.keys(loop.tasks).length > 0) {
      await rememberOrigin(session, subjectOfPause(this.#run), frontier.inputs());
    }
    for (const key of this.#written) {
      const { value, shadow, origin = [] } = this.#values.get(key) ?? {};
      for (const piece of shadow ? this.#newPieces(piecesOf(value)) : [])
        await rememberOrigin(session, piece, origin);
    }
  }

  #newPieces(pieces: ReadonlyMap<string, unknown>): string[] {
    return [...pieces.keys()].filter((piece) => !this.#pieces.has(piece) && this.#pieces.add(piece));
  }

  /** After the step that applies the input, whose routers are the graph's own code and may send work to nodes. */
  async settleStart(): Promise<void> {
    await this.settle(
      "input",
      this.#channels.filter(([key]) => key !== SENDS),
    );
    if (!this.#run.isAgent)
      await this.settle(
        "nodes",
        this.#channels.filter(([key]) => key === SENDS),
      );
  }

  async settle(writer: Writer, channels = this.#channels): Promise<void> {
    const run = this.#run;
    if (writer === "input" && !run.isAgent) {
      const known = new Set(run.stepInputs);
      this.#carried.push(...run.frontier.inputs().filter((node) => !known.has(node)));
    }
    const changed: [string, Channel, unknown][] = [];
    let shrank = false;
    for (const [key, channel] of channels) {
      const value = channel.isAvailable() ? channel.get() : undefined;
      const list = isMessage(value) ? [value] : value;
      const previous = this.#values.get(key);
      const same = Array.isArray(list) ? commonPrefix(list, this.#lists.get(key)?.messages ?? []) : 0;
      if (Array.isArray(list) && list.length > 0 && list.slice(same).every(isMessage)) {
        this.#values.delete(key);
        shrank = (await this.#settleList(key, list, same, writer, list === value)) || shrank;
      } else if (
        !previous ||
        !(previous.shadow ? matchesShadow(value, previous.shadow) : value === previous.value)
      ) {
        shrank = this.#lists.delete(key) || shrank;
        changed.push([key, channel, value]);
      }
    }
    if (changed.length > 0) await this.#settleValues(changed, writer);
    run.mayBeEdited = false;
    if (writer !== "nodes" || (shrank && run.isAgent)) this.#restartFrontier(writer);
    run.stepInputs = run.frontier.inputs();
  }

  /** What has left an agent's state, as by trimming, can reach none of its nodes any more. */
  #restartFrontier(writer: Writer): void {
    const { frontier, everything, entry, stateInputs } = this.#run;
    if (writer === "nodes") everything.consumeAll(frontier.inputs());
    const messages = [...this.#lists.values()].flatMap(({ nodes }) => nodes);
    frontier.restart([...entry, ...messages, ...stateInputs, ...this.#carried]);
  }

  /** The first `same` messages are the objects that were there. Returns whether any was removed or replaced. */
  async #settleList(
    key: string,
    list: Message[],
    same: number,
    writer: Writer,
    isOwnList: boolean,
  ): Promise<boolean> {
    const run = this.#run;
    const before = this.#lists.get(key) ?? { messages: [], nodes: [], sightings: [] };
    const kept = run.mayBeEdited
      ? commonPrefix(run.recorder.recognize(list.slice(0, same), before.sightings), before.nodes)
      : same;
    if (kept === list.length && kept === before.nodes.length) return false;

    if (writer === "nodes" && isOwnList) {
      // A node put it there by hand, and may share it with other runs.
      for (let index = kept; index < list.length; index++) {
        const message = list[index] as Message;
        if (!run.recorder.owns(message) && (wasSighted(message) || !hasMark(message)))
          list[index] = copyMessage(message);
      }
    }
    const rest = list.slice(kept);
    const found =
      writer === "nodes"
        ? await derive(run.frontier, rest, {
            mark: true,
            reuse: run.rewrites.size > 0 ? run.rewrites : undefined,
          })
        : await admit(run.recorder, rest, run.entry);
    const replaced = before.nodes.splice(kept);
    before.messages.length = kept;
    found.forEach((node, index) => {
      before.nodes.push(node);
      before.messages.push(rest[index] as Message);
      if (node !== replaced[index]) run.frontier.consume(node);
    });
    this.#lists.set(key, before);
    return replaced.some((node, index) => node !== found[index]);
  }

  async #settleValues(changed: [string, Channel, unknown][], writer: Writer): Promise<void> {
    const { session, frontier, loop, thread, entry } = this.#run;
    let step: string | undefined;
    for (const [key, channel, value] of changed) {
      const shadow = shadowOf(value);
      let origin: readonly string[];
      if (isEmpty(value)) origin = [];
      else if (!shadow && writer !== "nodes") origin = entry;
      else if (writer === "checkpoint") origin = await this.#restoredOrigin(key, value);
      else if (writer === "input") origin = await this.#inputOrigin(key, channel, value);
      else origin = [(step ??= await session.join(frontier.inputs(), "state"))];
      this.#values.set(key, { value, shadow, origin });
      if (writer === "nodes") this.#written.add(key);
      if (writer !== "checkpoint" && loop.checkpointer && shadow && !isEmpty(value)) {
        await rememberOrigin(session, subjectOf(["state", thread, key], value), origin);
      }
    }
    if (step !== undefined) frontier.restart([step]);
    this.#run.stateInputs = [...new Set([...this.#values.values()].flatMap(({ origin }) => origin))];
  }

  /** A node may edit one of these, and the edit is traced only to a node that the recorder has met. */
  async #verifyMarks(messages: readonly Message[]): Promise<void> {
    await this.#run.recorder.verify(messages.filter(hasMark).map(copySighted));
  }

  async #restoredOrigin(key: string, value: unknown): Promise<string[]> {
    const { session, loop, thread } = this.#run;
    const isDefault = loop.checkpoint.channel_versions[key] === undefined;
    this.#newPieces(piecesOf(value));
    if (isDefault) return [];
    const messages = messagesWithin(value);
    this.#restored.set(key, messages);
    await this.#verifyMarks(messages);
    const origin = await recallOrigin(session, subjectOf(["state", thread, key], value));
    return origin ?? [await recordUnattributed(session, `state:${key}`)];
  }

  /** The input is the app's own, unless it hands back what an earlier run of this session wrote. */
  async #inputOrigin(key: string, channel: Channel, value: unknown): Promise<string[]> {
    const { session, recorder, entry } = this.#run;
    const pieces = piecesOf(value);
    const keepsNothing =
      channel.lc_graph_name === "LastValue" && ![...pieces.keys()].some((piece) => this.#pieces.has(piece));
    const merged = keepsNothing ? [] : this.#run.stateInputs;
    const recall = async (piece: string): Promise<string[]> => {
      const origin = await recallOrigin(session, piece);
      if (origin) this.#recalled.add(piece);
      return origin ?? [];
    };
    const earlier = (await Promise.all(this.#newPieces(pieces).map(recall))).flat();
    // These have their origins. Taken as input, one that a node wrote would be the user's, or unattributed.
    const traced = [
      ...((keepsNothing ? undefined : this.#restored.get(key)) ?? []),
      ...[...pieces].flatMap(([piece, held]) => (this.#recalled.has(piece) ? messagesWithin(held) : [])),
    ];
    await this.#verifyMarks(traced);
    const messages = await admit(recorder, messagesBeyond(value, traced).map(copySighted), entry);
    return [...new Set([...entry, ...merged, ...earlier, ...messages])];
  }
}
