import type { Standing } from "../../provenance/codec.js";
import { isPlainObject, plainJson } from "../../lib/json.js";
import type { Role } from "../../policy/graph-view.js";

export type Fields = Record<string, unknown>;

export interface RequestedCall {
  id: string | undefined;
  name: string;
  /** JSON as a policy reads it, or the raw text if `malformed`. */
  arguments: string;
  /** An agent never runs a call whose arguments do not parse. */
  malformed: boolean;
  /** The trace shows that the tool threw, whatever the answer says. */
  failed?: boolean;
  /** Positions of the answers that sub-agents gave inside the tool, from 0. */
  reads?: number[];
}

/** A recorded message, whichever format it came in. The role `agent` is a tool's answer, or has a `source`. */
export interface Message {
  role: Role;
  text: string;
  /** The content as the adapter records it, if it is more than one text. */
  blocks?: string | undefined;
  name?: string | undefined;
  calls: RequestedCall[];
  /** The id of the call that it answers. */
  callId?: string | undefined;
  /** That call itself, where the reader has already found it. */
  answers?: RequestedCall | undefined;
  failed?: boolean;
  /** It came by no call of the app's: it is an attachment, or the output of this tool that the provider ran. */
  source?: string;
  /** Middleware or another agent wrote it, so it is nobody's own words and may repeat anything before it. */
  derived?: boolean;
  /** What the mark says, if the message comes from a guarded run. */
  standing?: Standing | undefined;
  /** Positions of the messages that it was computed from, from 0. Default: all before it. */
  inputs?: number[];
  /** Which message of the log it is part of, from 1. Default: its own position. */
  number?: number | undefined;
}

export interface Conversation {
  /** Its own `id` or its thread's, or else its position in the file, from 1. */
  id: string;
  file: string;
  line: number;
  messages: Message[];
  /** The members beside its messages, such as labels. */
  fields: Fields;
}

/** For a message that a log holds many times, and so at no one place. */
export const unnumbered = (message: Message): Message => ({ ...message, number: undefined });

export const optionalText = (value: unknown): string | undefined =>
  (typeof value === "string" && value !== "") || typeof value === "number" ? String(value) : undefined;

/** The value at a path of keys joined by dots. */
export function at(value: unknown, path: string): unknown {
  let found = value;
  for (const key of path.split(".")) found = isPlainObject(found) ? found[key] : undefined;
  return found;
}

/** The first of these paths that has a value. Logs spell one thing in several ways. */
export const firstAt = (value: unknown, ...paths: string[]): unknown =>
  paths.map((path) => at(value, path)).find((found) => found !== undefined && found !== null);

export const textAt = (value: unknown, ...paths: string[]): string | undefined =>
  paths.map((path) => optionalText(at(value, path))).find((text) => text !== undefined);

/** Exports often hold JSON as text, some of them twice over. Any other value is returned as it is. */
export function decoded(value: unknown): unknown {
  if (typeof value !== "string" || !/^\s*"?[[{]/.test(value)) return value;
  try {
    const parsed: unknown = JSON.parse(value);
    return typeof parsed === "string" ? JSON.parse(parsed) : parsed;
  } catch {
    return value;
  }
}

export function readCall(value: unknown, malformed = false): RequestedCall {
  const name =
    textAt(value, "function.name", "custom.name", "name", "toolName") ?? (malformed ? "" : undefined);
  if (name === undefined) throw new Error("has a tool call with no name");
  const id = textAt(value, "call_id", "callId", "toolCallId", "toolUseId", "id");
  // A free-form tool takes any text.
  const isFreeForm = textAt(value, "type")?.startsWith("custom");
  const given = isFreeForm
    ? { input: firstAt(value, "custom.input", "input") }
    : (firstAt(value, "function.arguments", "arguments", "args", "input") ?? {});
  if (typeof given !== "string") return { id, name, arguments: plainJson(given), malformed };
  try {
    return { id, name, arguments: plainJson(JSON.parse(given.trim() || "{}")), malformed };
  } catch {
    return { id, name, arguments: given, malformed: true };
  }
}

/** Calls that wait for their answers. */
export class OpenCalls<Request> {
  readonly #open: { call: RequestedCall; request: Request }[] = [];

  get waiting(): readonly { call: RequestedCall; request: Request }[] {
    return this.#open;
  }

  add(call: RequestedCall, request: Request): void {
    this.#open.push({ call, request });
  }

  /** Takes the call that an answer belongs to: of the latest request that has a match, the first one left. */
  take({
    answers,
    callId,
    name,
  }: Pick<Message, "answers" | "callId" | "name">): { call: RequestedCall; request: Request } | undefined {
    const matches = ({ call }: { call: RequestedCall }): boolean => {
      if (answers) return call === answers;
      if (callId !== undefined && call.id !== undefined) return call.id === callId;
      return name === undefined || call.name === name;
    };
    let found = this.#open.findLastIndex(matches);
    if (found < 0) return undefined;
    const request = this.#open[found]?.request;
    for (let index = found, entry; (entry = this.#open[--index]) && entry.request === request; ) {
      if (matches(entry)) found = index;
    }
    return this.#open.splice(found, 1)[0];
  }
}
