/** What `forebear/core` knows of LangChain. This file, and those that import it for that entry, load none of it. */

import type { AsyncLocalStorage } from "node:async_hooks";
import { InstrumentationError } from "../errors.js";
import { refuse } from "../session/observe.js";
import { currentScope } from "../session/scope.js";
import type { ToJsonSchema } from "../toolset/list.js";
import { settings } from "./settings.js";

interface Adapter {
  installHooks(): void;
  isInstalled(): boolean;
  /** Runs the body of a session. */
  around<T>(body: () => T | Promise<T>): Promise<T>;
  toJsonSchema: ToJsonSchema;
}

/** Filled in when the entry `forebear` is loaded. */
export const loaded: { adapter?: Adapter } = {};

/** Where every copy of LangChain keeps its AsyncLocalStorage, and where a context of that keeps its config. */
export const STORAGE: unique symbol = Symbol.for("ls:tracing_async_local_storage");
export const CONFIG: unique symbol = Symbol.for("lc:child_config");

type Context = { extra?: { [CONFIG]?: { metadata?: { langgraph_node?: string } } } } | undefined;

const UNGUARDED =
  'A LangChain agent ran in a session of "forebear/core", which cannot check its tool calls. Import session from ' +
  '"forebear", or call instrument({ langchain: false }) if you check each call yourself.';
let isWatching = false;

function refuseGraphsIn(storage: AsyncLocalStorage<Context>): void {
  const run = storage.run.bind(storage);
  storage.run = ((context: Context, ...rest: [() => never]) => {
    const isNode = context?.extra?.[CONFIG]?.metadata?.langgraph_node !== undefined;
    const scope = isNode && settings.langchain !== false ? currentScope() : undefined;
    if (scope && !loaded.adapter?.isInstalled())
      refuse(scope, new InstrumentationError("unguarded_graph", UNGUARDED));
    return run(context, ...rest);
  }) as typeof run;
}

/** LangGraph enters each node through a global AsyncLocalStorage, which it sets as it loads: perhaps later. */
function refuseGraphs(): void {
  if (isWatching) return;
  isWatching = true;
  const storage = (globalThis as { [STORAGE]?: AsyncLocalStorage<Context> })[STORAGE];
  if (storage) return refuseGraphsIn(storage);
  Object.defineProperty(globalThis, STORAGE, {
    configurable: true,
    set(value: AsyncLocalStorage<Context>) {
      Object.defineProperty(globalThis, STORAGE, { value, writable: true, enumerable: true });
      refuseGraphsIn(value);
    },
  });
}

/** Guards LangChain's agents in sessions or, where only `forebear/core` is loaded, refuses them. */
export function guardLangChain(): void {
  if (loaded.adapter) loaded.adapter.installHooks();
  else refuseGraphs();
}

/** Without LangChain, a library's schema must convert itself, as those of zod 4.2 and ArkType do. */
export const schemaAsJson: ToJsonSchema = (schema) => {
  if (loaded.adapter) return loaded.adapter.toJsonSchema(schema);
  const standard = (schema as { "~standard"?: { jsonSchema?: { input(options: object): unknown } } })[
    "~standard"
  ];
  if (!standard) return schema;
  if (!standard.jsonSchema) throw new Error("a tool's schema cannot be read; give it as JSON Schema");
  return standard.jsonSchema.input({ target: "draft-07" });
};
