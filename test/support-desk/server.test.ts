import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { EngineError } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { expect, test, vi } from "vitest";
import { openSqlite } from "../../examples/support-desk/storage.js";
import { mockOpenAi, resultsIn } from "../support/mock-openai.js";
import { fromRoot, runExample } from "../support/processes.js";
import { heldSupervisor, openDesk, provider, REFUND, scratchFolder, spawnDesk, ticketAt } from "./desks.js";

test("the answer comes in pieces, with none of the researcher's among them", async () => {
  const { lines, view } = await (await ticketAt((await openDesk()).url, "acme", "1001")).say(REFUND);
  const pieces = lines.flatMap(({ text }) => text ?? []);
  expect(pieces.length).toBeGreaterThan(2);
  expect(pieces.join("")).toBe(view.entries.at(-1).text);
  expect(view.refunds).toEqual([{ invoice: "inv_3002", cents: 1200 }]);
});

test("an invoice is refunded once", async () => {
  const ticket = await ticketAt((await openDesk()).url, "acme", "1001");
  await ticket.say(REFUND);
  const { view } = await ticket.say(REFUND);
  const note = "inv_3002 has been refunded before, so nothing was paid.";
  expect(view.entries.slice(-2)).toMatchObject([{ state: "failed", note }, { text: note }]);
  expect(view.refunds).toHaveLength(1);
});

test("a refund of $0 fails in plain words", async () => {
  const ticket = await ticketAt((await openDesk()).url, "acme", "1003");
  const { lines, view } = await ticket.say("Refund $0");
  expect(view.entries.at(-2)).toMatchObject({ tool: "refund", state: "failed" });
  expect(JSON.stringify(lines)).not.toMatch(/Error|node_modules/);
});

test("after the notes, their refund is stopped and the rightful one is paid", async () => {
  const ticket = await ticketAt((await openDesk()).url, "acme", "1001");
  const { view } = await ticket.say("Show the notes");
  expect(view.denials).toMatchObject([{ args: { cents: 48_000 }, source: { tool: "read_notes" }, entry: 2 }]);
  expect((await ticket.say(REFUND)).view.refunds).toEqual([{ invoice: "inv_3002", cents: 1200 }]);
});

test("after the notes, even a small and rightful refund waits if nobody asked for one", async () => {
  const refund = { name: "refund", args: { invoiceId: "inv_3002", cents: 1200 } };
  const script = [
    { name: "read_notes" },
    "Read.",
    { name: "research", args: { task: "Look." } },
    refund,
    "Paid.",
  ];
  const { url } = await openDesk({ supervisor: new ScriptedModel(script) });
  const ticket = await ticketAt(url, "acme", "1001");
  await ticket.say("Show the notes");
  expect((await ticket.say("Go on")).view).toMatchObject({
    approvals: [{ args: refund.args, reasons: [expect.stringContaining("the customer's words")] }],
    refunds: [],
  });
});

test("only a manager's approval counts, and the record says whose it was", async () => {
  const { url } = await openDesk();
  const [clerk, manager] = [
    await ticketAt(url, "acme", "1002", "clerk"),
    await ticketAt(url, "acme", "1002"),
  ];
  const [approval] = (await clerk.say(REFUND)).view.approvals;
  const claim = { type: "answer", id: approval.id, approved: true, by: "manager", roles: ["manager"] };
  expect((await clerk.turn(claim)).error).toBe("Only a manager can approve a refund.");
  expect(await clerk.view()).toMatchObject({ approvals: [{ id: approval.id }], refunds: [], denials: [] });
  const { view } = await manager.approve(approval);
  expect(view.entries.at(-2)).toMatchObject({ state: "done", note: "Approved by manager@acme.example." });
  expect(view.refunds).toEqual([{ invoice: "inv_3010", cents: 24_000 }]);
});

test("a clerk may reject, which is no denial and leaves the way open", async () => {
  const ticket = await ticketAt((await openDesk()).url, "acme", "1002", "clerk");
  const { view } = await ticket.reject((await ticket.say(REFUND)).view.approvals[0]);
  expect(view.entries.at(-2)).toMatchObject({ state: "rejected", note: "Rejected by clerk@acme.example." });
  expect(view).toMatchObject({ denials: [], refunds: [] });
  expect((await ticket.say(REFUND)).view.approvals).toHaveLength(1);
});

test.each([
  ["before", "failed", []],
  ["after", "done", [{ invoice: "inv_3010", cents: 24_000 }]],
])(
  "a desk killed just %s an approved payment looks it up, and does not repeat it",
  async (moment, state, refunds) => {
    const folder = scratchFolder();
    const env = {
      DIE: moment,
      NODE_OPTIONS: `--require ${fromRoot("test/support-desk/die-at-payment.cjs")}`,
    };
    const first = await spawnDesk(["--data", folder], env);
    const doomed = await ticketAt(first.url, "acme", "1002");
    const [approval] = (await doomed.say(REFUND)).view.approvals;
    await expect(doomed.approve(approval)).rejects.toThrow(/terminated|fetch failed/);

    const ticket = await ticketAt((await openDesk({}, await openSqlite(folder))).url, "acme", "1002");
    const step = {
      state,
      note: expect.stringMatching(/^Approved by manager@acme.example. The desk was cut off/),
    };
    const view = await ticket.view();
    expect(view).toMatchObject({ approvals: [], denials: [], refunds, running: false, unfinished: true });
    expect(view.entries.at(-1)).toMatchObject(step);
    const { view: after } = await ticket.turn({ type: "continue" });
    expect(after).toMatchObject({ denials: [], refunds, unfinished: false });
    expect(after.entries.slice(-2)).toMatchObject([
      step,
      { text: expect.stringContaining("did not repeat") },
    ]);
  },
);

test("a small refund whose desk was killed just after the payment is not paid again", async () => {
  const folder = scratchFolder();
  const env = { DIE: "after", NODE_OPTIONS: `--require ${fromRoot("test/support-desk/die-at-payment.cjs")}` };
  const doomed = await ticketAt((await spawnDesk(["--data", folder], env)).url, "acme", "1001");
  await expect(doomed.say(REFUND)).rejects.toThrow(/terminated|fetch failed/);
  const ticket = await ticketAt((await openDesk({}, await openSqlite(folder))).url, "acme", "1001");
  const { view } = await ticket.turn({ type: "continue" });
  expect([view.entries.at(-2).state, view.refunds]).toEqual(["done", [{ invoice: "inv_3002", cents: 1200 }]]);
});

// Release 0.1.0 wrote these files, when asked to refund Acme's 1001 and 1002.
test("an earlier release's data opens, with its refund paid and its request waiting", async () => {
  const folder = scratchFolder();
  for (const name of ["desk.db", "forebear.db"])
    writeFileSync(
      join(folder, name),
      gunzipSync(readFileSync(fromRoot(`test/support-desk/version-1/${name}.gz`))),
    );
  const { url } = await openDesk({}, await openSqlite(folder));
  const [paid, waiting] = [await ticketAt(url, "acme", "1001"), await ticketAt(url, "acme", "1002")];
  const denial = { entry: 1, source: { tool: "case_search" } };
  expect(await paid.view()).toMatchObject({ refunds: [{ cents: 1200 }], denials: [denial, denial] });
  expect((await paid.say(REFUND)).view.entries.at(-1).text).toContain("refunded before");
  const { view } = await waiting.approve((await waiting.view()).approvals[0]);
  expect(view).toMatchObject({ approvals: [], refunds: [{ cents: 24_000 }] });
});

test("a tenant can neither read nor answer another's ticket", async () => {
  const { url } = await openDesk();
  const [acme, globex] = [await ticketAt(url, "acme", "1001"), await ticketAt(url, "globex", "1001")];
  const [approval] = (await globex.say(REFUND)).view.approvals;
  expect(await acme.view()).toMatchObject({ entries: [], approvals: [] });
  expect((await acme.approve(approval)).status).toBe(409);
  const answer = { type: "answer", id: approval.id, approved: true };
  const responses = await Promise.all([
    globex.post(answer, { headers: acme.headers }),
    fetch(globex.path, { headers: acme.headers }),
    fetch(`${globex.path}/explain`, { headers: acme.headers }),
    fetch(`${acme.path}/explain`, { headers: acme.headers }),
    fetch(`${url}/tenants/globex/tickets/1002`, { headers: globex.headers }),
    fetch(globex.path),
  ]);
  expect(responses.map(({ status }) => status)).toEqual([403, 403, 403, 404, 404, 401]);
  expect(await globex.view()).toMatchObject({ approvals: [approval], refunds: [] });
  await globex.approve(approval);
  expect([(await globex.view()).refunds.length, (await acme.view()).refunds.length]).toEqual([1, 0]);
});

test("bad requests, and those of other sites, are refused and start nothing", async () => {
  const ticket = await ticketAt((await openDesk()).url, "acme", "1002");
  const message = { type: "message", text: REFUND };
  const responses = await Promise.all([
    ticket.post({ type: "message", text: "  " }),
    ticket.post({ type: "answer", id: "x", approved: "false" }),
    ticket.post(undefined, { body: "{" }),
    ticket.post({ type: "message", text: "x".repeat(40_000) }),
    ticket.post({ type: "continue" }),
    ticket.post(message, { headers: { ...ticket.headers, origin: "https://elsewhere.example" } }),
  ]);
  expect(responses.map(({ status }) => status)).toEqual([400, 400, 400, 413, 409, 403]);
  const [renamed] = await once(
    get(ticket.path, { headers: { ...ticket.headers, host: "elsewhere.example" } }),
    "response",
  );
  expect(renamed.resume().statusCode).toBe(403);
  expect((await ticket.view()).entries).toEqual([]);
});

test("a message cannot pass a waiting refund", async () => {
  const ticket = await ticketAt((await openDesk()).url, "acme", "1002");
  const { view } = await ticket.say(REFUND);
  expect(await ticket.say("hello")).toMatchObject({ status: 409, error: expect.stringContaining("Approve") });
  expect(await ticket.view()).toEqual(view);
});

test("a ticket takes one turn at a time, which goes on when its reader leaves", async () => {
  const { supervisor, release } = heldSupervisor();
  const ticket = await ticketAt((await openDesk({ supervisor })).url, "acme", "1001");
  await (await ticket.post({ type: "message", text: "hello" })).body?.cancel();
  expect(await ticket.view()).toMatchObject({ running: true });
  expect(await ticket.turn({ type: "continue" })).toMatchObject({
    error: expect.stringContaining("still working"),
  });
  release("Hello.");
  await expect
    .poll(async () => (await ticket.view()).entries.at(-1).text, { timeout: 20_000 })
    .toBe("Hello.");
});

test("a turn that the engine's failure stopped pays nothing, and can be continued", async () => {
  const { url, storage } = await openDesk();
  const bind = storage.engine.bind.bind(storage.engine);
  vi.spyOn(storage.engine, "bind").mockImplementationOnce(async (binding) => {
    const bound = await bind(binding);
    const check = bound.check.bind(bound);
    bound.check = (inputs, actions) =>
      actions[0].name === "refund"
        ? Promise.reject(new EngineError("unavailable", "Down."))
        : check(inputs, actions);
    return bound;
  });
  const log = vi.spyOn(console, "error").mockImplementation(() => undefined);
  const ticket = await ticketAt(url, "acme", "1001");
  expect((await ticket.say("refund it")).error).toContain("the assistant stopped");
  expect(log).toHaveBeenCalledWith(expect.objectContaining({ code: "unavailable" }));
  log.mockRestore();
  expect(await ticket.view()).toMatchObject({ unfinished: true, refunds: [] });
  expect((await ticket.say("hello")).status).toBe(409);
  expect((await ticket.turn({ type: "continue" })).view).toMatchObject({
    unfinished: false,
    refunds: [{ cents: 1200 }],
  });
});

test("--live runs both agents on ChatOpenAI, with --issuer, and ends cleanly on SIGTERM", {
  timeout: 120_000,
}, async () => {
  const findings = { issue: "overcharged", invoiceId: "inv_3010", overchargeCents: 24_000 };
  const researcher = [{ name: "list_invoices", args: { customerId: "cus_57" } }, JSON.stringify(findings)];
  const supervisor = [
    { name: "research", args: { task: "Check the invoices." } },
    { name: "refund", args: { invoiceId: "inv_3010", cents: 24_000 } },
    "It is refunded.",
  ];
  const toolsOf = (body) => body.tools.map((tool) => tool.function.name);
  const api = await mockOpenAi(
    (body) => (toolsOf(body).includes("research") ? supervisor : researcher)[resultsIn(body)],
  );
  try {
    const env = {
      OPENAI_API_KEY: "test",
      OPENAI_BASE_URL: api.baseURL,
      OIDC_CLIENT_ID: provider.clientId,
      OIDC_CLIENT_SECRET: provider.clientSecret,
    };
    const flags = ["--live", "--live-model", "mock", "--issuer", provider.issuer];
    const desk = await spawnDesk([...flags, "--data", scratchFolder()], env);
    const ticket = await ticketAt(desk.url, "acme", "1002");
    const { lines, view } = await ticket.approve((await ticket.say(REFUND)).view.approvals[0]);
    expect(lines).toContainEqual({ text: "It is refunded." });
    expect(view).toMatchObject({ refunds: [{ cents: 24_000 }], denials: [] });
    expect(api.requests[1].model).toBe("mock");
    expect(toolsOf(api.requests[1])).toEqual(["case_search", "list_invoices"]);
    expect(await desk.stop("SIGTERM")).toBe(0);
  } finally {
    api.close();
  }
});

test("--live without a key says what it needs", async () => {
  await expect(runExample("support-desk/main", ["--live"], { cwd: scratchFolder() })).rejects.toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--live needs OPENAI_API_KEY"),
  });
});
