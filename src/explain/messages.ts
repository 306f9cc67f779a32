import type { SessionRecord } from "../engine/engine.js";
import type { NodeContent, ToolRef } from "../policy/graph-view.js";
import { readNotes } from "../policy/node-notes.js";
import { essentialEdges } from "./essential-edges.js";

type MessageKind =
  "system" | "user" | "model" | "result" | "error" | "refusal" | "unattributed" | "derived" | "join";

export interface Message {
  /** Position in the session, from 0. Readers see it counted from 1. */
  index: number;
  id: string;
  kind: MessageKind;
  /** The agent in whose conversation it stands. */
  agent: string;
  /** What it is, such as "search result". */
  label: string;
  /** Exactly as recorded. */
  text: string;
  /** The start of the text without its envelope, and of the calls. */
  preview: string;
  calls: readonly ToolRef[];
  /** The call that it answers, if that succeeded. */
  resultOf: ToolRef | undefined;
  notes: string[];
  /** Its inputs, less those that another input was computed from. */
  parents: readonly number[];
}

const PREVIEW_LENGTH = 220;
const UNNAMED = "agent";
/** What is recorded as the agent when the app gave no name. */
const NO_NAME = new Set(["langchain", "app", ""]);
const OWN_NODE = "forebear:";

const agentName = (name: string | undefined): string =>
  name === undefined || NO_NAME.has(name) ? UNNAMED : name;

function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    return JSON.parse(text) as Record<string, unknown>;
  } catch {
    return undefined;
  }
}

/** The value inside the envelope of unattributed input, as text. Undefined for any other text. */
function unattributedValue(text: string): string | undefined {
  const envelope = text.startsWith("{") && text.includes("unattributed") ? parseObject(text) : undefined;
  if ((envelope?.["s:provenance"] ?? envelope?.provenance) !== "unattributed external input")
    return undefined;
  const value = envelope?.["s:value"] ?? envelope?.value ?? "";
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** A list of content blocks is recorded as JSON with prefixed keys. */
function readable(text: string): string {
  const blocks = text.startsWith('[{"s:') ? parseObject(text) : undefined;
  if (!Array.isArray(blocks)) return text;
  const parts = blocks.map((block) => block?.["s:text"] ?? block?.["s:type"]);
  return parts.filter((part) => typeof part === "string").join(" ");
}

function previewOf(text: string, calls: readonly ToolRef[]): string {
  const parts = [readable(text), calls.map((call) => `${call.name}(${call.arguments})`).join(", ")];
  const line = parts
    .map((part) => part.slice(0, 4 * PREVIEW_LENGTH).trim())
    .filter(Boolean)
    .join(" → ")
    .replace(/\s+/g, " ");
  return line.length > PREVIEW_LENGTH ? `${line.slice(0, PREVIEW_LENGTH).toWellFormed()}…` : line;
}

/** `origin` is the node's first input. */
function classify(
  content: NodeContent,
  origin: Message | undefined,
): { kind: MessageKind; label: string; tool?: string } {
  const { role, agent = "", derivedFrom } = content;
  const { output, released } = readNotes(content);
  if (derivedFrom) return { kind: "result", label: `${derivedFrom.name} result`, tool: derivedFrom.name };
  if (output !== undefined) return { kind: "error", label: `${output} reply, not a result`, tool: output };
  if (released) return { kind: "derived", label: `${agent} findings`, tool: agent };
  if (role === "llm") return { kind: "model", label: "model" };
  // Something in the session wrote it, such as a supervisor, so it must not pass for a person's words.
  if (role === "user" && origin) return { kind: role, label: "task" };
  if (role === "system" || role === "user") return { kind: role, label: role };
  if (agent.startsWith(OWN_NODE)) return { kind: "join", label: `${agent.slice(OWN_NODE.length)} combined` };
  if (origin?.calls.some(({ name }) => name === agent))
    return { kind: "refusal", label: `${agent} not run`, tool: agent };
  return { kind: "derived", label: "derived" };
}

/** Each node's first input, and the first model output that has it as an input. */
function neighbours({ nodes, lists }: SessionRecord): {
  firstInput: (number | undefined)[];
  firstReader: Map<number, number>;
} {
  const heads: number[] = [];
  for (const { previous, source } of lists)
    heads.push(previous === undefined ? source : (heads[previous] as number));
  const firstReader = new Map<number, number>();
  const walked = new Set<number>();
  for (const [reader, { content, inputs }] of nodes.entries()) {
    if (content.role !== "llm") continue;
    for (let list = inputs; list !== undefined && !walked.has(list); list = lists[list]?.previous) {
      walked.add(list);
      const source = lists[list]?.source as number;
      if (!firstReader.has(source)) firstReader.set(source, reader);
    }
  }
  return {
    firstInput: nodes.map(({ inputs }) => (inputs === undefined ? undefined : heads[inputs])),
    firstReader,
  };
}

export function describeMessages(record: SessionRecord): Message[] {
  const { firstInput, firstReader } = neighbours(record);
  const parents = essentialEdges(record);
  const messages: Message[] = [];
  for (const [index, { id, content }] of record.nodes.entries()) {
    const { text = "", tools: calls = [] } = content;
    const origin = messages[firstInput[index] ?? -1];
    const reader = record.nodes[firstReader.get(index) ?? -1]?.content;
    const { tool, ...type } = classify(content, origin);
    const wrapped = type.kind === "user" ? unattributedValue(text) : undefined;

    // Only a model output surely names its agent: an answer to a call is recorded under its tool's name.
    let agent = agentName(content.agent);
    if (type.kind === "join" || (tool !== undefined && (content.agent ?? tool) === tool)) {
      agent = origin?.agent ?? agentName(reader?.agent);
    } else if (type.kind !== "model" && tool === undefined) {
      agent = reader ? agentName(reader.agent) : (origin?.agent ?? agent);
    }

    const { approvedBy, released } = readNotes(content);
    messages.push({
      index,
      id,
      ...(wrapped === undefined ? type : { kind: "unattributed", label: "unattributed input" }),
      agent,
      text,
      preview: previewOf(wrapped ?? text, calls),
      calls,
      resultOf: content.derivedFrom,
      notes: [
        ...(approvedBy === undefined ? [] : [`approved by ${approvedBy}`]),
        ...(released ? ["released"] : []),
      ],
      parents: parents[index] ?? [],
    });
  }
  return messages;
}
