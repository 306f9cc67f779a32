/**
 * All that the adapter relies on in LangChain, LangGraph and Deep Agents beyond their documented API. A test holds
 * each name here against the installed packages, and the adapter's other files against this one.
 */

import type { Message, ToolCall } from "../codec/messages.js";

/** The names that are read as keys or compared as values, and are no member of a type below. */
export const PRIVATE_KEYS: readonly string[] = [
  // Messages and tools
  "langchain.message",
  "lc_kwargs",
  "lc_namespace",
  "lc_direct_tool_output",
  "lc_source",
  "isCustomTool",
  // The config of a running node
  "ls:tracing_async_local_storage",
  "lc:child_config",
  "langgraph_node",
  "langgraph_path",
  "__pregel_task_id",
  "__pregel_call",
  "__pregel_scratchpad",
  "__pregel_push",
  "subgraphCounter",
  "interruptCounter",
  // Channels and what is written to them
  "BinaryOperatorAggregate",
  "DeltaChannel",
  "LastValue",
  "lg_name",
  "__overwrite__",
  "__interrupt__",
  "__resume__",
  "__error__",
  "__no_writes__",
  "branch:",
  "join:",
  // createAgent's nodes
  "jumpTo",
  "getState",
  "setState",
  "func",
  // Deep Agents
  "FilesystemMiddleware",
  "/large_tool_results/",
  "_summarizationEvent",
  "lc_evicted_to",
  "memoryContents",
  "userMemory",
  "projectMemory",
  "skillsMetadata",
  "pinnedSkills",
];

export interface Config {
  configurable?: Record<string, unknown>;
  metadata?: Record<string, unknown>;
  signal?: AbortSignal;
  toolCall?: ToolCall;
  state?: unknown;
}

export interface Runnable {
  name?: string;
  invoke(input: unknown, config?: Config): Promise<unknown>;
}

export interface GraphNode {
  bound: Runnable;
}

export interface Channel {
  lc_graph_name: string;
  isAvailable(): boolean;
  get(): unknown;
  update(values: unknown[]): boolean;
  /** With no argument, an empty channel of the same kind. */
  fromCheckpoint(): Channel;
}

export interface Serializer {
  dumpsTyped(value: unknown): Promise<[string, Uint8Array]>;
  loadsTyped(type: string, bytes: Uint8Array): Promise<unknown>;
}

export interface Checkpointer {
  serde: Serializer;
  getTuple(
    config: Config,
  ): Promise<{ metadata?: Record<string, unknown>; parentConfig?: Config } | undefined>;
}

export type PendingWrite = [taskId: string, channel: string, value: unknown];

/** One execution of a graph. When `Pregel._runLoop` gets it, the checkpoint is loaded and the input not yet applied. */
export interface Loop {
  input: unknown;
  config: Config;
  nodes: Record<string, GraphNode>;
  channels: Record<string, Channel>;
  tasks: Record<string, { id: string; name: string; path: unknown[]; triggers: string[]; writes: unknown[] }>;
  status: string;
  /** The last step that the recursion limit allows. */
  stop: number;
  stream: { push(chunk: unknown): void };
  checkpoint: { id: string; channel_versions: Record<string, unknown> };
  checkpointMetadata: Record<string, unknown>;
  checkpointPendingWrites: PendingWrite[];
  checkpointer: Checkpointer | undefined;
  prevCheckpointConfig: Config | undefined;
  store: BatchedStore | undefined;
  cache: unknown;
  output: unknown;
  readonly isNested: boolean;
  readonly isResuming: boolean;
  /** Applies the writes of the step before, and prepares the next. False if there is none. */
  tick(parameters: unknown): Promise<boolean>;
  putWrites(taskId: string, writes: [channel: string, value: unknown][]): void;
  /** Applies the input. */
  _first(inputKeys: unknown): Promise<void>;
  /** Follows each change to the channels, with or without a checkpointer. */
  _putCheckpoint(metadata: Record<string, unknown>): unknown;
}

const LOOP: Record<keyof Loop, true> = {
  input: true,
  config: true,
  nodes: true,
  channels: true,
  tasks: true,
  status: true,
  stop: true,
  stream: true,
  checkpoint: true,
  checkpointMetadata: true,
  checkpointPendingWrites: true,
  checkpointer: true,
  prevCheckpointConfig: true,
  store: true,
  cache: true,
  output: true,
  isNested: true,
  isResuming: true,
  tick: true,
  putWrites: true,
  _first: true,
  _putCheckpoint: true,
};

/** A loop exists only while a graph runs, so that is when its shape is proven. */
export const missingFrom = (loop: Loop): string | undefined =>
  Object.keys(LOOP).find((name) => !(name in loop));

export interface Graph {
  name?: string;
  nodes: Record<string, GraphNode>;
  channels: Record<string, Channel>;
  _runLoop(this: Graph, parameters: { loop: Loop; config: Config }): Promise<void>;
  invoke(this: Graph, ...args: unknown[]): Promise<unknown>;
  batch(this: Graph, ...args: unknown[]): Promise<unknown>;
  stream(this: Graph, ...args: unknown[]): Promise<unknown>;
  streamEvents(this: Graph, ...args: unknown[]): unknown;
  bulkUpdateState(
    this: Graph,
    config: Config,
    steps: { updates: { values?: unknown }[] }[],
  ): Promise<unknown>;
}

export interface Tool {
  name: string;
  description?: string;
  responseFormat?: string;
  call(this: Tool, input: unknown, config?: Config, tags?: string[]): Promise<unknown>;
  _call(input: unknown, ...rest: unknown[]): unknown;
}

export type RunnableTool = { name: string } & Record<
  "invoke" | "batch" | "stream",
  (this: RunnableTool, ...args: unknown[]) => Promise<unknown>
>;

export interface ToolRequest {
  toolCall: ToolCall;
  tool?: Tool | undefined;
}

type ToolHandler = (request: ToolRequest) => Promise<unknown>;

export interface ToolNode extends Runnable {
  tools: Tool[];
  /** Only langchain's ToolNode has this: its middleware, chained. */
  wrapToolCall?: ((request: ToolRequest, handler: ToolHandler) => Promise<unknown>) | undefined;
  runTool(this: ToolNode, call: ToolCall, config: Config, state: unknown): Promise<unknown>;
}

export interface AgentOptions {
  name?: string;
  systemPrompt?: string | Message;
  tools?: object[];
  middleware?: { name: string; tools?: object[]; [hook: string]: unknown }[];
}

export interface Agent {
  constructor: new (options: AgentOptions) => Agent;
  options: AgentOptions;
  readonly graph: Graph;
  invoke(this: Agent, ...args: unknown[]): unknown;
  stream(this: Agent, ...args: unknown[]): unknown;
  streamEvents(this: Agent, ...args: unknown[]): unknown;
}

export type CallOptions = Record<string, unknown>;

export interface ChatModel {
  _llmType(): string;
  generate(
    this: ChatModel,
    prompts: unknown[][],
    options?: CallOptions,
    callbacks?: unknown,
  ): Promise<{ generations: { message?: Message; generationInfo?: Record<string, unknown> }[][] }>;
  _streamIterator(this: ChatModel, input: unknown, options?: CallOptions): AsyncGenerator<Message>;
  streamEvents(this: ChatModel, input: unknown, options?: CallOptions, ...rest: unknown[]): unknown;
  _streamChatModelEvents(messages: Message[], options: CallOptions): AsyncGenerator;
}

/** A queue in front of the app's store. */
export interface BatchedStore {
  store: Store;
  enqueueOperation(operation: unknown): Promise<unknown>;
}

export type Store = Record<
  "put" | "batch" | "get" | "search" | "textSearch" | "vectorSearch" | "hybridSearch",
  (this: Store, ...args: unknown[]) => Promise<unknown>
>;

export interface Retriever {
  invoke(this: Retriever, ...args: unknown[]): Promise<{ pageContent: string; metadata?: unknown }[]>;
}

export interface Queue {
  add(this: Queue, work: (...args: unknown[]) => unknown, options?: unknown): Promise<unknown>;
}

export const START = "__start__";
export const MODEL_NODE = "model_request";
/** The task id of writes that come from a `Command` input. */
export const NO_TASK = "00000000-0000-0000-0000-000000000000";

export const SENDS = "__pregel_tasks";
/** Set in the checkpoint metadata of a guarded custom graph, where marks may be absent or be a sub-run's. */
export const GUARDED_CHECKPOINT = "sasy";

/** Whether a channel only steers the graph, and holds no data. */
export const isSignal = (channel: string): boolean =>
  /^(branch:|join:|jumpTo$|__(interrupt|resume|error|no_writes)__$)/.test(channel);

export const taskIdOf = (config: Config | undefined): string | undefined =>
  config?.configurable?.__pregel_task_id as string | undefined;

export const isToolNode = (node: Runnable): node is ToolNode => "runTool" in node;

/** Whether langchain's `createAgent` built the node. LangGraph's own node class keeps no state. */
export const isAgentNode = (node: Runnable): boolean =>
  "getState" in node && "setState" in node && "func" in node;

export const isAgentGraph = ({ nodes }: Pick<Graph, "nodes">): boolean =>
  MODEL_NODE in nodes &&
  Object.entries(nodes).every(([name, { bound }]) => name === START || isAgentNode(bound));
