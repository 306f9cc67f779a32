import { once } from "node:events";
import { get } from "node:http";
import { EngineError } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { expect, test, vi } from "vitest";
import { mockOpenAi, resultsIn } from "../support/mock-openai.js";
import { fromRoot, runExample } from "../support/processes.js";
import { openDesk, REFUND, scratchFolder, spawnDesk, ticketAt } from "./desks.js";

/** A supervisor that answers only when told to. */
function heldSupervisor() {
  let release;
  const answer = new Promise<string>((resolve) => (release = resolve));
  return { supervisor: new ScriptedModel(() => answer), release };
}

test("the answer comes in pieces, with none of the researcher's among them", async () => {
  const { lines, view } = await ticketAt((await openDesk()).url, "acme", "1001").say(REFUND);
  const pieces = lines.flatMap(({ text }) => text ?? []);
  expect(pieces.length).toBeGreaterThan(2);
  expect(pieces.join("")).toBe(view.entries.at(-1).text);
  expect(view.refunds).toEqual([{ invoice: "inv_3002", cents: 1200 }]);
});

test("an invoice is refunded once", async () => {
  const ticket = ticketAt((await openDesk()).url, "acme", "1001");
  await ticket.say(REFUND);
  expect((await ticket.say(REFUND)).view.entries.at(-1).text).toContain("nothing was paid");
});

test("a tenant can neither read nor answer another's ticket", async () => {
  const { url } = await openDesk();
  const [acme, globex] = [ticketAt(url, "acme", "1001"), ticketAt(url, "globex", "1001")];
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
  const ticket = ticketAt((await openDesk()).url, "acme", "1002");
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
  const ticket = ticketAt((await openDesk()).url, "acme", "1002");
  const { view } = await ticket.say(REFUND);
  expect(await ticket.say("hello")).toMatchObject({ status: 409, error: expect.stringContaining("Approve") });
  expect(await ticket.view()).toEqual(view);
});

test("a ticket takes one turn at a time, which goes on when its reader leaves", async () => {
  const { supervisor, release } = heldSupervisor();
  const ticket = ticketAt((await openDesk({ supervisor })).url, "acme", "1001");
  await (await ticket.post({ type: "message", text: "hello" })).body?.cancel();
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
  const ticket = ticketAt(url, "acme", "1001");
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

test("--live runs both agents on ChatOpenAI, and ends cleanly on SIGTERM", { timeout: 120_000 }, async () => {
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
    const env = { OPENAI_API_KEY: "test", OPENAI_BASE_URL: api.baseURL };
    const desk = await spawnDesk(["--live", "--live-model", "mock", "--data", scratchFolder()], env);
    const ticket = ticketAt(desk.url, "acme", "1002");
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
  const env = { TSX_TSCONFIG_PATH: fromRoot("tsconfig.json") };
  await expect(
    runExample("support-desk/main", ["--live"], { cwd: scratchFolder(), env }),
  ).rejects.toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--live needs OPENAI_API_KEY"),
  });
});
