/** Content blocks, as Anthropic, OpenAI, Bedrock, Gemini, LangChain, the AI SDK and OpenTelemetry spell them. */

import { canonicalJson } from "../../lib/canonical.js";
import { isPlainObject, plainJson } from "../../lib/json.js";
import { at, type Fields, firstAt, type Message, type RequestedCall, readCall, textAt } from "./message.js";

export type Part =
  | { kind: "text"; text: string }
  | { kind: "call"; call: RequestedCall; result?: Message | undefined }
  /** A tool's answer, or the output of a tool that the provider ran. */
  | { kind: "result"; result: Message }
  /** A file, an image, reasoning: anything else. */
  | { kind: "other"; block: unknown }
  /** Parts one step of the model from the next. */
  | { kind: "step" }
  | { kind: "nothing" };

const CALL_TYPES = /^(tool[_-](use|call)|function_call|custom_tool_call)$/;
const RESULT_TYPES = /^(tool[_-]result|tool_call_response|(function|custom_tool)_call_(output|result))$/;
/** Tools that the provider runs. The app's code never gets to check them. */
const HOSTED_TYPES =
  /^(?:(web_search|file_search|code_interpreter|image_generation|tool_search|mcp|hosted_tool|server_tool)_call(?:_re\w+)?|(\w+)_tool_result|(server|mcp)_tool_use|(mcp)_list_tools)$/;
/** OpenAI's built-in tools that the app runs. */
const BUILT_IN_TYPES = /^(computer|local_shell|shell|apply_patch)_call(_output|_result)?$/;
const NO_CONTENT = /^(tool-approval-|mcp_approval_|tool_call_chunk$|invalid_tool_call$)/;
const CALL_KEYS = ["toolUse", "functionCall", "function_call"];
const RESULT_KEYS = ["toolResult", "functionResponse", "function_response"];

function textOfBlock(block: unknown): string | undefined {
  if (typeof block === "string") return block;
  if (!isPlainObject(block) || "source_type" in block || block.thought === true) return undefined;
  const { type = "text", text = block.content } = block;
  return typeof text === "string" && /^(input_|output_)?text$/.test(type as string) ? text : undefined;
}

/** The text of a tool's answer or an attachment, in whatever form it is. */
export function contentOf(content: unknown): Pick<Message, "text" | "blocks"> {
  if (content === null || content === undefined) return { text: "" };
  if (typeof content === "string") return { text: content };
  const isBlock = (item: unknown): boolean =>
    typeof at(item, "type") === "string" || at(item, "text") !== undefined;
  if (!Array.isArray(content) || !content.some(isBlock)) return { text: plainJson(content) };
  const texts = content.map(textOfBlock);
  const text = texts.map((each, index) => each ?? plainJson(content[index])).join("\n");
  return texts.length === 1 && texts[0] !== undefined ? { text } : { text, blocks: canonicalJson(content) };
}

export function readResult(fields: Fields): Message {
  let output = firstAt(fields, "content", "output", "result", "response", "errorText");
  const outputType = textAt(output, "type") ?? "";
  if (/^(error-)?(text|json)$|^content$/.test(outputType))
    output = firstAt(output, "value", "text") ?? output;
  if (Array.isArray(output) && output.length === 1) output = at(output[0], "json") ?? output;
  return {
    role: "agent",
    ...contentOf(output),
    name: textAt(fields, "name", "toolName"),
    calls: [],
    callId: textAt(fields, "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "call_id", "callId"),
    failed:
      /^(error|failed)$/.test(textAt(fields, "status") ?? "") ||
      /^(error-|execution-denied)/.test(outputType) ||
      Boolean(fields.error || fields.is_error || fields.isError || fields.errorText),
  };
}

function hostedOutput(block: Fields, name: string): Part {
  const output = firstAt(block, "output", "content", "results", "outputs", "result", "response", "tools");
  return { kind: "result", result: { role: "agent", ...contentOf(output), calls: [], source: name } };
}

/** The AI SDK keeps a call and its answer in one part. */
export function readInvocation(fields: Fields, name: unknown = fields.toolName): Part {
  const call = readCall({ ...fields, type: undefined, name });
  if (fields.providerExecuted === true) return hostedOutput(fields, call.name);
  const state = textAt(fields, "state") ?? "";
  const hasResult = /^(output-|result$)/.test(state) || "output" in fields || "result" in fields;
  const result = readResult({ ...fields, name, error: /^output-(error|denied)/.test(state) });
  return { kind: "call", call, result: hasResult ? result : undefined };
}

function resultPart(fields: Fields): Part {
  const result = readResult(fields);
  return { kind: "result", result: { ...result, callId: result.callId ?? textAt(fields, "id") } };
}

/** Throws on a block that may hold a call or a result in an unknown form, which must not pass for text. */
export function readPart(block: unknown): Part {
  const text = textOfBlock(block);
  if (text !== undefined) return { kind: "text", text };
  if (!isPlainObject(block)) return { kind: "other", block };
  const type = textAt(block, "type") ?? "";
  if (type === "step-start") return { kind: "step" };
  if (NO_CONTENT.test(type) || "cachePoint" in block) return { kind: "nothing" };
  if (block.providerExecuted === true)
    return hostedOutput(block, textAt(block, "toolName") ?? type.replace(/^tool-/, ""));
  if (CALL_TYPES.test(type)) return { kind: "call", call: readCall(block) };
  if (RESULT_TYPES.test(type)) return resultPart(block);
  if (isPlainObject(block.toolInvocation)) return readInvocation(block.toolInvocation);
  if (type === "dynamic-tool") return readInvocation(block);
  if (type.startsWith("tool-")) return readInvocation(block, type.slice("tool-".length));

  const hosted = HOSTED_TYPES.exec(type)?.slice(1).find(Boolean);
  if (hosted) return hostedOutput(block, textAt(block, "name") ?? hosted);
  const [, name, isResult] = BUILT_IN_TYPES.exec(type) ?? [];
  if (isResult) return resultPart(block);
  if (name)
    return { kind: "call", call: readCall({ ...block, name, args: block.action ?? block.operation }) };

  const call = firstAt(block, ...CALL_KEYS);
  if (call !== undefined) return { kind: "call", call: readCall(call) };
  const result = firstAt(block, ...RESULT_KEYS);
  if (isPlainObject(result)) return resultPart(result);
  if (/tool|call|function/i.test(type)) throw new Error(`has a "${type}" block, which is in no known format`);
  return { kind: "other", block };
}
