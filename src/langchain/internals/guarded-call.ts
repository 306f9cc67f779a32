import { inspect } from "node:util";
import { isGraphBubbleUp, isGraphInterrupt } from "@langchain/langgraph";
import { InstrumentationError } from "../../errors.js";
import type { Reason } from "../../policy/types.js";
import { type Authorization, authorize } from "../../session/authorize.js";
import type { Computation } from "../../session/computation.js";
import { DeniedError } from "../../session/denial.js";
import { detach, plainJson } from "../../session/json.js";
import { isObject } from "../../session/option-rules.js";
import { assertLive, inScope, type Scope } from "../../session/scope.js";
import { type Ambient, ambientOf } from "./ambient.js";
import { pauseChannel } from "./approvals.js";
import type { Message, ToolCall } from "./message-objects.js";
import type { Run } from "./run.js";
import type { Config, Tool } from "./shapes.js";
import { answerWith, answerWithText, errorMessage, recordOutcome } from "./tool-results.js";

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

/** One call of one tool, from its arguments to its recorded result. */
export class GuardedCall {
  readonly #fields: CallFields;
  readonly #caller: Ambient;
  readonly #scope: Scope;
  readonly #request: ToolCall | undefined;
  #json = "{}";
  #authorization: Authorization | undefined;
  #started = false;
  #returned: unknown;
  #approvedBy: string | undefined;
  #denial: Message | undefined;

  constructor(fields: CallFields) {
    const { scope, run, body, input, config } = fields;
    this.#fields = fields;
    this.#caller = ambientOf(scope);
    const adapter: Ambient = { run, task: this.#caller.task, depth: this.#caller.depth + 1 };
    this.#scope = { ...scope, computation: body, adapter };
    this.#request = toolCallOf(input, config);
  }

  /** Runs the stock `call` on a view of the tool whose `_call` is checked. */
  async run(call: (view: Tool) => Promise<unknown>): Promise<unknown> {
    const { tool, body } = this.#fields;
    const checked = (parsed: unknown, ...rest: unknown[]): Promise<unknown> => this.#answer(parsed, rest);
    const view = new Proxy(tool, {
      get: (real, name) => (name === "_call" ? checked : Reflect.get(real, name)),
    });
    const subRuns = this.#caller.task?.subRuns;
    let output: unknown;
    try {
      output = await inScope(this.#scope, () => call(view));
    } catch (error) {
      return await this.#fail(error);
    }
    if (!this.#denial) return this.#succeed(output, this.#caller.task?.subRuns !== subRuns);
    await this.#authorization?.finish("error");
    return answerWith(body, this.#denial, this.#started ? { output: tool.name } : {});
  }

  /** A denial, this call's or one that its body let through, is an answer: streams do not report a failure. */
  async #answer(parsed: unknown, rest: unknown[]): Promise<unknown> {
    const { tool } = this.#fields;
    try {
      return (this.#returned = await this.#checkThenRun(parsed, rest));
    } catch (error) {
      if (!(error instanceof DeniedError) || !this.#request) throw error;
      this.#denial = errorMessage({ id: this.#request.id, name: tool.name }, error.message);
      return tool.responseFormat === "content_and_artifact" ? [this.#denial, undefined] : this.#denial;
    }
  }

  /** LangChain gets here after validation, coercion and defaults. */
  async #checkThenRun(parsed: unknown, rest: unknown[]): Promise<unknown> {
    const { run, tool, body, config } = this.#fields;
    const { task, dispatched } = this.#caller;
    const { key } = body;
    let args = parsed;
    let refusal = this.#request && task?.unfinishedCallIds.has(this.#request.id) ? UNFINISHED : undefined;
    try {
      args = detach(parsed);
      this.#json = plainJson(isObject(args) ? args : { input: args });
    } catch (error) {
      if (!(error instanceof InstrumentationError)) throw error;
      refusal = { code: "invalid_arguments", message: error.message };
    }
    const json = this.#json;
    dispatched?.add(tool.name);

    const saved = task?.finishedEarlier();
    const earlier = saved && (await saved).find((call) => call.key === key && call.json === json);
    if (earlier) {
      body.consumeAll(earlier.inputs);
      this.#approvedBy = earlier.approvedBy;
      return earlier.returned;
    }

    const pause = run.canPause ? pauseChannel(run.answers) : undefined;
    const inputs = await body.current();
    const proposal = { tool: tool.name, json, inputs, implementation: tool, key, pause, refusal };
    const authorization = await authorize(this.#scope, proposal);
    const { decision } = authorization;
    if (!decision.proceed) throw new DeniedError(decision);
    this.#authorization = authorization;
    // The check may have taken long.
    assertLive(this.#scope);
    config?.signal?.throwIfAborted();
    this.#approvedBy = decision.approval && (decision.approval.by ?? this.#scope.session.bound.principal);
    this.#started = true;
    return tool._call(args, ...rest);
  }

  async #succeed(given: unknown, startedSubRun: boolean): Promise<unknown> {
    const { tool, body, config } = this.#fields;
    const { task, dispatched } = this.#caller;
    const [json, returned, approvedBy] = [this.#json, this.#returned, this.#approvedBy];
    let succeeded = true;
    try {
      assertLive(this.#scope);
      // A sub-run is replayed from its own checkpoints, which LangGraph finds by counting, so it is not skipped.
      if (!startedSubRun && !(isObject(returned) && Symbol.asyncIterator in returned)) {
        const once = dispatched !== undefined || approvedBy !== undefined;
        task?.noteFinished({ key: body.key, json, returned, inputs: body.inputs(), approvedBy, once });
      }
      const callId = config?.toolCall?.id ?? this.#request?.id;
      const outcome = { name: tool.name, json, callId, approvedBy, returned, output: given };
      const { output, ok } = await recordOutcome(body, outcome);
      succeeded = ok;
      return output;
    } finally {
      await this.#authorization?.finish(succeeded ? "success" : "error");
    }
  }

  async #fail(error: unknown): Promise<never> {
    const { tool, body } = this.#fields;
    await this.#authorization?.finish(isGraphInterrupt(error) ? "interrupted" : "error");
    this.#scope.latch?.check();
    // Whoever catches the error has read it, and it can carry data.
    if (this.#started && body.open && !isGraphBubbleUp(error)) {
      const text = error instanceof Error ? String(error) : inspect(error);
      await answerWithText(body, tool.name, text, { output: tool.name });
    }
    throw error;
  }
}
