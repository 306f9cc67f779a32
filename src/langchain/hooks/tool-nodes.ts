import { InstrumentationError } from "../../errors.js";
import { authorize } from "../../session/authorize.js";
import { Computation } from "../../provenance/computation.js";
import { DeniedError } from "../../session/denial.js";
import { around, isObserving, report } from "../../session/observe.js";
import { assertLive, currentScope, fatal, inScope, type Scope } from "../../session/scope.js";
import { withFields } from "../../lib/with-fields.js";
import { canonicalJson } from "../../lib/canonical.js";
import { answerWithText } from "../../provenance/sources.js";
import { answerOf, deriveIn, recorderOf } from "../codec/codec.js";
import { traceOffloadedResult } from "./deep-agents.js";
import { type Ambient, ambientOf, scopeOf, tracked } from "./ambient.js";
import { copyMessage, isMessage, type Message, type ToolCall } from "../codec/messages.js";
import { markOutput } from "./nodes.js";
import { definer, patch } from "./patch.js";
import type { Run } from "./run.js";
import { requireCustomGraphs } from "./run-guard.js";
import { type Config, isAgentNode, type Tool, type ToolNode, taskIdOf } from "./shapes.js";
import { assertCheckable, requireSessionIfAsked } from "./tools.js";
import { answerIn, denialMessage, errorMessage } from "../codec/tool-results.js";
import { messagesOf, replaceMessages } from "../codec/updates.js";

/** Tells `call` from the others of its message, whose ids may repeat or be missing. Undefined if it is not there. */
function placeOf({ tool_calls: calls = [] }: Message, call: ToolCall, config: Config): string | undefined {
  const same = (other: ToolCall): boolean =>
    other === call ||
    (other.id === call.id &&
      other.name === call.name &&
      canonicalJson(other.args) === canonicalJson(call.args));
  const first = calls.findIndex(same);
  if (first < 0) return undefined;
  if (first === calls.findLastIndex(same)) return String(first);
  // Of equal calls, one that was sent as a task of its own is a copy after a pause, but keeps its task's number.
  const path = config.metadata?.langgraph_path;
  const isSent = Array.isArray(path) && path[0] === "__pregel_push";
  return isSent ? `${first}.${path[1]}` : String(calls.indexOf(call));
}

/** Denies a tool outside the grant before LangChain can answer with the names or schemas of hidden tools. */
async function denyUngranted(
  scope: Scope,
  frame: Computation,
  call: ToolCall,
  tool?: Tool,
): Promise<Message | undefined> {
  if (!scope.authority || scope.authority.view(call.name, tool)) return undefined;
  const json = JSON.stringify(call.args ?? {});
  const { decision } = await authorize(scope, {
    tool: call.name,
    json,
    inputs: await frame.current(),
    implementation: tool,
  });
  ambientOf(scope).dispatched?.add(call.name);
  return answerOf(frame, denialMessage(call, decision), {});
}

const unknownTools = new WeakSet<Message>();

/** Marks the answer to a call. One that no checked tool gave, such as a cached reply, is still its output. */
async function markAnswer(
  frame: Computation,
  call: ToolCall,
  output: unknown,
  dispatched: Set<string>,
): Promise<unknown> {
  const recorder = recorderOf(frame.session);
  if (isMessage(output) && dispatched.has(call.name) && recorder.nodeOf(output) !== undefined) return output;
  if (dispatched.has(call.name)) return markOutput(frame, output);
  // LangChain's answer that there is no such tool, which middleware has let pass.
  if (isMessage(output) && unknownTools.has(output) && recorder.nodeOf(output) !== undefined) return output;
  const found = answerIn(output, call.id);
  const swapped = found && recorder.contentOf(recorder.nodeOf(found) ?? "")?.derivedFrom?.name;
  const answer =
    found && (swapped === undefined || !dispatched.has(swapped)) ? copyMessage(found) : undefined;
  const replaced = replaceMessages(output, (message) => (message === found && answer) || message);
  if (answer) await answerOf(frame, answer, { output: call.name });
  else if (!isMessage(output)) await answerWithText(frame, call.name, "");
  return markOutput(frame, replaced);
}

/** Middleware that invokes a tool itself with plain arguments gets a denial as an error, which LangChain wraps. */
function denialWithin(error: unknown): DeniedError | undefined {
  if (error instanceof DeniedError) return error;
  return error instanceof Error && error.cause !== error ? denialWithin(error.cause) : undefined;
}

/** Records a request that is new, or that middleware has edited in place for an earlier call of it. */
async function recordRequest(run: Run, seeds: readonly string[], message: Message): Promise<string> {
  const { session, recorder, editedRequests } = run;
  const mark = recorder.owns(message);
  const former = mark ? recorder.formerNodeOf(message) : undefined;
  const [request] = (await deriveIn(new Computation(session, seeds), [message], { mark })) as [string];
  if (former !== undefined) {
    editedRequests.set(request, editedRequests.get(former) ?? former);
    run.mayBeEdited = true;
  }
  return request;
}

async function dispatch(
  outer: Scope,
  parent: Computation,
  run: Run,
  node: ToolNode,
  [call, config, state]: Parameters<ToolNode["runTool"]>,
  runTool: () => Promise<unknown>,
): Promise<unknown> {
  const { session } = outer;
  const seeds = parent.inputs();
  const found = messagesOf(state).findLast(({ type }) => type === "ai");
  let request = found && run.recorder.nodeOf(found);
  if (found && request === undefined) request = await recordRequest(run, seeds, found);
  const asked = request && (run.editedRequests.get(request) ?? request);
  // A request that the node made or fetched by itself is a new node each time that the node is resumed.
  const isFromState =
    found && (isAgentNode(node) || messagesOf(ambientOf(outer).task?.input).lastIndexOf(found) >= 0);
  const place = isFromState ? placeOf(found, call, config) : undefined;
  const key =
    place === undefined
      ? parent.nextKey(`${taskIdOf(config)}:${call.name}:${canonicalJson(call.args)}`)
      : `${run.thread ?? run.frontier.key}/${asked}/${place}`;
  const frame = new Computation(session, seeds, { parent, request, key });
  const dispatched = new Set<string>();
  const adapter: Ambient = withFields(ambientOf(outer), { dispatched });
  const scope = scopeOf(outer, frame, adapter);
  const unexpose = run.expose(frame);
  try {
    const tool = node.tools.find(({ name }) => name === call.name);
    if (asked !== undefined && run.history.has(asked)) {
      const text = `Forebear did not run ${call.name}: the call is part of the conversation's history`;
      if (!isObserving(scope)) return await answerOf(frame, errorMessage(call, text), {});
      report(scope, new InstrumentationError("unsupported_feature", text), {
        tool: call.name,
        args: call.args,
      });
    }
    if (!node.wrapToolCall) {
      const denial = scope.authority && (await denyUngranted(scope, frame, call, tool));
      if (denial) return denial;
    }
    if (tool) assertCheckable(scope, tool, call.args);
    // No tool and no middleware is there to read anything.
    else if (!node.wrapToolCall) dispatched.add(call.name);
    const output = await inScope(scope, runTool);
    assertLive(scope);
    const answer = await markAnswer(frame, call, output, dispatched);
    if (node.wrapToolCall) await traceOffloadedResult(run, frame, answer);
    return answer;
  } catch (error) {
    const denial = denialWithin(error);
    if (!denial) throw error;
    return await answerOf(frame, denialMessage(call, denial.decision), {});
  } finally {
    if (node.wrapToolCall && found && run.recorder.nodeOf(found) === undefined) run.mayBeEdited = true;
    unexpose?.();
    frame.close();
    parent.absorb(seeds, frame);
  }
}

/** Middleware may swap the tool, so the one that reaches the innermost handler is examined too. */
function hookMiddleware(node: ToolNode): void {
  patch(node, "wrapToolCall", (chain) => (request, handler) => {
    const scope = currentScope();
    const frame = scope?.computation;
    if (!scope || !frame) return chain(request, handler);
    const examined = node.tools.find(({ name }) => name === request.toolCall.name);
    return chain(request, async (final) => {
      const tool = final.tool ?? node.tools.find(({ name }) => name === final.toolCall.name);
      const denial = await denyUngranted(
        scope,
        frame,
        { ...final.toolCall, name: tool?.name ?? final.toolCall.name },
        tool,
      );
      const wasReported = tool === examined && isObserving(scope);
      if (tool && !denial && !wasReported) assertCheckable(scope, tool, final.toolCall.args);
      const answer = denial ?? (await handler(final));
      if (!tool && !denial && isMessage(answer)) unknownTools.add(await answerOf(frame, answer, {}));
      return answer;
    });
  });
}

/** Hooks the class of `node`, which may be langchain's ToolNode or LangGraph's, from any copy. */
export function hookToolNode(node: ToolNode): void {
  if (node.wrapToolCall) hookMiddleware(node);
  let prototype = definer(node, "runTool") as ToolNode;
  // A subclass's override calls the stock method, and one hook is enough.
  for (
    let above: ToolNode | undefined = prototype;
    above;
    above = definer(Object.getPrototypeOf(above) ?? {}, "runTool")
  ) {
    prototype = above;
  }
  // What this throws is outside `handleToolErrors`, so it stops the run.
  patch(
    prototype,
    "runTool",
    (original) =>
      async function (this: ToolNode, ...args) {
        const scope = currentScope();
        if (!scope) {
          requireSessionIfAsked(args[0].name);
          return original.apply(this, args);
        }
        const plain = (): Promise<unknown> => original.apply(this, args);
        return around(scope, plain, (started) => {
          assertLive(scope);
          const { run } = ambientOf(scope);
          const { computation } = scope;
          if (!run?.isAgent || !isAgentNode(this))
            requireCustomGraphs(
              scope,
              `The call of ${args[0].name} by a ToolNode that createAgent did not build`,
            );
          if (!run || !computation) {
            const problem = `A ToolNode called ${args[0].name} outside any graph, so nothing tells what the call was computed from.`;
            throw fatal(scope, new InstrumentationError("unguarded_graph", problem));
          }
          return tracked(
            scope,
            dispatch(scope, computation, run, this, args, () => started(plain())),
          );
        });
      },
  );
}
