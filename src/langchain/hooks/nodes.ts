import { isGraphBubbleUp, isGraphInterrupt, isParentCommand } from "@langchain/langgraph";
import { Computation } from "../../provenance/computation.js";
import { isPlainObject } from "../../lib/json.js";
import { around, type Started } from "../../session/observe.js";
import { assertLive, currentScope, inScope, type Scope } from "../../session/scope.js";
import type { DeriveOptions } from "../../provenance/identify.js";
import { deriveIn, recorderOf } from "../codec/codec.js";
import { hasMark } from "../codec/mark.js";
import { settleUnfinished } from "./model-answers.js";
import { traceNodeFiles } from "./deep-agents.js";
import { type Ambient, ambientOf, scopeOf } from "./ambient.js";
import { grantedModelNode } from "./granted-tools.js";
import { copyMessage, type Message } from "../codec/messages.js";
import type { Run } from "./run.js";
import {
  type Config,
  type GraphNode,
  isToolNode,
  MODEL_NODE,
  type Runnable,
  START,
  taskIdOf,
} from "./shapes.js";
import { Task } from "../pauses/task.js";
import { type Coerces, messagesOf, replaceMessages } from "../codec/updates.js";

export interface MarkOptions extends Pick<DeriveOptions<Message>, "answersFor"> {
  coerces?: Coerces | undefined;
  /** A dictionary that stands for a message stays one, and holds that message's id and mark. */
  keepDictionaries?: boolean;
}

/** Gives `output` with every message in it marked. Those that are new or edited derive from `computation`. */
export async function markOutput(
  computation: Computation,
  output: unknown,
  { coerces, keepDictionaries, answersFor }: MarkOptions = {},
): Promise<unknown> {
  const recorder = recorderOf(computation.session);
  const unknown: Message[] = [];
  const dictionaries = new Map<object, Message>();
  const collect = (message: Message, given: unknown): object => {
    if (recorder.nodeOf(message) !== undefined) return message;
    const own = recorder.owns(message) ? message : copyMessage(message);
    if (!hasMark(own)) settleUnfinished(currentScope(), own);
    unknown.push(own);
    if (!keepDictionaries || !isPlainObject(given) || !("content" in given)) return own;
    const dictionary = { ...given };
    dictionaries.set(dictionary, own);
    return dictionary;
  };
  const marked = replaceMessages(output, collect, coerces);
  if (unknown.length > 0)
    computation.consumeAll(await deriveIn(computation, unknown, { mark: true, answersFor }));
  for (const [dictionary, { id, response_metadata }] of dictionaries)
    Object.assign(dictionary, { id, response_metadata });
  return marked;
}

/** The tool whose open call a node answers itself, as from a cache. A refusal is no answer. */
function answeredTool(task: Task, { type, status, tool_call_id: id }: Message): string | undefined {
  if (type !== "tool" || status === "error") return undefined;
  const messages = messagesOf(task.input);
  const asked = messages.findLastIndex((message) => message.type === "ai");
  const name = messages[asked]?.tool_calls?.find((call) => call.id === id)?.name;
  const isOpen = !messages.slice(asked).some((message) => message.tool_call_id === id);
  return isOpen && name !== undefined && !task.checked.includes(name) ? name : undefined;
}

async function runNode(
  scope: Scope,
  run: Run,
  outer: Task | undefined,
  name: string,
  node: Runnable,
  input: unknown,
  config: Config | undefined,
  started: Started<unknown>,
): Promise<unknown> {
  assertLive(scope);
  const id = taskIdOf(config);
  const isModelNode = run.isAgent && name === MODEL_NODE;
  const computation = new Computation(run.session, run.stepInputs, { parent: run.frontier, key: id });
  const task = new Task(run, outer, id, computation, input, isModelNode ? node.name : undefined);
  const adapter: Ambient = { run, task, depth: ambientOf(scope).depth };
  const runnable = isModelNode && scope.authority ? grantedModelNode(node) : node;
  if (!run.isAgent || (!isModelNode && !isToolNode(node))) run.mayBeEdited = true;
  const unexpose = run.expose(computation);
  const mark = (output: unknown): Promise<unknown> =>
    markOutput(computation, output, {
      coerces: run.coerces,
      keepDictionaries: !run.isAgent,
      answersFor: (message) => answeredTool(task, message),
    });
  try {
    const output = await inScope(scopeOf(scope, computation, adapter), () =>
      started(runnable.invoke(input, run.isAgent ? config : task.trackingTasks(config))),
    );
    assertLive(scope);
    const swallowed = task.requestIn(computation);
    if (swallowed) throw swallowed;
    if (run.isAgent) await traceNodeFiles(computation, input, output);
    return await mark(output);
  } catch (error) {
    scope.latch?.check();
    if (isGraphInterrupt(error)) throw await task.pause(error);
    // A subgraph's command for this graph is thrown, and then written as the node's result.
    if (isParentCommand(error)) error.command = (await mark(error.command)) as typeof error.command;
    if (isGraphBubbleUp(error)) throw error;
    // An error handler runs in the same step, and the error may quote whatever the node read.
    run.stepInputs = [...new Set([...run.stepInputs, ...computation.inputs()])];
    await task.forgetFailures();
    throw error;
  } finally {
    computation.close();
    run.frontier.absorb(task.seeds, computation);
    unexpose?.();
  }
}

/** Stand-ins for a graph's nodes, for one run. The graph itself may be running elsewhere, so it is not changed. */
export function guardNodes(scope: Scope, run: Run, outer: Task | undefined): Record<string, GraphNode> {
  const guard = ([name, node]: [string, GraphNode]): [string, GraphNode] => {
    if (name === START) return [name, node];
    const bound: Runnable = Object.create(node.bound);
    bound.invoke = (input, config) =>
      around(
        scope,
        () => node.bound.invoke(input, config),
        (started) => runNode(scope, run, outer, name, node.bound, input, config, started),
      );
    return [name, Object.assign(Object.create(node), { bound })];
  };
  return Object.fromEntries(Object.entries(run.loop.nodes).map(guard));
}
