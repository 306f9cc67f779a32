import { AsyncResource } from "node:async_hooks";
import { patch } from "./patch.js";
import type { Queue } from "./shapes.js";

/**
 * Work that waits in one of LangChain's queues, such as a request under `maxConcurrency` or a background
 * callback, would run in the context of the work before it, and so in another session.
 */
export function hookQueues(prototype: Queue): void {
  patch(
    prototype,
    "add",
    (original) =>
      function (this: Queue, work, options) {
        const context = new AsyncResource("forebear.queue");
        return original.call(this, (...args) => context.runInAsyncScope(work, undefined, ...args), options);
      },
  );
}
