/** Works out in whose conversation each message stands. Only a model output records that, and only if it has a name. */

import type { SessionRecord } from "../engine/engine.js";
import type { Message } from "./message.js";

const UNNAMED = "agent";
/** What is recorded as the agent when the app gave no name. */
const NO_NAME = new Set<string | undefined>(["langchain", "model", "app", "", undefined]);

export interface Neighbours {
  firstInput: (number | undefined)[];
  /** The last input that has each role. */
  last: Record<"system" | "user" | "llm", (number | undefined)[]>;
  /** The first model output that has the node as an input. */
  firstReader: Map<number, number>;
}

export function neighboursIn({ nodes, lists }: SessionRecord): Neighbours {
  type Position = number | undefined;
  const fold = (pick: (before: Position, source: number) => Position): Position[] => {
    const picked: Position[] = [];
    for (const { previous = -1, source } of lists) picked.push(pick(picked[previous], source));
    return nodes.map(({ inputs = -1 }) => picked[inputs]);
  };
  const lastOf = (role: string): Position[] =>
    fold((before, source) => (nodes[source]?.content.role === role ? source : before));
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
    firstInput: fold((before, source) => before ?? source),
    last: { system: lastOf("system"), user: lastOf("user"), llm: lastOf("llm") },
    firstReader,
  };
}

/** The tool through which each task was handed over: the one that answered with its outcome, or the only one called. */
function delegatingTools(messages: readonly Message[]): Map<number, string> {
  const tools = new Map<number, string>();
  for (const { tool, parents, task } of messages) {
    if (tool === undefined) continue;
    for (const parent of parents) {
      const inner = messages[parent]?.task;
      if (inner !== undefined && inner !== task && !tools.has(inner)) tools.set(inner, tool);
    }
  }
  for (const { index, kind, request = -1 } of messages) {
    const [only, other] = new Set(messages[request]?.calls.map(({ name }) => name));
    if (kind === "task" && only !== undefined && other === undefined) tools.set(index, only);
  }
  return tools;
}

/** An agent with no name is called after the tool that it works for. Others are told apart by their prompts. */
export function nameAgents(messages: Message[], { nodes }: SessionRecord, near: Neighbours): void {
  const recorded = (index: number): string | undefined => nodes[index]?.content.agent;
  const tools = delegatingTools(messages);
  const numbered = new Map<string, string>();
  for (const message of messages.filter(({ kind }) => kind === "model")) {
    const { index, task } = message;
    const tool = tools.get(task ?? -1);
    if (!NO_NAME.has(recorded(index))) message.agent = recorded(index) as string;
    else if (tool !== undefined) message.agent = `${tool} ${UNNAMED}`;
    else {
      const key = `${task}/${messages[near.last.system[index] ?? -1]?.text}`;
      if (!numbered.has(key)) numbered.set(key, numbered.size ? `${UNNAMED} ${numbered.size + 1}` : UNNAMED);
      message.agent = numbered.get(key) as string;
    }
  }

  for (const message of messages.filter(({ kind }) => kind !== "model")) {
    const { index, tool, kind, original } = message;
    const own = NO_NAME.has(recorded(index)) ? undefined : recorded(index);
    const origin = messages[original ?? near.firstInput[index] ?? -1]?.agent;
    const reader = messages[near.firstReader.get(index) ?? -1]?.agent;
    // An answer to a call is recorded under its tool's name, unless the app says otherwise.
    if (tool !== undefined && own !== undefined && own !== tool && original === undefined)
      message.agent = own;
    else if (tool !== undefined || kind === "join") message.agent = origin || reader || "";
    else message.agent = reader || origin || (own?.startsWith("forebear:") ? "" : own) || "";
  }
  // What no model read directly stands with what was made from it.
  for (const message of messages.toReversed()) {
    message.agent ||= messages.find(({ kind }) => kind === "model")?.agent ?? UNNAMED;
    for (const parent of message.parents) (messages[parent] as Message).agent ||= message.agent;
  }
}
