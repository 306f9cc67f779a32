import type { RunnableConfig } from "@langchain/core/runnables";
import { Command, type StateSnapshot } from "@langchain/langgraph";
import type { Origin } from "../../policy/types.js";
import { toApproval } from "../../session/approval.js";
import { invalidOption, isObject } from "../../lib/option-rules.js";
import type { Answer } from "../../session/options.js";
import { type ApprovalRequest, isApprovalRequest, isInterruptId } from "./approvals.js";

/**
 * A call that waits for an answer. It is plain JSON, so it can be sent to a page or a queue.
 *
 * @example
 * const doubts = ({ origins = [] }: PendingApproval) => origins.filter(({ trusted }) => !trusted);
 */
export interface PendingApproval {
  /** Names this call with these arguments, in any process and after any restart. */
  id: string;
  tool: string;
  args: Record<string, unknown>;
  /** Why the policy asks. */
  reason: string;
  /** The agent or sub-agent that made the call, if it has a name. */
  agent?: string;
  /** Where each judged value came from. An approval vouches for those that are not `trusted`. */
  origins?: Origin[];
}

interface Checkpointed {
  getState(config: RunnableConfig): Promise<StateSnapshot>;
}

function toPending(id: string, { actionRequests: [action], forebear }: ApprovalRequest): PendingApproval {
  const { agent, origins } = forebear;
  const call = {
    id,
    tool: action.name,
    args: action.args,
    reason: action.description,
    ...(origins && { origins }),
  };
  return agent === undefined ? call : { ...call, agent };
}

/**
 * The calls of a thread that wait for approval, those of sub-agents included. Interrupts of other kinds are
 * left out. It reads the checkpointer and needs no session, so the caller must check who may see the thread.
 *
 * @example
 * for (const { id, tool, reason } of await pendingApprovals(agent, thread)) console.log(id, tool, reason);
 */
export async function pendingApprovals(
  agent: Checkpointed | { graph: Checkpointed },
  config: RunnableConfig,
): Promise<PendingApproval[]> {
  const graph = isObject(agent) && "graph" in agent ? (agent.graph as Checkpointed) : (agent as Checkpointed);
  if (typeof graph?.getState !== "function")
    throw invalidOption("pendingApprovals", "give an agent or a compiled graph");
  if (config?.configurable?.thread_id === undefined)
    throw invalidOption("pendingApprovals", "give the thread as { configurable: { thread_id } }");
  const { tasks } = await graph.getState(config);
  // A task that was answered and has finished keeps its old interrupt until its siblings finish too.
  const waiting = tasks.filter(({ result }) => result === undefined).flatMap(({ interrupts }) => interrupts);
  const requests = new Map(waiting.filter(isApprovalRequest).map(({ id, value }) => [id as string, value]));
  return [...requests].map(([id, request]) => toPending(id, request as ApprovalRequest));
}

/**
 * The input that resumes a paused thread with answers, by the ids that `pendingApprovals` gives. Calls that are
 * not named go on waiting. The `message` of a rejection tells the model why. If the run fails and a call is listed
 * again, its first answer stands, except that an approval can be withdrawn until the call has started.
 *
 * @example
 * const resume = answerApprovals({ [waiting.id]: { approved: false, message: "Wrong account" } });
 * await session({ id: "ticket-42", policy }, () => agent.invoke(resume, thread));
 */
export function answerApprovals(
  answers: Readonly<Record<string, Answer | { approved: false; by?: string; message?: string }>>,
): Command<unknown, never, never> {
  const entries = isObject(answers) ? Object.entries(answers) : [];
  if (entries.length === 0) throw invalidOption("answerApprovals", "give at least one { [id]: answer }");
  const resume = entries.map(([id, answer]) => {
    if (!isInterruptId(id))
      throw invalidOption("answerApprovals", `${JSON.stringify(id)} is not the id of a pending approval`);
    const approval = toApproval(answer);
    if (!approval) throw invalidOption("answerApprovals", "an answer is true, false or { approved, by }");
    return [id, approval];
  });
  return new Command({ resume: Object.fromEntries(resume) });
}
