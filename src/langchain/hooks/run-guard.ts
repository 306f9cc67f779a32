import { InstrumentationError } from "../../errors.js";
import { canonicalJson } from "../../lib/canonical.js";
import { withFields } from "../../lib/with-fields.js";
import { Computation } from "../../provenance/computation.js";
import { admit } from "../../provenance/identify.js";
import { recordUnattributed } from "../../provenance/sources.js";
import { recordTyped } from "../../provenance/user-input.js";
import { isObserving, refuse, tolerate } from "../../session/observe.js";
import { assertLive, fatal, inScope, Latch, type Scope } from "../../session/scope.js";
import { deriveIn, isUnmarkedSummary } from "../codec/codec.js";
import type { Message } from "../codec/messages.js";
import { isCommand, replaceMessages } from "../codec/updates.js";
import { messagesWithin } from "../codec/values.js";
import { takeAnswers } from "../pauses/approvals.js";
import { typedAnswers } from "../pauses/resumes.js";
import type { Task } from "../pauses/task.js";
import { settings } from "../settings.js";
import { agentOf } from "./agents.js";
import { type Ambient, ambientOf } from "./ambient.js";
import { ChannelWatch } from "./channels.js";
import { checkLeavingCalls } from "./leaving-calls.js";
import { guardNodes } from "./nodes.js";
import { unsupportedVersion } from "./patch.js";
import { Run } from "./run.js";
import { type Graph, isAgentGraph, type Loop, missingFrom } from "./shapes.js";

const MAX_DEPTH = 8;

/** For work that only `customGraphs` lets the guard take on. */
export function requireCustomGraphs(scope: Scope, what: string): void {
  if (settings.customGraphs) return;
  const problem =
    `${what} is refused in a session. Build the agent with createAgent from "langchain", or let Forebear guard ` +
    "custom graphs with instrument({ customGraphs: true }).";
  refuse(scope, new InstrumentationError("unguarded_graph", problem));
}

function refusalOf(scope: Scope, loop: Loop): InstrumentationError | undefined {
  const { run: outer, depth } = ambientOf(scope);
  const missing = missingFrom(loop);
  if (missing) return unsupportedVersion(`PregelLoop.${missing}`);
  if (depth > MAX_DEPTH) {
    return new InstrumentationError(
      "delegation_too_deep",
      `Sub-agents may be nested at most ${MAX_DEPTH} deep.`,
    );
  }
  if (loop.cache) {
    const problem =
      "A graph's node cache would replay results without their ancestry. Compile it without `cache`.";
    return new InstrumentationError("unsupported_feature", problem);
  }
  const inheritsCheckpointer = outer && !outer.session.sharesGraphWith(scope.session);
  if (loop.checkpointer && !scope.session.named && !inheritsCheckpointer) {
    return new InstrumentationError(
      "invalid_options",
      "A run with a checkpointer needs a session with an id, such as the thread's: without one the session's " +
        "graph is dropped at the end, and the checkpoints would lose their ancestry.",
    );
  }
  return undefined;
}

/** Whether `message` is in the state of the run that started this one, so that this one's entry covers it. */
function isFromCallerState({ session }: Run, outerTask: Task | undefined, message: Message): boolean {
  if (outerTask?.run.session !== session) return false;
  return Object.values(outerTask.run.loop.channels).some(
    (channel) => channel.isAvailable() && messagesWithin(channel.get()).includes(message),
  );
}

/** Puts marked copies in place of the input's messages, so that the caller's own are never changed. */
async function admitInput(run: Run, outerTask: Task | undefined): Promise<void> {
  const { loop } = run;
  const copies: Message[] = [];
  const summaries: Message[] = [];
  const copy = (message: Message): Message => {
    const [own] = run.recorder.copies([message]) as [Message];
    copies.push(own);
    // Deep Agents keeps its summary under a key of its own, and hands it to a forked sub-agent.
    if (isUnmarkedSummary(message) && isFromCallerState(run, outerTask, message)) summaries.push(own);
    return own;
  };
  loop.input = replaceMessages(loop.input, copy, run.coerces);
  if (summaries.length > 0)
    await deriveIn(new Computation(run.session, run.entry), summaries, { mark: true });
  const nodes = await admit(run.recorder, copies, run.entry);
  run.frontier.consumeAll(nodes);
  if (run.isAgent && !isCommand(loop.input)) for (const node of nodes) run.history.add(node);
}

/** Sessions share no nodes, so the caller learns only that the answer came from elsewhere. */
async function reportAcrossSessions(caller: Computation, run: Run): Promise<void> {
  if (!caller.open) return;
  const answer = messagesWithin(run.loop.output).at(-1)?.content;
  const source = `session:${run.session.key.id}`;
  const text = typeof answer === "string" || answer === undefined ? answer : canonicalJson(answer);
  caller.consume(await recordUnattributed(caller.session, source, text));
}

/** What a run's input was computed from. It is never empty for a sub-run, whose task is not the user's input. */
async function entryOf(scope: Scope): Promise<readonly string[]> {
  const { session, computation, caller } = scope;
  if (!computation)
    return caller ? [await recordUnattributed(session, `session:${caller.session.key.id}`)] : [];
  const inputs = ambientOf(scope).launch?.entry ?? computation.inputs();
  return inputs.length > 0 ? inputs : [await session.join([])];
}

/** Runs `execute`, LangGraph's own loop over `graph`, under the session of `outer`. */
export async function guardRun(
  outer: Scope,
  graph: Graph,
  loop: Loop,
  execute: () => Promise<void>,
): Promise<void> {
  assertLive(outer);
  const refusal = refusalOf(outer, loop);
  if (refusal) throw fatal(outer, refusal);
  const { session, computation, caller: foreignCaller } = outer;
  const { run: outerRun, task, launch, depth } = ambientOf(outer);
  if (outerRun && !outerRun.isAgent && isAgentGraph(graph))
    requireCustomGraphs(outer, "An agent that runs as a node of a custom graph");
  const foreign = computation ? undefined : foreignCaller;
  const release = session.hold();
  const latch = outer.latch ?? new Latch();

  try {
    const entry = await entryOf(outer);
    const streamed = launch?.streamed ?? true;
    const isAgent = isAgentGraph(graph);
    const agent = isAgent ? agentOf(graph)?.options : undefined;
    const run = new Run(session, {
      loop,
      outer: outerRun,
      caller: computation ?? foreign,
      entry,
      isAgent,
      agent,
      streamed,
    });
    const name = agent ? agent.name : graph.name === "LangGraph" ? undefined : graph.name;
    const adapter: Ambient = { run, depth };
    const scope: Scope = withFields(outer, {
      computation: run.frontier,
      caller: undefined,
      latch,
      agent: name,
      adapter,
    });
    const unexpose = outerRun?.session.sharesGraphWith(session) ? outerRun.expose(run.everything) : undefined;
    const unfollow = streamed ? computation?.follow(run.everything) : undefined;
    if (foreign && streamed) await reportAcrossSessions(foreign, run);
    try {
      await inScope(scope, () => drive(scope, run, task, execute));
    } finally {
      run.frontier.close();
      unfollow?.();
      unexpose?.({ keep: true });
      if (!computation) {
        for (const node of run.everything.inputs()) session.returned.add(node);
        session.earlier = undefined;
      }
      computation?.consumeAll(run.everything.inputs());
      if (foreign) await reportAcrossSessions(foreign, run);
    }
  } finally {
    await release();
  }
}

async function drive(
  scope: Scope,
  run: Run,
  outerTask: Task | undefined,
  execute: () => Promise<void>,
): Promise<void> {
  const { session, loop } = run;
  const channels = new ChannelWatch(scope, run);
  const typed = run.entry.length === 0 && typedAnswers(loop);
  takeAnswers(loop, run.answers);
  await channels.restore();
  await admitInput(run, outerTask);
  if (run.isTopLevel) run.surround([...session.declared.keys()]);
  if (typed) run.surround([await recordTyped(session, typed)]);
  loop.nodes = guardNodes(scope, run, outerTask);
  channels.start();
  const releaseStream = session.strict && run.isTopLevel ? checkLeavingCalls(scope, run) : undefined;
  try {
    await execute();
  } finally {
    // Throws the guard's own failure in place of whatever middleware made of it.
    if (!isObserving(scope)) scope.latch?.check();
    releaseStream?.();
    await tolerate(scope, () => channels.finish());
  }
}
