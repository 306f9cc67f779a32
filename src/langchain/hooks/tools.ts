import { InstrumentationError } from "../../errors.js";
import { Computation } from "../../provenance/computation.js";
import { fieldsOf } from "../../lib/option-rules.js";
import { around, refuse } from "../../session/observe.js";
import { assertLive, currentScope, fatal, requireScope, type Scope } from "../../session/scope.js";
import { settings } from "../settings.js";
import { ambientOf, tracked } from "./ambient.js";
import { ToolInvocation } from "./tool-call.js";
import { definer, patch } from "./patch.js";
import type { Run } from "./run.js";
import { requireCustomGraphs } from "./run-guard.js";
import { type Config, type RunnableTool, type Tool, taskIdOf } from "./shapes.js";
import type { Task } from "../pauses/task.js";
import { messagesOf } from "../codec/updates.js";

/** The prototypes whose `invoke` and `call` are known to end in the hooked `call`. */
const stock = new WeakSet<object>();

export function requireSessionIfAsked(tool: string): void {
  if (settings.requireSession) requireScope(`The tool ${tool}`);
}

function uncheckable(tool: string): InstrumentationError {
  const problem =
    `The tool ${tool} would run unchecked: it overrides invoke() or call(), comes from asTool(), or comes ` +
    'from another installed copy of @langchain/core. Wrap it with tool() from "langchain".';
  return new InstrumentationError("unguarded_tool", problem);
}

export function assertCheckable(scope: Scope, tool: Tool, args: unknown): void {
  const isStock = (method: string): boolean => stock.has(definer(tool, method) ?? {});
  if (!isStock("invoke") || !isStock("call"))
    refuse(scope, uncheckable(tool.name), { tool: tool.name, args });
}

/** For a hand-written tool node: the model's message in its input that asks for this tool. */
function requestInNode(run: Run, task: Task | undefined, tool: Tool): string | undefined {
  const last = messagesOf(task?.input).at(-1);
  return last?.tool_calls?.some(({ name }) => name === tool.name) ? run.recorder.nodeOf(last) : undefined;
}

async function invoke(
  scope: Scope,
  tool: Tool,
  input: unknown,
  config: Config | undefined,
  call: (view: Tool) => Promise<unknown>,
): Promise<unknown> {
  assertLive(scope);
  const { run, task, dispatched } = ambientOf(scope);
  const parent = scope.computation;
  if (!run || !parent) {
    const problem =
      `The tool ${tool.name} was called outside any agent or graph, so nothing tells what the call was computed ` +
      "from. In a loop of your own, use record() and checkToolCall() with instrument({ langchain: false }).";
    throw fatal(scope, new InstrumentationError("unguarded_tool", problem));
  }
  if (!run.isAgent && !dispatched)
    requireCustomGraphs(scope, `The call of ${tool.name} from a hand-written graph node`);
  // Tasks of the functional API share their entrypoint's node, and those that finished are skipped on resume.
  const taskId = taskIdOf(config);
  const key = parent.nextKey(taskId === task?.id ? tool.name : `${taskId}:${tool.name}`);
  // A `catch` has swallowed this call's request for approval, and tries again.
  const asked = dispatched && task?.requestIn(parent);
  if (asked) throw asked;
  const request = parent.request ?? requestInNode(run, task, tool);
  const seeds = parent.inputs();
  const body = new Computation(scope.session, seeds, {
    parent,
    request,
    key,
    tool: tool.name,
  });
  const unexpose = run.expose(body);
  try {
    return await new ToolInvocation({ scope, run, tool, body, input, config }).run(call);
  } finally {
    body.close();
    parent.absorb(seeds, body);
    unexpose?.();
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
        const call = (view: Tool): Promise<unknown> => original.call(view, input, config, tags);
        return around(
          scope,
          () => call(this),
          (started) =>
            tracked(
              scope,
              invoke(scope, this, input, config, (view) => started(call(view))),
            ),
          { tool: this.name, args: fieldsOf(input).type === "tool_call" ? fieldsOf(input).args : input },
        );
      },
  );
  for (const prototype of [base, ...subclasses]) stock.add(prototype);
}

/** What `asTool()` makes never reaches `call`, whoever invokes it. */
export function hookRunnableTools(prototype: RunnableTool): void {
  for (const method of ["invoke", "batch", "stream"] as const) {
    patch(
      prototype,
      method,
      (original) =>
        async function (this: RunnableTool, ...args) {
          const scope = currentScope();
          if (!scope) requireSessionIfAsked(this.name);
          // A ToolNode has reported its own call.
          else
            refuse(
              scope,
              uncheckable(this.name),
              ambientOf(scope).dispatched ? undefined : { tool: this.name, args: args[0] },
            );
          return original.apply(this, args);
        },
    );
  }
}
