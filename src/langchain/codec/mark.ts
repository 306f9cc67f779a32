import type { ToolRef } from "../../policy/graph-view.js";
import type { NodeNotes } from "../../policy/node-notes.js";
import { isObject, isString } from "../../lib/option-rules.js";
import { withFields } from "../../lib/with-fields.js";
import { type Message, replaceFields } from "./messages.js";

/** What a message's node says that the message itself does not. */
export interface Standing extends Pick<NodeNotes, "output" | "approvedBy"> {
  /** Middleware or a graph node wrote the message, so its role is "agent" whatever its type. */
  derived?: true;
  /** The call whose body produced it. */
  tool?: ToolRef;
}

/** A claim that a message is a recorded node. It proves nothing until the engine has compared hashes. */
export interface Mark {
  node: string;
  origin: string;
  standing: Standing;
}

const KEY = "sasy";

export const hasMark = (message: Message): boolean => message.response_metadata?.[KEY] !== undefined;

/** Undefined if there is none, or none in a form that this release knows. */
export function readMark(message: Message): Mark | undefined {
  const mark = message.response_metadata?.[KEY];
  if (!isObject(mark) || mark.version !== 1 || !isString(mark.node) || !isString(mark.origin))
    return undefined;
  const { tool } = mark;
  const { derived, output, approvedBy } = isObject(mark.forebear) ? mark.forebear : {};
  const standing: Standing = {};
  if (isObject(tool) && isString(tool.name) && isString(tool.arguments)) {
    standing.tool = { name: tool.name, arguments: tool.arguments };
  }
  if (derived === true) standing.derived = true;
  if (isString(output)) standing.output = output;
  if (isString(approvedBy)) standing.approvedBy = approvedBy;
  return { node: mark.node, origin: mark.origin, standing };
}

/** Changes `message`, but no object that it may share with another. */
export function writeMark(message: Message, { node, origin, standing: { tool, ...own } }: Mark): void {
  const mark: Record<string, unknown> = { version: 1, node, origin };
  if (tool) mark.tool = { ...tool };
  if (Object.keys(own).length > 0) mark.forebear = own;
  replaceFields(message, { response_metadata: withFields(message.response_metadata, { [KEY]: mark }) });
}

export function metadataWithoutMark(message: Message): Record<string, unknown> {
  const { [KEY]: _mark, ...metadata } = message.response_metadata ?? {};
  return metadata;
}
