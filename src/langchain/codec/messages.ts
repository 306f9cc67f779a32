import { randomUUID } from "node:crypto";
import { coerceMessageLikeToMessage } from "@langchain/core/messages";
import { withFields } from "../../lib/with-fields.js";

export interface ToolCall {
  id?: string | undefined;
  name: string;
  args: unknown;
}

/** The fields of every kind of LangChain message, from whichever copy of LangChain. */
export interface Message {
  type: string;
  id?: string | undefined;
  name?: string | undefined;
  content: string | Record<string, unknown>[];
  additional_kwargs?: Record<string, unknown>;
  response_metadata?: Record<string, unknown>;
  role?: string;
  tool_calls?: ToolCall[] | undefined;
  invalid_tool_calls?: ToolCall[];
  tool_call_chunks?: { id?: string; index?: number; args?: string; isCustomTool?: boolean }[];
  tool_call_id?: string;
  status?: string;
  metadata?: Record<string, unknown>;
  lc_kwargs?: Record<string, unknown>;
}

const BRAND = Symbol.for("langchain.message");

export const isMessage = (value: unknown): value is Message =>
  typeof value === "object" && value !== null && BRAND in value;

/** A `RemoveMessage` is an instruction to the reducer, and no part of the conversation. */
export const isSpoken = (value: unknown): value is Message => isMessage(value) && value.type !== "remove";

export const toMessage = (like: unknown): Message =>
  isMessage(like) ? like : (coerceMessageLikeToMessage(like as never) as unknown as Message);

/** Shares nested objects with the original, so change it only through `replaceFields`. */
export function copyMessage(message: Message): Message {
  const copy: Message = Object.assign(Object.create(Object.getPrototypeOf(message)), message);
  copy.lc_kwargs = withFields(message.lc_kwargs, {});
  return copy;
}

/**
 * Sets fields so that they survive LangChain's serializers, which write only the keys of `lc_kwargs`. That
 * object may be the caller's own, so it is replaced rather than changed.
 */
export function replaceFields(message: Message, fields: Partial<Message>): void {
  Object.assign(message, fields);
  const { id, name, content, status, response_metadata } = message;
  // Each of these may have been set after construction, and content may have been given as `contentBlocks`.
  const serialized: Record<string, unknown> = withFields(message.lc_kwargs, {
    id,
    name,
    content,
    response_metadata,
  });
  if (status !== undefined) serialized.status = status;
  if (message.tool_calls) serialized.tool_calls = message.tool_calls;
  if (message.invalid_tool_calls) serialized.invalid_tool_calls = message.invalid_tool_calls;
  if (message.metadata) serialized.metadata = message.metadata;
  if ("contentBlocks" in serialized) delete serialized.contentBlocks;
  if ("lc_kwargs" in serialized) delete serialized.lc_kwargs;
  message.lc_kwargs = serialized;
}

/** The reducer would assign an id later, which would change a message that is already recorded. */
export function ensureId(message: Message): void {
  if (message.id !== undefined && message.id !== null) return;
  message.id = randomUUID();
  message.lc_kwargs = withFields(message.lc_kwargs, { id: message.id });
}
