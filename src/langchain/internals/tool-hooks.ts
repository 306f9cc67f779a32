import { InstrumentationError } from "../../errors.js";
import { Computation } from "../../session/computation.js";
import { assertLive, currentScope, fatal, requireScope, type Scope } from "../../session/scope.js";
import { settings } from "../settings.js";
import { ambientOf } from "./ambient.js";
import { GuardedCall } from "./guarded-call.js";
import { definer, patch } from "./patch.js";
import { customGraphRefusal } from "./run-guard.js";
import { type Config, type Tool, taskIdOf } from "./shapes.js";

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
    return await new GuardedCall({ scope, run, tool, body, input, config }).run(call);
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
