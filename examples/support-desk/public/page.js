// All text enters the page through `append` and `textContent`, so none of it can become markup.
const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const text = (className, content) => element("div", { className }, content);
const dollars = (cents) => (cents / 100).toLocaleString("en-US", { style: "currency", currency: "USD" });

/** The ticket on show. A new object for each visit, so that late answers for another can be told apart. */
let shown;

/** Yields each JSON line of the answer, and throws the server's errors. */
async function* request(path, body) {
  const response = await fetch(path, body && { method: "POST", body: JSON.stringify(body) });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines.map((each) => JSON.parse(each))) {
      if (line.error) throw new Error(line.error);
      yield line;
    }
  }
}

function complain(error) {
  byId("problem").textContent = error instanceof TypeError ? "The desk cannot be reached." : error.message;
}

function describeCall({ tool, args }) {
  if (tool === "refund") return `Refund ${dollars(args.cents)} on ${args.invoiceId}`;
  if (tool === "research") return "Ask the researcher";
  if (tool === "read_notes") return "Read the customer's notes";
  if (tool === "case_search") return `Read the cases of ${args.customerId}`;
  return `${tool} ${JSON.stringify(args)}`;
}

function entryElement(entry) {
  if (entry.kind !== "step") return text(`bubble ${entry.kind}`, entry.text);
  const state = entry.result === undefined ? "open" : entry.failed ? "failed" : "done";
  const result = element("pre", {}, entry.result ?? "No result yet.");
  return element(
    "details",
    { className: `step ${state}` },
    element("summary", {}, describeCall(entry)),
    result,
  );
}

const turnButton = (label, turn, className = "") =>
  element("button", { className, onclick: () => takeTurn(turn) }, label);

const approvalCard = ({ id, reason, ...call }) =>
  element(
    "section",
    { className: "card approval" },
    element("strong", {}, `${describeCall(call)}?`),
    text("faint", reason),
    turnButton("Approve", { type: "answer", id, approved: true }, "primary"),
    turnButton("Reject", { type: "answer", id, approved: false }),
  );

const unfinishedCard = () =>
  element(
    "section",
    { className: "card approval" },
    text("", "The last turn has not finished."),
    turnButton("Continue", { type: "continue" }, "primary"),
  );

const denialCard = (denial) =>
  element(
    "section",
    { className: "card denial" },
    element("strong", {}, describeCall(denial)),
    text("faint", `by the ${denial.agent}`),
    ...denial.reasons.map((reason) => text("", reason)),
    element("a", { href: `${shown.path}/explain#${denial.anchor}`, target: "_blank" }, "See why"),
  );

const refundCard = ({ invoice, cents }) => text("card refund", `${dollars(cents)} on ${invoice}`);

function render() {
  const { view, draft, busy } = shown;
  const log = byId("log");
  log.replaceChildren(
    ...view.entries.map(entryElement),
    ...(draft ? [text("bubble assistant draft", draft)] : []),
    ...(busy ? [] : view.approvals.map(approvalCard)),
    ...(view.unfinished && !busy ? [unfinishedCard()] : []),
  );
  log.ariaBusy = String(busy);
  log.scrollTop = log.scrollHeight;
  byId("refunds").replaceChildren(...view.refunds.map(refundCard));
  byId("denials").replaceChildren(...view.denials.map(denialCard).toReversed());
  for (const button of byId("composer").querySelectorAll("button"))
    button.disabled = busy || view.unfinished || view.approvals.length > 0;
}

async function follow(ticket, lines) {
  for await (const { view, entries, text: piece } of lines) {
    ticket.view = view ?? { ...ticket.view, ...(entries && { entries }) };
    ticket.draft = piece ? ticket.draft + piece : "";
    if (ticket === shown) render();
  }
}

async function takeTurn(turn) {
  const ticket = shown;
  const before = ticket.view.entries.length;
  byId("problem").textContent = "";
  ticket.busy = true;
  render();
  try {
    await follow(ticket, request(`${ticket.path}/turns`, turn));
  } catch (error) {
    if (ticket === shown) complain(error);
    // The complaint above already covers a server that is still away.
    await follow(ticket, request(ticket.path)).catch(() => undefined);
    const taken = ticket.view.entries.slice(before).some((entry) => entry.text === turn.text?.trim());
    if (turn.type === "message" && !taken && ticket === shown) byId("text").value ||= turn.text;
  }
  Object.assign(ticket, { busy: false, draft: "" });
  if (ticket === shown) render();
}

const ticketLink = ({ id, subject, customerId }, current) =>
  element(
    "a",
    { href: `#${id}`, ariaCurrent: String(id === current.id) },
    subject,
    text("faint", `#${id} · ${customerId}`),
  );

/** Shows the ticket that the address names, after signing in if `signIn` is given. */
async function open(signIn) {
  const view = { entries: [], approvals: [], denials: [], refunds: [], unfinished: false };
  const ticket = (shown = { view, draft: "", busy: true });
  byId("problem").textContent = "";
  render();
  for await (const { tenants, tenant, tickets } of request("/me", signIn)) {
    if (ticket !== shown) return;
    const current = tickets.find(({ id }) => `#${id}` === location.hash) ?? tickets[0];
    const tenantButton = ({ id, name }) =>
      element(
        "button",
        { ariaPressed: String(id === tenant), onclick: () => open({ tenant: id }).catch(complain) },
        name,
      );
    byId("tenants").replaceChildren(...tenants.map(tenantButton));
    byId("tickets").replaceChildren(...tickets.map((each) => ticketLink(each, current)));
    byId("subject").textContent = current?.subject ?? "Sign in to a company to see its tickets";
    byId("composer").hidden = byId("record").hidden = !current;
    if (current) {
      ticket.path = `/tenants/${tenant}/tickets/${current.id}`;
      await follow(ticket, request(ticket.path));
    }
  }
  ticket.busy = false;
  if (ticket === shown) render();
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const turn = { type: "message", text: byId("text").value };
  byId("text").value = "";
  void takeTurn(turn);
});
for (const button of byId("suggestions").children)
  button.addEventListener("click", () => void takeTurn({ type: "message", text: button.textContent }));
addEventListener("hashchange", () => void open().catch(complain));
open().catch(complain);
