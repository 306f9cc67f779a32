import { InstrumentationError } from "../../errors.js";
import { fieldsOf, isObject, isString } from "../../lib/option-rules.js";
import { settings } from "../settings.js";
import type { Message } from "../codec/messages.js";
import type { AgentOptions, CallOptions, ChatModel } from "../hooks/shapes.js";

type Fields = Record<string, unknown>;

const isSet = (value: unknown): boolean => value !== undefined && value !== null;

/** Request fields by which OpenAI's APIs add to, or replace, the messages that were recorded. */
const HIDDEN_FIELDS = [
  "previous_response_id",
  "conversation",
  "prompt",
  "instructions",
  "input",
  "messages",
  "tools",
  "functions",
];

/** ChatOpenAI hands each request to one of two inner models, which have settings of their own. */
function openAiClients(model: ChatModel): Fields[] {
  const fields = model as unknown as Fields;
  return "clientConfig" in fields ? [fields, fields.responses, fields.completions].filter(isObject) : [];
}

function hiddenOption(model: ChatModel, options: CallOptions): string | undefined {
  for (const client of openAiClients(model)) {
    const kwarg = HIDDEN_FIELDS.find((field) => isSet(fieldsOf(client.modelKwargs)[field]));
    if (kwarg) return `modelKwargs.${kwarg}`;
    if (isSet(fieldsOf(client.clientConfig).body)) return "configuration.body";
    for (const call of [options, fieldsOf(client.defaultOptions)]) {
      const option = ["previous_response_id", "conversation"].find((field) => isSet(call[field]));
      if (option) return option;
      if (isSet(fieldsOf(call.options).body)) return "options.body";
    }
  }
  return undefined;
}

/** The names by which a provider-side tool can be listed. None for a tool that the app runs itself. */
function providerNames(tool: unknown, own: readonly Fields[]): string[] {
  if (!isObject(tool) || "invoke" in tool || "lc_namespace" in tool) return [];
  const { type, name } = tool;
  if (isString(type)) {
    const isOwn = (ownTool: Fields): boolean =>
      fieldsOf(fieldsOf(ownTool.extras).providerToolDefinition).type === type;
    if (type === "function" || type === "custom" || own.some(isOwn)) return [];
    return isString(name) ? [type, name] : [type];
  }
  if (isString(name) || isString(tool.title)) return [];
  // Google and Bedrock name a tool by its only key.
  return Object.keys(tool).filter(
    (key) => !/^(function_?declarations|function|toolSpec|cachePoint)$/i.test(key),
  );
}

function providerTools(model: ChatModel, options: CallOptions, agent: AgentOptions | undefined): string[][] {
  const { defaultOptions, modelKwargs, invocationKwargs } = model as unknown as Fields;
  const declared = [...(agent?.tools ?? [])];
  for (const { tools = [] } of agent?.middleware ?? []) declared.push(...tools);
  const found: string[][] = [];
  for (const holder of [{ tools: declared }, options, defaultOptions, modelKwargs, invocationKwargs]) {
    if (!isObject(holder)) continue;
    for (const tool of Array.isArray(holder.tools) ? holder.tools : []) {
      const names = providerNames(tool, declared as Fields[]);
      if (names.length > 0) found.push(names);
    }
    if (isSet(holder.web_search_options)) found.push(["web_search"]);
    if (isSet(holder.mcp_servers)) found.push(["mcp"]);
  }
  return found;
}

/**
 * Throws if the model would be given input that is not in its messages. Returns the provider-side tools that
 * the app has listed and this call offers. Under a grant there are none: they would act outside it.
 */
export function checkModelCall(
  model: ChatModel,
  options: CallOptions,
  { agent, granted }: { agent: AgentOptions | undefined; granted: boolean },
): string[] {
  const option = hiddenOption(model, options);
  if (option) {
    const problem = `The model option ${option} gives the model input that Forebear cannot record. Pass it as messages instead.`;
    throw new InstrumentationError("hidden_input", problem);
  }
  return providerTools(model, options, granted ? undefined : agent).map((names) => {
    const listed = granted ? undefined : names.find((name) => settings.providerTools?.includes(name));
    if (listed) return listed;
    const advice = granted
      ? "It cannot be used under a grant."
      : `To accept that, and have the model's answers recorded as unattributed, use instrument({ providerTools: [${JSON.stringify(names[0])}] }).`;
    throw new InstrumentationError(
      "hidden_input",
      `The provider-side tool ${names[0]} would run unchecked. ${advice}`,
    );
  });
}

/** Whether an answer shows that its provider ran a tool, which some models do without being given one. */
export function usedProviderTool({ content, additional_kwargs: extra = {} }: Message): boolean {
  const isTrace = (block: unknown): boolean =>
    isObject(block) && isString(block.type) && /^(server_tool_|mcp_tool_)|_tool_result$/.test(block.type);
  const ranElsewhere = (item: unknown): boolean =>
    /^(web_search|file_search|code_interpreter|image_generation|mcp)_call$/.test(String(fieldsOf(item).type));
  return (
    (Array.isArray(content) && content.some(isTrace)) ||
    (Array.isArray(extra.tool_outputs) && extra.tool_outputs.some(ranElsewhere))
  );
}
