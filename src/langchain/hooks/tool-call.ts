import { inspect } from "node:util";
import { isGraphBubbleUp, isGraphInterrupt, isParentCommand } from "@langchain/langgraph";
import { InstrumentationError } from "../../errors.js";
import { canonicalJson } from "../../lib/canonical.js";
import { detach, plainJson } from "../../lib/json.js";
import { isObject } from "../../lib/option-rules.js";
import type { Reason } from "../../policy/types.js";
import type { Computation } from "../../provenance/computation.js";
import { answerWithText, outputSoFar, recordStart } from "../../provenance/sources.js";
import { DeniedError } from "../../session/denial.js";
import { guardCall, type Ran } from "../../session/guard-call.js";
import { fallBack, isObserving } from "../../session/observe.js";
import { assertLive, inScope, type Scope } from "../../session/scope.js";
import { answerOf } from "../codec/codec.js";
import type { Message, ToolCall } from "../codec/messages.js";
import { denialMessage, forModel, recordOutcome } from "../codec/tool-results.js";
import { pauseChannel } from "../pauses/approvals.js";
import { CallJournal, type Ending } from "../pauses/call-journal.js";
import { definitionFacts } from "../tool-pins.js";
import { type Ambient, ambientOf, scopeOf } from "./ambient.js";
import { traceFileTool } from "./deep-agents.js";
import type { Run } from "./run.js";
import type { Config, Tool } from "./shapes.js";

const UNFINISHED: Reason = {
  code: "unfinished_call",
  message: "The model was cut off before it finished the arguments",
};

/** The tool call that the caller passed, if it passed one rather than plain arguments. */
function toolCallOf(input: unknown, config: Config | undefined): ToolCall | undefined {
  if (isObject(input) && input.type === "tool_call") return input as unknown as ToolCall;
  const call = config?.toolCall;
  const wasWrapped = typeof call?.args === "string" && isObject(input) && input.input === call.args;
  return call && (call.args === input || wasWrapped) ? call : undefined;
}

export interface CallFields {
  /** The caller's scope. */
  scope: Scope;
  run: Run;
  tool: Tool;
  body: Computation;
  input: unknown;
  config: Config | undefined;
}

/** Hands one call of a LangChain tool to `guardCall`, and gives its outcome the form that LangChain expects. */
export class ToolInvocation {
  readonly #fields: CallFields;
  readonly #caller: Ambient;
  readonly #scope: Scope;
  readonly #request: ToolCall | undefined;
  readonly #journal: CallJournal | undefined;
  #json = "{}";
  /** Undefined if the body has not started, or if it ended before a pause and is `#replayed`. */
  #ran: Ran | undefined;
  #replayed: Ending | undefined;
  #returned: unknown;
  #denial: Message | undefined;
  #unexpose: (() => void) | undefined;

  constructor(fields: CallFields) {
    const { scope, run, body, input, config } = fields;
    const { task, depth, dispatched } = (this.#caller = ambientOf(scope));
    this.#fields = fields;
    this.#scope = scopeOf(scope, body, { run, task, depth: depth + 1 });
    this.#request = toolCallOf(input, config);
    if (task && run.canPause) this.#journal = new CallJournal(task, body, config, dispatched !== undefined);
  }

  /** Runs the stock `call` on a view of the tool whose `_call` is checked. */
  async run(call: (view: Tool) => Promise<unknown>): Promise<unknown> {
    const { tool } = this.#fields;
    const checked = (parsed: unknown, ...rest: unknown[]): Promise<unknown> => this.#answer(parsed, rest);
    const view = new Proxy(tool, {
      get: (real, name) => (name === "_call" ? checked : Reflect.get(real, name)),
    });
    try {
      return await inScope(this.#scope, () => call(view)).then(
        (output) => (this.#denial ? this.#deny(this.#denial) : this.#succeed(output)),
        (error: unknown) => this.#fail(error),
      );
    } finally {
      this.#unexpose?.();
    }
  }

  /** A denial, this call's or one that its body let through, is an answer: streams do not report a failure. */
  async #answer(parsed: unknown, rest: unknown[]): Promise<unknown> {
    const { tool } = this.#fields;
    try {
      const returned = await this.#checkThenRun(parsed, rest);
      this.#rethrowRequest();
      return (this.#returned = this.#request?.id ? forModel(tool, returned) : returned);
    } catch (error) {
      if (!isGraphInterrupt(error)) this.#rethrowRequest();
      if (!(error instanceof DeniedError || this.#ran || this.#replayed))
        return fallBack(this.#scope, error, () => tool._call(parsed, ...rest), {
          tool: tool.name,
          args: parsed,
        });
      if (!(error instanceof DeniedError) || !this.#request) throw error;
      this.#denial = denialMessage({ id: this.#request.id, name: tool.name }, error.decision);
      const returned =
        tool.responseFormat === "content_and_artifact" ? [this.#denial, undefined] : this.#denial;
      // The body may have had effects before the denial that it let through.
      this.#save({ returned });
      return returned;
    }
  }

  /** A body that has caught a request for approval has not ended: it runs again once that is answered. */
  #rethrowRequest(): void {
    const request = this.#ran && this.#caller.task?.requestIn(this.#fields.body);
    if (request) throw request;
  }

  /** LangChain gets here after validation, coercion and defaults. */
  async #checkThenRun(parsed: unknown, rest: unknown[]): Promise<unknown> {
    const { run, tool, body, input, config } = this.#fields;
    const { task, dispatched } = this.#caller;
    let args = parsed;
    let refusal: Reason | undefined;
    try {
      args = detach(parsed);
      this.#json = plainJson(isObject(args) ? args : { input: args });
    } catch (error) {
      if (!(error instanceof InstrumentationError)) throw error;
      refusal = { code: "invalid_arguments", message: error.message };
    }
    dispatched?.add(tool.name);
    task?.checked.push(tool.name);
    if (!refusal && (this.#journal || task?.unfinishedCalls.length)) {
      const given = canonicalJson(this.#request?.args ?? input);
      if (task?.unfinishedCalls.some((call) => call.name === tool.name && call.given === given))
        refusal = UNFINISHED;
      const saved = await this.#journal?.open(given, args, this.#json);
      if (saved) this.#json = saved.json;
      if (saved?.ending) return this.#replay(saved.ending);
      if (saved) args = JSON.parse(saved.json);
    }

    const outcome = await guardCall(this.#scope, {
      tool: tool.name,
      json: this.#json,
      implementation: tool,
      facts: definitionFacts(run.session.policy, tool),
      pause: run.canPause ? pauseChannel(run.answers) : undefined,
      refusal,
      signal: isObserving(this.#scope) ? undefined : config?.signal,
      prepare: async () => {
        await traceFileTool(run, tool, body, args, config);
        // A body can write to a stream before it has a result.
        if (run.isWatched) this.#unexpose = run.expose(await outputSoFar(body));
      },
      start: () => tool._call(args, ...rest),
    });
    if (outcome.status === "denied") throw new DeniedError(outcome.decision);
    if (outcome.status === "paused") throw outcome.interruption;
    return (this.#ran = outcome).result;
  }

  #replay(ending: Ending): unknown {
    const { returned, thrown, inputs } = (this.#replayed = ending);
    this.#fields.body.consumeAll(inputs);
    if (thrown) throw Object.assign(new Error(thrown.message), { name: thrown.name });
    return returned;
  }

  /** A call that was replayed stays saved as it was. */
  #save(outcome: Pick<Ending, "returned" | "thrown">): void {
    if (this.#ran) this.#journal?.save(this.#ran.approvedBy, outcome);
  }

  async #deny(denial: Message): Promise<Message> {
    const { tool, body } = this.#fields;
    await this.#ran?.authorization.finish("error");
    return answerOf(body, denial, (this.#ran ?? this.#replayed) ? { output: tool.name } : {});
  }

  async #succeed(given: unknown): Promise<unknown> {
    const { tool, body, config } = this.#fields;
    const [json, returned] = [this.#json, this.#returned];
    let succeeded = true;
    try {
      assertLive(this.#scope);
      // A generator cannot be saved, but the answer that LangChain made of it can.
      this.#save({ returned: isObject(returned) && Symbol.asyncIterator in returned ? given : returned });
      const callId = config?.toolCall?.id ?? this.#request?.id;
      const approvedBy = (this.#ran ?? this.#replayed)?.approvedBy;
      const agent = this.#scope.session.options.labelResults === "agent" ? this.#scope.agent : undefined;
      const outcome = { name: tool.name, json, callId, approvedBy, agent, returned, output: given };
      const { output, ok } = await recordOutcome(body, outcome);
      succeeded = ok;
      return output;
    } finally {
      await this.#ran?.authorization.finish(succeeded ? "success" : "error");
    }
  }

  /** Whoever catches the error has read it, and even an interrupt can carry what the body fetched. */
  async #fail(error: unknown): Promise<never> {
    const { run, tool, body, config } = this.#fields;
    const isPause = isGraphInterrupt(error);
    if (isPause) {
      await this.#caller.task?.settle(body);
      this.#journal?.save(this.#ran?.approvedBy);
    }
    await this.#ran?.authorization.finish(isPause ? "interrupted" : "error");
    this.#scope.latch?.check();
    if (!(this.#ran ?? this.#replayed) || !body.open) throw error;
    if (isPause) {
      run.interrupted.add(await recordStart(body));
    } else if (!isGraphBubbleUp(error)) {
      const { name, message } = error instanceof Error ? error : new Error(inspect(error));
      this.#save({ thrown: { name, message } });
      // A body may go on after an abort, and succeed.
      if (!config?.signal?.aborted) await this.#ran?.authorization.noteFailure();
      await answerWithText(body, tool.name, `${name}: ${message}`);
    } else if (isParentCommand(error)) {
      await answerWithText(body, tool.name, "");
    }
    throw error;
  }
}
