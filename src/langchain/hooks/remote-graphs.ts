/** A RemoteGraph runs on a server, where nothing is recorded, so all that it gives is of unknown origin. */

import { declareAll, recordUnknown } from "../../provenance/sources.js";
import { textsIn } from "../../provenance/values.js";
import { tolerate } from "../../session/observe.js";
import { currentScope, isLive, type Scope } from "../../session/scope.js";
import { patch } from "./patch.js";

type Streams = (this: RemoteGraph, ...args: unknown[]) => AsyncGenerator;
type Fetches = (this: RemoteGraph, ...args: unknown[]) => Promise<unknown>;

/** `invoke`, `stream`, `batch` and pipes all end in `_streamIterator`. */
export interface RemoteGraph {
  graphId: string;
  _streamIterator: Streams;
  getStateHistory: Streams;
  getState: Fetches;
  streamEvents: Fetches;
}

/** The name under which `ToolOutput` lists the texts that a RemoteGraph gave to a session's own body. */
const REMOTE_GRAPH = "forebear:remote";

/** Call it before the request, since an error or an interrupt has text too. The result takes each value that comes. */
async function beginReading(
  scope: Scope,
  { graphId }: RemoteGraph,
  input?: unknown,
): Promise<(value: unknown) => Promise<unknown> | undefined> {
  // A session that a tool body opens hands what it reads to that body.
  const { session, computation, caller } = scope;
  const source = `remote graph:${graphId}`;
  await tolerate(scope, async () => {
    await recordUnknown(session, computation, source);
    if (!computation && caller) await recordUnknown(caller.session, caller, source);
  });
  if (computation) return () => undefined;
  // The app may pass a text on as a user's message. One that the server only repeats is still the user's.
  const known = new Set(textsIn(input));
  return (value) => {
    const texts = textsIn(value).filter((text) => !known.has(text) && known.add(text));
    return isLive(scope)
      ? tolerate(scope, () => declareAll(session, undefined, REMOTE_GRAPH, texts))
      : undefined;
  };
}

async function* watch(
  scope: Scope,
  graph: RemoteGraph,
  input: unknown,
  values: AsyncGenerator,
): AsyncGenerator {
  const read = await beginReading(scope, graph, input);
  for await (const value of values) {
    await read(value);
    yield value;
  }
}

export function hookRemoteGraphs(prototype: RemoteGraph): void {
  for (const method of ["_streamIterator", "getStateHistory"] as const) {
    patch(
      prototype,
      method,
      (original) =>
        function (...args) {
          const scope = currentScope();
          const input = method === "_streamIterator" ? args[0] : undefined;
          const values = original.apply(this, args);
          return scope && isLive(scope) ? watch(scope, this, input, values) : values;
        },
    );
  }
  for (const method of ["getState", "streamEvents"] as const) {
    patch(
      prototype,
      method,
      (original) =>
        function (...args) {
          const scope = currentScope();
          if (!scope || !isLive(scope)) return original.apply(this, args);
          return beginReading(scope, this).then(async (read) => {
            const result = await original.apply(this, args);
            // What `streamEvents` gives is a handle, with a client in it.
            if (method === "getState") await read(result);
            return result;
          });
        },
    );
  }
}
