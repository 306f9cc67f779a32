import { Flow, type FlowFields } from "../../provenance/flow.js";
import type { Recorder } from "../../provenance/recorder.js";
import type { ActiveSession } from "../../session/active-session.js";
import type { Approval } from "../../session/approval.js";
import { recorderOf } from "../codec/codec.js";
import type { Message } from "../codec/messages.js";
import type { Coerces } from "../codec/updates.js";
import { AgentPrompt } from "./prompt.js";
import { reducersCoerce } from "./reducers.js";
import type { AgentOptions, Loop } from "./shapes.js";

export interface RunFields extends FlowFields {
  outer: Run | undefined;
  loop: Loop;
  agent: AgentOptions | undefined;
}

/** One guarded execution of a LangGraph graph. */
export class Run extends Flow {
  declare readonly session: ActiveSession;
  readonly recorder: Recorder<Message>;
  readonly loop: Loop;
  /** Undefined for a custom graph, and for an agent's graph that was taken before `instrument()`. */
  readonly agent: AgentOptions | undefined;
  readonly thread: string | undefined;
  /**
   * Which writes are marked as messages before the reducer makes them such. A checkpointer may replay a write as
   * it was saved, for a delta channel or an unfinished step, and an unmarked one would pass for the user's.
   */
  readonly coerces: Coerces | undefined;
  /** An interrupt can be resumed. */
  readonly canPause: boolean;
  /** The approvals that the resume which started the outermost run carries, by request. */
  readonly answers: Map<string, Approval>;
  /** Messages that the input held, whose tool calls are history. */
  readonly history = new Set<string>();
  /** For a request that was edited while its calls ran, the node that it is again when the step is resumed. */
  readonly editedRequests = new Map<string, string>();
  readonly prompt: AgentPrompt;

  constructor(session: ActiveSession, fields: RunFields) {
    super(session, fields);
    const { loop, outer, isAgent, agent } = fields;
    this.recorder = recorderOf(session);
    this.loop = loop;
    this.agent = agent;
    this.prompt = new AgentPrompt(this, agent);
    const thread = loop.config.configurable?.thread_id as string | number | undefined;
    this.thread = loop.checkpointer && thread !== undefined ? String(thread) : undefined;
    const reduced = loop.checkpointer && reducersCoerce(loop.channels);
    this.coerces = isAgent ? (key, write) => key === "messages" || reduced?.(key, write) === true : reduced;
    this.canPause = loop.checkpointer !== undefined && session.named && (outer?.canPause ?? true);
    this.answers = new Map(outer?.answers);
  }
}
