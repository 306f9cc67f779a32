import { inspect, isDeepStrictEqual } from "node:util";
import { isGraphBubbleUp, isGraphInterrupt, isParentCommand } from "@langchain/langgraph";
import { InstrumentationError } from "../../errors.js";
import type { Reason } from "../../policy/types.js";
import { type Authorization, authorize } from "../../session/authorize.js";
import type { Computation } from "../../provenance/computation.js";
import { DeniedError } from "../../session/denial.js";
import { detach, plainJson } from "../../lib/json.js";
import { isObject } from "../../lib/option-rules.js";
import { assertLive, inScope, type Scope } from "../../session/scope.js";
import { canonicalJson } from "../../lib/canonical.js";
import { traceFileTool } from "./deep-agents.js";
import { type Ambient, ambientOf, scopeOf } from "./ambient.js";
import { pauseChannel } from "../pauses/approvals.js";
import type { Message, ToolCall } from "../codec/messages.js";
import type { Run } from "./run.js";
import type { SavedCall } from "../pauses/saved-calls.js";
import { type Config, type Tool, taskIdOf } from "./shapes.js";
import {
  answerWith,
  answerWithText,
  errorMessage,
  forModel,
  outputSoFar,
  recordOutcome,
} from "../codec/tool-results.js";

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
  #given = "";
  /** The arguments survive being saved as JSON. */
  #isPlain = true;
  #unexpose: (() => void) | undefined;

  constructor(fields: CallFields) {
    const { scope, run, body, input, config } = fields;
    this.#fields = fields;
    this.#caller = ambientOf(scope);
    const adapter: Ambient = { run, task: this.#caller.task, depth: this.#caller.depth + 1 };
    this.#scope = scopeOf(scope, body, adapter);
    this.#request = toolCallOf(input, config);
  }

  /** Runs the stock `call` on a view of the tool whose `_call` is checked. */
  async run(call: (view: Tool) => Promise<unknown>): Promise<unknown> {
    const { tool } = this.#fields;
    const checked = (parsed: unknown, ...rest: unknown[]): Promise<unknown> => this.#answer(parsed, rest);
    const view = new Proxy(tool, {
      get: (real, name) => (name === "_call" ? checked : Reflect.get(real, name)),
    });
    try {
      const ran = inScope(this.#scope, () => call(view));
      return await ran.then(
        (output) => (this.#denial ? this.#deny(this.#denial) : this.#succeed(output)),
        (error: unknown) => this.#fail(error),
      );
    } finally {
      this.#unexpose?.();
    }
  }

  async #deny(denial: Message): Promise<Message> {
    const { tool, body } = this.#fields;
    await this.#authorization?.finish("error");
    return answerWith(body, denial, this.#started ? { output: tool.name } : {});
  }

  /** A denial, this call's or one that its body let through, is an answer: streams do not report a failure. */
  async #answer(parsed: unknown, rest: unknown[]): Promise<unknown> {
    const { tool } = this.#fields;
    try {
      const returned = await this.#checkThenRun(parsed, rest);
      return (this.#returned = this.#request?.id ? forModel(tool, returned) : returned);
    } catch (error) {
      if (!(error instanceof DeniedError) || !this.#request) throw error;
      this.#denial = errorMessage({ id: this.#request.id, name: tool.name }, error.message);
      const returned =
        tool.responseFormat === "content_and_artifact" ? [this.#denial, undefined] : this.#denial;
      // The body may have had effects before the denial that it let through.
      if (this.#started) this.#save({ returned });
      return returned;
    }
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
    if (task && !refusal && (run.canPause || task.unfinishedCalls.length > 0)) {
      this.#given = canonicalJson(this.#request?.args ?? input);
      this.#isPlain = isDeepStrictEqual(args, JSON.parse(this.#json));
      if (task.unfinishedCalls.some(({ name, given }) => name === tool.name && given === this.#given))
        refusal = UNFINISHED;
      const saved = await this.#findSaved();
      if (saved?.ending) return this.#replay(saved, saved.ending);
      // A default such as a random id would differ on each attempt, and no approval could ever match.
      if (saved && saved.json !== this.#json && this.#isPlain) args = JSON.parse((this.#json = saved.json));
    }

    const pause = run.canPause ? pauseChannel(run.answers) : undefined;
    const inputs = await body.current();
    const proposal = {
      tool: tool.name,
      json: this.#json,
      inputs,
      implementation: tool,
      key: body.key,
      pause,
      refusal,
      signal: config?.signal,
    };
    const authorization = await authorize(this.#scope, proposal);
    const { decision } = authorization;
    if (!decision.proceed) throw new DeniedError(decision);
    this.#authorization = authorization;
    await traceFileTool(run, tool, body, args, config);
    // A body can write to a stream before it has a result, so readers of the stream get an output to depend on.
    if (run.isWatched) this.#unexpose = run.expose(await outputSoFar(body, tool.name));
    // The check may have taken long.
    assertLive(this.#scope);
    config?.signal?.throwIfAborted();
    this.#approvedBy = decision.approval && (decision.approval.by ?? this.#scope.session.bound.principal);
    this.#started = true;
    return tool._call(args, ...rest);
  }

  async #findSaved(): Promise<SavedCall | undefined> {
    const { body, config } = this.#fields;
    const { task, dispatched } = this.#caller;
    const counters = task?.countersOf(config);
    const calls = (await task?.savedCalls()) ?? [];
    for (const { ending } of calls)
      if (ending?.draws && ending.taskId === taskIdOf(config)) counters?.skip(ending.draws);
    // A ToolNode's key names the call itself, whatever middleware has added to it. Other keys only count calls.
    return calls.find(
      ({ key, given, ending }) => key === body.key && (given === this.#given || (dispatched && ending)),
    );
  }

  #replay(
    saved: SavedCall,
    { returned, thrown, inputs, approvedBy }: NonNullable<SavedCall["ending"]>,
  ): unknown {
    this.#fields.body.consumeAll(inputs);
    this.#json = saved.json;
    this.#approvedBy = approvedBy;
    this.#started = true;
    if (thrown) throw Object.assign(new Error(thrown.message), { name: thrown.name });
    return returned;
  }

  #save(outcome?: Pick<NonNullable<SavedCall["ending"]>, "returned" | "thrown">): void {
    const { run, body, config } = this.#fields;
    const { task, dispatched } = this.#caller;
    // A call that was replayed has no authorization, and stays saved as it was.
    if (!run.canPause || (outcome ? !this.#authorization : !this.#isPlain)) return;
    const approvedBy = this.#approvedBy;
    const draws = task?.countersOf(config)?.drawnIn(body);
    const ending = outcome && {
      ...outcome,
      inputs: body.inputs(),
      approvedBy,
      taskId: taskIdOf(config),
      draws,
    };
    const once = approvedBy !== undefined || (dispatched !== undefined && outcome !== undefined);
    task?.note({ key: body.key, given: this.#given, json: this.#json, once, ...(ending && { ending }) });
  }

  async #succeed(given: unknown): Promise<unknown> {
    const { tool, body, config } = this.#fields;
    const [json, returned, approvedBy] = [this.#json, this.#returned, this.#approvedBy];
    let succeeded = true;
    try {
      assertLive(this.#scope);
      // A generator cannot be saved, but the answer that LangChain made of it can.
      this.#save({ returned: isObject(returned) && Symbol.asyncIterator in returned ? given : returned });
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
    const { tool, body, config } = this.#fields;
    if (isGraphInterrupt(error)) {
      await this.#caller.task?.settle(body);
      this.#save();
    }
    // A body that never started gives its approval back too.
    await this.#authorization?.finish(isGraphInterrupt(error) || !this.#started ? "interrupted" : "error");
    this.#scope.latch?.check();
    if (this.#started && body.open && !isGraphBubbleUp(error)) {
      const { name, message } = error instanceof Error ? error : new Error(inspect(error));
      this.#save({ thrown: { name, message } });
      // A body may go on after an abort, and succeed.
      if (!config?.signal?.aborted) await this.#authorization?.noteFailure();
      // Whoever catches the error has read it, and it can carry data.
      await answerWithText(body, tool.name, `${name}: ${message}`, { output: tool.name });
    } else if (this.#started && body.open && isParentCommand(error)) {
      await answerWithText(body, tool.name, "", { output: tool.name });
    }
    throw error;
  }
}
