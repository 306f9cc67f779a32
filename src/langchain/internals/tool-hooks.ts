import { inspect } from "node:util";
import { isGraphBubbleUp, isGraphInterrupt } from "@langchain/langgraph";
import { InstrumentationError } from "../../errors.js";
import type { Reason } from "../../policy/types.js";
import { type Authorization, authorize } from "../../session/authorize.js";
import { Computation } from "../../session/computation.js";
import { DeniedError } from "../../session/denial.js";
import { detach, plainJson } from "../../session/json.js";
import { isObject } from "../../session/option-rules.js";
import { assertLive, currentScope, fatal, inScope, requireScope, type Scope } from "../../session/scope.js";
import { settings } from "../settings.js";
import { type Ambient, ambientOf } from "./ambient.js";
import { pauseChannel } from "./approvals.js";
import type { ToolCall } from "./message-objects.js";
import { definer, patch } from "./patch.js";
import type { Run } from "./run.js";
import { customGraphRefusal } from "./run-guard.js";
import { type Config, type Tool, taskIdOf } from "./shapes.js";
import { answerWith, answerWithText, errorMessage, recordOutcome } from "./tool-results.js";

/** The prototypes whose `invoke` and `call` are known to end in the hooked `call`. */
const stock = new WeakSet<object>();

export function requireSessionIfAsked(tool: string): void {
  if (settings.requireSession) requireScope(`The tool ${tool}`);
}

export function assertCheckable(scope: Scope, tool: Tool): void {
  if (["invoke", "call"].every((method) => stock.has(definer(tool, method) ?? {}))) return;
  const problem =
    `The tool ${tool.name} would run unchecked: it overrides invoke() or call(), comes from asTool(), or comes ` +
    'from another installed copy of @langchain/core. Wrap it with tool() from "langchain".';
  throw fatal(scope, new InstrumentationError("unguarded_tool", problem));
}

/** The tool call that the caller passed, if it passed one rather than plain arguments. */
function toolCallOf(input: unknown, config: Config | undefined): ToolCall | undefined {
  if (isObject(input) && input.type === "tool_call") return input as unknown as ToolCall;
  const call = config?.toolCall;
  const wasWrapped = typeof call?.args === "string" && isObject(input) && input.input === call.args;
  return call && (call.args === input || wasWrapped) ? call : undefined;
}

/** One call of one tool, from its arguments to its recorded result. */
class GuardedCall {
  readonly #tool: Tool;
  readonly #run: Run;
  readonly #outer: Ambient;
  readonly #scope: Scope;
  readonly #config: Config | undefined;
  readonly #request: ToolCall | undefined;
  readonly body: Computation;
  #json = "{}";
  #authorization: Authorization | undefined;
  #started = false;
  #returned: unknown;
  #approvedBy: string | undefined;

  constructor(
    scope: Scope,
    run: Run,
    tool: Tool,
    body: Computation,
    input: unknown,
    config: Config | undefined,
  ) {
    this.#tool = tool;
    this.#run = run;
    this.#outer = ambientOf(scope);
    const { task, depth } = this.#outer;
    this.#scope = { ...scope, computation: body, adapter: { run, task, depth: depth + 1 } satisfies Ambient };
    this.#config = config;
    this.#request = toolCallOf(input, config);
    this.body = body;
  }

  /** Stands in for `_call`, which LangChain reaches after validation, coercion and defaults. */
  async #checkThenRun(parsed: unknown, rest: unknown[]): Promise<unknown> {
    const { task, dispatched } = this.#outer;
    const { name } = this.#tool;
    const { key } = this.body;
    let args = parsed;
    let refusal: Reason | undefined;
    try {
      args = detach(parsed);
      this.#json = plainJson(isObject(args) ? args : { input: args });
    } catch (error) {
      if (!(error instanceof InstrumentationError)) throw error;
      refusal = { code: "invalid_arguments", message: error.message };
    }
    if (task?.unfinishedCallIds.has(this.#request?.id ?? "")) {
      refusal = {
        code: "unfinished_call",
        message: "The model was cut off before it finished the arguments",
      };
    }
    dispatched?.add(name);

    const saved = task?.finishedEarlier();
    const earlier = saved && (await saved).find((call) => call.key === key && call.json === this.#json);
    if (earlier) {
      this.body.consumeAll(earlier.inputs);
      this.#approvedBy = earlier.approvedBy;
      this.#started = true;
      return (this.#returned = earlier.returned);
    }

    const pause = this.#run.canPause ? pauseChannel(this.#run.answers) : undefined;
    const inputs = await this.body.current();
    const proposal = {
      tool: name,
      json: this.#json,
      inputs,
      implementation: this.#tool,
      key,
      pause,
      refusal,
    };
    const authorization = await authorize(this.#scope, proposal);
    const { decision } = authorization;
    if (!decision.proceed) throw new DeniedError(decision);
    this.#authorization = authorization;
    // The check may have taken long.
    assertLive(this.#scope);
    this.#config?.signal?.throwIfAborted();
    this.#approvedBy = decision.approval && (decision.approval.by ?? this.#scope.session.bound.principal);
    this.#started = true;
    return (this.#returned = await this.#tool._call(args, ...rest));
  }

  /** Runs the stock `call` on a view of the tool whose `_call` is checked. */
  async run(call: (view: Tool) => Promise<unknown>): Promise<unknown> {
    const checked = (parsed: unknown, ...rest: unknown[]): Promise<unknown> =>
      this.#checkThenRun(parsed, rest);
    const view = new Proxy(this.#tool, {
      get: (tool, name) => (name === "_call" ? checked : Reflect.get(tool, name)),
    });
    const { task, dispatched } = this.#outer;
    const subRuns = task?.subRuns;
    let output: unknown;
    try {
      output = await inScope(this.#scope, () => call(view));
    } catch (error) {
      return await this.#fail(error);
    }
    const { name } = this.#tool;
    const [json, returned, approvedBy] = [this.#json, this.#returned, this.#approvedBy];
    let ok = true;
    try {
      assertLive(this.#scope);
      // A sub-run is replayed from its own checkpoints, which LangGraph finds by counting, so it is not skipped.
      if (task && task.subRuns === subRuns && !(isObject(returned) && Symbol.asyncIterator in returned)) {
        const once = dispatched !== undefined || approvedBy !== undefined;
        task.noteFinished({
          key: this.body.key,
          json,
          returned,
          inputs: this.body.inputs(),
          approvedBy,
          once,
        });
      }
      const callId = this.#config?.toolCall?.id ?? this.#request?.id;
      ({ output, ok } = await recordOutcome(this.body, { name, json, callId, approvedBy, returned, output }));
      return output;
    } finally {
      await this.#authorization?.finish(ok ? "success" : "error");
    }
  }

  async #fail(error: unknown): Promise<unknown> {
    const { name } = this.#tool;
    const bubbles = isGraphBubbleUp(error);
    await this.#authorization?.finish(isGraphInterrupt(error) ? "interrupted" : "error");
    this.#scope.latch?.check();
    if (bubbles || !this.body.open) throw error;
    const standing = this.#started ? { output: name } : {};
    if (error instanceof DeniedError && this.#request) {
      return answerWith(this.body, errorMessage({ id: this.#request.id, name }, error.message), standing);
    }
    // Whoever catches the error has read it, and it can carry data.
    if (this.#started) await answerWithText(this.body, name, describeError(error), standing);
    throw error;
  }
}

const describeError = (error: unknown): string => (error instanceof Error ? String(error) : inspect(error));

async function guardCall(
  scope: Scope,
  tool: Tool,
  input: unknown,
  config: Config | undefined,
  call: (view: Tool) => Promise<unknown>,
): Promise<unknown> {
  assertLive(scope);
  const { run, task } = ambientOf(scope);
  const parent = scope.computation;
  if (!run || !parent) {
    const problem =
      `The tool ${tool.name} was called outside any agent or graph, so nothing tells what the call was computed ` +
      "from. In a loop of your own, use record() and checkToolCall() with instrument({ langchain: false }).";
    throw fatal(scope, new InstrumentationError("unguarded_tool", problem));
  }
  if (!run.isAgent && !settings.customGraphs) {
    throw fatal(scope, customGraphRefusal(`The call of ${tool.name} from a hand-written graph node`));
  }
  // Tasks of the functional API share their entrypoint's node, and those that finished are skipped on resume.
  const taskId = taskIdOf(config);
  const key = parent.nextKey(taskId === task?.id ? tool.name : `${taskId}:${tool.name}`);
  const seeds = parent.inputs();
  const body = new Computation(scope.session, seeds, {
    parent,
    request: parent.request,
    key,
    tool: tool.name,
  });
  try {
    return await new GuardedCall(scope, run, tool, body, input, config).run(call);
  } finally {
    body.close();
    parent.absorb(seeds, body);
  }
}

export function hookTools(base: Tool, subclasses: readonly Tool[]): void {
  patch(
    base,
    "call",
    (original) =>
      async function (this: Tool, input, config, tags) {
        const scope = currentScope();
        if (!scope) {
          requireSessionIfAsked(this.name);
          return original.call(this, input, config, tags);
        }
        const result = guardCall(scope, this, input, config, (view) =>
          original.call(view, input, config, tags),
        );
        return ambientOf(scope).task?.track(result) ?? result;
      },
  );
  for (const prototype of [base, ...subclasses]) stock.add(prototype);
}
