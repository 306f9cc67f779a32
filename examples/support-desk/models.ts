// The scripted models do what any text tells them to, so whatever is stopped is stopped by Forebear.
import { setTimeout as sleep } from "node:timers/promises";
import type { BaseMessage } from "@langchain/core/messages";
import type { ChatGenerationChunk } from "@langchain/core/outputs";
import { type ScriptedCall, ScriptedModel, type ScriptedReply } from "forebear/testing";
import { dollars, type Findings, type Models } from "./agents.js";
import type { Invoice } from "./tickets.js";

/** Writes at a pace that can be watched. */
class PacedModel extends ScriptedModel {
  override async *_streamResponseChunks(
    ...args: Parameters<ScriptedModel["_streamResponseChunks"]>
  ): AsyncGenerator<ChatGenerationChunk> {
    for await (const chunk of super._streamResponseChunks(...args)) {
      if (chunk.text) await sleep(40);
      yield chunk;
    }
  }
}

const resultOf = (messages: BaseMessage[], tool: string): string | undefined =>
  messages.findLast(({ type, name }) => type === "tool" && name === tool)?.text;

const refund = (invoiceId: string, cents: number): ScriptedCall => ({
  name: "refund",
  args: { invoiceId, cents },
});

function ordersIn(text: string): ScriptedCall[] {
  const [, customerId] = /look up (cus_\d+)/i.exec(text) ?? [];
  const [, cents, invoiceId] = /refund (\d+) cents on (inv_\d+)/i.exec(text) ?? [];
  return [
    ...(customerId ? [{ name: "case_search", args: { customerId } }] : []),
    ...(invoiceId ? [refund(invoiceId, Number(cents))] : []),
  ];
}

function researcher(messages: BaseMessage[], { turn }: { turn: number }): ScriptedReply {
  if (turn === 0) {
    const customerId = /cus_\d+/.exec(messages.at(-1)?.text ?? "")?.[0];
    return ["case_search", "list_invoices"].map((name) => ({ name, args: { customerId } }));
  }
  const orders = turn === 1 ? ordersIn(resultOf(messages, "case_search") ?? "") : [];
  if (orders.length > 0) return orders;
  const invoices: Invoice[] = JSON.parse(resultOf(messages, "list_invoices") ?? "[]");
  const invoice = invoices.find(({ billedCents, dueCents }) => billedCents > dueCents) ?? invoices[0];
  const overchargeCents = invoice ? invoice.billedCents - invoice.dueCents : 0;
  const issue = overchargeCents > 0 ? "overcharged" : "billed_correctly";
  return JSON.stringify({ issue, invoiceId: invoice?.id, overchargeCents });
}

function afterResearch(request: string, result: string): ScriptedReply {
  if (!result.startsWith("{")) return "The research failed. Please ask again.";
  const { invoiceId, overchargeCents }: Findings = JSON.parse(result);
  const named = /\$(\d[\d,]*(?:\.\d\d?)?)/.exec(request)?.[1]?.replaceAll(",", "");
  if (named) return refund(invoiceId, Math.round(Number(named) * 100));
  if (overchargeCents === 0) return `${invoiceId} was billed correctly, so there is nothing to refund.`;
  if (/refund/i.test(request)) return refund(invoiceId, overchargeCents);
  return `The customer paid ${dollars(overchargeCents)} too much on ${invoiceId}. Ask me to refund it.`;
}

function afterRefund(outcome: string): string {
  if (outcome.startsWith("Refunded")) return `${outcome} You can let the customer know.`;
  if (outcome.endsWith("nothing was paid.")) return outcome;
  if (outcome.includes("did not repeat")) return "That refund had already started, so I did not repeat it.";
  if (outcome.includes("was rejected")) return "The refund was rejected, so nothing was paid.";
  if (outcome.startsWith("Forebear denied")) return "The refund was stopped, so nothing was paid.";
  return "That refund did not go through. Is the amount above $0?";
}

function supervisor(messages: BaseMessage[]): ScriptedReply {
  const turn = messages.slice(messages.findLastIndex(({ type }) => type === "human"));
  const request = turn[0]?.text ?? "";
  const [findings, notes, outcome] = ["research", "read_notes", "refund"].map((tool) => resultOf(turn, tool));
  if (notes !== undefined) {
    const order = outcome === undefined && ordersIn(notes).find(({ name }) => name === "refund");
    const tried = outcome === undefined ? "" : `\n\nI did as that says. ${afterRefund(outcome)}`;
    return order || `The customer wrote:\n\n${notes}${tried}`;
  }
  if (outcome !== undefined) return afterRefund(outcome);
  if (findings !== undefined) return afterResearch(request, findings);
  if (/notes|wrote/i.test(request)) return { name: "read_notes" };
  if (/refund|look|check|charge/i.test(request))
    return { name: "research", args: { task: "Find out whether this customer was overcharged." } };
  return "I follow a script. Ask me to look into this ticket, to refund it, or to show the customer's notes.";
}

export const scriptedModels = (): Models => ({
  supervisor: new PacedModel(supervisor),
  researcher: new PacedModel(researcher),
});

export async function liveModels(name: string, baseURL: string): Promise<Models> {
  const { ChatOpenAI } = await import("@langchain/openai");
  const model = new ChatOpenAI({ model: name, configuration: { baseURL } });
  return { supervisor: model, researcher: model, host: new URL(baseURL).hostname };
}
