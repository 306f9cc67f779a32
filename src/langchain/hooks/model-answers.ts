/** Watches a model's answer as it arrives, for what its provider added to it or left unfinished. */

import { InstrumentationError } from "../../errors.js";
import { canonicalJson } from "../../lib/canonical.js";
import { fieldsOf } from "../../lib/option-rules.js";
import type { Computation } from "../../provenance/computation.js";
import { recordUnattributed } from "../../provenance/sources.js";
import { isObserving, report, tolerate } from "../../session/observe.js";
import { currentScope, isLive, type Scope } from "../../session/scope.js";
import type { Message, ToolCall } from "../codec/messages.js";
import { traceFinder } from "../providers/traces.js";
import { unfinishedCalls, withdrawUnfinishedCalls } from "../providers/truncation.js";
import { ambientOf } from "./ambient.js";
import { definer, patch } from "./patch.js";
import type { ChatModel } from "./shapes.js";

/**
 * Give the result each piece of one answer before anyone else reads it. If one shows a provider's tool, the work
 * of `scope` and of `others` has read text of unknown origin.
 */
export function watchAnswer(
  scope: Scope,
  others: readonly (Computation | undefined)[] = [],
): (...pieces: unknown[]) => Promise<void> | undefined {
  const { session, computation } = scope;
  const showsTrace = traceFinder();
  let found = false;
  const note = async (): Promise<void> => {
    found = true;
    const node = await recordUnattributed(session, "provider tool");
    // The code that called the model may read its stream, and leave before the end.
    const caller = ambientOf(scope).inModel ? computation?.parent : undefined;
    for (const reader of [computation, caller, ...others]) reader?.consume(node);
  };
  return (...pieces) =>
    !found && computation && isLive(scope) && showsTrace(pieces) ? tolerate(scope, note) : undefined;
}

/** Withdraws the calls of `answer` that may not run, or only reports them. */
export function settleUnfinished(
  scope: Scope | undefined,
  answer: Message,
  info?: Record<string, unknown>,
): void {
  if (!scope || !isObserving(scope)) return withdrawUnfinishedCalls(answer, info);
  for (const { name, args } of unfinishedCalls(answer, info).keys()) {
    const problem = `The model's call of ${name} was cut off or refused, and would be withdrawn.`;
    report(scope, new InstrumentationError("invalid_arguments", problem), { tool: name, args });
  }
}

/** Refuses the calls of `answer` that may not run, should the code that streamed it make them. */
export function noteUnfinished(scope: Scope, answer: Message): void {
  for (const { name, args } of unfinishedCalls(answer).keys())
    ambientOf(scope).task?.unfinishedCalls.push({ name, given: canonicalJson(args) });
}

async function* watchEvents(scope: Scope, events: AsyncGenerator): AsyncGenerator {
  const watch = watchAnswer(scope);
  const calls: ToolCall[] = [];
  for await (const event of events) {
    await watch(event);
    const { event: kind, content, reason, ...ending } = fieldsOf(event);
    if (kind === "content-block-finish" && fieldsOf(content).type === "tool_call")
      calls.push(content as ToolCall);
    if (kind === "message-finish") {
      const response_metadata = { finish_reason: reason, ...ending };
      noteUnfinished(scope, { type: "ai", content: "", tool_calls: calls, response_metadata });
    }
    yield event;
  }
}

/** The message that LangChain makes of a model's events leaves out those that are the provider's own. */
export function hookModelEvents(model: ChatModel): void {
  const owner = definer(model, "_streamChatModelEvents");
  if (!owner) return;
  patch(
    owner,
    "_streamChatModelEvents",
    (original) =>
      async function* (this: ChatModel, ...args) {
        const scope = currentScope();
        const events = original.apply(this, args);
        yield* scope ? watchEvents(scope, events) : events;
      },
  );
}
