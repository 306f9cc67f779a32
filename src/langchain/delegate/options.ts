import type { ToolRuntime } from "@langchain/core/tools";
import type { InferInteropZodOutput, InteropZodType } from "@langchain/core/utils/types";
import type { JsonSchema } from "../../grants/json-schema.js";
import type { GrantRequest } from "../../grants/request.js";
import {
  checkOptions,
  invalidOption,
  isBoolean,
  isFunction,
  isName,
  isObject,
} from "../../lib/option-rules.js";

/** An agent from `createAgent`. */
export interface DelegateAgent {
  invoke(input: never, config?: never): Promise<unknown>;
  readonly options: {
    tools?: readonly unknown[];
    middleware?: readonly { tools?: readonly unknown[] }[];
    responseFormat?: unknown;
    checkpointer?: unknown;
  };
}

export type DelegateSchema = InteropZodType | JsonSchema;

type ArgsOf<Schema> = Schema extends undefined
  ? { task: string }
  : Schema extends InteropZodType
    ? InferInteropZodOutput<Schema>
    : Record<string, unknown>;

/** Called in the parent's tool body. `args` were written by the parent's model; `runtime` is the app's. */
type FromCall<Schema, Result> = (
  args: ArgsOf<Schema>,
  // oxlint-disable-next-line typescript/no-explicit-any -- the state and context are those of whichever agent holds the tool
  runtime: ToolRuntime<any, any>,
) => Result | Promise<Result>;

/**
 * The tool that a supervisor sees, the grant of each of its calls, and what passes to the child and back.
 *
 * @example
 * const options: DelegateOptions = {
 *   name: "research",
 *   description: "Look into the cases of this customer.",
 *   grant: (_args, { context }) => ({ tools: ["case_search"], resources: { customerId: [context.customerId] } }),
 * };
 */
export interface DelegateOptions<Schema extends DelegateSchema | undefined = undefined> {
  /** The tool's name and description, for the parent's model. */
  name: string;
  description: string;
  /** The tool's arguments. Default `{ task: string }`. */
  schema?: Schema;
  grant: GrantRequest | FromCall<Schema, GrantRequest>;
  /** What the child is shown after its task: a string as it is, anything else as JSON. Default: the other arguments. */
  project?: FromCall<Schema, unknown>;
  /** The runtime context of the child's tools and middleware. The parent's is never passed on. */
  context?: FromCall<Schema, object>;
  /** The schema of the child's findings, an object. The parent reads only findings that fit it. */
  output?: DelegateSchema;
  /** Lets `UnreleasedDepends` stop at the findings. Needs an `output` with no free text. Default false. */
  release?: boolean;
}

export type AnyDelegateOptions = DelegateOptions<JsonSchema>;

export function checkDelegateOptions(agent: DelegateAgent, options: AnyDelegateOptions): void {
  if (typeof agent?.invoke !== "function" || !isObject(agent.options)) {
    throw invalidOption("delegate", "the first argument must be an agent from createAgent");
  }
  // LangGraph keeps such an agent's thread under the name of the parent's tool node, which all its tools share.
  if (agent.options.checkpointer === true) {
    throw invalidOption(
      "delegate",
      "an agent with checkpointer: true would see what other grants' children were told and read. Remove that " +
        "option: the child uses its parent's checkpointer",
    );
  }
  checkOptions("delegate", options, {
    name: [isName, "a name"],
    description: [isName, "a string that is not empty"],
    schema: [isObject, "a zod schema or a JSON Schema"],
    grant: [
      (grant) => isObject(grant) || isFunction(grant),
      "an object such as { tools: [...] }, or a function",
    ],
    project: [isFunction, "a function"],
    context: [isFunction, "a function"],
    output: [isObject, "a zod schema or a JSON Schema"],
    release: [isBoolean, "true or false"],
  });
  const missing = (["name", "description", "grant"] as const).find((field) => options[field] === undefined);
  if (missing) throw invalidOption("delegate", `${missing} is required`);
  if (options.release && !options.output) throw invalidOption("delegate", "release needs an output schema");
}
