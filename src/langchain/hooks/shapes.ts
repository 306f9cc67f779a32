import type { Message, ToolCall } from "../codec/messages.js";

/* The parts of LangChain's and LangGraph's classes that the hooks rely on. Few of them are public. */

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
