import { isPlainObject } from "../../session/json.js";
import { isObject } from "../../session/option-rules.js";
import { isMessage, isSpoken, type Message, toMessage } from "./message-objects.js";

export interface Command {
  lg_name: "Command";
  update?: unknown;
  resume?: unknown;
  goto?: unknown[];
}

export const isCommand = (value: unknown): value is Command => isObject(value) && value.lg_name === "Command";

export const changeCommand = (command: Command, fields: Partial<Command>): Command =>
  Object.assign(Object.create(Object.getPrototypeOf(command)), command, fields);

/** The conversation in a node's input. */
export function messagesOf(state: unknown): readonly Message[] {
  const messages = isObject(state) && !Array.isArray(state) ? state.messages : state;
  return Array.isArray(messages) && (messages.length === 0 || isMessage(messages.at(-1))) ? messages : [];
}

type Replace = (message: Message) => Message;

/** `Array.map`, but it returns `items` itself if nothing changed. */
function mapItems<T>(items: T[], change: (item: T) => T): T[] {
  const changed = items.map(change);
  return changed.every((item, index) => item === items[index]) ? items : changed;
}

function replaceInValue(value: unknown, replace: Replace, coerce: boolean): unknown {
  const replaceOne = (item: unknown): unknown => {
    const message = coerce ? toMessage(item) : item;
    return isSpoken(message) ? replace(message) : message;
  };
  if (Array.isArray(value)) return mapItems(value, replaceOne);
  const isLike = typeof value === "string" || (isObject(value) && ("role" in value || "content" in value));
  return isLike || isMessage(value) ? replaceOne(value) : value;
}

/**
 * Gives `update` (a run's input or a node's result) with each of its messages replaced. Nothing is changed in
 * place. With `coerce`, whatever stands for a message under the key `messages` is first made one.
 */
export function replaceMessages(update: unknown, replace: Replace, coerce = false): unknown {
  const replaceEntries = (entries: [string, unknown][]): [string, unknown][] =>
    mapItems(entries, (entry): [string, unknown] => {
      const value = replaceInValue(entry[1], replace, coerce && entry[0] === "messages");
      return value === entry[1] ? entry : [entry[0], value];
    });
  if (isMessage(update)) return replaceInValue(update, replace, false);
  if (isCommand(update)) {
    const inner = update.update;
    const isPairs = Array.isArray(inner) && inner.every((pair) => Array.isArray(pair) && pair.length === 2);
    const replaced = isPairs ? replaceEntries(inner) : replaceMessages(inner, replace, coerce);
    return replaced === inner ? update : changeCommand(update, { update: replaced });
  }
  if (Array.isArray(update)) return mapItems(update, (item) => replaceMessages(item, replace, coerce));
  if (!isPlainObject(update)) return update;
  const entries = Object.entries(update);
  const replaced = replaceEntries(entries);
  return replaced === entries ? update : Object.fromEntries(replaced);
}
