import { approvalCard, denialCard, element, entryCard, invoiceCard, text, unfinishedCard } from "./cards.js";

const REFRESH_MS = 2000;
const UNREACHABLE = "The desk cannot be reached.";
const byId = (id) => document.getElementById(id);

/** Yields each JSON line of the answer, and throws the server's errors. */
async function* request(path, body) {
  const response = await fetch(path, body && { method: "POST", body: JSON.stringify(body) });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines.map((each) => JSON.parse(each))) {
      if (line.error) throw Object.assign(new Error(line.error), { status: response.status });
      yield line;
    }
  }
}

function complain(error) {
  const message = error instanceof TypeError ? UNREACHABLE : error.message;
  if (byId("problem").textContent !== message) byId("problem").textContent = message;
}

// A page lives for one sign-in, so nothing that it holds can reach another company.
const { staff, tenants, tickets } = await (await fetch("/me")).json();
for (const ticket of tickets) {
  ticket.address = `#${staff.tenant}/${ticket.id}`;
  ticket.path = `/tenants/${staff.tenant}/tickets/${ticket.id}`;
}
let shown;

/** Builds only the children that have changed, so that focus, selection and screen readers are left alone. */
function update(parent, items) {
  let isChanged = false;
  for (const [at, [build, data]] of items.entries()) {
    const [old, signature] = [parent.children[at], build.name + JSON.stringify(data)];
    if (old?.signature === signature) continue;
    const made = Object.assign(build(data), { signature });
    if (old) old.replaceWith(made);
    else parent.append(made);
    isChanged = true;
  }
  while (parent.children.length > items.length) parent.lastChild.remove();
  return isChanged;
}

const isBlocked = ({ view, busy }) =>
  busy || !view || view.running || view.unfinished || view.approvals.length > 0;

function render() {
  const { view, answer, busy, path } = shown;
  const { entries = [], denials = [], approvals = [], refunds = [], running, unfinished } = view ?? {};
  const invoices = (view?.invoices ?? []).map((invoice) => ({
    ...invoice,
    refundedCents: refunds.find((refund) => refund.invoice === invoice.id)?.cents,
  }));
  const items = entries.flatMap((entry, at) => [
    [entryCard, entry],
    ...denials
      .filter((denial) => denial.entry === at)
      .map((denial) => [denialCard, { ...denial, link: `${path}/explain#${denial.anchor}` }]),
  ]);
  if (answer) items.push([entryCard, { kind: "assistant draft", text: answer }]);
  if (!busy && !running) {
    const mayApprove = staff.roles.includes("manager");
    for (const approval of approvals) {
      const invoice = invoices.find(({ id }) => id === approval.args.invoiceId);
      items.push([approvalCard, { ...approval, invoice, mayApprove }]);
    }
    if (unfinished) items.push([unfinishedCard]);
  }
  const log = byId("log");
  const hadFocus = log.contains(document.activeElement);
  log.ariaBusy = String(Boolean(busy || !view));
  if (update(log, items)) log.scrollTop = log.scrollHeight;
  if (hadFocus && !log.contains(document.activeElement)) log.focus({ preventScroll: true });
  update(
    byId("invoices"),
    invoices.map((invoice) => [invoiceCard, invoice]),
  );
  // Not `disabled`, which would take the focus away.
  for (const button of byId("composer").querySelectorAll("button"))
    button.ariaDisabled = String(isBlocked(shown));
}

/** Shows what colleagues and other replicas have done. */
async function refresh(ticket) {
  const latest = (ticket.latest = {});
  try {
    for await (const line of request(ticket.path)) {
      if (line.staff.id !== staff.id) return location.replace("/");
      if (ticket.latest === latest) ticket.view = line.view;
    }
    if (byId("problem").textContent === UNREACHABLE) byId("problem").textContent = "";
  } catch (error) {
    // Another tab has signed out, or in to another company.
    if (error.status === 401 || error.status === 403) return location.replace("/");
    complain(error);
  }
  render();
}

async function takeTurn(turn) {
  const ticket = shown;
  const before = ticket.view.entries.length;
  byId("problem").textContent = "";
  // A refresh that is on its way is older than this turn.
  Object.assign(ticket, { busy: true, latest: undefined });
  render();
  try {
    for await (const { view, text: piece, ...transcript } of request(`${ticket.path}/turns`, turn)) {
      ticket.view = view ?? { ...ticket.view, ...transcript };
      ticket.answer = piece ? (ticket.answer ?? "") + piece : "";
      render();
    }
  } catch (error) {
    if (ticket === shown) complain(error);
    await refresh(ticket);
    const isTaken = ticket.view.entries.slice(before).some((entry) => entry.text === turn.text?.trim());
    if (turn.type === "message" && !isTaken && ticket === shown) byId("text").value ||= turn.text;
  }
  Object.assign(ticket, { busy: false, answer: "" });
  render();
  // The card and not its button, so that a second Enter approves nothing.
  if (ticket === shown && !byId("text").value) document.querySelector(".prompt")?.focus();
}

/** Shows the ticket that the address names. */
function open() {
  if (shown) shown.draft = byId("text").value;
  shown = tickets.find(({ id, address }) => [address, `#${id}`].includes(location.hash)) ?? tickets[0];
  history.replaceState(null, "", shown.address);
  for (const link of byId("tickets").children) link.ariaCurrent = String(link.hash === shown.address);
  byId("subject").textContent = shown.subject;
  byId("text").value = shown.draft ?? "";
  byId("problem").textContent = "";
  render();
  if (!shown.busy) void refresh(shown);
}

function say(message) {
  if (isBlocked(shown)) return false;
  if (!message.trim()) return complain(new Error("Type a message first."));
  void takeTurn({ type: "message", text: message });
  return true;
}

async function keepFresh() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (!shown.busy && !document.hidden) await refresh(shown);
  }
}

function start() {
  byId("company").textContent = `${tenants.find(({ id }) => id === staff.tenant).name} support`;
  byId("staff").textContent = staff.id;
  for (const { id, subject, customerId, address } of tickets)
    byId("tickets").append(element("a", { href: address }, subject, text("faint", `#${id} · ${customerId}`)));
  byId("composer").addEventListener("submit", (event) => {
    event.preventDefault();
    if (say(byId("text").value)) byId("text").value = "";
  });
  for (const button of byId("suggestions").children)
    button.addEventListener("click", () => say(button.textContent));
  byId("log").addEventListener("click", ({ target }) => {
    if (target.matches("button")) void takeTurn(JSON.parse(target.value));
  });
  addEventListener("hashchange", open);
  open();
  void keepFresh();
}

for (const part of document.body.children) part.hidden = (part.id === "welcome") === Boolean(staff);
if (staff) start();
