import { Readable } from "node:stream";
import { isPlainObject } from "../lib/json.js";
import { isObject } from "../lib/option-rules.js";
import { inScope, type Scope } from "./scope.js";

/** Lets go of a session whose stream was dropped unread. */
const abandoned = new FinalizationRegistry<() => Promise<void>>((release) => void release());

type Step = "next" | "return" | "throw";

/** Each step of `iterator` runs in `scope`, which stays open until the last. */
function bindIterator(scope: Scope, iterator: AsyncIterator<unknown>): Required<AsyncIterator<unknown>> {
  const release = scope.session.hold({ idle: true });
  const bindStep = (name: Step) => {
    const original = iterator[name]?.bind(iterator);
    return async (value?: unknown): Promise<IteratorResult<unknown>> => {
      let result: IteratorResult<unknown> = { done: true, value };
      try {
        if (original) result = await inScope(scope, () => original(value));
        else if (name === "throw") throw value;
        return result;
      } finally {
        if (result.done) await release();
      }
    };
  };
  const steps = { next: bindStep("next"), return: bindStep("return"), throw: bindStep("throw") };
  abandoned.register(steps.next, release);
  return steps;
}

/** A stream's source runs in the context of whoever reads it, so reads go through a second stream. */
function bindWebStream(scope: Scope, stream: ReadableStream): ReadableStream {
  const reader = stream.getReader();
  const steps = bindIterator(scope, {
    next: () => reader.read() as Promise<IteratorResult<unknown>>,
    return: async (reason) => ({ done: true, value: await reader.cancel(reason) }),
  });
  const source: UnderlyingDefaultSource = {
    async pull(controller) {
      const { done, value } = await steps.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: async (reason) => void (await steps.return(reason)),
  };
  const bound = new ReadableStream(source, { highWaterMark: 0 });
  if (!("next" in stream)) return bound;
  // LangChain's streams are also their own iterators, and LangGraph's have an abort signal.
  const iterable = { ...steps, [Symbol.asyncIterator]: () => bound, [Symbol.asyncDispose]: steps.return };
  return Object.assign(bound, iterable, "signal" in stream && { signal: stream.signal });
}

function bindNodeStream(scope: Scope, stream: Readable): Readable {
  const release = scope.session.hold({ idle: true });
  const read = stream._read.bind(stream);
  stream._read = (size) => inScope(scope, () => read(size));
  abandoned.register(stream, release);
  return stream.once("close", () => void release());
}

/** Keeps the stream that a session's body returned in that session, also as a member of a plain object. */
export function keepInScope<T>(scope: Scope, value: T): T {
  if (!isPlainObject(value) || Symbol.asyncIterator in value) return bindStream(scope, value);
  const members = Object.entries(value).map(([name, member]) => [name, bindStream(scope, member)] as const);
  return members.every(([name, member]) => Object.is(member, value[name]))
    ? value
    : (Object.fromEntries(members) as T);
}

/** Anything but a stream is returned as it is. */
function bindStream<T>(scope: Scope, value: T): T {
  if (!isObject(value)) return value;
  // The tag is tested first because the mere mention of `Response` makes Node load its HTTP client.
  if (Object.prototype.toString.call(value) === "[object Response]" && value instanceof Response) {
    return value.body && !value.body.locked
      ? (new Response(bindWebStream(scope, value.body), value) as T)
      : value;
  }
  if (!(Symbol.asyncIterator in value)) return value;
  if (value instanceof ReadableStream) return value.locked ? value : (bindWebStream(scope, value) as T);
  if (value instanceof Readable) return bindNodeStream(scope, value) as T;
  if (typeof value.next === "function") {
    return Object.assign(value, bindIterator(scope, value as unknown as AsyncIterator<unknown>));
  }
  const iterate = (value as unknown as AsyncIterable<unknown>)[Symbol.asyncIterator].bind(value);
  const release = scope.session.hold({ idle: true });
  abandoned.register(value, release);
  return Object.assign(value, {
    [Symbol.asyncIterator](): AsyncIterator<unknown> {
      const steps = bindIterator(scope, inScope(scope, iterate));
      void release();
      return steps;
    },
  });
}
