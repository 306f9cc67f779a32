import { optionalText } from "./message.js";

/** One step of a trace, whichever tracer wrote it. Its payloads are still as the log has them. */
export interface RawSpan {
  id: string | undefined;
  trace: string | undefined;
  parent?: string | undefined;
  thread?: string | undefined;
  kind: "model" | "tool" | "other";
  name?: string | undefined;
  /** A date, or a number in any unit from seconds to nanoseconds. */
  start?: unknown;
  /** In order of preference. The first that holds messages counts. */
  inputs: unknown[];
  outputs: unknown[];
  /** What a tool was given. */
  args?: unknown;
  /** The id of the call that a tool ran for. */
  callId?: string | undefined;
  failed?: boolean;
  metadata?: unknown;
}

/** The names under which apps and tracers give a thread's id. */
export const THREAD_KEYS = [
  "thread_id",
  "threadId",
  "session_id",
  "sessionId",
  "conversation_id",
  "conversationId",
];

/** Milliseconds since 1970, or undefined. A date with no zone is in UTC. */
export function timeOf(value: unknown): number | undefined {
  if (Array.isArray(value))
    return Number(optionalText(value[0])) * 1e3 + Number(optionalText(value[1])) / 1e6;
  if (typeof value !== "number" && typeof value !== "string") return undefined;
  let time = Number(value);
  if (Number.isFinite(time)) {
    while (time > 1e14) time /= 1e3;
    return time < 1e11 ? time * 1e3 : time;
  }
  const [, whole, fraction = "0", zone] = /^(.*\d:\d\d:\d\d)(\.\d+)?(.*)$/.exec(String(value)) ?? [];
  time = Date.parse(whole ? `${whole}${zone || "Z"}` : String(value)) + Number(fraction) * 1e3;
  return Number.isNaN(time) ? undefined : time;
}
