import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { listDecisions, listSessions } from "forebear";
import { describe, expect, test } from "vitest";
import type { Engine } from "../../src/engine/engine.js";
import { bind, denial, failure } from "./fixtures.js";

const request = (sessionId: string, tool: string, id = randomUUID().replaceAll("-", "")) => ({
  ...denial(id, sessionId),
  tool,
  verdict: "ask" as const,
});

/** A time that no earlier or later write shares. */
async function moment() {
  await sleep(3);
  const now = new Date();
  await sleep(3);
  return now;
}

export async function allPages(list, options) {
  const items = [];
  let after: string | undefined;
  do {
    const page = await list({ ...options, after });
    items.push(...page.items);
    after = page.next;
  } while (after);
  return items;
}

/** Other tests share the engine, so each of these keeps to a tool name of its own. */
export function listingContract(engine: () => Engine) {
  const decisions = async (options) => (await listDecisions({ engine: engine(), ...options })).items;
  const decisionIds = async (options) => (await decisions(options)).map(({ id }) => id);
  const sessions = async (options) => (await listSessions({ engine: engine(), ...options })).items;

  describe("lists", () => {
    test("decisions are found by tool, verdict, session, id and time, newest first", async () => {
      const tool = `odd \0 \ud800 ? ' ${randomUUID()}`;
      const [first, second] = [await bind(engine(), { id: `${tool} 1` }), await bind(engine())];
      const asked = request(second.key.id, tool);
      await first.saveDecision(denial("other tool", first.key.id));
      await first.saveDecision({ ...denial("early", first.key.id), tool });
      const between = await moment();
      await second.saveDecision(asked);
      expect(await decisions({ tool })).toMatchObject([
        { ...asked, tenant: second.key.tenant, waiting: true, anchor: "finding-1" },
        { id: "early", sessionId: first.key.id, waiting: false, anchor: "finding-2" },
      ]);
      expect(await decisionIds({ tool, verdict: "deny" })).toEqual(["early"]);
      expect(await decisionIds({ tool, since: between })).toEqual([asked.id]);
      expect(await decisionIds({ tool, until: between })).toEqual(["early"]);
      expect(await decisionIds({ sessionId: first.key.id })).toEqual(["early", "other tool"]);
      expect(await decisionIds({ decisionId: asked.id })).toEqual([asked.id]);
      const found = async (options) => (await sessions({ tool, ...options })).map(({ id }) => id);
      expect(await found({})).toEqual([second.key.id, first.key.id]);
      expect(await found({ verdict: "deny" })).toEqual([first.key.id]);
      expect(await found({ since: between })).toEqual([second.key.id]);
      expect(await found({ until: between })).toEqual([first.key.id]);
      await engine().deleteSession(second.key);
      expect([await decisionIds({ tool }), await found({})]).toEqual([["early"], [first.key.id]]);
    });

    test("a paused request waits until it is answered, and keeps its time", async () => {
      const [session, tool] = [await bind(engine()), randomUUID()];
      const { id: sessionId } = session.key;
      const [paused, nobodyToAsk] = [request(sessionId, tool), request(sessionId, tool, randomUUID())];
      for (const decision of [paused, nobodyToAsk, denial("1", sessionId)])
        await session.saveDecision(decision);
      const [{ decidedAt }] = await decisions({ decisionId: paused.id });
      expect(await decisionIds({ tool, waiting: true })).toEqual([paused.id]);
      expect(await sessions({ tool, waiting: true })).toMatchObject([
        { decisions: 3, denials: 1, waiting: 1 },
      ]);
      await moment();
      await session.saveDecision({ ...paused, approval: { approved: false } });
      expect([await decisions({ tool, waiting: true }), await sessions({ tool, waiting: true })]).toEqual([
        [],
        [],
      ]);
      expect(await decisions({ decisionId: paused.id })).toMatchObject([
        { decidedAt, approval: { approved: false } },
      ]);
    });

    test("a request whose answer is only in the ledger does not wait, nor take a place in a page", async () => {
      const [earlier, later, tool] = [await bind(engine()), await bind(engine()), randomUUID()];
      const [open, answered] = [request(earlier.key.id, tool), request(later.key.id, tool)];
      await earlier.saveDecision(open);
      await moment();
      for (const each of [answered, request(later.key.id, tool), request(later.key.id, tool)]) {
        await later.saveDecision(each);
        await later.ledger.put(later.key, `approval/${each.id}/answer`, '{"version":1,"approved":true}');
      }
      await later.saveDecision(request(later.key.id, "another tool"));
      expect(await decisionIds({ tool, waiting: true, limit: 1 })).toEqual([open.id]);
      expect(await sessions({ tool, waiting: true })).toMatchObject([{ id: earlier.key.id }]);
      expect(await sessions({ sessionId: later.key.id })).toMatchObject([{ decisions: 4, waiting: 1 }]);
    });

    test("pages give everything once, while more is decided", async () => {
      const tool = randomUUID();
      const handles = await Promise.all([0, 1, 2, 3, 4].map(() => bind(engine())));
      const save = (at: number) => handles[at % 5].saveDecision({ ...denial(`${at}`, ""), tool });
      await Promise.all(Array.from({ length: 20 }, (_, at) => save(at)));
      const options = { engine: engine(), tool, limit: 3 };
      expect(await allPages(listSessions, { ...options, limit: 2 })).toEqual(await sessions({ tool }));
      expect(await sessions({ tool })).toHaveLength(5);
      const whole = await decisions({ tool });
      expect(whole).toHaveLength(20);
      await moment();
      let late = 20;
      const interrupted = (next) => listDecisions(next).finally(() => save(late++));
      expect(await allPages(interrupted, options)).toEqual(whole);
    });

    test.each([{ limit: 0 }, { limit: 1001 }, { after: "1' OR '1" }])("%j is refused", async (options) => {
      await expect(decisions(options)).rejects.toMatchObject(failure("invalid_options"));
    });
  });
}
