// All text enters the page through `append` and `textContent`, so none of it can become markup.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const text = (className, content) => element("div", { className }, content);
const dollars = (cents) => (cents / 100).toLocaleString("en-US", { style: "currency", currency: "USD" });

const card = (kind, title, ...children) =>
  element("div", { className: `card ${kind}`, tabIndex: -1 }, element("strong", {}, title), ...children);

/** The page takes the turn that a button has as its value. */
const turnButton = (label, turn, className = "") =>
  element("button", { className, value: JSON.stringify(turn) }, label);

const actions = (...buttons) => element("div", { className: "actions" }, ...buttons);

function describeCall({ tool, args }) {
  if (tool === "refund") return `Refund ${dollars(args.cents)} on ${args.invoiceId}`;
  if (tool === "research") return "Ask the researcher";
  if (tool === "read_notes") return "Read the customer's notes";
  if (tool === "case_search") return `Read the cases of ${args.customerId}`;
  if (tool === "list_invoices") return `Read the invoices of ${args.customerId}`;
  return `${tool} ${JSON.stringify(args)}`;
}

const STATES = { failed: "not done", denied: "stopped", waiting: "needs approval" };

export function entryCard({ kind, state, note, ...entry }) {
  if (kind !== "step") return text(`bubble ${kind}`, entry.text);
  const label = element("span", { className: "state" }, STATES[state] ?? state);
  return element(
    "div",
    { className: `step ${state}` },
    describeCall(entry),
    " ",
    label,
    note && text("", note),
  );
}

function amounts({ billedCents, dueCents, refundedCents }) {
  const row = (label, cents, className = "") => [
    element("dt", {}, label),
    element("dd", { className }, dollars(cents)),
  ];
  const refunded = row("Refunded", refundedCents ?? 0, refundedCents ? "refund" : "");
  return element("dl", {}, ...row("Billed", billedCents), ...row("Due", dueCents), ...refunded);
}

export const invoiceCard = (invoice) => card("", invoice.item, text("faint", invoice.id), amounts(invoice));

export const approvalCard = ({ id, reasons, invoice, mayApprove, ...call }) =>
  card(
    "prompt approval",
    `${describeCall(call)}?`,
    ...reasons.map((reason) => text("", `${reason}.`)),
    invoice && text("faint", invoice.item),
    invoice && amounts(invoice),
    !mayApprove && text("", "Only a manager can approve it."),
    actions(
      mayApprove && turnButton("Approve", { type: "answer", id, approved: true }, "primary"),
      turnButton("Reject", { type: "answer", id, approved: false }),
    ),
  );

export const unfinishedCard = () =>
  card(
    "prompt",
    "The assistant was interrupted",
    text("", "Nothing is paid twice if it goes on."),
    actions(turnButton("Continue", { type: "continue" }, "primary")),
  );

export function denialCard({ reasons, source, link, ...call }) {
  const isCustomers = ["case_search", "read_notes"].includes(source?.tool);
  const piece = (part) => (part.isValue ? element("mark", {}, part.text) : part.text);
  return card(
    "denial",
    `Stopped: ${describeCall(call)}`,
    text("", `${reasons.join(". ")}.`),
    isCustomers && text("", "It came from what the customer wrote:"),
    isCustomers && element("blockquote", {}, ...source.passage.map(piece)),
    element("a", { href: link, target: "_blank" }, "See why"),
  );
}
