import type { SessionRecord } from "../engine/engine.js";
import type { NodeContent, ToolRef } from "../policy/graph-view.js";
import { readNotes } from "../policy/node-notes.js";
import { ATTACHMENT, isUnattributed } from "../policy/node-text.js";
import { nameAgents, neighboursIn } from "./agents.js";
import { readableText } from "./content.js";
import { essentialEdges } from "./essential-edges.js";
import type { Message } from "./message.js";

const PREVIEW_LENGTH = 220;
const OWN_NODE = "forebear:";

function previewOf(text: string, calls: readonly ToolRef[]): string {
  const parts = [text, calls.map((call) => `${call.name}(${call.arguments})`).join(", ")];
  const line = parts
    .map((part) => part.slice(0, 4 * PREVIEW_LENGTH).trim())
    .filter(Boolean)
    .join(" → ")
    .replace(/\s+/g, " ");
  return line.length > PREVIEW_LENGTH ? `${line.slice(0, PREVIEW_LENGTH).toWellFormed()}…` : line;
}

/** `origin` is the node's first input. `hasTypedPart`: another input holds what the user typed of it. */
function classify(
  content: NodeContent,
  origin: Message | undefined,
  hasTypedPart: boolean,
): Pick<Message, "kind" | "label" | "tool"> {
  const { role, agent = "", derivedFrom, text } = content;
  const { output: tool, released, declared, copyOf } = readNotes(content);
  if (derivedFrom) return { kind: "result", label: `${derivedFrom.name} result`, tool: derivedFrom.name };
  if (copyOf !== undefined) return { kind: "copy", label: "read in an earlier run" };
  if (declared)
    return { kind: "declared", label: tool === ATTACHMENT ? "attachment" : `text from ${tool}`, tool };
  if (tool !== undefined && !text) return { kind: "start", label: `${tool} started`, tool };
  if (tool !== undefined) return { kind: "error", label: `${tool} reply, not a result`, tool };
  if (role === "llm") return { kind: "model", label: "model" };
  if (role === "user" && isUnattributed({ content }))
    return { kind: "unattributed", label: "unattributed input" };
  if (role === "user" && hasTypedPart) return { kind: "derived", label: "user, with other text" };
  // Something in the session wrote it, such as a supervisor, so it must not pass for a person's words.
  if (role === "user" && origin) return { kind: "task", label: "task" };
  if (role === "system" || role === "user") return { kind: role, label: role };
  if (agent.startsWith(OWN_NODE)) {
    const part = agent.slice(OWN_NODE.length);
    return { kind: "join", label: `${part === "earlier" ? "earlier runs" : part} combined` };
  }
  if (released) return { kind: "derived", label: `${agent} findings`, tool: agent };
  if (origin?.calls.some(({ name }) => name === agent))
    return {
      kind: "refusal",
      label: `${agent} ${text?.includes(" did not repeat ") ? "not repeated" : "not run"}`,
      tool: agent,
    };
  return { kind: "derived", label: "derived" };
}

export function describeMessages(record: SessionRecord): Message[] {
  const near = neighboursIn(record);
  const edges = essentialEdges(record);
  const positions = new Map(record.nodes.map(({ id }, index) => [id, index]));
  const messages: Message[] = [];
  for (const [index, { id, content }] of record.nodes.entries()) {
    const { tools: calls = [] } = content;
    const { approvedBy, released, copyOf } = readNotes(content);
    const original = copyOf === undefined ? undefined : positions.get(copyOf);
    const parents = original === undefined ? (edges[index] ?? []) : [original];
    const inputs = parents.map((parent) => messages[parent] as Message);
    const origin = messages[near.firstInput[index] ?? -1];
    const hasTypedPart = inputs.some((input) => input.kind === "user" && !near.firstReader.has(input.index));
    const type = classify(content, origin, hasTypedPart);
    const requests = [origin, ...inputs].map((input) =>
      input?.kind === "model" ? input.index : input?.isBookkeeping ? input.request : undefined,
    );
    const request =
      type.kind === "model" || original !== undefined ? undefined : requests.find((at) => at !== undefined);
    const isDelegated = type.kind === "task" && Boolean(messages[request ?? -1]?.calls.length);
    const follows =
      type.kind === "model" ? (near.last.user[index] ?? near.last.llm[index]) : (request ?? origin?.index);
    const text = readableText(content);
    messages.push({
      index,
      id,
      ...type,
      agent: "",
      text,
      preview: previewOf(text, calls),
      calls,
      resultOf: content.derivedFrom,
      notes: [
        ...(approvedBy === undefined ? [] : [`approved by ${approvedBy}`]),
        ...(released ? ["released"] : []),
      ],
      parents,
      isBookkeeping: type.kind === "start" || type.kind === "join" || original !== undefined,
      original,
      request,
      task: isDelegated ? index : messages[follows ?? -1]?.task,
    });
  }
  nameAgents(messages, record, near);
  return messages;
}
