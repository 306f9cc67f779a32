import { randomUUID } from "node:crypto";
import type { Decision } from "../engine/decision.js";
import type { Engine, EngineSession } from "../engine/engine.js";
import { localEngine } from "../engine/local-engine.js";
import type { NodeContent, Role, ToolRef } from "../policy/graph-view.js";
import { type NodeNotes, withNotes } from "../policy/node-notes.js";
import { blockMetadata } from "../policy/node-text.js";
import { type Action, CALL_FACTS, type Fact, type Policy, type Ruling } from "../policy/types.js";
import type { SessionTerms } from "./input/terms.js";

/** What the adapter records as the agent of a message that has no name. */
export const UNNAMED_AGENT = "langchain";

export function messageContent(
  role: Role,
  text: string,
  agent = UNNAMED_AGENT,
  tools: readonly ToolRef[] = [],
): NodeContent {
  return { text, role, agent, ...(tools.length > 0 && { tools }) };
}

type Outcome = "success" | "error" | "denied";

/** The answer to `call`. Only a success is a `ToolResult`, and a denial is not even a `ToolOutput`. */
export function answerContent(
  call: ToolRef,
  text: string,
  outcome: Outcome,
  notes: NodeNotes = {},
  /** The content as a list of blocks, if it is more than `text`. */
  blocks?: string,
): NodeContent {
  const content = messageContent("agent", blocks ?? text, call.name);
  if (outcome === "denied") return content;
  content.metadata = withNotes({ ...notes, output: call.name }, blocks && blockMetadata(blocks));
  return outcome === "success" ? { ...content, derivedFrom: call } : content;
}

export const agentFacts = (agent: string | undefined): Fact[] =>
  agent === undefined || agent === UNNAMED_AGENT ? [] : [[CALL_FACTS.agent, agent]];

/** `policy` with another `evaluate`, which watches its checks. */
export function withEvaluate(policy: Policy, evaluate: Policy["evaluate"]): Policy {
  const replaced = { evaluate, locate: policy.locate.bind(policy) };
  return new Proxy(policy, {
    get: (target, key) => Reflect.get(Object.hasOwn(replaced, key) ? replaced : target, key),
  });
}

/** A session of its own in memory, for a conversation that is made up or replayed. No tool runs. */
export class Recorder {
  readonly engine: Engine;
  readonly session: EngineSession;
  #nodes = 0;

  private constructor(engine: Engine, session: EngineSession) {
    this.engine = engine;
    this.session = session;
  }

  static async open(policy: Policy, terms: SessionTerms, id = "replay"): Promise<Recorder> {
    const engine = localEngine();
    return new Recorder(engine, await engine.bind({ ...terms, id, named: true, policy }));
  }

  /** Returns the new node's id. */
  async add(content: NodeContent, inputs: readonly string[]): Promise<string> {
    const [id] = await this.session.resolve([{ alias: `message:${++this.#nodes}`, content, inputs }]);
    return id as string;
  }

  async check(action: Action, inputs: readonly string[]): Promise<Ruling> {
    const [ruling] = await this.session.check(inputs, [action]);
    return ruling as Ruling;
  }

  /** Keeps a ruling as a session would, for `forebear explain`. */
  async save(
    { verdict, reasons, suggestions, transforms, origins }: Ruling,
    call: Pick<Decision, "tool" | "args" | "agent" | "inputs">,
  ): Promise<void> {
    const decision = { id: randomUUID(), sessionId: this.session.key.id, proceed: false, origins, ...call };
    await this.session.saveDecision?.({ ...decision, verdict, reasons, suggestions, transforms });
  }
}
