// Each ticket is one LangGraph thread and one Forebear session.
import { type BaseMessage, HumanMessage } from "@langchain/core/messages";
import {
  answerApprovals,
  approvalHistory,
  type Decision,
  explainDecisions,
  explainSession,
  type PendingApproval,
  pendingApprovals,
  session,
  type SessionOptions,
} from "forebear";
import { createSupervisor, type Models } from "./agents.js";
import { Refusal } from "./refusal.js";
import type { Staff } from "./sign-in.js";
import type { Refund, Storage } from "./storage.js";
import type { Invoice, Ticket } from "./tickets.js";
import { type Denial, type Entry, type History, plainReasons, toTranscript } from "./transcript.js";

/** All that the page shows of a ticket. */
export interface View {
  entries: Entry[];
  denials: Denial[];
  approvals: (PendingApproval & { reasons: string[] })[];
  invoices: Invoice[];
  refunds: Omit<Refund, "key">[];
  /** A turn is under way, here or on another replica. */
  running: boolean;
  /** The last turn failed, lost its process or is still running. */
  unfinished: boolean;
}

/** `text` goes on the end of the answer that is being written. */
export type Progress = { text: string } | Pick<View, "entries" | "denials">;

export type Turn =
  | { type: "message"; text: string }
  | { type: "answer"; id: string; approved: boolean }
  | { type: "continue" };

const POLICY = new URL("policy.dl", import.meta.url);

// A checkpointer knows nothing of tenants, so the thread's id has to.
const threadIdOf = ({ tenant, id }: Ticket): string => `${tenant}/${id}`;
const threadOf = (ticket: Ticket) => ({ configurable: { thread_id: threadIdOf(ticket) } });
const sessionIdOf = ({ id }: Ticket): string => `ticket-${id}`;

export class Desk {
  readonly #storage: Storage;
  readonly #supervisor: ReturnType<typeof createSupervisor>;
  readonly #facts: SessionOptions["facts"];

  constructor(models: Models, storage: Storage) {
    this.#storage = storage;
    this.#supervisor = createSupervisor(models, storage);
    this.#facts = models.host ? [["model_host", models.host]] : [];
  }

  async view(ticket: Ticket): Promise<View> {
    const running = await this.#storage.isLocked(threadIdOf(ticket));
    const state = await this.#supervisor.graph.getState(threadOf(ticket));
    const history = await this.#history(ticket, state.values.messages ?? [], running);
    const approvals = (await pendingApprovals(this.#supervisor, threadOf(ticket))).flatMap((pending) => {
      const request = history.requests.find(({ id }) => id === pending.id);
      // If a process died after an answer, the checkpoint still has the request.
      return request?.approval ? [] : [{ ...pending, reasons: request ? plainReasons(request) : [] }];
    });
    return {
      ...toTranscript(history),
      approvals,
      invoices: ticket.invoices,
      refunds: history.refunds.map(({ invoice, cents }) => ({ invoice, cents })),
      running,
      unfinished: state.tasks.length > 0 && approvals.length === 0,
    };
  }

  explain(ticket: Ticket): Promise<string> {
    return explainSession(sessionIdOf(ticket), { tenant: ticket.tenant, engine: this.#storage.engine });
  }

  /** Runs until the supervisor has answered or needs approval, whether or not anyone still listens. */
  async run(ticket: Ticket, turn: Turn, staff: Staff, report: (progress: Progress) => void): Promise<void> {
    // Forebear starts an approved call only once, but two runs at a time would fork LangGraph's thread.
    const unlock = await this.#storage.tryLock(threadIdOf(ticket));
    if (!unlock) throw new Refusal(409, "The assistant is still working on this ticket.");
    try {
      const input = await this.#inputFor(ticket, turn);
      const { tenant, customerId } = ticket;
      const decisions: Decision[] = [];
      const options: SessionOptions = {
        id: sessionIdOf(ticket),
        policy: POLICY,
        engine: this.#storage.engine,
        facts: this.#facts,
        strict: true,
        tenant,
        // A session belongs to one principal, and all of a tenant's staff share its tickets.
        principal: "support-staff",
        approver: { id: staff.id, roles: staff.roles },
        onDecision: (decision) => decisions.push(decision),
      };
      await session(options, async () => {
        const stream = await this.#supervisor.stream(input, {
          ...threadOf(ticket),
          context: { tenant, customerId },
          streamMode: ["messages", "values"],
          durability: "sync",
        });
        for await (const [mode, chunk] of stream) {
          if (mode === "values") {
            if (chunk.messages) report(toTranscript(await this.#history(ticket, chunk.messages, true)));
            continue;
          }
          // The researcher's tokens come through here too, and they are not released.
          const [{ type, text }, metadata] = chunk;
          if (type === "ai" && text && !metadata.forebear_run_id) report({ text });
        }
      });
      // The policy decides whose approval counts. The call goes on waiting for one that does.
      if (decisions.some(({ reasons }) => reasons.some(({ code }) => code === "approver_refused")))
        throw new Refusal(403, "Only a manager can approve a refund.");
    } finally {
      await unlock();
    }
  }

  async #history(ticket: Ticket, messages: BaseMessage[], isRunning: boolean): Promise<History> {
    const { tenant, invoices } = ticket;
    const location = { tenant, engine: this.#storage.engine };
    const sql = "SELECT invoice, cents, idempotency_key AS key FROM refunds WHERE tenant = $1";
    const [requests, explanations, refunds] = await Promise.all([
      approvalHistory(sessionIdOf(ticket), location),
      explainDecisions(sessionIdOf(ticket), location),
      this.#storage.query<Refund>(sql, tenant),
    ]);
    return {
      messages,
      requests,
      denials: explanations.filter(({ verdict }) => verdict !== "ask"),
      refunds: refunds.filter(({ invoice }) => invoices.some(({ id }) => id === invoice)),
      isRunning,
    };
  }

  async #inputFor(ticket: Ticket, turn: Turn) {
    const { approvals, unfinished } = await this.view(ticket);
    switch (turn.type) {
      case "message":
        if (approvals.length > 0) throw new Refusal(409, "Approve or reject the waiting refund first.");
        if (unfinished) throw new Refusal(409, "Continue the unfinished turn first.");
        return { messages: [new HumanMessage(turn.text)] };
      case "answer":
        if (!approvals.some(({ id }) => id === turn.id))
          throw new Refusal(409, "That request is no longer waiting.");
        return answerApprovals({ [turn.id]: turn.approved });
      case "continue":
        if (!unfinished) throw new Refusal(409, "There is nothing to continue.");
        return null;
    }
  }
}
