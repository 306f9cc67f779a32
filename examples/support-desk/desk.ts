// Each ticket is one LangGraph thread and one Forebear session.
import { AIMessage, type BaseMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import {
  answerApprovals,
  explainSession,
  listDenials,
  type PendingApproval,
  pendingApprovals,
  session,
  type SessionOptions,
} from "forebear";
import { createSupervisor, type Models } from "./agents.js";
import type { Storage } from "./storage.js";
import type { Ticket } from "./tickets.js";

export type Entry =
  | { kind: "user" | "assistant"; text: string }
  | { kind: "step"; tool: string; args: unknown; result?: string; failed?: boolean };

/** All that the page shows of a ticket. */
export interface View {
  entries: Entry[];
  approvals: PendingApproval[];
  denials: { tool: string; args: unknown; agent?: string; reasons: string[]; anchor: string }[];
  refunds: { invoice: string; cents: number }[];
  /** The last turn failed, lost its process or is still running. */
  unfinished: boolean;
}

/** `text` goes on the end of the answer that is being written. */
export type Progress = { text: string } | { entries: Entry[] };

export type Turn =
  | { type: "message"; text: string }
  | { type: "answer"; id: string; approved: boolean }
  | { type: "continue" };

/** The turn does not fit the ticket's state, and nothing was done. */
export class Conflict extends Error {}

const POLICY = new URL("policy.dl", import.meta.url);

// A checkpointer knows nothing of tenants, so the thread's id has to.
const threadOf = ({ tenant, id }: Ticket) => ({ configurable: { thread_id: `${tenant}/${id}` } });
const sessionIdOf = ({ id }: Ticket): string => `ticket-${id}`;

function toEntries(messages: BaseMessage[]): Entry[] {
  return messages.flatMap((message, at): Entry[] => {
    if (HumanMessage.isInstance(message)) return [{ kind: "user", text: message.text }];
    if (!AIMessage.isInstance(message)) return [];
    const results = messages.slice(at).filter((later) => ToolMessage.isInstance(later));
    const steps = (message.tool_calls ?? []).map(({ id, name, args }): Entry => {
      const result = results.find(({ tool_call_id }) => tool_call_id === id);
      return { kind: "step", tool: name, args, result: result?.text, failed: result?.status === "error" };
    });
    return message.text ? [{ kind: "assistant", text: message.text }, ...steps] : steps;
  });
}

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
    const { tenant, invoices } = ticket;
    const [state, approvals, denials, refunds] = await Promise.all([
      this.#supervisor.graph.getState(threadOf(ticket)),
      pendingApprovals(this.#supervisor, threadOf(ticket)),
      listDenials(sessionIdOf(ticket), { tenant, engine: this.#storage.engine }),
      this.#storage.query<View["refunds"][number]>(
        "SELECT invoice, cents FROM refunds WHERE tenant = $1",
        tenant,
      ),
    ]);
    return {
      entries: toEntries(state.values.messages ?? []),
      approvals,
      denials: denials.map(({ tool, args, agent, reasons, anchor }) => {
        return { tool, args, agent, anchor, reasons: reasons.map(({ message }) => message) };
      }),
      refunds: refunds.filter(({ invoice }) => invoices.some(({ id }) => id === invoice)),
      unfinished: state.tasks.length > 0 && approvals.length === 0,
    };
  }

  explain(ticket: Ticket): Promise<string> {
    return explainSession(sessionIdOf(ticket), { tenant: ticket.tenant, engine: this.#storage.engine });
  }

  /** Runs until the supervisor has answered or needs approval, whether or not anyone still listens. */
  async run(ticket: Ticket, turn: Turn, user: string, report: (progress: Progress) => void): Promise<void> {
    const { tenant, customerId } = ticket;
    // Forebear starts an approved call only once, but two runs at a time would fork LangGraph's thread.
    const unlock = await this.#storage.tryLock(threadOf(ticket).configurable.thread_id);
    if (!unlock) throw new Conflict("The assistant is still working on this ticket.");
    try {
      const input = await this.#inputFor(ticket, turn, user);
      const { engine } = this.#storage;
      // A session belongs to one principal, and all of a tenant's staff share its tickets.
      const terms = { id: sessionIdOf(ticket), tenant, principal: "support-staff", facts: this.#facts };
      await session({ ...terms, policy: POLICY, engine }, async () => {
        const stream = await this.#supervisor.stream(input, {
          ...threadOf(ticket),
          context: { tenant, customerId },
          streamMode: ["messages", "values"],
          durability: "sync",
        });
        for await (const [mode, chunk] of stream) {
          if (mode === "values") {
            if (chunk.messages) report({ entries: toEntries(chunk.messages) });
            continue;
          }
          // The researcher's tokens come through here too, and they are not released.
          const [{ type, text }, metadata] = chunk;
          if (type === "ai" && text && !metadata.forebear_run_id) report({ text });
        }
      });
    } finally {
      await unlock();
    }
  }

  async #inputFor(ticket: Ticket, turn: Turn, user: string) {
    const { approvals, unfinished } = await this.view(ticket);
    switch (turn.type) {
      case "message":
        if (approvals.length > 0) throw new Conflict("Approve or reject the waiting refund first.");
        if (unfinished) throw new Conflict("Continue the unfinished turn first.");
        return { messages: [new HumanMessage(turn.text)] };
      case "answer":
        if (!approvals.some(({ id }) => id === turn.id))
          throw new Conflict("That request is no longer waiting.");
        return answerApprovals({ [turn.id]: { approved: turn.approved, by: user } });
      case "continue":
        if (!unfinished) throw new Conflict("There is nothing to continue.");
        return null;
    }
  }
}
