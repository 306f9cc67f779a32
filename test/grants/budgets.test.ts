import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, interrupt, MemorySaver } from "@langchain/langgraph";
import { checkToolCall, configure, currentGrant, listGrants, localEngine, revokeGrant } from "forebear";
import { postgresStore } from "forebear/postgres";
import { sqliteStore } from "forebear/sqlite";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { hasPostgres, usePostgres } from "../engine/postgres.js";
import { connect, startServer } from "../remote/servers.js";
import { ALLOW_ALL, agent, call, cancelAndContinue, deferred, desk, search, task } from "./desk.js";

const refund = (cents: number) => call("refund", { customerId: "c1", cents });

function sqliteEngines() {
  const folder = mkdtempSync(join(tmpdir(), "forebear-grants-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return () => {
    const engine = localEngine({ store: sqliteStore(join(folder, "graph.db")) });
    onTestFinished(() => engine.close());
    return engine;
  };
}

async function postgres() {
  const server = await usePostgres();
  const engine = localEngine({ store: postgresStore(await server.newDatabase()) });
  onTestFinished(() => engine.close().then(() => server.remove()));
  return engine;
}

afterEach(() => vi.useRealTimers());

describe("budgets", () => {
  describe.each([
    ["memory", () => localEngine()],
    ["SQLite", () => sqliteEngines()()],
    ["a server", async () => connect(await startServer())],
    ...(hasPostgres ? [["PostgreSQL", postgres] as const] : []),
  ])("in %s", (_, open) => {
    test.each([
      [{ maxToolCalls: 7 }, 7],
      [{ maxToolCalls: 100, maxSpendCents: 0.7 }, 10],
    ])("100 parallel calls stay within %j", async (budget, expected) => {
      const d = desk();
      configure({ tools: { case_search: { costCents: 0.07 } } });
      // Holds every call between the grant's first look and its charge.
      const all = deferred();
      let arrived = 0;
      const customerId = async () => {
        if (++arrived === 100) all.resolve();
        await all.promise;
        return true;
      };
      const grant = { tools: ["case_search"], resources: { customerId }, ...budget };
      await d.run(d.child([Array(100).fill(search()), ""], grant), { engine: await open(), id: "parallel" });
      expect(d.effects).toHaveLength(expected);
      expect(d.denials()).toEqual(Array(100 - expected).fill("case_search: budget_exceeded"));
      expect(d.eventsOf("delegation.closed")).toMatchObject([
        { toolCalls: expected, spentCents: (expected * 7) / 100 },
      ]);
    });
  });

  test("a denied call costs nothing, and a negative price earns nothing", async () => {
    const d = desk();
    configure({ tools: { refund: { costCents: (args) => args.cents } } });
    const policy = `${ALLOW_ALL}Unauthorized(idx) :- ArgNumber(idx, "cents", 13).`;
    const script = [refund(13), search(), refund(-50), refund(101), refund(60), refund(41), refund(40), ""];
    await d.run(d.child(script, { tools: ["refund"], maxToolCalls: 2, maxSpendCents: 100 }), { policy });
    expect(d.effects).toEqual(["refund c1 60", "refund c1 40"]);
  });

  test("nobody is asked to approve a call that cannot be paid for", async () => {
    const d = desk();
    const onAsk = vi.fn(() => true);
    const policy = `${ALLOW_ALL}// @ask\nUnauthorized(idx) :- Call(idx, "refund").`;
    await d.run(d.child([refund(1), refund(2), ""], { tools: ["refund"], maxToolCalls: 1 }), {
      policy,
      onAsk,
    });
    expect(onAsk).toHaveBeenCalledOnce();
    expect(d.denials()).toEqual(["refund: budget_exceeded"]);
  });

  test("continuing a cancelled run does not renew them", async () => {
    const d = desk();
    const controller = new AbortController();
    const cancelOnce = async () => {
      controller.abort();
      return search();
    };
    const research = d.child([search(), cancelOnce, search(), search(), ""], {
      tools: ["case_search"],
      maxToolCalls: 2,
    });
    const [first, second] = await cancelAndContinue(d, research, controller.signal);
    expect(d.effects).toHaveLength(2);
    expect(first).toMatchObject({ toolCalls: 1, closed: { reason: "cancelled" } });
    expect(second).toMatchObject({ retryOf: first!.grantId, maxToolCalls: 1, expiresAt: first!.expiresAt });
  });

  test("a ledger that fails stops the run", async () => {
    const d = desk();
    const ledger: any = await localEngine().openLedger();
    const methods = Object.fromEntries(
      ["claim", "put", "read", "list"].map((name) => [name, ledger[name].bind(ledger)]),
    );
    configure({ ledger: { ...methods, spend: () => Promise.reject(new Error("disk full")) } as never });
    onTestFinished(() => configure({ ledger: undefined }));
    await expect(d.run(d.child([search(), ""], { tools: ["case_search"] }))).rejects.toThrow("disk full");
    expect(d.effects).toEqual([]);
  });

  test("a denial that the ledger fails to keep stops the child before its next call", async () => {
    const d = desk();
    const ledger: any = await localEngine().openLedger();
    vi.spyOn(ledger, "put").mockRejectedValueOnce(new Error("disk full"));
    configure({ ledger });
    onTestFinished(() => configure({ ledger: undefined }));
    const child = d.child([refund(1), search(), ""], { tools: ["case_search"] });
    await expect(d.run(child)).rejects.toThrow("disk full");
    expect(d.effects).toEqual([]);
  });

  test("a call that is both denied and held is reported to the parent as denied", async () => {
    const d = desk();
    const rule = (kind) => `DenialReason(idx, "${kind}", "${kind}", "") :- Call(idx, "case_search").\n`;
    const policy = ALLOW_ALL + rule("ask") + rule("block") + rule("ask");
    const answer = await d.run(d.child([search(), ""], { tools: ["case_search"] }), { policy });
    expect(answer.content).toContain("case_search (denylisted)");
  });
});

describe("a pause", () => {
  /** The child is refused once, searches, pauses in `confirm`, then searches twice more. */
  function paused(grant = {}, open = () => localEngine()) {
    const d = desk();
    const confirm = d.define("confirm", {}, () => interrupt("Go on?"));
    const script = [refund(1), search(), call("confirm"), search(), search(), "summary"];
    const request = vi.fn(() => ({ tools: ["case_search", "confirm"], maxToolCalls: 3, ...grant }));
    const research = d.child(script, request, { tools: [d.search, d.refund, confirm] });
    const supervisor = agent([task(), "done"], [research], { checkpointer: new MemorySaver() });
    const where = { sessionId: "ticket", engine: open() };
    const invoke = (input, engine = where.engine) =>
      d.inSession(() => supervisor.invoke(input, { configurable: { thread_id: "t" } }), {
        id: "ticket",
        engine,
      });
    const resume = (engine?) => invoke(new Command({ resume: "yes" }), engine);
    return { d, where, request, start: () => invoke({ messages: "Help" }), resume };
  }

  test("gives the child the same grant back, with what it has spent, also from another connection", async () => {
    const open = sqliteEngines();
    const { d, where, request, start, resume } = paused({}, open);
    expect((await start()).__interrupt__).toHaveLength(1);
    const [before] = await listGrants(where);
    expect(before).toMatchObject({ toolCalls: 2 });
    expect(before!.closed).toBeUndefined();

    request.mockReturnValue({ tools: ["case_search", "confirm", "refund"], maxToolCalls: 99 });
    const { messages } = await resume(open());
    expect(d.effects).toEqual(["case_search c1", "confirm", "confirm", "case_search c1"]);
    expect(await listGrants(where)).toMatchObject([
      {
        grantId: before!.grantId,
        expiresAt: before!.expiresAt,
        toolCalls: 3,
        closed: { reason: "task_complete" },
      },
    ]);
    expect(d.eventsOf("delegation.created")).toHaveLength(1);
    expect(messages[2].text).toContain("case_search (budget_exceeded), refund (tool_not_allowed)");
  });

  test("lets the last call of a budget finish", async () => {
    const { d, start, resume } = paused({ maxToolCalls: 2 });
    await start();
    await resume();
    expect(d.effects).toEqual(["case_search c1", "confirm", "confirm"]);
  });

  test.each([
    ["grant_expired", () => vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 600_000 })],
    ["grant_revoked", async (where) => revokeGrant((await listGrants(where))[0]!.grantId, where)],
  ])("does not protect from %s", async (code, meanwhile) => {
    const { d, where, start, resume } = paused();
    await start();
    await meanwhile(where);
    await resume();
    expect(d.effects).toEqual(["case_search c1", "confirm"]);
    expect(d.denials()).toContain(`confirm: ${code}`);
  });

  test("for approval is no denial, and the approved call is charged once", async () => {
    const d = desk();
    const research = d.child([refund(5), "refunded"], { tools: ["refund"], maxToolCalls: 1 });
    const supervisor = agent([task(), "done"], [research], { checkpointer: new MemorySaver() });
    const options = {
      id: "ask",
      engine: localEngine(),
      policy: `${ALLOW_ALL}// @ask\nUnauthorized(idx) :- Call(idx, "refund").`,
    };
    const invoke = (input) =>
      d.inSession(() => supervisor.invoke(input, { configurable: { thread_id: "t" } }), options);
    const [{ id }] = (await invoke({ messages: "Help" })).__interrupt__;
    const { messages } = await invoke(
      new Command({ resume: { [id]: { decisions: [{ type: "approve" }] } } }),
    );
    expect([d.effects, messages[2].text]).toEqual([["refund c1 5"], "refunded"]);
  });

  test("after the child has finished replays its answer and its denials", async () => {
    const d = desk();
    const research = d.child([search(), refund(1), "summary"], { tools: ["case_search"] });
    const review = d.define(
      "review",
      {},
      async () => `${await research.invoke({ task: "Go" })} ${interrupt("OK?")}`,
    );
    const supervisor = agent([call("review"), "done"], [review], { checkpointer: new MemorySaver() });
    const options = { id: "replay", engine: localEngine() };
    const invoke = (input) =>
      d.inSession(() => supervisor.invoke(input, { configurable: { thread_id: "t" } }), options);
    await invoke({ messages: "Help" });
    const { messages } = await invoke(new Command({ resume: "yes" }));
    expect(d.effects).toEqual(["review", "case_search c1", "review"]);
    expect(messages[2].text).toMatch(/^summary.*refund \(tool_not_allowed\) yes$/s);
  });
});

describe("closing", () => {
  test("each call has its own grant, though the model repeats its call id", async () => {
    const d = desk();
    const again = { ...task(), id: "call_0" };
    const supervisor = agent(
      [again, again, "done"],
      [d.child([search(), ""], { tools: ["case_search"], maxToolCalls: 1 })],
    );
    await d.inSession(() => supervisor.invoke({ messages: "Help" }));
    expect(d.effects).toHaveLength(2);
    expect(new Set(d.eventsOf("delegation.closed").map(({ grantId }) => grantId)).size).toBe(2);
  });

  test("time travel to before a completed call gives it a new grant", async () => {
    const d = desk();
    const research = d.child([search(), "summary"], { tools: ["case_search"], maxToolCalls: 1 });
    const supervisor = agent([task(), "done"], [research], { checkpointer: new MemorySaver() });
    const options = { id: "travel", engine: localEngine() };
    const thread = { configurable: { thread_id: "t" } };
    await d.inSession(() => supervisor.invoke({ messages: "Help" }, thread), options);
    for await (const { next, config } of supervisor.getStateHistory(thread)) {
      if (next[0] === "tools") await d.inSession(() => supervisor.invoke(null, config), options);
    }
    expect(d.denials()).toEqual([]);
    expect(new Set(d.eventsOf("delegation.closed").map(({ grantId }) => grantId)).size).toBe(2);
  });

  test("the child cannot act after cancellation", async () => {
    const d = desk();
    const controller = new AbortController();
    let atOnce;
    const late = deferred<unknown>();
    const stubborn = d.define("stubborn", {}, async () => {
      controller.abort();
      atOnce = await checkToolCall("case_search", { customerId: "c1" });
      await new Promise((resolve) => setTimeout(resolve, 20));
      const unabortable = { signal: new AbortController().signal };
      late.resolve(await d.search.invoke({ customerId: "c1" }, unabortable).catch((error) => error));
    });
    const research = d.child(
      [call("stubborn"), search(), ""],
      { tools: ["stubborn", "case_search"] },
      { tools: [stubborn, d.search] },
    );
    await expect(d.run(research, { config: { signal: controller.signal } })).rejects.toThrow(/abort/i);
    expect(await late.promise).toBeInstanceOf(Error);
    expect(atOnce).toMatchObject({ proceed: false, reasons: [{ code: "grant_revoked" }] });
    expect(d.effects).toEqual(["stubborn"]);
    expect(d.eventsOf("delegation.closed")).toMatchObject([{ reason: "cancelled" }]);
  });

  test("a revocation stops a call that is waiting for approval", async () => {
    const d = desk();
    const policy = `${ALLOW_ALL}// @ask\nUnauthorized(idx) :- Call(idx, "refund").`;
    const onAsk = () => revokeGrant(currentGrant()!.grantId).then(() => true);
    await d.run(d.child([refund(1), search(), ""], { tools: ["refund", "case_search"] }), { policy, onAsk });
    expect(d.effects).toEqual([]);
    expect(d.denials()).toEqual(["refund: grant_revoked", "case_search: grant_revoked"]);
    expect(d.eventsOf("delegation.closed")).toMatchObject([{ reason: "revoked" }]);
  });

  test("revoking a grant that the session does not have is an error", async () => {
    const d = desk();
    const engine = localEngine();
    await d.run(d.child([""], { tools: [] }), { id: "mine", tenant: "acme", engine });
    const [{ grantId }] = d.eventsOf("delegation.created");
    await expect(revokeGrant(grantId, { sessionId: "mine", engine })).rejects.toMatchObject({
      code: "unknown_grant",
    });
    await expect(revokeGrant(grantId)).rejects.toThrow(/sessionId/);
  });
});

test("a grant that was stored in format 1 can be read, and a later format is refused", async () => {
  const engine = localEngine();
  const ledger = (await engine.openLedger())!;
  const key = { tenant: "default", id: "old" };
  const stored =
    '{"version":1,"grantId":"dg_1","parentRunId":"p","childRunId":"c","delegate":"research","depth":1,' +
    '"subject":"local","tenant":"default","audience":[],"tools":[{"name":"case_search","constrained":["id"]}],' +
    '"resources":[{"path":"id","oneOf":["c1"]}],"maxToolCalls":25,"issuedAt":"2026-01-01T00:00:00.000Z",' +
    '"expiresAt":"2026-01-01T00:10:00.000Z","mayRedelegate":false,"policyVersion":"ab"}';
  await ledger.put(key, "grant/dg_1", stored);
  await ledger.spend(key, [{ key: "grant/dg_1/spend", amount: 25_000, limit: 25_000 }], []);
  expect(await listGrants({ sessionId: "old", engine })).toMatchObject([
    { tools: [{ name: "case_search" }], spentCents: 2.5 },
  ]);
  await ledger.put(key, "grant/dg_2", '{"version":2,"grantId":"dg_2"}');
  await expect(listGrants({ sessionId: "old", engine })).rejects.toThrow(/version 2/);
});
