import { InstrumentationError } from "../../errors.js";
import { canonicalJson } from "../../lib/canonical.js";
import { isMessage, type Message, toMessage } from "../codec/messages.js";
import type { Channel } from "./shapes.js";
import type { Coerces } from "../codec/updates.js";

const REDUCING = ["BinaryOperatorAggregate", "DeltaChannel"];

function holdsOtherData(channel: Channel): boolean {
  const value = channel.isAvailable() ? channel.get() : [];
  return !Array.isArray(value) || (value.length > 0 && !isMessage(value.at(-1)));
}

const messagesIn = (channel: Channel): Message[] =>
  channel.isAvailable() ? [channel.get()].flat().filter(isMessage) : [];

const gistOf = ({ type, name, content }: Message): string => canonicalJson([type, name, content]);

/** The messages that an empty `channel` gains from a write. None if it cannot be made, or the reducer refuses it. */
function gainedFrom(channel: Channel, makeWrite: () => unknown): Message[] {
  try {
    const probe = channel.fromCheckpoint();
    const defaults = new Set(messagesIn(probe));
    probe.update([makeWrite()]);
    return messagesIn(probe).filter((message) => !defaults.has(message));
  } catch {
    return [];
  }
}

/**
 * Asks the reducers, on empty channels. They are pure: LangGraph itself repeats them for each router. A write
 * counts only if the message that would be put in its place has the same effect.
 */
export const reducersCoerce =
  (channels: Record<string, Channel>): Coerces =>
  (key, write) => {
    const channel = channels[key];
    if (!channel || !REDUCING.includes(channel.lc_graph_name) || holdsOtherData(channel)) return false;
    const made = gainedFrom(channel, () => write);
    if (made.length === 0) return false;
    const instead = gainedFrom(channel, () =>
      Array.isArray(write) ? write.map(toMessage) : toMessage(write),
    );
    if (made.map(gistOf).join() === instead.map(gistOf).join()) return true;
    if (channel.lc_graph_name === "DeltaChannel" && made.some(({ type }) => /^(human|system)$/.test(type))) {
      throw new InstrumentationError(
        "unsupported_feature",
        `The reducer of the delta channel ${key} makes a user or system message of other data. Replayed from a ` +
          "checkpoint, it would pass for new input. Write the message itself.",
      );
    }
    return false;
  };

/** The write that makes `channel` save `changed`, messages that it holds and that were edited in place. */
export function rewriteOf(channel: Channel, changed: Message[]): Message[] {
  const held = messagesIn(channel);
  const probe = channel.fromCheckpoint();
  probe.update([held]);
  probe.update([changed]);
  const { length } = messagesIn(probe);
  // The reducer replaces by id, appends, or keeps only the last write.
  return length === held.length ? changed : length > held.length ? [] : held;
}
