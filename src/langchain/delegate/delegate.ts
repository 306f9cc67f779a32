import { HumanMessage } from "@langchain/core/messages";
import { type StructuredTool, type ToolRuntime, tool } from "@langchain/core/tools";
import { isParentCommand } from "@langchain/langgraph";
import { GrantError, InstrumentationError } from "../../errors.js";
import type { DeniedCall } from "../../grants/grant.js";
import type { JsonSchema } from "../../grants/json-schema.js";
import { isRecord } from "../../grants/registry.js";
import { type Catalog, type CheckedRequest, checkRequest } from "../../grants/request.js";
import { runReleased } from "../../session/release.js";
import { assertLive, fatal, requireScope } from "../../session/scope.js";
import { briefText, reportText, withDenials } from "./brief.js";
import { CHILD_CATALOG, catalogOf } from "./catalog.js";
import { type ChildResult, type FindingsReader, finalText, findingsReader } from "./findings.js";
import { isolated } from "./isolate.js";
import { openGrant, runUnder } from "./lifetime.js";
import {
  type AnyDelegateOptions,
  checkDelegateOptions,
  type DelegateAgent,
  type DelegateOptions,
  type DelegateSchema,
} from "./options.js";

const TASK_SCHEMA: JsonSchema = {
  type: "object",
  properties: {
    task: { type: "string", description: "What to do. The agent sees nothing else of this conversation." },
  },
  required: ["task"],
  additionalProperties: false,
};

type Args = Record<string, unknown>;

interface Child {
  agent: DelegateAgent;
  options: AnyDelegateOptions;
  catalog: Catalog;
  findings: FindingsReader | undefined;
  requestFor(args: Args, runtime: ToolRuntime): CheckedRequest | Promise<CheckedRequest>;
}

async function briefFor(
  { agent, options, findings }: Child,
  args: Args,
  runtime: ToolRuntime,
): Promise<HumanMessage> {
  // A string schema gives a bare string.
  const { task, ...others } = isRecord(args) ? args : { task: args };
  const byDefault = Object.keys(others).length > 0 ? others : undefined;
  const shown = options.project ? await options.project(args, runtime) : byDefault;
  return new HumanMessage(
    briefText(task, shown, agent.options.responseFormat ? undefined : findings?.schema),
  );
}

/** With `output`, an error's own words stay in `cause`: they may quote anything that the child read. */
function failure({ options, findings }: Child, cause: unknown, denied: readonly DeniedCall[]): unknown {
  const { name } = options;
  if (isParentCommand(cause ?? undefined)) {
    const message = `${name} sent a command to its parent's graph, which a sub-agent under a grant may not do.`;
    return new InstrumentationError("unsupported_feature", withDenials(message, name, denied));
  }
  if (findings) {
    const isInvalid = cause instanceof GrantError && cause.code === "invalid_findings";
    const message = isInvalid ? cause.message : `${name} failed before it gave its findings.`;
    return new GrantError("invalid_findings", withDenials(message, name, denied), {
      cause: isInvalid ? cause.cause : cause,
    });
  }
  if (denied.length === 0) return cause;
  return new Error(withDenials(cause instanceof Error ? cause.message : String(cause), name, denied), {
    cause,
  });
}

async function runChild(child: Child, args: Args, runtime: ToolRuntime): Promise<string> {
  const { agent, options, catalog, findings } = child;
  const { name } = options;
  const scope = requireScope(`The delegating tool ${name}`);
  // An observed run goes on after a failure, but no grant could hold in it.
  scope.latch?.check();
  const body = scope.computation;
  if (body?.tool !== name) {
    throw fatal(
      scope,
      new InstrumentationError("unguarded_tool", `${name} was run without being checked. Call its invoke().`),
    );
  }
  const request = await child.requestFor(args, runtime);
  const brief = await briefFor(child, args, runtime);
  const context = await options.context?.(args, runtime);
  assertLive(scope);

  const work = async (): Promise<string> => {
    const grant = await openGrant(scope, { delegate: name, callKey: body.key, request, catalog });
    const config = { context, metadata: { forebear_run_id: grant.grant.childRunId } };
    const outcome = await runUnder(grant, runtime.signal, async () => {
      const invoke = (): Promise<unknown> => agent.invoke({ messages: [brief] } as never, config as never);
      const result = (await isolated(runtime, invoke)) as ChildResult;
      return findings ? findings.read(result) : finalText(result);
    });
    scope.latch?.check();
    runtime.signal?.throwIfAborted();
    if ("error" in outcome) throw failure(child, outcome.error, outcome.denied);
    return reportText(outcome.answer, name, outcome.denied);
  };

  // An abort ends the parent's run at once, and the grant must still be closed in the session's ledger.
  const letGo = scope.session.hold();
  try {
    return await (options.release ? runReleased(scope, body, work) : work());
  } finally {
    await letGo();
  }
}

/**
 * Turns an agent into a tool of its supervisor. Each call runs the agent under a grant of its own: it is shown
 * only its task and the granted tools, and each of its calls must pass the grant and then the policy.
 *
 * A fixed `grant` and the `output` schema are checked here. Prices, and a grant that a function gives, are
 * checked at each call before the child runs.
 *
 * @example
 * const research = delegate(agent, {
 *   name: "research",
 *   description: "Look into the cases of this customer.",
 *   grant: { tools: ["case_search"], resources: { customerId: ["cus_42"] }, maxToolCalls: 3 },
 * });
 */
export function delegate<Schema extends DelegateSchema | undefined = undefined>(
  agent: DelegateAgent,
  delegateOptions: DelegateOptions<Schema>,
): StructuredTool {
  checkDelegateOptions(agent, delegateOptions as AnyDelegateOptions);
  const options = { ...(delegateOptions as AnyDelegateOptions) };
  const { name, description, schema = TASK_SCHEMA, grant, output, release = false } = options;
  const { tools = [], middleware = [] } = agent.options;
  const given = typeof grant !== "function" && Array.isArray(grant.tools) ? grant.tools : [];
  const own = [...tools, ...middleware.flatMap((layer) => layer.tools ?? [])];
  const catalog = catalogOf(own);
  let requestFor: Child["requestFor"];
  if (typeof grant === "function") {
    requestFor = async (args, runtime) => checkRequest(await grant(args, runtime), catalog);
  } else {
    const fixed = checkRequest(grant, catalog);
    requestFor = () => fixed;
  }
  const child: Child = {
    agent,
    options,
    catalog,
    requestFor,
    findings: output && findingsReader(output, release),
  };
  const delegating = tool((args, runtime) => runChild(child, args as Args, runtime as ToolRuntime), {
    name,
    description,
    schema,
  });
  return Object.defineProperty(delegating, CHILD_CATALOG, {
    value: catalogOf([...own, ...given]),
  }) as StructuredTool;
}
