import { commonPrefix } from "../lib/common-prefix.js";
import { castShadow, matchesShadow, type Shadow } from "../lib/shadow.js";
import type { Flow } from "./flow.js";
import { admit, derive } from "./identify.js";
import type { Recorder, Sightings } from "./recorder.js";
import { recordUnattributed } from "./sources.js";
import { isEmpty, piecesOf, recallOrigin, rememberOrigin, subjectOf } from "./values.js";

/** Who changed the state: a checkpoint that was loaded, the run's input, or the nodes of one step. */
export type Writer = "checkpoint" | "input" | "nodes";

/** One key of a run's state. */
export interface Slot {
  key: string;
  read(): unknown;
  /** A write takes the place of its value, and is not merged with it. */
  replaces: boolean;
  /** Nothing had written it before this run, so it began with the graph's own default. */
  beganUnset: boolean;
}

/** Where a run's state is kept for later runs. */
export interface Persistence {
  thread: string | undefined;
}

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
export class StateTracker<Message extends object> {
  readonly #run: Flow;
  readonly #recorder: Recorder<Message>;
  readonly #persistence: Persistence | undefined;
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

  constructor(run: Flow, recorder: Recorder<Message>, persistence: Persistence | undefined) {
    this.#run = run;
    this.#recorder = recorder;
    this.#persistence = persistence;
  }

  /** Counts `nodes` as read by the run, though its state does not hold them. */
  carry(nodes: readonly string[]): void {
    this.#carried.push(...nodes);
  }

  /** Leaves what a later run needs: the origins of state that the app may pass back. */
  async finish(): Promise<void> {
    const { session } = this.#run;
    for (const key of this.#written) {
      const { value, shadow, origin = [] } = this.#values.get(key) ?? {};
      for (const piece of shadow ? this.#newPieces(this.#piecesOf(value)) : [])
        await rememberOrigin(session, piece, origin);
    }
  }

  #newPieces(pieces: ReadonlyMap<string, unknown>): string[] {
    return [...pieces.keys()].filter((piece) => !this.#pieces.has(piece) && this.#pieces.add(piece));
  }

  #piecesOf(value: unknown): Map<string, unknown> {
    return piecesOf(value, this.#recorder.codec.asStored);
  }

  #subjectOf(key: string, value: unknown, simplify = this.#recorder.codec.asStored): string {
    return subjectOf(["state", this.#persistence?.thread, key], value, simplify);
  }

  async settle(writer: Writer, slots: readonly Slot[]): Promise<void> {
    const run = this.#run;
    const isMessage = (value: unknown): value is Message => this.#recorder.codec.isMessage(value);
    if (writer === "input" && !run.isAgent) {
      const known = new Set(run.stepInputs);
      this.#carried.push(...run.frontier.inputs().filter((node) => !known.has(node)));
    }
    const changed: [Slot, unknown][] = [];
    let shrank = false;
    for (const slot of slots) {
      const { key } = slot;
      const value = slot.read();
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
        changed.push([slot, value]);
      }
    }
    if (changed.length > 0) await this.#settleValues(changed, writer);
    run.mayBeEdited = false;
    if (writer !== "nodes" || (shrank && run.isAgent)) this.#restartFrontier(writer);
    run.stepInputs = run.frontier.inputs();
  }

  /** What has left an agent's state, as by trimming, can reach none of its nodes any more. */
  #restartFrontier(writer: Writer): void {
    const { frontier, everything, entry, surroundings, stateInputs } = this.#run;
    this.#run.restarts++;
    if (writer === "nodes") everything.consumeAll(frontier.inputs());
    const messages = [...this.#lists.values()].flatMap(({ nodes }) => nodes);
    frontier.restart([...entry, ...messages, ...stateInputs, ...surroundings, ...this.#carried]);
  }

  /** The first `same` messages are the objects that were there. Returns whether any was removed or replaced. */
  async #settleList(
    key: string,
    list: Message[],
    same: number,
    writer: Writer,
    isOwnList: boolean,
  ): Promise<boolean> {
    const [run, recorder] = [this.#run, this.#recorder];
    const before = this.#lists.get(key) ?? { messages: [], nodes: [], sightings: [] };
    const kept = run.mayBeEdited
      ? commonPrefix(recorder.recognize(list.slice(0, same), before.sightings), before.nodes)
      : same;
    if (kept === list.length && kept === before.nodes.length) return false;

    if (writer === "nodes" && isOwnList) {
      // A node put it there by hand, and may share it with other runs.
      for (let index = kept; index < list.length; index++) {
        const message = list[index] as Message;
        if (!recorder.owns(message) && (recorder.wasSighted(message) || !recorder.codec.hasMark(message)))
          list[index] = recorder.codec.copy(message);
      }
    }
    const rest = list.slice(kept);
    const found =
      writer === "nodes"
        ? await derive(recorder, run.frontier, rest, {
            mark: true,
            reuse: run.rewrites.size > 0 ? run.rewrites : undefined,
          })
        : await admit(recorder, rest, run.entry);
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

  async #settleValues(changed: [Slot, unknown][], writer: Writer): Promise<void> {
    const { session, frontier, entry } = this.#run;
    let step: string | undefined;
    for (const [slot, value] of changed) {
      const { key } = slot;
      const shadow = shadowOf(value);
      let origin: readonly string[];
      if (isEmpty(value)) origin = [];
      else if (!shadow && writer !== "nodes") origin = entry;
      else if (writer === "checkpoint") origin = await this.#restoredOrigin(slot, value);
      else if (writer === "input") origin = await this.#inputOrigin(slot, value);
      else origin = [(step ??= await session.join(frontier.inputs(), "state"))];
      this.#values.set(key, { value, shadow, origin });
      if (writer === "nodes") this.#written.add(key);
      if (writer !== "checkpoint" && this.#persistence && shadow && !isEmpty(value)) {
        await rememberOrigin(session, this.#subjectOf(key, value, this.#recorder.codec.asRestored), origin);
      }
    }
    if (step !== undefined) frontier.restart([step]);
    this.#run.stateInputs = [...new Set([...this.#values.values()].flatMap(({ origin }) => origin))];
  }

  /** A node may edit one of these, and the edit is traced only to a node that the recorder has met. */
  async #verifyMarks(messages: readonly Message[]): Promise<void> {
    const recorder = this.#recorder;
    await recorder.verify(recorder.copies(messages.filter((message) => recorder.codec.hasMark(message))));
  }

  async #restoredOrigin({ key, beganUnset }: Slot, value: unknown): Promise<string[]> {
    const { session } = this.#run;
    this.#newPieces(this.#piecesOf(value));
    if (beganUnset) return [];
    const messages = this.#recorder.codec.within(value);
    this.#restored.set(key, messages);
    await this.#verifyMarks(messages);
    const origin = await recallOrigin(session, this.#subjectOf(key, value));
    return origin ?? [await recordUnattributed(session, `state:${key}`)];
  }

  /** The input is the app's own, unless it hands back what an earlier run of this session wrote. */
  async #inputOrigin({ key, replaces }: Slot, value: unknown): Promise<string[]> {
    const { session, entry } = this.#run;
    const recorder = this.#recorder;
    const pieces = this.#piecesOf(value);
    const keepsNothing = replaces && ![...pieces.keys()].some((piece) => this.#pieces.has(piece));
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
      ...[...pieces].flatMap(([piece, held]) =>
        this.#recalled.has(piece) ? recorder.codec.within(held) : [],
      ),
    ];
    await this.#verifyMarks(traced);
    const messages = await admit(recorder, recorder.copies(this.#messagesBeyond(value, traced)), entry);
    return [...new Set([...entry, ...merged, ...earlier, ...messages])];
  }

  /** The messages within `value`, less one for each of `known` that equals it. */
  #messagesBeyond(value: unknown, known: readonly Message[]): Message[] {
    const { codec } = this.#recorder;
    const messages = codec.within(value);
    if (known.length === 0) return messages;
    const counts = new Map<string, number>();
    const count = (message: Message, change: number): number => {
      const subject = subjectOf([], message, codec.asStored);
      const total = (counts.get(subject) ?? 0) + change;
      counts.set(subject, total);
      return total;
    };
    for (const message of known) count(message, 1);
    return messages.filter((message) => count(message, -1) < 0);
  }
}
