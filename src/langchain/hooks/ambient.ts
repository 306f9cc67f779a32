import type { Computation } from "../../provenance/computation.js";
import type { Scope } from "../../session/scope.js";
import type { Run } from "./run.js";
import type { Task } from "../pauses/task.js";

/** What was known when a graph was called, which is some ticks before its run begins. */
export interface Launch {
  entry: readonly string[];
  /** The caller reads the run's output while it goes on. */
  streamed: boolean;
}

/** The adapter's part of the scope. In a nested session, `run` and `task` still belong to the outer one. */
export interface Ambient {
  readonly run?: Run | undefined;
  readonly task?: Task | undefined;
  readonly launch?: Launch | undefined;
  /** Set while a ToolNode handles a call: the tools that have been checked for it. */
  readonly dispatched?: Set<string> | undefined;
  /** How many tool bodies enclose this code. */
  readonly depth: number;
  /** The code is a chat model's own, which may call another model. */
  readonly inModel?: boolean;
  /** The code is a store's own, whose methods call each other. */
  readonly inStore?: boolean;
}

const OUTERMOST: Ambient = { depth: 0 };

export const ambientOf = (scope: Scope): Ambient => (scope.adapter as Ambient | undefined) ?? OUTERMOST;

/** The scope of `computation`, which runs in `outer`. It is spelled out, which is far cheaper than a copy. */
export function scopeOf(outer: Scope, computation: Computation, adapter: Ambient): Scope {
  const { session, caller, authority, latch, agent } = outer;
  return { session, computation, caller, authority, latch, agent, adapter } satisfies Record<
    keyof Scope,
    unknown
  >;
}

/** Makes a pause of the enclosing graph node wait for `work`. */
export function tracked<T>(scope: Scope, work: Promise<T>): Promise<T> {
  const starter = scope.computation ?? scope.caller;
  return (starter && ambientOf(scope).task?.track(work, starter)) ?? work;
}
