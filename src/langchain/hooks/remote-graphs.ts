/** A RemoteGraph runs on a server, where nothing is recorded, so all that it gives is of unknown origin. */

import { fieldsOf } from "../../lib/option-rules.js";
import { Arrivals, whileArriving } from "../../provenance/arrivals.js";
import { recordUnknown } from "../../provenance/sources.js";
import { tolerate } from "../../session/observe.js";
import { currentScope, isLive, type Scope } from "../../session/scope.js";
import { patch } from "./patch.js";

type Streams = (this: RemoteGraph, input: unknown, options?: { streamMode?: unknown }) => AsyncGenerator;

interface RemoteEvent {
  method: string;
  params?: { namespace?: unknown[]; data?: unknown };
}

/** A stream of bytes, which is meant for a client, has no `thread`. */
interface RemoteRun {
  thread?: { onEvent(listener: (event: RemoteEvent) => void): unknown };
}

/** `invoke`, `stream`, `batch` and pipes all end in `_streamIterator`. */
export interface RemoteGraph {
  graphId: string;
  _streamIterator: Streams;
  getStateHistory: Streams;
  getState(this: RemoteGraph, ...args: unknown[]): Promise<unknown>;
  streamEvents(this: RemoteGraph, input: unknown, options?: { version?: string }): Promise<RemoteRun>;
}

/** The name under which `ToolOutput` lists the texts that a RemoteGraph gave to a session's own body. */
const REMOTE_GRAPH = "forebear:remote";
/** The stream modes in which each text comes whole. */
const WHOLE_MODES: readonly unknown[] = [undefined, "values", "updates"];

interface Reading {
  add: Arrivals["add"];
  declare: () => Promise<void>;
}

/**
 * Call it before the request, since an error or an interrupt has text too. Undefined inside a run, where whatever
 * is computed next depends on the unknown already.
 */
async function beginReading(
  scope: Scope,
  { graphId }: RemoteGraph,
  input?: unknown,
): Promise<Reading | undefined> {
  // A session that a tool body opens hands what it reads to that body.
  const { session, computation, caller } = scope;
  const source = `remote graph:${graphId}`;
  await tolerate(scope, async () => {
    await recordUnknown(session, computation, source);
    if (!computation && caller) await recordUnknown(caller.session, caller, source);
  });
  if (computation) return undefined;
  const arrivals = new Arrivals(session, REMOTE_GRAPH, input);
  return {
    add: (value, inPieces) => arrivals.add(value, inPieces),
    declare: async () => void (isLive(scope) && (await tolerate(scope, () => arrivals.declare()))),
  };
}

async function* collect(reading: Reading, values: AsyncGenerator, inPieces: boolean): AsyncGenerator {
  try {
    for await (const value of values) {
      reading.add(value, inPieces);
      yield value;
    }
  } catch (error) {
    const { message, interrupts } = fieldsOf(error);
    reading.add([message, interrupts], false);
    throw error;
  }
}

function liveScope(): Scope | undefined {
  const scope = currentScope();
  return scope && isLive(scope) ? scope : undefined;
}

export function hookRemoteGraphs(prototype: RemoteGraph): void {
  for (const method of ["_streamIterator", "getStateHistory"] as const) {
    patch(
      prototype,
      method,
      (original) =>
        function (...args) {
          const scope = liveScope();
          const values = original.apply(this, args);
          if (!scope) return values;
          const watch = async function* (graph: RemoteGraph): AsyncGenerator {
            const reading = await beginReading(
              scope,
              graph,
              method === "_streamIterator" ? args[0] : undefined,
            );
            const inPieces = [args[1]?.streamMode].flat().some((mode) => !WHOLE_MODES.includes(mode));
            yield* reading
              ? whileArriving(scope.session, collect(reading, values, inPieces), reading.declare)
              : values;
          };
          return watch(this);
        },
    );
  }
  patch(
    prototype,
    "getState",
    (original) =>
      async function (...args) {
        const scope = liveScope();
        const reading = scope && (await beginReading(scope, this));
        const state = await original.apply(this, args);
        reading?.add(state, false);
        await reading?.declare();
        return state;
      },
  );
  patch(
    prototype,
    "streamEvents",
    (original) =>
      function (...args) {
        const scope = liveScope();
        // The other versions throw at once.
        if (!scope || args[1]?.version !== "v3") return original.apply(this, args);
        return beginReading(scope, this, args[0]).then(async (reading) => {
          const run = await original.apply(this, args);
          if (!reading) return run;
          // Each of the run's views is fed by these events, and can be read for as long as the session lasts.
          scope.session.arriving.add(reading.declare);
          run.thread?.onEvent(({ method, params }) => {
            reading.add(params?.data, true);
            // The app may only await the output, which ends no stream. After a failure it is tried again.
            if (method === "lifecycle" && !params?.namespace?.length)
              void Promise.allSettled([reading.declare()]);
          });
          return run;
        });
      },
  );
}
