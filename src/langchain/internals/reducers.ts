import { isMessage } from "./message-objects.js";
import type { Channel } from "./shapes.js";
import type { Coerces } from "./updates.js";

const REDUCING = ["BinaryOperatorAggregate", "DeltaChannel"];

function holdsOtherData(channel: Channel): boolean {
  const value = channel.isAvailable() ? channel.get() : [];
  return !Array.isArray(value) || (value.length > 0 && !isMessage(value.at(-1)));
}

/** Asks the reducers, on empty channels. They are pure: LangGraph itself repeats them for each router. */
export const reducersCoerce =
  (channels: Record<string, Channel>): Coerces =>
  (key, write) => {
    const channel = channels[key];
    if (!channel || !REDUCING.includes(channel.lc_graph_name) || holdsOtherData(channel)) return false;
    try {
      const probe = channel.fromCheckpoint();
      probe.update([write]);
      return [probe.get()].flat().some(isMessage);
    } catch {
      return false;
    }
  };
