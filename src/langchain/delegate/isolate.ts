import type { RunnableConfig } from "@langchain/core/runnables";
import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";

/** Tracing, streaming, limits and cancellation. The parent's `context`, `store` and `state` are not among them. */
const INHERITED = [
  "callbacks",
  "tags",
  "writer",
  "signal",
  "recursionLimit",
  "maxConcurrency",
  "durability",
  "control",
];

/** What LangGraph needs to checkpoint the child as a subgraph. Apps keep secrets under the other keys. */
const RUN_KEY = /^(?:__pregel_|checkpoint_|thread_id$)/;
const TRACE_KEY = /^(?:langgraph_|checkpoint_|ls_|lc_|thread_id$)/;

function pick(from: object | undefined, keep: (key: string) => boolean): Record<string, unknown> {
  return Object.fromEntries(Object.entries(from ?? {}).filter(([key]) => keep(key)));
}

/**
 * Runs `body` with none of the parent's data in reach. A graph reads the ambient config as well as the one that
 * it is given, so the ambient one is replaced, and LangChain's context variables go with it.
 */
export function isolated<T>(parent: RunnableConfig, body: () => Promise<T>): Promise<T> {
  const config: RunnableConfig = {
    ...pick(parent, (key) => INHERITED.includes(key)),
    configurable: pick(parent.configurable, (key) => RUN_KEY.test(key)),
    metadata: pick(parent.metadata, (key) => TRACE_KEY.test(key)),
  };
  const ambient = AsyncLocalStorageProviderSingleton;
  return ambient.getInstance().run(undefined, () => ambient.runWithConfig(config, body));
}
