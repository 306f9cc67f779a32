import { createRequire } from "node:module";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { BaseRetriever } from "@langchain/core/retrievers";
import { RunnableToolLike } from "@langchain/core/runnables";
import { DynamicStructuredTool, DynamicTool, StructuredTool, Tool } from "@langchain/core/tools";
import { AsyncCaller } from "@langchain/core/utils/async_caller";
import { BaseStore, CompiledStateGraph, InMemoryStore } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { RemoteGraph } from "@langchain/langgraph/remote";
import { createAgent, FakeToolCallingModel } from "langchain";
import { hookAgents } from "./agents.js";
import { installBackstop } from "./backstop.js";
import { hookGraphs } from "./graphs.js";
import { hookModels } from "./models.js";
import { definer, unsupportedVersion } from "./patch.js";
import { hookQueues } from "./queues.js";
import { hookRemoteGraphs } from "./remote-graphs.js";
import { hookRetrievers } from "./retrievers.js";
import { type Agent, type Graph, isAgentGraph, isToolNode } from "./shapes.js";
import { hookStores } from "./stores.js";
import { hookRunnableTools, hookTools } from "./tools.js";
import { hookToolNode } from "./tool-nodes.js";

/** A module's exports, from either of its builds. */
type Exports = Record<string, unknown>;

function prototypeOf<T>(exports: Exports, name: string): T {
  const prototype: unknown = (exports[name] as { prototype?: unknown } | undefined)?.prototype;
  if (!prototype) throw unsupportedVersion(`class ${name}`);
  return prototype as T;
}

/** langchain does not export its classes, so a throwaway agent shows them, and that they are as expected. */
function hookLangChain(exports: Exports): void {
  const build = exports.createAgent as (options: object) => Agent;
  const Model = exports.FakeToolCallingModel as new () => unknown;
  const middleware = [{ name: "probe", wrapToolCall: (): undefined => undefined }];
  const agent = build({ model: new Model(), tools: [], middleware });
  const toolNode = agent.graph.nodes.tools?.bound;
  if (!isAgentGraph(agent.graph) || !toolNode || !isToolNode(toolNode) || !toolNode.wrapToolCall) {
    throw unsupportedVersion("agent graph of the known shape");
  }
  hookToolNode(toolNode);
  hookAgents(Object.getPrototypeOf(agent));
}

function hookLangGraph(exports: Exports): void {
  const pregel = definer(prototypeOf<Graph>(exports, "CompiledStateGraph"), "_runLoop");
  if (!pregel) throw unsupportedVersion("Pregel._runLoop");
  hookGraphs(pregel);
  for (const name of ["BaseStore", "InMemoryStore"]) hookStores(prototypeOf(exports, name));
}

/** A caller's queue is of the class that LangChain uses for all its queues. */
function hookCallerQueue(exports: Exports): void {
  const Caller = exports.AsyncCaller as new (options: object) => { queue?: object };
  hookQueues(Object.getPrototypeOf(new Caller({}).queue ?? {}));
}

const TOOL_SUBCLASSES = ["Tool", "DynamicTool", "DynamicStructuredTool"];

/** Each module that is hooked: its name, how, and its ES build. */
const MODULES: [specifier: string, hook: (exports: Exports) => void, esm: Exports][] = [
  [
    "@langchain/core/tools",
    (exports) =>
      hookTools(
        prototypeOf(exports, "StructuredTool"),
        TOOL_SUBCLASSES.map((name) => prototypeOf(exports, name)),
      ),
    { StructuredTool, Tool, DynamicTool, DynamicStructuredTool },
  ],
  [
    "@langchain/core/language_models/chat_models",
    (exports) => hookModels(prototypeOf(exports, "BaseChatModel")),
    { BaseChatModel },
  ],
  [
    "@langchain/core/retrievers",
    (exports) => hookRetrievers(prototypeOf(exports, "BaseRetriever")),
    { BaseRetriever },
  ],
  ["@langchain/core/utils/async_caller", hookCallerQueue, { AsyncCaller }],
  [
    "@langchain/core/runnables",
    (exports) => hookRunnableTools(prototypeOf(exports, "RunnableToolLike")),
    { RunnableToolLike },
  ],
  ["@langchain/langgraph", hookLangGraph, { CompiledStateGraph, BaseStore, InMemoryStore }],
  [
    "@langchain/langgraph/prebuilt",
    (exports) => hookToolNode(prototypeOf(exports, "ToolNode")),
    { ToolNode },
  ],
  [
    "@langchain/langgraph/remote",
    (exports) => hookRemoteGraphs(prototypeOf(exports, "RemoteGraph")),
    { RemoteGraph },
  ],
  ["langchain", hookLangChain, { createAgent, FakeToolCallingModel }],
];

/** The CommonJS builds that have not been loaded yet. Loading them here would double the start-up time. */
let awaited: { path: string; hook: (exports: Exports) => void }[] = [];
let loaded: NodeJS.Dict<NodeJS.Module> = {};
/** A CommonJS module that each of them loads, so that one look-up rules out all. */
let common = "";

function findCommonJsBuilds(): void {
  // A CommonJS bundle has no module URL, and any bundle may run far from node_modules.
  if (!import.meta.url) return;
  const require = createRequire(import.meta.url);
  loaded = require.cache;
  try {
    common = require.resolve("@langchain/core/singletons");
    awaited = MODULES.map(([specifier, hook]) => ({ path: require.resolve(specifier), hook }));
  } catch {
    awaited = [];
  }
}

/** Cheap enough to call before every step. */
export function hookLoadedCopies(): void {
  if (loaded[common] === undefined) return;
  for (const build of awaited) {
    const module = loaded[build.path];
    if (!module?.loaded) continue;
    awaited = awaited.filter((other) => other !== build);
    build.hook(module.exports);
  }
}

let installed = false;

export const isInstalled = (): boolean => installed;

export function installHooks(): void {
  if (!installed) {
    for (const [, hook, esm] of MODULES) hook(esm);
    findCommonJsBuilds();
    installBackstop(hookLoadedCopies);
    installed = true;
  }
  hookLoadedCopies();
}
