/** A session's messages, indexed as they arrive so that a check finds a value without reading them all. */

import { JSON_TEXT } from "../functors/json-text.js";
import { Prose } from "../functors/prose.js";
import type { GraphNode, GraphView } from "../graph-view.js";
import { readNotes } from "../node-notes.js";
import { isFromUser, isUnattributed, outputsOf, textsOf } from "../node-text.js";
import { textsAt } from "./records.js";
import { Sketch } from "./sketch.js";
import type { Typed } from "./user-words.js";
import type { Value } from "./values.js";

/** A longer text is not searched. It may hold any value, and vouches for none. */
export const MAX_TEXT = 2_000_000;
/** A shorter value would be found by chance among letters that are run together. */
const MIN_DISTINCT = 8;

export interface Message {
  node: GraphNode;
  /** A `model` message is any that the session computed: it passes values on, and is the origin of none. */
  from: "tool" | "system" | "unattributed" | "model";
  tool: string | undefined;
  /** For a tool's answer, the message that asked for the call. */
  request: GraphNode | undefined;
  /** Undefined if the text is too long. */
  sketch: Sketch | undefined;
}

/** The arguments of a call that was started. */
export interface Handover {
  tool: string;
  /** The index of the node after which the tool may have had them. */
  since: number;
  args: string;
  /** Their letters and digits alone, since a tool may join, trim or reformat what it is given. */
  squashed: string;
}

const squash = (text: string): string => text.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "");
const plainArguments = (args: string): string => textsAt(JSON_TEXT.parse(args), []).join(" \n");

function sourceOf(node: GraphNode, tool: string | undefined): Message["from"] {
  if (tool !== undefined) return "tool";
  if (isUnattributed(node)) return "unattributed";
  return node.content.role === "system" && !node.inputs ? "system" : "model";
}

function requestOf({ inputs }: GraphNode, tool: string): GraphNode | undefined {
  let cell = inputs;
  while (cell && !cell.source.content.tools?.some(({ name }) => name === tool)) cell = cell.previous;
  return cell?.source;
}

/** A test of whether a call's arguments held `value`. */
export function heldBy(value: Value): (call: Handover) => boolean {
  const squashed = squash(value.normal);
  return (call) =>
    call.squashed.includes(squashed) &&
    (squashed.length >= MIN_DISTINCT || new Prose(plainArguments(call.args)).hasToken(value.normal));
}

export class History {
  readonly typed: Typed[] = [];
  readonly messages: Message[] = [];
  readonly handovers: Handover[] = [];
  /** By the id of a message, the nodes that carry its taint into later runs. */
  readonly copies = new Map<string, GraphNode[]>();
  readonly #started = new Set<string>();
  #covered = 0;

  catchUp({ nodes }: GraphView): void {
    for (; this.#covered < nodes.length; this.#covered++) this.#add(nodes[this.#covered]!);
  }

  #add(node: GraphNode): void {
    const { copyOf } = readNotes(node.content);
    if (copyOf !== undefined) return void this.copies.set(copyOf, [...(this.copies.get(copyOf) ?? []), node]);
    const text = textsOf(node).at(-1) ?? "";
    const [tool] = outputsOf(node);
    if (isFromUser(node)) return void this.typed.push({ node, text, prose: new Prose(text) });
    const request = tool === undefined ? undefined : requestOf(node, tool);
    if (tool !== undefined) this.#addHandovers(node, tool, request);
    if (text === "") return;
    const sketch = text.length > MAX_TEXT ? undefined : new Sketch(text);
    this.messages.push({ node, from: sourceOf(node, tool), tool, request, sketch });
  }

  /** A call that failed has no arguments of its own in the graph, so those that the model asked for count too. */
  #addHandovers(output: GraphNode, tool: string, request: GraphNode | undefined): void {
    const add = (args: string, since: number): void => {
      this.handovers.push({ tool, since, args, squashed: squash(plainArguments(args)) });
    };
    const asked = request?.content.tools?.filter(({ name }) => name === tool) ?? [];
    if (request && !this.#started.has(`${request.index} ${tool}`)) {
      this.#started.add(`${request.index} ${tool}`);
      for (const call of asked) add(call.arguments, request.index);
    }
    const given = output.content.derivedFrom?.arguments;
    if (given !== undefined && !asked.some((call) => call.arguments === given))
      add(given, request?.index ?? output.index - 1);
  }
}
