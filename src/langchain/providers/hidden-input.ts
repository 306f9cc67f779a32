/** What a request would have the provider do, or add to the prompt, beyond the messages that were recorded. */

import { InstrumentationError } from "../../errors.js";
import { fieldsOf, isObject, isString } from "../../lib/option-rules.js";
import { isMessage, toMessage } from "../codec/messages.js";
import type { AgentOptions, CallOptions, ChatModel } from "../hooks/shapes.js";
import { settings } from "../settings.js";
import { column, finder, isOn, isSet, isToolSearch, matcher } from "./table.js";

type Fields = Record<string, unknown>;

const PASSED_ON = column("passedOn").flat();
const OFFERS = column("offers").flatMap((row) => Object.entries(row));
const additionIn = finder("adds");
const isSearchingModel = matcher("searchingModels");
const isAppTool = matcher("appTools");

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
function providerNames(tool: unknown, own: readonly unknown[]): string[] {
  if (!isObject(tool) || "invoke" in tool || "lc_namespace" in tool) return [];
  const { type, name } = tool;
  if (isString(type)) {
    const isOwn = (ownTool: unknown): boolean =>
      fieldsOf(fieldsOf(fieldsOf(ownTool).extras).providerToolDefinition).type === type;
    if (isAppTool(type) || isToolSearch(type) || own.some(isOwn)) return [];
    return isString(name) ? [type, name] : [type];
  }
  if (isString(name) || isString(tool.title)) return [];
  // Google and Bedrock name a tool by its only key.
  return Object.keys(tool).filter(
    (key) => !/^(function_?declarations|function|toolSpec|cachePoint)$/i.test(key),
  );
}

/** Anthropic lets a block of a system message add a tool. */
function toolsInPrompt(messages: readonly unknown[]): unknown[] {
  const tools: unknown[] = [];
  for (const given of messages) {
    const { type, content } = isMessage(given) ? given : toMessage(given);
    if (type !== "system" || !Array.isArray(content)) continue;
    for (const wrapped of content) {
      const block = fieldsOf(wrapped?.type === "non_standard" ? wrapped.value : wrapped);
      if (block.type === "tool_addition") tools.push(fieldsOf(block.tool).definition);
    }
  }
  return tools;
}

/** The objects whose fields make up the request: those that a client knows, and those that it passes on unread. */
function requestParts(model: ChatModel, options: CallOptions): { known: Fields[]; passedOn: Fields[] } {
  const fields = model as unknown as Fields;
  const clients = [fields, fields.responses, fields.completions, fields.client].filter(isObject);
  const known = [
    options,
    ...clients,
    ...clients.map(({ defaultOptions }) => defaultOptions).filter(isObject),
  ];
  const passedOn: Fields[] = [];
  const collect = (holder: Fields): void => {
    for (const name of PASSED_ON) {
      const part = holder[name];
      if (isObject(part) && !passedOn.includes(part) && passedOn.push(part)) collect(part);
    }
  };
  known.forEach(collect);
  return { known, passedOn };
}

/** Providers that the table does not know still call their search a search, as in `enable_search`. */
function searchSwitchIn(fields: Fields, depth = 0): string | undefined {
  for (const [name, value] of Object.entries(fields)) {
    if (/(^|_)search|[a-z]Search/.test(name) && !/^(disable|no)/.test(name) && isOn(value)) return name;
    const isGroup = depth === 0 && isObject(value) && name !== "metadata";
    const inner = isGroup ? searchSwitchIn(value, 1) : undefined;
    if (inner) return inner;
  }
  return undefined;
}

export interface ModelRequest {
  model: ChatModel;
  messages: readonly unknown[];
  options: CallOptions;
  /** The agent whose model this is. */
  agent: AgentOptions | undefined;
  /** Under a grant no provider-side tool may run: it would act outside the grant. */
  granted: boolean;
}

export interface HiddenInput {
  /** What may add to the prompt on the provider's side. The answer is unattributed if there is any. */
  sources: string[];
  /** Why the request may not be sent. */
  refusal: InstrumentationError | undefined;
}

export const toolsOfAgent = (agent: AgentOptions | undefined): object[] => [
  ...(agent?.tools ?? []),
  ...(agent?.middleware ?? []).flatMap(({ tools = [] }) => tools),
];

/** The tools that a request offers, in the form of LangChain or of its provider. */
export function shownTools(
  { model, messages, options }: ModelRequest,
  { known, passedOn } = requestParts(model, options),
): unknown[] {
  const listed = [...known, ...passedOn].flatMap(({ tools }) => (Array.isArray(tools) ? tools : []));
  return [...new Set([...listed, ...toolsInPrompt(messages)])];
}

export function hiddenInputOf(request: ModelRequest): HiddenInput {
  const { model, options, agent, granted } = request;
  const sources = new Set<string>();
  const option = hiddenOption(model, options);
  let problem =
    option &&
    `The model option ${option} gives the model input that Forebear cannot record. Pass it as messages instead.`;
  if (option) sources.add(option);

  const { known, passedOn } = requestParts(model, options);
  const own = toolsOfAgent(agent);
  // A grant hides the agent's other tools from its model.
  const tools = [...(granted ? [] : own), ...shownTools(request, { known, passedOn })];
  const offered: string[][] = [];
  for (const part of [...known, ...passedOn]) {
    for (const [field, name] of OFFERS) if (isSet(part[field])) offered.push([name]);
    const addition = additionIn(part) ?? [part.model, part.models].flat().find(isSearchingModel);
    if (addition) sources.add(addition as string);
  }
  for (const name of passedOn.map((part) => searchSwitchIn(part))) if (name) sources.add(name);

  for (const names of [...tools.map((tool) => providerNames(tool, own)), ...offered]) {
    const [first] = names;
    if (first === undefined) continue;
    const listed = granted ? undefined : names.find((name) => settings.providerTools?.includes(name));
    sources.add(listed ?? first);
    if (listed) continue;
    const advice = granted
      ? "It cannot be used under a grant."
      : `To accept that, and have the model's answers recorded as unattributed, use instrument({ providerTools: [${JSON.stringify(first)}] }).`;
    problem ??= `The provider-side tool ${first} would run unchecked. ${advice}`;
  }
  const refusal = problem ? new InstrumentationError("hidden_input", problem) : undefined;
  return { sources: [...sources], refusal };
}
