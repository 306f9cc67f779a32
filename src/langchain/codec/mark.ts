import { fieldsOf, isObject, isString } from "../../lib/option-rules.js";
import { withFields } from "../../lib/with-fields.js";
import type { Mark, Standing } from "../../provenance/codec.js";
import { hasLargeMedia } from "./media.js";
import { copyMessage, type Message, replaceFields } from "./messages.js";

const KEY = "sasy";

export const hasMark = (message: Message): boolean => message.response_metadata?.[KEY] !== undefined;

/** Whether the message's record has hashes in place of large media. Under a mark that does not say so, it has them whole. */
export const hashesMedia = (message: Message): boolean =>
  hasLargeMedia(message) &&
  (!hasMark(message) || fieldsOf(message.response_metadata?.[KEY]).media === "sha256");

export function readMark(message: Message): Mark | undefined {
  const mark = message.response_metadata?.[KEY];
  if (!isObject(mark) || mark.version !== 1 || !isString(mark.node) || !isString(mark.origin))
    return undefined;
  const { tool } = mark;
  const { derived, output, approvedBy, agent } = isObject(mark.forebear) ? mark.forebear : {};
  const standing: Standing = {};
  if (isObject(tool) && isString(tool.name) && isString(tool.arguments)) {
    standing.tool = { name: tool.name, arguments: tool.arguments };
  }
  if (derived === true) standing.derived = true;
  if (isString(output)) standing.output = output;
  if (isString(approvedBy)) standing.approvedBy = approvedBy;
  if (isString(agent)) standing.agent = agent;
  return { node: mark.node, origin: mark.origin, standing };
}

/** Changes `message`, but no object that it may share with another. */
export function writeMark(message: Message, given: Mark | undefined): void {
  if (!given) return replaceFields(message, { response_metadata: metadataWithoutMark(message) });
  const { node, origin, standing } = given;
  const { tool, ...own } = standing;
  const mark: Record<string, unknown> = { version: 1, node, origin };
  if (hashesMedia(message)) mark.media = "sha256";
  if (tool) mark.tool = { ...tool };
  if (Object.keys(own).length > 0) mark.forebear = own;
  replaceFields(message, { response_metadata: withFields(message.response_metadata, { [KEY]: mark }) });
}

export function metadataWithoutMark(message: Message): Record<string, unknown> {
  const { [KEY]: _mark, ...metadata } = message.response_metadata ?? {};
  return metadata;
}

/** `message` itself if it has none. */
export function withoutMark(message: Message): Message {
  if (!hasMark(message)) return message;
  const copy = copyMessage(message);
  writeMark(copy, undefined);
  return copy;
}
