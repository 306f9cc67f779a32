/**
 * Recognizes a message by what it says. A chat client splits, joins and renames messages and drops their fields, so
 * a message is taken as its pieces: each text, call and other string. It may have lost pieces, but it is recognized
 * only if the session recorded each one that it has, in a message of the same kind.
 */

import { hash } from "node:crypto";
import { canonicalJson } from "../../lib/canonical.js";
import { isObject, type Json, member, parseValid, stringify } from "../../policy/functors/json-text.js";
import type { NodeContent } from "../../policy/graph-view.js";
import { readNotes } from "../../policy/node-notes.js";
import { blocksOf, isUnattributed } from "../../policy/node-text.js";
import type { Match } from "../engine.js";
import type { Node, SessionGraph } from "./session-graph.js";

/** Fields that say how a message is filed or encoded, or that repeat its text and calls. */
const BOOKKEEPING =
  /^s:(\w*_id|id|\w*Id|\w*[tT]ype|role|status|output_version|model_provider|\w*tool_calls)$/;

function isCall(block: Json): boolean {
  const type = member(block, "s:type");
  return typeof type === "string" && /^tool[-_](call|use)$/.test(type);
}

interface Parts {
  /** The type that its framework gave it. */
  kind: string;
  texts: string[];
  others: string[];
}

function stringsIn(roots: readonly (Json | undefined)[]): string[] {
  const strings: string[] = [];
  const pending = [...roots];
  for (const value of pending) {
    if (typeof value === "string") strings.push(value);
    else if (typeof value === "object" && value !== null && !isCall(value))
      for (const [key, item] of Object.entries(value)) if (!BOOKKEEPING.test(key)) pending.push(item);
  }
  return strings;
}

/** The same for every way to write one value. Other text stays as it is. */
function normalJson(text: string): string {
  const value = parseValid(text);
  try {
    return typeof value === "string" ? value.trim() : value === undefined ? text : canonicalJson(value);
  } catch {
    return text;
  }
}

/** Undefined for a node that is no message. */
function partsOf(content: NodeContent): Parts | undefined {
  const fields = parseValid(content.metadata ?? "");
  const kind = member(fields, "s:type");
  if (!isObject(fields) || typeof kind !== "string") return undefined;
  const blocks = blocksOf(content);
  const typed = blocks?.flatMap(({ text, isAttached }) => (isAttached ? [] : [text])) ?? [content.text ?? ""];
  const rest = [blocks && fields["s:content"], fields["s:additional_kwargs"], fields["s:response_metadata"]];
  const calls = content.tools?.map((call) => `${call.name}(${normalJson(call.arguments)})`) ?? [];
  return {
    kind,
    texts: typed,
    others: [...stringsIn(rest).filter((text) => text.trim() && !typed.includes(text)), ...calls],
  };
}

/** The tool that a result says it is from. */
const toolOf = ({ agent }: NodeContent, kind: string): string | undefined =>
  kind === "tool" && agent !== "langchain" ? agent : undefined;

const keyOf = ({ entity }: NodeContent, kind: string, tool: string | undefined, piece: string): string =>
  hash("sha256", `${JSON.stringify([entity, kind, tool])}${piece.trim()}`, "base64");

/** The messages of one graph by their pieces. It is brought up to date as the graph grows. */
class MessageIndex {
  readonly #holders = new Map<string, Node[]>();
  /** A model's texts, oldest first. */
  readonly #answers: string[] = [];
  #covered = 0;

  update({ nodes }: SessionGraph): void {
    for (const node of nodes.slice(this.#covered)) this.#add(node);
    this.#covered = nodes.length;
  }

  #add(node: Node): void {
    const { content } = node;
    const parts = isUnattributed(node) ? undefined : partsOf(content);
    if (!parts) return;
    const { kind, texts, others } = parts;
    const pieces = [...texts, texts.join(""), texts.join("\n"), ...others];
    const tools = [undefined, toolOf(content, kind)];
    if (kind === "ai") this.#answers.push(...texts.map((text) => text.trim()).filter(Boolean));
    if (kind === "tool") {
      // A client may parse a result and write it out again, its blocks too.
      pieces.push(content.text ?? "", normalJson(content.text ?? ""));
      tools.push(content.derivedFrom?.name ?? readNotes(content).output);
    }
    for (const tool of new Set(tools))
      for (const piece of new Set(pieces)) {
        const key = keyOf(content, kind, tool, piece);
        const holders = this.#holders.get(key) ?? [];
        if (holders.at(-1) !== node) holders.push(node);
        this.#holders.set(key, holders);
      }
  }

  /** `text` as answers that followed one another, as a client shows the steps of one turn. */
  #split(text: string): string[] {
    const pieces: string[] = [];
    let rest = text.trim();
    for (let from = 0; rest; ) {
      let longest = -1;
      for (let at = from; at < this.#answers.length; at++) {
        const answer = this.#answers[at] as string;
        if (answer.length > (this.#answers[longest]?.length ?? 0) && rest.startsWith(answer)) longest = at;
      }
      const piece = this.#answers[longest];
      if (piece === undefined) return [text];
      pieces.push(piece);
      rest = rest.slice(piece.length).trimStart();
      from = longest + 1;
    }
    return pieces;
  }

  /** For each piece of a message, the nodes that have it, oldest first. */
  holdersOf(content: NodeContent): Node[][] {
    const parts = partsOf(content);
    if (!parts) return [[]];
    const { kind, texts, others } = parts;
    const find = (piece: string): Node[] | undefined =>
      this.#holders.get(keyOf(content, kind, toolOf(content, kind), piece));
    const respell = (text: string): string[] => {
      if (find(text)) return [text];
      if (kind === "ai") return this.#split(text);
      // Parsing would hide what a repeated key holds.
      return kind === "tool" && stringify(parseValid(text) ?? null) === text ? [normalJson(text)] : [text];
    };
    const pieces = [...texts.filter((text) => text.trim()).flatMap(respell), ...others];
    return (pieces.length > 0 ? pieces : [""]).map((piece) => find(piece) ?? []);
  }
}

const indexes = new WeakMap<SessionGraph, MessageIndex>();

/** Which of the nodes with one text a conversation means after `previous`, if it is in the past of all that it may mean. */
function meantOf(graph: SessionGraph, nodes: readonly Node[], previous: Node | undefined): Node | undefined {
  const following = nodes.filter((node) => previous && graph.ancestors([node]).has(previous));
  const [first, ...later] = following.length > 0 ? following : nodes;
  return first && later.every((node) => graph.ancestors([node]).has(first)) ? first : undefined;
}

/** Does the work of `EngineSession.findMessages`. */
export function findMessages(graph: SessionGraph, messages: readonly NodeContent[]): Match[] {
  const index = indexes.get(graph) ?? new MessageIndex();
  indexes.set(graph, index);
  index.update(graph);
  let previous: Node | undefined;
  return messages.map((content): Match => {
    const holders = index.holdersOf(content);
    const whole = holders.reduce((common, nodes) => {
      const own = new Set(nodes);
      return common.filter((node) => own.has(node));
    });
    const isInput = content.role === "user" || content.role === "system";
    if (isInput ? whole.length === 0 : holders.some((nodes) => nodes.length === 0)) return { nodes: [] };
    // What a user has typed is theirs, whoever else has said it.
    const typed = whole.filter((node) => isInput && node.content.role === content.role && !node.inputs);
    if (typed.length > 0) {
      previous = typed.find((node) => node.index > (previous?.index ?? -1)) ?? (typed[0] as Node);
      return { nodes: [previous.id], meant: previous.id };
    }
    const groups = whole.length > 0 ? [whole] : holders;
    const each = groups.map((nodes) => meantOf(graph, nodes, previous));
    const last = each.reduce((a, b) => a && b && (a.index > b.index ? a : b));
    const meant = each.every((node) => node === last || (last && graph.ancestors([last]).has(node as Node)))
      ? last
      : undefined;
    previous = meant ?? previous;
    return { nodes: [...new Set(groups.flat())].map(({ id }) => id), meant: meant?.id };
  });
}
