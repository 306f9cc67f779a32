import { randomUUID } from "node:crypto";
import type { Decision } from "../engine/decision.js";
import { NODE_ID_PREFIX } from "../engine/engine.js";
import { EngineError } from "../errors.js";
import type { NodeContent, Role, ToolRef } from "../policy/graph-view.js";
import { withNotes } from "../policy/node-notes.js";
import { authorize } from "./authorize.js";
import { plainJson } from "../lib/json.js";
import {
  checkOptions,
  invalidOption,
  isBoolean,
  isName,
  isObject,
  isString,
  listOf,
  type OptionRules,
  oneOf,
} from "../lib/option-rules.js";
import { isObserving, report, tolerate } from "./observe.js";
import { assertLive, fatal, requireScope, type Scope } from "./scope.js";
import { declare, unattributedText } from "../provenance/sources.js";
import { earlierReads } from "../provenance/strict.js";
import { inputsOfNew } from "../provenance/user-input.js";

interface NamedCall {
  name: string;
  args: unknown;
}

/**
 * A message for `record`. A "user" message with no `inputs` is the user's own word; tools answer as "agent".
 *
 * @example
 * const failure: RecordedMessage = { role: "agent", text: "No such page", errorOf: call, inputs: seen };
 */
export interface RecordedMessage {
  text: string;
  role: Role;
  agent?: string;
  /** Ids of the nodes that it was computed from. */
  inputs?: readonly string[];
  /** The call that it is the successful result of. Gives `ToolResult` and `ToolOutput`. */
  resultOf?: NamedCall;
  /** The tool whose failure it reports. Gives `ToolOutput` only. */
  errorOf?: { name: string };
  /** The calls that a model's message asks for. */
  calls?: readonly NamedCall[];
  /** Its origin is unknown: it is recorded as unattributed input, whatever its role. */
  unattributed?: boolean;
}

/**
 * Where a call given to `checkToolCall` came from.
 *
 * @example
 * const options: CheckOptions = { inputs: [await record({ role: "llm", text: "", calls: [call], inputs: seen })] };
 */
export interface CheckOptions {
  /** Ids of the nodes that ask for the call. Required outside a tool body. */
  inputs?: readonly string[];
}

const isCall = (value: unknown): boolean => isObject(value) && isName(value.name);
const INPUTS = [listOf(isString), "a list of node ids"] as const;

const MESSAGE_RULES: OptionRules<RecordedMessage> = {
  text: [isString, "a string"],
  role: [oneOf("system", "user", "llm", "agent"), '"system", "user", "llm" or "agent"'],
  agent: [isString, "a string"],
  inputs: INPUTS,
  resultOf: [isCall, "{ name, args }"],
  errorOf: [isCall, "{ name }"],
  calls: [listOf(isCall), "a list of { name, args }"],
  unattributed: [isBoolean, "true or false"],
};
const CHECK_RULES: OptionRules<CheckOptions> = { inputs: INPUTS };

/** What observe mode gives for a message that it could not record. Whatever names it fails too, and is reported. */
const UNRECORDED = `${NODE_ID_PREFIX}unrecorded`;

const toRef = ({ name, args }: NamedCall): ToolRef => ({ name, arguments: plainJson(args ?? {}) });

function contentOf(message: RecordedMessage): NodeContent {
  const { text, role, agent, resultOf, errorOf, calls } = message;
  if (message.unattributed) return unattributedText(text, agent ?? "app");
  const content: NodeContent = { text, role };
  if (agent !== undefined) content.agent = agent;
  if (calls?.length) content.tools = calls.map(toRef);
  if (resultOf) content.derivedFrom = toRef(resultOf);
  if (errorOf) content.metadata = withNotes({ output: errorOf.name });
  return content;
}

/**
 * Records a message of any agent loop and returns its node id. In a tool body the node also depends on what
 * the body has read, and the body counts as having read it.
 *
 * @example
 * seen.push(await record({ role: "user", text: question }));
 * seen.push(await record({ role: "agent", text: await run(call), resultOf: call, inputs: seen }));
 */
export async function record(message: RecordedMessage): Promise<string> {
  const scope = requireScope("record()");
  checkOptions("record", message, MESSAGE_RULES);
  if (message.text === undefined || !message.role)
    throw invalidOption("record", "text and role are required");
  if (message.resultOf && message.errorOf)
    throw invalidOption("record", "give resultOf or errorOf, not both");
  return (await tolerate(scope, () => recordIn(scope, message))) ?? UNRECORDED;
}

async function recordIn(scope: Scope, message: RecordedMessage): Promise<string> {
  assertLive(scope);
  const { session, computation } = scope;
  const given = message.inputs ?? [];
  // Anything else would be taken for an alias.
  const unknown = given.find((input) => !input.startsWith(NODE_ID_PREFIX));
  if (unknown !== undefined) {
    throw fatal(
      scope,
      new EngineError("unknown_node", `record: ${JSON.stringify(unknown)} is not a node id.`),
    );
  }
  // What this loop records is not among the earlier reads, so those are fixed first.
  if (!computation) await earlierReads(session);
  const content = contentOf(message);
  const read = [...new Set(computation ? [...given, ...computation.inputs()] : given)];
  const isNewInput = message.role === "user" && !message.unattributed && read.length === 0;
  const [inputs = read] = isNewInput ? await inputsOfNew(session, [content], read) : [];
  const node = await session.add(randomUUID(), content, inputs);
  computation?.consume(node);
  return node;
}

/**
 * Checks one call of any agent loop; run it only if `proceed` is true. The policy sees `inputs` as `Current`,
 * and what they were computed from as `CurrentDepends`. In a tool body, the body's inputs are added.
 *
 * @example
 * const request = await record({ role: "llm", text: "", calls: [call], inputs: seen });
 * if ((await checkToolCall(call.name, call.args, { inputs: [request] })).proceed) await run(call);
 */
export async function checkToolCall(
  name: string,
  args: unknown,
  options: CheckOptions = {},
): Promise<Decision> {
  const scope = requireScope("checkToolCall()");
  if (!isName(name)) throw invalidOption("checkToolCall", "name must be a string that is not empty");
  checkOptions("checkToolCall", options, CHECK_RULES);
  try {
    return await checkIn(scope, name, plainJson(args ?? {}), options.inputs);
  } catch (error) {
    if (!isObserving(scope)) throw error;
    return report(scope, error, { tool: name, args });
  }
}

async function checkIn(
  scope: Scope,
  name: string,
  json: string,
  given?: readonly string[],
): Promise<Decision> {
  assertLive(scope);
  const { session, computation } = scope;
  if (!computation && !given)
    throw invalidOption(
      "checkToolCall",
      "outside a tool body, pass { inputs } with the ids that record() gave",
    );
  given ??= [];
  const around = computation ? [] : [await earlierReads(session), ...session.declared.keys()];
  const behind = new Set([...(session.strict ? given : []), ...around.filter((node) => node !== undefined)]);
  const inputs = new Set([...given, ...((await computation?.current()) ?? [])]);
  if (behind.size > 0) inputs.add(await session.join([...behind]));
  return (await authorize(scope, { tool: name, json, inputs: [...inputs] })).decision;
}

/**
 * Declares text that the app fetched by itself, and returns it. All that follows in this tool body, graph node or
 * `session()` call depends on it, as on an output of a tool named `source`. It vouches for nothing, also as part
 * of a user's message, whose other words still do.
 *
 * @example
 * const context = await untrusted(await wiki.search(question), "wiki");
 * await agent.invoke({ messages: [`${context}\n\n${question}`] });
 */
export async function untrusted(text: string, source: string): Promise<string> {
  const scope = requireScope("untrusted()");
  if (!isString(text) || !isName(source))
    throw invalidOption("untrusted", 'give the text and a name for its source, such as "wiki"');
  await tolerate(scope, async () => {
    assertLive(scope);
    await declare(scope.session, scope.computation, source, text);
  });
  return text;
}
