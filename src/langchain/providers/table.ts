/** All that differs by provider. Gateways speak each other's formats, so every row applies to every model. */

import { fieldsOf, isObject, isString, listOf } from "../../lib/option-rules.js";

/** For each field, whether a value of it counts. It is asked only about values that are set. */
export type FieldTests = Record<string, (value: unknown) => boolean>;

export interface Provider {
  /** Fields of a client whose entries go into the request as they are. */
  passedOn?: string[];
  /** Request fields that offer a provider-side tool, with the name by which the app can list it. */
  offers?: Record<string, string>;
  /** Request fields by which the provider adds text of its own finding or keeping to the prompt. */
  adds?: FieldTests;
  /** The names of models that search without being asked. */
  searchingModels?: RegExp;
  /** Types of tools that the provider defines and the app runs, so that their calls are checked. */
  appTools?: RegExp;
  /** Types and names of the tools, blocks and items of a search among the app's own tools. It reads nothing else. */
  toolSearch?: RegExp;
  /** Types of blocks, items and annotations which show that the provider ran a tool. */
  traceTypes?: RegExp;
  /** Fields of an answer's metadata which show the same. */
  traceFields?: FieldTests;
  /** Where an answer's metadata says why it ended, as paths. */
  reasonFields?: string[];
  /** Reasons for which the last call may be incomplete. */
  cutOff?: string[];
  /** Reasons for which the provider disowns the whole answer. */
  refused?: string[];
  /** Types of the blocks and items that repeat a call, and are sent back in later requests. */
  callTypes?: string[];
}

const isFilled = (value: unknown): boolean =>
  isObject(value) ? Object.keys(value).length > 0 : Boolean(value);

/** False for the ways in which a request says "no search". */
export function isOn(value: unknown): boolean {
  if (Array.isArray(value)) return value.length > 0;
  const { mode, enable, enabled } = fieldsOf(value);
  return Boolean(value) && ![value, mode, enable, enabled].some((part) => part === false || part === "off");
}

const INERT_PLUGINS = new Set<unknown>([
  "response-healing",
  "file-parser",
  "moderation",
  "context-compression",
]);

export const PROVIDERS: Record<string, Provider> = {
  langchain: {
    traceTypes: /^server_tool_/,
    reasonFields: ["finish_reason", "normalized_finish_reason", "finishReason", "normalizedFinishReason"],
    cutOff: ["length", "context_exceeded", "error"],
    refused: ["refusal", "content_filter"],
    callTypes: ["tool_call", "tool_call_chunk"],
  },
  openai: {
    passedOn: ["modelKwargs", "extra_body"],
    offers: { web_search_options: "web_search" },
    adds: { previous_response_id: isOn, data_sources: isOn },
    searchingModels: /-search-(preview|api)|deep-research/,
    appTools: /^(function|custom|local_shell|apply_patch|computer_use_preview)$/,
    toolSearch: /^tool_search(_call|_output)?$/,
    // Any call but those that are the app's to run, so that a new tool of the provider's counts too.
    traceTypes:
      /^(?!(function|(custom_|invalid_)?tool|computer|(local_)?shell|apply_patch)_call$)\w+_call$|^shell_call_output$|^mcp_list_tools$|^(url|file|container_file)_citation$/,
    reasonFields: ["status", "incomplete_details.reason"],
    cutOff: ["incomplete", "max_output_tokens", "failed", "cancelled"],
    callTypes: ["function", "function_call", "custom", "custom_tool_call", "computer_call"],
  },
  anthropic: {
    passedOn: ["invocationKwargs"],
    offers: { mcp_servers: "mcp" },
    appTools: /^(bash|text_editor|computer|memory)_\d{8}$/,
    toolSearch: /^tool_search_tool_/,
    traceTypes: /^mcp_tool_|_tool_result$|^web_search_result_location$/,
    traceFields: {
      server_tool_use: (counts) =>
        Object.entries(fieldsOf(counts)).some(([name, count]) => count && !name.startsWith("tool_search")),
    },
    reasonFields: ["stop_reason"],
    cutOff: ["max_tokens", "model_context_window_exceeded"],
    callTypes: ["tool_use"],
  },
  bedrock: {
    passedOn: ["additionalModelRequestFields"],
    reasonFields: ["stopReason", "messageStop.stopReason"],
    cutOff: ["malformed_model_output", "malformed_tool_use"],
    refused: ["content_filtered", "guardrail_intervened"],
  },
  google: {
    adds: { cachedContent: isOn },
    traceTypes: /^(executableCode|codeExecutionResult)$/,
    traceFields: {
      groundingMetadata: isFilled,
      grounding_metadata: isFilled,
      urlContextMetadata: isFilled,
      url_context_metadata: isFilled,
    },
    cutOff: ["max_token", "malformed_function_call", "malformed_response", "unexpected_tool_call"],
    refused: [
      "safety",
      "blocklist",
      "prohibited_content",
      "recitation",
      "language",
      "spii",
      "model_armor",
      "image_safety",
      "image_prohibited_content",
      "image_recitation",
    ],
    callTypes: ["functionCall"],
  },
  openrouter: {
    adds: {
      plugins: (plugins) => [plugins].flat().some((one) => isOn(one) && !INERT_PLUGINS.has(fieldsOf(one).id)),
    },
    searchingModels: /:online\b/,
    reasonFields: ["native_finish_reason"],
  },
  xai: {
    adds: { search_parameters: isOn, searchParameters: isOn },
    traceFields: { num_sources_used: isFilled },
  },
  perplexity: {
    searchingModels: /(^|\/)sonar(-|$)/,
    // Cohere's citations are objects, and point at the app's own tool results.
    traceFields: { search_results: isFilled, citations: (urls) => isFilled(urls) && listOf(isString)(urls) },
  },
  groq: { searchingModels: /^(groq\/)?compound(-|$)/, traceFields: { executed_tools: isFilled } },
  cohere: {
    adds: { connectors: isOn, documents: isOn, conversationId: isOn },
    cutOff: ["error_limit", "timeout"],
    refused: ["error_toxic"],
  },
  mistral: { cutOff: ["model_length"] },
  deepseek: { cutOff: ["insufficient_system_resource"] },
  ollama: { reasonFields: ["done_reason"] },
};

/** One column of the table. */
export const column = <Name extends keyof Provider>(name: Name): NonNullable<Provider[Name]>[] =>
  Object.values(PROVIDERS).flatMap((provider) => (provider[name] ? [provider[name]] : []));

/** Whether a text matches the pattern of any provider. */
export function matcher(
  name: "searchingModels" | "appTools" | "toolSearch" | "traceTypes",
): (text: unknown) => boolean {
  const pattern = new RegExp(
    column(name)
      .map(({ source }) => source)
      .join("|"),
  );
  return (text) => isString(text) && pattern.test(text);
}

export const isToolSearch: (typeOrName: unknown) => boolean = matcher("toolSearch");

export const isSet = (value: unknown): boolean => value !== undefined && value !== null;

/** Finds the fields of an object that count for any provider. */
export function finder(
  name: "adds" | "traceFields",
): (fields: Record<string, unknown>) => string | undefined {
  const tests = column(name).flatMap((row) => Object.entries(row));
  return (fields) => tests.find(([field, counts]) => isSet(fields[field]) && counts(fields[field]))?.[0];
}
