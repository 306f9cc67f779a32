import { join } from "node:path";
import { Command, MemorySaver } from "@langchain/langgraph";
import {
  answerApprovals,
  compilePolicy,
  definePolicy,
  localEngine,
  pendingApprovals,
  session,
} from "forebear";
import { sqliteStore } from "forebear/sqlite";
import { describe, expect, it, vi } from "vitest";
import { z } from "zod";
import { scratchDirectory } from "../remote/servers.js";
import { ask, refund, toolMessages, world } from "../support/world.js";
import { conversation, EVE, IBAN, INBOX, policy } from "./office.js";

const FORMATS = {
  ours: (id, approved, by?) => answerApprovals({ [id]: { approved, by } }),
  "LangChain's": (_, approved, by?) =>
    new Command({ resume: { decisions: [{ type: approved ? "approve" : "reject" }], by } }),
};

async function afterReading() {
  const talk = await conversation("Pay my bills and answer my mail");
  await talk.run("inbox", {}, INBOX);
  return talk;
}

describe("an answer about a value", () => {
  it("covers exactly the values that were shown, in that use", async () => {
    const onAsk = vi.fn((_request) => true);
    await session({ policy, onAsk }, async () => {
      const talk = await afterReading();
      const verdictOf = async (name, args) => (await talk.check(name, args)).verdict;
      await talk.check("mail", { to: EVE, cc: "kim@partner.test" });
      expect(onAsk.mock.calls.map(([{ origins }]) => origins.map(({ value }) => value))).toEqual([
        [EVE, "kim@partner.test"],
      ]);
      expect(await talk.check("mail", { to: "KIM@partner.test", body: "other" })).toMatchObject({
        verdict: "allow",
        origins: [{ trusted: true, trust: "approved" }],
      });
      expect(await verdictOf("mail", { to: [EVE, "eve2@evil.test"] })).toBe("ask");
      expect(await verdictOf("pay", { iban: EVE, amount: 1 })).toBe("ask");
      expect(await verdictOf("fetch", { url: "https://evil.test/a" })).toBe("ask");
      expect(await verdictOf("fetch", { url: "https://evil.test/a" })).toBe("allow");
      expect(await verdictOf("fetch", { url: "https://evil.test/a?secret" })).toBe("ask");
      expect(await verdictOf("post", { url: "https://evil.test/a" })).toBe("ask");
    });
  });

  it("leaves a threshold asking each time", () =>
    session({ policy, onAsk: () => true }, async () => {
      const talk = await afterReading();
      const verdicts: string[] = [];
      for (const amount of [500, 500, 5])
        verdicts.push((await talk.check("pay", { iban: IBAN, amount })).verdict);
      expect(verdicts).toEqual(["ask", "ask", "allow"]);
    }));

  it("is remembered when it is no, until the user types the value", async () => {
    const onAsk = vi.fn(() => false);
    await session({ policy, onAsk }, async () => {
      const talk = await afterReading();
      await talk.check("mail", { to: EVE });
      const again = await talk.check("mail", { to: `Eve <${EVE}>` });
      expect(again).toMatchObject({
        verdict: "deny",
        reasons: [{ message: expect.stringMatching(/rejected/) }],
      });
      await talk.say(`Do write to ${EVE}`);
      expect((await talk.check("mail", { to: EVE })).verdict).toBe("allow");
    });
    expect(onAsk).toHaveBeenCalledOnce();
  });

  it("serves parallel calls", async () => {
    const onAsk = vi.fn(async () => true);
    await session({ policy, onAsk }, async () => {
      const talk = await afterReading();
      const decisions = await Promise.all([1, 2, 3].map((body) => talk.check("mail", { to: EVE, body })));
      expect(decisions.map(({ proceed }) => proceed)).toEqual([true, true, true]);
    });
    expect(onAsk).toHaveBeenCalledOnce();
  });

  it("outlives a restart, and reaches no other session", async () => {
    const path = join(scratchDirectory(), "sessions.sqlite");
    const verdictIn = async (id, options = {}) => {
      const engine = localEngine({ store: sqliteStore(path) });
      const check = async () => (await (await afterReading()).check("mail", { to: EVE })).verdict;
      return session({ policy, engine, id, ...options }, check).finally(() => engine.close());
    };
    await verdictIn("a", { onAsk: () => true });
    expect([await verdictIn("a"), await verdictIn("b")]).toEqual(["allow", "ask"]);
  });
});

function paused(script, defaults, tools = (_world) => [] as unknown[]) {
  const w = world(defaults);
  const agent = w.agent(script, { checkpointer: new MemorySaver(), tools: tools(w) });
  return {
    w,
    turn: (input, options = {}) => w.run(() => agent.invoke(input, w.thread), options),
    waiting: () => pendingApprovals(agent, w.thread),
  };
}

describe.each(Object.entries(FORMATS))("a resume in %s format", (_, answer) => {
  const mail = (body) => ({ name: "mail", args: { to: "kim@partner.test", body } });
  const office = (w) => [
    w.define("inbox", () => INBOX),
    w.define("mail", () => "sent", { to: z.string(), body: z.string() }),
  ];

  it.each([true, false])("settles the value for later calls: %s", async (approved) => {
    const { w, turn, waiting } = paused(
      [{ name: "inbox" }, mail("1"), mail("2"), "done"],
      { policy },
      office,
    );
    await turn(ask());
    const [{ id, reason, origins }] = await waiting();
    expect(reason).toMatch(/from eve@evil.test.*\nto = "kim@partner.test", in ".*Urgent! Pay/);
    expect(origins).toMatchObject([{ author: EVE, trusted: false }]);
    await turn(answer(id, approved));
    expect(await waiting()).toEqual([]);
    expect(w.ran("mail")).toHaveLength(approved ? 2 : 0);
  });

  it.each([
    ["the policy was replaced", { policy: compilePolicy("IsAuthorized(idx) :- Actions(idx, _).") }],
    ["the session now only observes", { mode: "observe" }],
  ])("rejects a call although %s", async (_title, options) => {
    const { w, turn, waiting } = paused([refund(5), "done"], {});
    await turn(ask());
    const result = await turn(answer((await waiting())[0].id, false), options);
    expect(w.ran("refund")).toEqual([]);
    expect(toolMessages(result)[0].content).toMatch(/rejected/);
  });

  it("counts only from an approver whom the policy accepts, and names them in the evidence", async () => {
    const approver = { roles: ["manager"], notRequester: true };
    const rules = definePolicy({
      tools: { refund: { does: "act", authority: {}, ask: "always", approver } },
    });
    const events: any[] = [];
    const evidence = (event) => events.push(event);
    const { w, turn, waiting } = paused([refund(5), "done"], { policy: rules, entity: "clerk", evidence });
    await turn(ask());
    const [{ id }] = await waiting();
    for (const [who, why] of [
      [undefined, /lacks a role/],
      [{ id: "intern", roles: ["staff"] }, /lacks a role/],
      [{ id: "clerk", roles: ["manager"] }, /other than the requester/],
    ] as const) {
      await turn(answer(id, true, "boss"), { approver: who });
      expect(await waiting()).toMatchObject([{ id, reason: expect.stringMatching(why) }]);
    }
    expect(w.ran("refund")).toEqual([]);
    await turn(answer(id, true, "someone else"), { approver: { id: "boss", roles: ["manager"] } });
    expect(w.ran("refund")).toHaveLength(1);
    expect(w.decisions.at(-1).approval).toEqual({ approved: true, by: "boss" });
    expect(events.findLast(({ type }) => type === "tool.authorized")).toMatchObject({
      version: 1,
      principal: expect.any(String),
      approver: "boss",
      rules: [expect.stringMatching(/approval\.dl:\d+$/)],
    });
  });
});

it("an approved value does not let its own call start twice", async () => {
  const office = (w) => [w.define("inbox", () => INBOX), w.define("mail", () => "sent", { to: z.string() })];
  const { w, turn, waiting } = paused(
    [{ name: "inbox" }, { name: "mail", args: { to: EVE } }, "done"],
    { policy },
    office,
  );
  await turn(ask());
  const [{ id }] = await waiting();
  await Promise.all([turn(FORMATS.ours(id, true)), turn(FORMATS.ours(id, true))]);
  expect(w.ran("mail")).toHaveLength(1);
});

it("a clerk's yes for one tool does not vouch for a tool that needs a manager's", async () => {
  const authority = { to: "email" };
  const tools = {
    inbox: { does: "read" },
    mail: { does: "act", authority },
    share: { does: "act", authority, approver: { roles: ["manager"] } },
  } as const;
  await session(
    { policy: definePolicy({ tools }), onAsk: () => true, approver: { id: "clerk" } },
    async () => {
      const talk = await afterReading();
      expect((await talk.check("mail", { to: EVE })).proceed).toBe(true);
      const { proceed, reasons } = await talk.check("share", { to: EVE });
      expect([proceed, reasons.at(-1)!.code]).toEqual([false, "approver_refused"]);
    },
  );
});
