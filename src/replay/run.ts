import { PolicyError } from "../errors.js";
import type { NodeContent, ToolRef } from "../policy/graph-view.js";
import type { Action, Reason, Ruling } from "../policy/types.js";
import { unattributedText } from "../provenance/sources.js";
import { agentFacts, answerContent, messageContent, type Recorder } from "./recorder.js";
import { type Message, OpenCalls, type RequestedCall } from "./logs/message.js";

export interface CheckedCall {
  /** Position of the message that asks for it, from 1. */
  message: number;
  tool: string;
  args: unknown;
  ruling: Ruling;
}

export interface Replayed {
  /** In the order in which they were asked for. */
  calls: CheckedCall[];
  /** Position of each node's message, from 1, by node id. */
  positions: Map<string, number>;
  /** Calls that were not checked because their arguments are not JSON. */
  malformedCalls: number;
  /** Results that answer no call, which are recorded as unattributed input. */
  unpairedResults: number;
  /** Calls whose answer the log lacks though the conversation went on. What they read taints nothing. */
  missingResults: number;
}

/** The reason code of a call whose policy failed to evaluate, which stops a live run. */
export const EVALUATION_FAILED = "evaluation_failed";

/** What LangChain calls the messages of an agent that has no name. */
const DEFAULT_MODEL_NAME = "model";

function refusal(reason: Reason): Ruling {
  return { verdict: "deny", reasons: [reason], suggestions: [], transforms: [], passthrough: false };
}

/** Whether a live session would let the call run, as a ruling. */
async function judge(recorder: Recorder, action: Action, inputs: string[]): Promise<Ruling> {
  try {
    const ruling = await recorder.check(action, inputs);
    if (ruling.verdict === "deny" || ruling.transforms.length === 0) return ruling;
    const message = `A tool call cannot take the transforms ${ruling.transforms.join(", ")}`;
    return refusal({ code: "transform_required", message });
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    const message = error.diagnostics[0]?.message ?? error.message;
    const rule = error.line === undefined ? undefined : { file: error.file, line: error.line };
    return refusal({ code: EVALUATION_FAILED, message, rule });
  }
}

/** One conversation being replayed. A refused call still has its recorded result, as in observe mode. */
export class Replay {
  readonly result: Replayed = {
    calls: [],
    positions: new Map(),
    malformedCalls: 0,
    unpairedResults: 0,
    missingResults: 0,
  };
  readonly #recorder: Recorder;

  constructor(recorder: Recorder) {
    this.#recorder = recorder;
  }

  async add(
    content: NodeContent,
    inputs: readonly string[],
    number = this.result.positions.size + 1,
  ): Promise<string> {
    const id = await this.#recorder.add(content, inputs);
    this.result.positions.set(id, number);
    return id;
  }

  async check(
    { name: tool, arguments: json }: ToolRef,
    inputs: string[],
    agent: string | undefined,
  ): Promise<void> {
    const facts = agentFacts(agent === DEFAULT_MODEL_NAME ? undefined : agent);
    const ruling = await judge(this.#recorder, { kind: "tool", name: tool, args: json, facts }, inputs);
    const args: unknown = JSON.parse(json);
    const message = Math.max(0, ...inputs.map((id) => this.result.positions.get(id) ?? 0));
    this.result.calls.push({ message, tool, args, ruling });
    if (ruling.verdict !== "allow") await this.#recorder.save(ruling, { tool, args, agent, inputs });
  }
}

function answerOf(call: RequestedCall, { text, blocks, failed, standing, derived }: Message): NodeContent {
  const checked =
    standing?.tool?.name === call.name ? standing.tool : { name: call.name, arguments: call.arguments };
  // The text alone could be a tool's own.
  const wasDenied =
    failed && standing !== undefined && standing.output === undefined && /^\w+ denied /.test(text);
  const outcome = wasDenied
    ? "denied"
    : failed || call.failed || call.malformed || derived
      ? "error"
      : "success";
  return answerContent(checked, text, outcome, { approvedBy: standing?.approvedBy }, blocks);
}

/**
 * Builds the graph that the adapter would have built, and checks each call before any result of its message. With
 * `strict`, what was read before a user's message taints all after it, even where the prompt has been trimmed.
 */
export async function replayMessages(
  recorder: Recorder,
  messages: readonly Message[],
  strict = false,
): Promise<Replayed> {
  const replay = new Replay(recorder);
  const history: string[] = [];
  const nodesAt = (positions: number[]): string[] => positions.flatMap((position) => history[position] ?? []);
  const open = new OpenCalls<number>();
  /** The taint of earlier runs. Undefined until the first prompt of a run is known. */
  let earlier: string[] | undefined;
  const inputsOf = async ({ inputs }: Message): Promise<string[]> => {
    if (!inputs) return history;
    const own = nodesAt(inputs);
    if (strict) earlier ??= [(await recorder.session.carryTaint?.({ except: own })) ?? []].flat();
    return [...(earlier ?? []), ...own];
  };

  for (const [position, message] of messages.entries()) {
    const { role, text, blocks, name, calls, source, derived } = message;
    const add = async (content: NodeContent, inputs: readonly string[]): Promise<void> =>
      void history.push(await replay.add(content, inputs, message.number));
    if (source !== undefined) {
      await add(
        answerContent({ name: source, arguments: "{}" }, text, "error", { declared: true }, blocks),
        [],
      );
    } else if (role === "agent") {
      const { call, request = 0 } = open.take(message) ?? {};
      if (call) await add(answerOf(call, message), nodesAt([request, ...(call.reads ?? [])]));
      else await add(unattributedText(text, name ?? "tool"), []);
      if (!call) replay.result.unpairedResults++;
    } else {
      const tools = calls.map((call) => ({ name: call.name, arguments: call.arguments }));
      const isComputed = derived || role === "llm";
      if (role === "user" && !isComputed) earlier = undefined;
      await add(
        messageContent(derived ? "agent" : role, text, name, tools),
        isComputed ? await inputsOf(message) : [],
      );
      for (const call of calls) {
        open.add(call, position);
        if (call.malformed) replay.result.malformedCalls++;
        else await replay.check(call, nodesAt([position]), name);
      }
    }
  }
  const lastTurn = messages.findLastIndex(({ role, calls }) => role !== "agent" && calls.length === 0);
  replay.result.missingResults = open.waiting.filter(({ request }) => request < lastTurn).length;
  return replay.result;
}
