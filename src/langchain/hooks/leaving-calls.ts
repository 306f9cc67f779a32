/**
 * A call that no tool of the graph answers leaves with the run's result, and whoever gets that may run it, as a
 * browser does a front-end tool. In a strict session it is checked first, and withdrawn if it may not run.
 */

import { randomUUID } from "node:crypto";
import { plainJson } from "../../lib/json.js";
import { Computation } from "../../provenance/computation.js";
import { authorize } from "../../session/authorize.js";
import { denialText } from "../../session/denial.js";
import { tolerate } from "../../session/observe.js";
import type { Scope } from "../../session/scope.js";
import { deriveIn } from "../codec/codec.js";
import { type Message, replaceFields, type ToolCall } from "../codec/messages.js";
import { messagesOf } from "../codec/updates.js";
import { messagesWithin } from "../codec/values.js";
import { withdrawCalls } from "../providers/truncation.js";
import { rewriteOf } from "./reducers.js";
import type { Run } from "./run.js";
import { type Channel, type GraphNode, isToolNode, type Loop, MODEL_NODE, START } from "./shapes.js";

function conversationOf({ channels: { messages } }: Loop): readonly Message[] {
  return messagesOf(messages?.isAvailable() && messages.get());
}

/** For each of the model's messages that is not among `known`, the calls that nothing after it answers. */
function openCalls(messages: readonly Message[], known: ReadonlySet<unknown>): Map<Message, ToolCall[]> {
  const open = new Map<Message, ToolCall[]>();
  const answers: unknown[] = [];
  for (const message of messages.toReversed()) {
    if (message.type === "tool") answers.push(message.tool_call_id);
    if (known.has(message.id ?? message)) continue;
    const isOpen = ({ id }: ToolCall): boolean =>
      !answers.includes(id) || answers.splice(answers.indexOf(id), 1).length === 0;
    const calls = message.tool_calls?.filter(isOpen);
    if (calls?.length) open.set(message, calls);
  }
  return open;
}

/** The model learns of the denial from its own message, since a call that is gone can have no answer. */
function withdraw(message: Message, denials: ReadonlyMap<ToolCall, string>): void {
  withdrawCalls(message, new Set(denials.keys()));
  const { content } = message;
  const text = [...denials.values()].join("\n");
  replaceFields(message, {
    content: Array.isArray(content)
      ? [...content, { type: "text", text }]
      : [content, text].filter(Boolean).join("\n\n"),
  });
}

/** Returns the messages that it changed. `shown` are copies of them that wait to be streamed. */
async function check(
  scope: Scope,
  run: Run,
  known: ReadonlySet<unknown>,
  shown: Message[],
): Promise<Message[]> {
  const changed: Message[] = [];
  for (const [message, calls] of openCalls(conversationOf(run.loop), known)) {
    const asking = new Computation(run.session, run.frontier.inputs(), {
      request: run.recorder.nodeOf(message),
    });
    const denials = new Map<ToolCall, string>();
    for (const call of calls) {
      const proposal = { tool: call.name, json: plainJson(call.args ?? {}), inputs: await asking.current() };
      const { decision } = await authorize(scope, proposal);
      if (!decision.proceed) denials.set(call, denialText(decision));
    }
    if (denials.size === 0) continue;
    const isDenied = ({ id, name }: ToolCall): boolean =>
      [...denials.keys()].some((call) => call.id === id && call.name === name);
    for (const copy of shown)
      if (copy !== message) withdrawCalls(copy, new Set(copy.tool_calls?.filter(isDenied)));
    withdraw(message, denials);
    changed.push(message);
  }
  await deriveIn(run.frontier, changed, { mark: true });
  return changed;
}

/** Call it after the channels are watched. The result passes on what is still held back when the run stops. */
export function checkLeavingCalls(scope: Scope, run: Run): () => void {
  const { loop } = run;
  const { stream } = loop;
  const [tick, push] = [loop.tick.bind(loop), stream.push.bind(stream)];
  let known: Set<unknown> | undefined;
  let held: unknown[] | undefined;
  const release = (): void => {
    for (const chunk of held ?? []) push(chunk);
    held = undefined;
  };
  // The state is held back from the moment that it shows a call, until it is clear where the call goes.
  stream.push = (chunk) => {
    const [namespace, mode, payload] = chunk as [unknown[], string, unknown];
    const mayHold = !held && namespace.length === 0 && Object.keys(loop.tasks).length === 1;
    if (mayHold && known && /^(updates|values)$/.test(mode)) {
      const last = mode === "values" ? messagesOf(payload).slice(-1) : messagesWithin(payload);
      if (last.some(({ tool_calls: calls }) => calls?.length)) held = [];
    }
    if (held) held.push(chunk);
    else push(chunk);
  };
  const isMiddleware = (name: string): boolean =>
    run.isAgent && name !== MODEL_NODE && !isToolNode((loop.nodes[name] as GraphNode).bound);

  loop.tick = async (parameters) => {
    const goesOn = await tick(parameters);
    const next = Object.values(loop.tasks).map(({ name }) => name);
    if (!known && !next.includes(START)) {
      const before = conversationOf(loop);
      const pending = loop.isResuming ? before.findLast(({ type }) => type === "ai") : undefined;
      known = new Set(
        before.filter((message) => message !== pending).map((message) => message.id ?? message),
      );
    }
    if (goesOn && next.every(isMiddleware)) return true;
    if (loop.status === "done" && known) {
      const [waiting, before] = [held ?? [], known];
      // If the check fails, the calls are never shown.
      held = undefined;
      const changed = (await tolerate(scope, () => check(scope, run, before, messagesWithin(waiting)))) ?? [];
      held = waiting;
      release();
      if (changed.length > 0) await writeBack(loop, changed, () => tick(parameters));
    }
    release();
    return goesOn;
  };
  return release;
}

/** One more step, of a task that is no node, so that the checkpoint and the stream have the changed messages too. */
async function writeBack(loop: Loop, changed: Message[], tick: () => Promise<boolean>): Promise<void> {
  const id = randomUUID();
  const writes: [string, unknown][] = [["messages", rewriteOf(loop.channels.messages as Channel, changed)]];
  loop.tasks = { [id]: { id, name: "forebear", path: [], triggers: [], writes } };
  loop.status = "pending";
  loop.stop++;
  loop.putWrites(id, writes);
  await tick();
}
