import { isPlainObject } from "../../lib/json.js";
import { isObject } from "../../lib/option-rules.js";
import { isMessage, isSpoken, type Message, toMessage } from "./messages.js";

export interface Command {
  lg_name: "Command";
  update?: unknown;
  resume?: unknown;
  goto?: unknown[];
}

export const isCommand = (value: unknown): value is Command => isObject(value) && value.lg_name === "Command";

const copyWith = <T extends object>(original: T, fields: Partial<T>): T =>
  Object.assign(Object.create(Object.getPrototypeOf(original)), original, fields);

export const changeCommand: (command: Command, fields: Partial<Command>) => Command = copyWith;

/** The conversation in a node's input. */
export function messagesOf(state: unknown): readonly Message[] {
  const messages = isObject(state) && !Array.isArray(state) ? state.messages : state;
  return Array.isArray(messages) && (messages.length === 0 || isMessage(messages.at(-1))) ? messages : [];
}

/** `given` is the message, or the string, pair or dictionary that stood for it. */
type Replace = (message: Message, given: unknown) => unknown;

/** Whether the state makes a message of `write`, which is one item, alone or in a list, under `key`. */
export type Coerces = (key: string, write: unknown) => boolean;

/** The field in which an `Overwrite` holds a key's whole new value. */
const OVERWRITE = "__overwrite__";

/** `Array.map`, but it returns `items` itself if nothing changed. */
function mapItems<T>(items: T[], change: (item: T) => T): T[] {
  const changed = items.map(change);
  return changed.every((item, index) => item === items[index]) ? items : changed;
}

function replaceInValue(value: unknown, replace: Replace, coerces?: (write: unknown) => boolean): unknown {
  const replaceOne = (item: unknown): unknown => {
    const message =
      !isMessage(item) && coerces?.(Array.isArray(value) ? [item] : item) ? toMessage(item) : item;
    return isSpoken(message) ? replace(message, item) : item;
  };
  if (Array.isArray(value)) return mapItems(value, replaceOne);
  if (isObject(value) && OVERWRITE in value) {
    // It passes by the reducer, so nothing in it becomes a message.
    const replaced = replaceInValue(value[OVERWRITE], replace);
    return replaced === value[OVERWRITE] ? value : copyWith(value, { [OVERWRITE]: replaced });
  }
  const isLike = typeof value === "string" || (isObject(value) && ("role" in value || "content" in value));
  return isLike || isMessage(value) ? replaceOne(value) : value;
}

/**
 * Gives `update` (a run's input or a node's result) with each of its messages replaced. Nothing is changed in
 * place. Whatever the state `coerces` into a message is first made one.
 */
export function replaceMessages(update: unknown, replace: Replace, coerces?: Coerces): unknown {
  const replaceEntries = (entries: [string, unknown][]): [string, unknown][] =>
    mapItems(entries, (entry): [string, unknown] => {
      const value = replaceInValue(entry[1], replace, coerces && ((write) => coerces(entry[0], write)));
      return value === entry[1] ? entry : [entry[0], value];
    });
  if (isMessage(update)) return replaceInValue(update, replace);
  if (isCommand(update)) {
    const inner = update.update;
    const isPairs = Array.isArray(inner) && inner.every((pair) => Array.isArray(pair) && pair.length === 2);
    const replaced = isPairs ? replaceEntries(inner) : replaceMessages(inner, replace, coerces);
    return replaced === inner ? update : changeCommand(update, { update: replaced });
  }
  if (Array.isArray(update)) return mapItems(update, (item) => replaceMessages(item, replace, coerces));
  if (!isPlainObject(update)) return update;
  const entries = Object.entries(update);
  const replaced = replaceEntries(entries);
  return replaced === entries ? update : Object.fromEntries(replaced);
}
