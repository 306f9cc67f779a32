// Joins a ticket's messages with Forebear's decisions, and says what became of each call.
import { isDeepStrictEqual } from "node:util";
import {
  AIMessage,
  type BaseMessage,
  HumanMessage,
  type ToolCall,
  ToolMessage,
} from "@langchain/core/messages";
import type { ApprovalRecord, Decision, Explanation } from "forebear";
import type { Refund } from "./storage.js";

export interface Step {
  kind: "step";
  tool: string;
  args: unknown;
  state: "working" | "interrupted" | "waiting" | "done" | "failed" | "denied" | "rejected";
  /** Who answered for it, and what else staff should know. */
  note?: string;
  result?: string;
  failed?: boolean;
}

export type Entry = { kind: "user" | "assistant"; text: string } | Step;

export interface Denial extends Pick<Explanation, "tool" | "args" | "agent" | "source" | "anchor"> {
  reasons: string[];
  /** The position of the entry that it follows. */
  entry: number;
}

export interface History {
  messages: BaseMessage[];
  requests: ApprovalRecord[];
  denials: Explanation[];
  refunds: Refund[];
  isRunning: boolean;
}

const GRANT_REASONS: Record<string, string> = {
  tool_not_allowed: "The researcher may only read cases and invoices",
  resource_out_of_scope: "The researcher may only look at this ticket's customer",
};

/** Grants and the origins policy word their reasons for a model. The rest are those of policy.dl. */
export function plainReasons({ verdict, reasons, origins = [] }: Decision): string[] {
  const relevant = reasons.filter(({ code }) => (code === "ask") === (verdict === "ask"));
  const sentences = relevant.map(({ code, message }) => {
    const origin = origins.find(({ reason }) => reason === message);
    if (!origin) return GRANT_REASONS[code] ?? message;
    return origin.trust === "rejected"
      ? "It was rejected earlier"
      : "The assistant may have taken it from the customer's words, not from yours";
  });
  return [...new Set(sentences)];
}

/** Forebear marks each message with its node, which is how a decision names it. */
const nodeOf = ({ response_metadata }: AIMessage): string =>
  (response_metadata.sasy as { node: string } | undefined)?.node ?? "";

/** Removes and gives the decision on `call`. That has the arguments less any that the schema dropped. */
function take<D extends Decision>(decisions: D[], node: string, call: ToolCall): D | undefined {
  const at = decisions.findIndex(
    ({ inputs, tool, args }) =>
      inputs.includes(node) &&
      tool === call.name &&
      isDeepStrictEqual(call.args, { ...call.args, ...(args as object) }),
  );
  return at < 0 ? undefined : decisions.splice(at, 1)[0];
}

type Outcome = Pick<Step, "state" | "note" | "result">;

function outcomeOf(
  reply: ToolMessage | undefined,
  request: ApprovalRecord | undefined,
  history: History,
): Outcome {
  const by = request?.approval?.by;
  const approved = by && `Approved by ${by}.`;
  if (request?.state === "unanswered") return { state: "waiting" };
  if (request?.state === "rejected") return { state: "rejected", note: `Rejected by ${by}.` };
  if (request?.state === "outcome_unknown" && (reply || !history.isRunning)) {
    // Forebear knows only that the call started. The billing system knows the rest, by the call's key.
    const isPaid = history.refunds.some(({ key }) => key === request.idempotencyKey);
    const finding = isPaid ? "shows that it was paid" : "has no such payment, so ask for it again";
    return {
      state: isPaid ? "done" : "failed",
      note: `${approved} The desk was cut off, and billing ${finding}.`,
    };
  }
  if (!reply) return { state: history.isRunning ? "working" : "interrupted", note: approved };
  if (reply.status !== "error") return { state: "done", note: approved, result: reply.text };
  // Other errors are written for a model, and may hold a stack trace.
  const why = reply.artifact?.isForStaff ? reply.text : "The assistant's request was invalid, or it failed.";
  return { state: "failed", note: [approved, why].filter(Boolean).join(" ") };
}

export function toTranscript(history: History): { entries: Entry[]; denials: Denial[] } {
  const entries: Entry[] = [];
  const [requests, unplaced] = [[...history.requests], [...history.denials]];
  const places = new Map<Explanation, number>();
  for (const [at, message] of history.messages.entries()) {
    if (HumanMessage.isInstance(message)) entries.push({ kind: "user", text: message.text });
    if (!AIMessage.isInstance(message)) continue;
    if (message.text) entries.push({ kind: "assistant", text: message.text });
    const node = nodeOf(message);
    const replies = history.messages.slice(at).filter((later) => ToolMessage.isInstance(later));
    for (const call of message.tool_calls ?? []) {
      const reply = replies.find(({ tool_call_id }) => tool_call_id === call.id);
      const denial = take(unplaced, node, call);
      if (denial) places.set(denial, entries.length);
      const outcome: Outcome = denial
        ? { state: "denied" }
        : outcomeOf(reply, take(requests, node, call), history);
      const failed = ["failed", "denied", "rejected"].includes(outcome.state);
      entries.push({ kind: "step", tool: call.name, args: call.args, ...outcome, failed });
    }
    // What a sub-agent tried follows the message that set it to work.
    for (const denial of unplaced) if (denial.requests.includes(node)) places.set(denial, entries.length - 1);
  }
  const denials = history.denials.map((denial): Denial => {
    const { tool, args, agent, anchor } = denial;
    // A source without a value was only read before the call, which is no ground for blaming its author.
    const source = denial.source?.value === undefined ? undefined : denial.source;
    const entry = places.get(denial) ?? entries.length - 1;
    return { tool, args, agent, source, anchor, entry, reasons: plainReasons(denial) };
  });
  return { entries, denials };
}
