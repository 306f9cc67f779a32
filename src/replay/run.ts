import { PolicyError } from "../errors.js";
import type { NodeContent } from "../policy/graph-view.js";
import type { Action, Ruling } from "../policy/types.js";
import { unattributedText } from "../provenance/sources.js";
import { agentFacts, answerContent, messageContent, type Recorder } from "./recorder.js";
import type { Message, RequestedCall } from "./logs/messages.js";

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
}

/** The reason code of a call whose policy failed to evaluate, which stops a live run. */
export const EVALUATION_FAILED = "evaluation_failed";

/** What LangChain calls the messages of an agent that has no name. */
const DEFAULT_MODEL_NAME = "model";

function refusal(code: string, message: string): Ruling {
  return {
    verdict: "deny",
    reasons: [{ code, message }],
    suggestions: [],
    transforms: [],
    passthrough: false,
  };
}

/** Whether a live session would let the call run, as a ruling. */
async function judge(recorder: Recorder, action: Action, inputs: string[]): Promise<Ruling> {
  try {
    const ruling = await recorder.check(action, inputs);
    if (action.kind !== "tool" || ruling.verdict === "deny" || ruling.transforms.length === 0) return ruling;
    return refusal(
      "transform_required",
      `A tool call cannot take the transforms ${ruling.transforms.join(", ")}`,
    );
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    const ruling = refusal(EVALUATION_FAILED, error.diagnostics[0]?.message ?? error.message);
    const rule = error.line === undefined ? undefined : { file: error.file, line: error.line };
    return { ...ruling, reasons: ruling.reasons.map((reason) => ({ ...reason, rule })) };
  }
}

/** One conversation being replayed. A refused call still has its recorded result, as in observe mode. */
export class Replay {
  readonly result: Replayed = { calls: [], positions: new Map(), malformedCalls: 0, unpairedResults: 0 };
  readonly #recorder: Recorder;

  constructor(recorder: Recorder) {
    this.#recorder = recorder;
  }

  async add(content: NodeContent, inputs: readonly string[]): Promise<string> {
    const id = await this.#recorder.add(content, inputs);
    this.result.positions.set(id, this.result.positions.size + 1);
    return id;
  }

  async check(
    action: Action & { kind: "tool" | "http" },
    inputs: string[],
    agent: string | undefined,
  ): Promise<void> {
    const ruling = await judge(
      this.#recorder,
      {
        ...action,
        facts: [...agentFacts(agent === DEFAULT_MODEL_NAME ? undefined : agent), ...(action.facts ?? [])],
      },
      inputs,
    );
    const [tool, args] =
      action.kind === "tool" ? [action.name, JSON.parse(action.args)] : ["fetch", { url: action.url }];
    const message = Math.max(0, ...inputs.map((id) => this.result.positions.get(id) ?? 0));
    this.result.calls.push({ message, tool, args, ruling });
    if (ruling.verdict !== "allow") await this.#recorder.save(ruling, { tool, args, agent, inputs });
  }
}

interface OpenCall extends RequestedCall {
  /** The node of the message that asked for it. */
  request: string;
}

/** Takes the call that `answer` belongs to: of the latest message that has a match, the first one left. */
function takeCall(open: OpenCall[], { callId, name }: Message): OpenCall | undefined {
  const matches = open.filter((call) =>
    callId !== undefined && call.id !== undefined
      ? call.id === callId
      : name === undefined || call.name === name,
  );
  const call = matches.find(({ request }) => request === matches.at(-1)?.request);
  if (call) open.splice(open.indexOf(call), 1);
  return call;
}

function answerOf(call: OpenCall, { text, failed, standing }: Message): NodeContent {
  const checked =
    standing?.tool?.name === call.name ? standing.tool : { name: call.name, arguments: call.arguments };
  // The text alone could be a tool's own.
  const wasDenied =
    failed && standing !== undefined && standing.output === undefined && /^\w+ denied /.test(text);
  const outcome = wasDenied ? "denied" : failed || call.malformed || standing?.derived ? "error" : "success";
  return answerContent(checked, text, outcome, { approvedBy: standing?.approvedBy });
}

/** Builds the graph that the adapter would have built, and checks each call before any result of its message. */
export async function replayMessages(recorder: Recorder, messages: readonly Message[]): Promise<Replayed> {
  const replay = new Replay(recorder);
  const history: string[] = [];
  const open: OpenCall[] = [];
  for (const message of messages) {
    const { role, text, name, calls } = message;
    if (role !== "agent") {
      const tools = calls.map((call) => ({ name: call.name, arguments: call.arguments }));
      // Middleware wrote it, so it is nobody's own words and may repeat anything before it.
      const derived = message.standing?.derived;
      const content = messageContent(derived ? "agent" : role, text, name, tools);
      const request = await replay.add(content, derived || role === "llm" ? history : []);
      history.push(request);
      for (const call of calls) {
        open.push({ ...call, request });
        if (call.malformed) replay.result.malformedCalls++;
        else await replay.check({ kind: "tool", name: call.name, args: call.arguments }, [request], name);
      }
      continue;
    }
    const call = takeCall(open, message);
    if (call) {
      history.push(await replay.add(answerOf(call, message), [call.request]));
    } else {
      replay.result.unpairedResults++;
      history.push(await replay.add(unattributedText(text, name ?? "tool"), []));
    }
  }
  return replay.result;
}
