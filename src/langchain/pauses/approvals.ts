import { GraphInterrupt } from "@langchain/langgraph";
import type { Decision } from "../../engine/decision.js";
import { InstrumentationError } from "../../errors.js";
import type { Origin } from "../../policy/types.js";
import { type Approval, type PauseChannel, toApproval } from "../../session/approval.js";
import { isObject } from "../../lib/option-rules.js";
import { type Loop, NO_TASK } from "../hooks/shapes.js";
import { changeCommand, isCommand } from "../codec/updates.js";

/*
 * LangGraph's `interrupt()` matches answers by position, and hands an answer that names no interrupt to every
 * waiting task. An approval must reach one call only, so these interrupts have ids of our own, bound to the
 * call and its arguments, and are answered from the run's input alone.
 */

interface Interrupt {
  id?: string;
  value?: unknown;
}

/**
 * The value of the interrupt by which a run asks for approval. It extends LangChain's `HITLRequest`.
 *
 * @example
 * const questionOf = ({ actionRequests: [{ name, description }] }: ApprovalRequest) => `Run ${name}? ${description}`;
 */
export interface ApprovalRequest {
  actionRequests: [{ name: string; args: Record<string, unknown>; description: string }];
  reviewConfigs: [{ actionName: string; allowedDecisions: ["approve", "reject"] }];
  forebear: { sessionId: string; agent?: string; origins?: Origin[] };
}

export const isApprovalRequest = ({ value }: Interrupt): boolean =>
  isObject(value) && "forebear" in value && "actionRequests" in value;

/** The form of LangGraph's interrupt ids, and of ours. */
export const isInterruptId = (key: string): boolean => /^[0-9a-f]{32}$/.test(key);

/** With any other key, LangGraph takes the whole object as the answer to whatever is waiting. */
export const isById = (resume: unknown): resume is Record<string, unknown> =>
  isObject(resume) && Object.keys(resume).length > 0 && Object.keys(resume).every(isInterruptId);

/** Quoted, so that an outsider's text cannot pass for a line of the question. */
const describeDoubt = ({ path, value, excerpt }: Origin): string =>
  `${path} = ${JSON.stringify(value)}${excerpt === undefined ? "" : `, in ${JSON.stringify(excerpt)}`}`;

function requestFor({ sessionId, agent, tool, args, reasons, origins }: Decision): ApprovalRequest {
  const doubts = (origins ?? []).filter(({ trusted, kind }) => !trusted && kind !== "call");
  const description = [reasons.map(({ message }) => message).join("; "), ...doubts.map(describeDoubt)].join(
    "\n",
  );
  return {
    actionRequests: [{ name: tool, args: structuredClone(args) as Record<string, unknown>, description }],
    reviewConfigs: [{ actionName: tool, allowedDecisions: ["approve", "reject"] }],
    forebear: { sessionId, ...(agent !== undefined && { agent }), ...(origins && { origins }) },
  };
}

/** The answers, be they none, of the runs that went on from a checkpoint. */
const resumed = new WeakSet<ReadonlyMap<string, Approval>>();

export const pauseChannel = (answers: ReadonlyMap<string, Approval>): PauseChannel => ({
  isResumed: resumed.has(answers),
  answerTo: (id) => answers.get(id),
  interruption: (id, decision) => new GraphInterrupt([{ id, value: requestFor(decision) }]),
});

/** The interrupts of the tasks that have not finished since. */
export function pendingInterrupts({ checkpointPendingWrites: writes }: Loop): Interrupt[] {
  const finished = new Set(
    writes.filter(([, channel]) => !/^__(interrupt|resume|error)__$/.test(channel)).map(([task]) => task),
  );
  const waiting = writes.filter(([task, channel]) => channel === "__interrupt__" && !finished.has(task));
  const interrupts = waiting.flatMap(([, , value]) => value as Interrupt | Interrupt[]);
  return [...new Map(interrupts.map((interrupt) => [interrupt.id ?? interrupt, interrupt])).values()];
}

function readAnswer(answer: unknown): Approval {
  const fields = isObject(answer) ? answer : {};
  const decisions: unknown[] = Array.isArray(fields.decisions) ? fields.decisions : [fields];
  const {
    type,
    message,
    by = fields.by,
  } = decisions.length === 1 && isObject(decisions[0]) ? decisions[0] : {};
  const approval = toApproval(
    type === "approve" || type === "reject" ? { approved: type === "approve", by, message } : answer,
  );
  if (approval) return approval;
  throw new InstrumentationError(
    "invalid_options",
    'A request for approval is answered with { decisions: [{ type: "approve" }] } or { decisions: [{ type: ' +
      '"reject" }] }, and optionally `by`. Its arguments cannot be edited. The run is still paused.',
  );
}

/** Takes the approvals out of a resume, and leaves LangGraph nothing that another interrupt could take. */
export function takeAnswers(loop: Loop, answers: Map<string, Approval>): void {
  const pending = pendingInterrupts(loop);
  const requests = pending.filter(isApprovalRequest).map(({ id }) => id as string);
  // Going back to an earlier checkpoint repeats calls whose requests have been answered since.
  if (requests.length > 0 || loop.isResuming) resumed.add(answers);
  if (requests.length === 0) return;
  // An earlier resume that named no interrupt stays in the checkpoint, and would answer the app's next one.
  loop.checkpointPendingWrites = loop.checkpointPendingWrites.filter(
    ([task, channel]) => task !== NO_TASK || channel !== "__resume__",
  );
  const command = loop.input;
  if (!isCommand(command) || command.resume === undefined || command.resume === null) return;
  const { resume } = command;
  if (isById(resume)) {
    for (const id of requests) if (id in resume) answers.set(id, readAnswer(resume[id]));
  } else if (pending.length === 1) {
    const id = requests[0] as string;
    answers.set(id, readAnswer(resume));
    loop.input = changeCommand(command, { resume: { [id]: resume } });
  } else {
    process.emitWarning(
      `${pending.length} interrupts are waiting and the resume names none, so it answers none. ` +
        "Resume with new Command({ resume: { [interrupt.id]: answer } }).",
      { code: "FOREBEAR_AMBIGUOUS_RESUME" },
    );
    loop.input = changeCommand(command, { resume: { ["0".repeat(32)]: null } });
  }
}
