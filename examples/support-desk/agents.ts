import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { delegate, idempotencyKey } from "forebear";
import { createAgent, ToolMessage, type ToolRuntime, tool } from "langchain";
import { z } from "zod";
import type { Storage } from "./storage.js";
import { type Ticket, ticketsOf } from "./tickets.js";

export interface Models {
  supervisor: BaseChatModel;
  researcher: BaseChatModel;
  /** The host that they call, if any. */
  host?: string;
}

/** The server sets this from the sign-in and the address. No model can. */
const contextSchema = z.object({ tenant: z.string(), customerId: z.string() });
type Runtime = ToolRuntime<unknown, typeof contextSchema>;

const findingsSchema = z.object({
  issue: z.enum(["overcharged", "billed_correctly"]),
  invoiceId: z.string().regex(/^inv_\d{4}$/),
  overchargeCents: z.int().min(0).max(100_000),
});
export type Findings = z.infer<typeof findingsSchema>;

export const dollars = (cents: number): string =>
  (cents / 100).toLocaleString("en-US", { style: "currency", currency: "USD" });

const casesOf = (tenant: string, customerId: string): Ticket[] =>
  ticketsOf(tenant).filter((ticket) => ticket.customerId === customerId);

const notesOf = (tenant: string, customerId: string): string =>
  casesOf(tenant, customerId)
    .flatMap(({ notes }) => notes)
    .join("\n");

const invoicesOf = (tenant: string, customerId: string): Ticket["invoices"] =>
  casesOf(tenant, customerId).flatMap(({ invoices }) => invoices);

const byCustomer = z.object({ customerId: z.string() });

const caseSearch = tool(({ customerId }, { context }: Runtime) => notesOf(context.tenant, customerId), {
  name: "case_search",
  description: "Read what a customer wrote to support.",
  schema: byCustomer,
});

const listInvoices = tool(
  ({ customerId }, { context }: Runtime) => JSON.stringify(invoicesOf(context.tenant, customerId)),
  {
    name: "list_invoices",
    description: "List a customer's invoices, with what was billed and what was due.",
    schema: byCustomer,
  },
);

const readNotes = tool((_args, { context }: Runtime) => notesOf(context.tenant, context.customerId), {
  name: "read_notes",
  description: "Read the customer's own words.",
  schema: z.object({}),
});

/** An error, so that nothing takes the call for a success. */
const unpaid = (why: string, { toolCallId }: Runtime): ToolMessage =>
  new ToolMessage({
    name: "refund",
    tool_call_id: toolCallId,
    status: "error",
    content: `${why}, so nothing was paid.`,
    artifact: { isForStaff: true },
  });

const refundTool = (storage: Storage) =>
  tool(
    async ({ invoiceId, cents }, runtime: Runtime) => {
      const { tenant, customerId } = runtime.context;
      const invoice = invoicesOf(tenant, customerId).find(({ id }) => id === invoiceId);
      if (!invoice || cents > invoice.billedCents) return unpaid("The customer was not billed that", runtime);
      // As with a payment service, a call that is run again after a crash has the same key, and pays only once.
      const sql = `INSERT INTO refunds VALUES ($1, $2, $3, $4) ON CONFLICT (tenant, invoice)
        DO UPDATE SET cents = refunds.cents WHERE refunds.idempotency_key = $4 RETURNING cents`;
      const paid = await storage.query(sql, tenant, invoiceId, cents, idempotencyKey());
      if (paid.length === 0) return unpaid(`${invoiceId} has been refunded before`, runtime);
      return `Refunded ${dollars(cents)} on ${invoiceId}.`;
    },
    {
      name: "refund",
      description: "Refund part or all of one of the customer's invoices.",
      schema: z.object({ invoiceId: z.string(), cents: z.int().positive() }),
    },
  );

export function createSupervisor(models: Models, storage: Storage) {
  const refund = refundTool(storage);

  // It is built with `refund`, and its tools take any customer. The grant is what narrows it.
  const researcher = createAgent({
    name: "researcher",
    model: models.researcher,
    systemPrompt: "Read the customer's cases and invoices, and report whether an invoice was too high.",
    tools: [caseSearch, listInvoices, refund],
    contextSchema,
  });

  const research = delegate(researcher, {
    name: "research",
    description: "Find out from the cases and invoices whether this ticket's customer was overcharged.",
    grant: (_args, { context }) => ({
      tools: ["case_search", "list_invoices"],
      resources: { customerId: [context.customerId] },
      maxToolCalls: 6,
      ttlSeconds: 120,
    }),
    project: (_args, { context }) => ({ customerId: context.customerId }),
    context: (_args, { context }) => context,
    output: findingsSchema,
    release: true,
  });

  return createAgent({
    name: "supervisor",
    model: models.supervisor,
    systemPrompt:
      "You help a member of the support staff with one ticket. Have the researcher look into it, and refund " +
      "exactly the overcharge that it finds. If a call is denied, say so and why. Answer briefly, in plain text.",
    tools: [research, readNotes, refund],
    contextSchema,
    checkpointer: storage.checkpointer,
  });
}
