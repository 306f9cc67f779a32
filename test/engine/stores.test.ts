import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { listDecisions, listSessions, localEngine, memoryStore } from "forebear";
import { postgresStore } from "forebear/postgres";
import { sqliteStore } from "forebear/sqlite";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { SessionHost } from "../../src/engine/host.js";
import { compileUploadedPolicy } from "../../src/policy/compile.js";
import { engineContract } from "./contract.js";
import { bind, call, converse, denial, failure, message, secret, TAINT_SOURCE, verdict } from "./fixtures.js";
import { hasPostgres, usePostgres } from "./postgres.js";

const directory = mkdtempSync(join(tmpdir(), "forebear-stores-"));
let postgres;
beforeAll(async () => {
  postgres = hasPostgres ? await usePostgres() : undefined;
});
afterAll(async () => {
  await postgres?.remove();
  rmSync(directory, { recursive: true });
});

/** Each makes an empty database, and gives a function that connects to it as a new process would. */
const DATABASES = {
  async memory() {
    let store;
    return (options?) => (store ??= memoryStore(options));
  },
  async sqlite() {
    const file = join(directory, `${randomUUID()}.db`);
    return (options?) => sqliteStore(file, options);
  },
  async postgres() {
    const url = await postgres.newDatabase();
    return (options?) => postgresStore(url, options);
  },
};

const alice = { principal: "alice", tenant: "t", roles: [] };
const bob = { ...alice, principal: "bob" };

for (const [name, newDatabase] of Object.entries(DATABASES)) {
  describe.skipIf(name === "postgres" && !hasPostgres)(name, () => {
    async function twoStores(options?) {
      const connect = await newDatabase();
      const stores = [connect(options), connect(options)];
      for (const store of stores) onTestFinished(() => store.close());
      return stores;
    }
    const twoEngines = async (options?) =>
      (await twoStores()).map((store) => localEngine({ store, ...options }));
    const twoHosts = async (options?) =>
      (await twoStores()).map(
        (store) => new SessionHost({ store, compile: compileUploadedPolicy, ...options }),
      );

    engineContract(name, async () => localEngine({ store: (await newDatabase())() }));
    if (name !== "memory") {
      engineContract(`${name}, evicting`, async () =>
        localEngine({ store: (await newDatabase())({ cacheBytes: 1 }) }),
      );
    }

    test("ids do not depend on the store", async () => {
      const [engine] = await twoEngines();
      const [stored, inMemory] = [await bind(engine, { id: "s" }), await bind(localEngine(), { id: "s" })];
      expect(await converse(stored, 3)).toEqual(await converse(inMemory, 3));
    });

    test("engines write one session at once, and each sees all of it", async () => {
      const engines = await twoEngines();
      const handles = await Promise.all(engines.map((engine) => bind(engine, { id: "s" })));
      const runs = await Promise.all(
        [0, 1, 2, 3].map((run) => converse(handles[run % 2], 12, "x", `run ${run % 3} `)),
      );
      expect(runs[3]).toEqual(runs[0]);
      const [read] = await handles[0].resolve([secret("read", runs[1])]);
      const [answer] = await handles[1].resolve([message("answer", [...runs[0], read])]);
      expect(await verdict(handles[0], [answer])).toBe("deny");
      expect(await verdict(handles[1], runs[2])).toBe("allow");
      expect((await handles[0].slice(answer)).nodes).toHaveLength(52);
      const [first, second] = await Promise.all(engines.map((engine) => engine.readSession(handles[0].key)));
      expect(first.nodes).toHaveLength(77);
      expect(second).toEqual(first);
    });

    test("a deletion is noticed by an engine that has the session in memory", async () => {
      const [engine, other] = await twoEngines();
      const session = await bind(engine, { id: "s" });
      const history = await converse(session, 2);
      await other.deleteSession(session.key);
      await converse(await bind(other, { id: "s" }), 4, "different");
      await expect(session.resolve([message("late", history)])).rejects.toMatchObject(failure("not_found"));
      await expect(verdict(session, history)).rejects.toMatchObject(failure("not_found"));
      await expect(verdict(await bind(engine, { id: "s" }), history)).rejects.toMatchObject(
        failure("unknown_node"),
      );
    });

    test("of two principals that bind at once, one owns the session until it is deleted", async () => {
      const engines = await twoEngines();
      const principals = ["alice", "bob"];
      const outcomes = await Promise.allSettled(
        engines.map((engine, at) => bind(engine, { id: "s", principal: principals[at] })),
      );
      expect(outcomes.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
      const loser = outcomes.findIndex(({ status }) => status === "rejected");
      await (outcomes[1 - loser] as any).value.end();
      const rejoin = (tenant?) => bind(engines[loser], { id: "s", principal: principals[loser], tenant });
      await expect(rejoin()).rejects.toMatchObject({
        code: "permission_denied",
        message: expect.stringMatching(/another principal/),
      });
      expect((await rejoin("other tenant")).key.tenant).toBe("other tenant");
      await engines[loser].deleteSession({ tenant: "default", id: "s" });
      expect((await rejoin()).principal).toBe(principals[loser]);
    });

    test("ids that differ only in NUL or a lone surrogate are different sessions", async () => {
      const [engine, other] = await twoEngines();
      const ids = ["s", "s\0", "s\ud800", "s\ufffd", "s".repeat(10_000)];
      for (const id of ids) await (await bind(engine, { id })).resolve([message("a", [], id)]);
      for (const id of ids) {
        expect((await other.readSession({ tenant: "default", id })).nodes).toMatchObject([
          { content: { text: id } },
        ]);
      }
    });

    test("a list keeps to one tenant unless all are asked for", async () => {
      const [writer, engine] = await twoEngines();
      for (const tenant of ["acme", "globex", "default"])
        await (await bind(writer, { id: "s", tenant })).saveDecision(denial("1", "s"));
      for (const list of [listSessions, listDecisions]) {
        const tenants = async (options) =>
          (await list({ engine, ...options })).items.map(({ tenant }) => tenant).sort();
        expect(await tenants({})).toEqual(["default"]);
        expect(await tenants({ tenant: "acme", sessionId: "s", decisionId: "1" })).toEqual(["acme"]);
        expect(await tenants({ allTenants: true })).toEqual(["acme", "default", "globex"]);
        await expect(tenants({ allTenants: true, tenant: "acme" })).rejects.toThrow(/allTenants/);
      }
    });

    test("two stores share one budget", async () => {
      const stores = await twoStores();
      const key = { tenant: "t", id: "never bound" };
      const spend = (_, at) => stores[at % 2].ledger.spend(key, [{ key: "n", amount: 1, limit: 7 }], []);
      expect(
        (await Promise.all(Array.from({ length: 30 }, spend))).filter((refusal) => !refusal),
      ).toHaveLength(7);
      await stores[0].ledger.deleteSession(key);
      expect(await stores[1].ledger.list(key, "")).toEqual([]);
    });

    test("a write past a limit fails whole, and the session goes on", async () => {
      const [engine] = await twoEngines({ limits: { maxNodes: 3, maxBytes: 50_000, maxSliceEdges: 2 } });
      const session = await bind(engine);
      const [a, b] = await session.resolve([message("a"), message("b", ["a"])]);
      for (const batch of [[message("c"), message("d")], [message("c", [], "x".repeat(50_000))]]) {
        await expect(session.resolve(batch)).rejects.toMatchObject(failure("limit_exceeded"));
      }
      const [c] = await session.resolve([message("c", [a, b])]);
      expect(await verdict(session, [c])).toBe("allow");
      await expect(session.slice(c)).rejects.toMatchObject(failure("limit_exceeded"));
    });

    describe("retention", () => {
      test("prune deletes idle sessions and lone ledgers, and keeps those in use", async () => {
        const [store, other] = await twoStores();
        const engine = localEngine({ store });
        const [idle, written, rejoined] = [await bind(engine), await bind(engine), await bind(engine)];
        await store.ledger.put({ tenant: "t", id: "ledger only" }, "k", "v");
        await sleep(1500);
        await written.resolve([message("a")]);
        await bind(engine, { id: rejoined.key.id });
        expect(await other.prune(1.4)).toBe(2);
        await expect(verdict(idle, [])).rejects.toMatchObject(failure("not_found"));
        expect([await verdict(written, []), await verdict(rejoined, [])]).toEqual(["allow", "allow"]);
        expect(await store.ledger.list({ tenant: "t", id: "ledger only" }, "")).toEqual([]);
        await expect(store.prune(Number.NaN)).rejects.toMatchObject(failure("invalid_options"));
      });

      test("retentionSeconds prunes in the background", async () => {
        const engine = localEngine({ store: (await twoStores({ retentionSeconds: 0.3 }))[0] });
        const { key } = await bind(engine);
        await vi.waitFor(async () => expect(await engine.readSession(key)).toBeUndefined(), 10_000);
      });

      test("abandoned unnamed sessions expire apart from named ones", async () => {
        const [store] = await twoStores();
        const engine = localEngine({ store });
        const [named, unnamed] = [await bind(engine), await bind(engine, { named: false })];
        await unnamed.resolve([message("a")]);
        expect(await store.expire(0, "unnamed")).toBe(1);
        expect(await engine.readSession(unnamed.key)).toBeUndefined();
        expect(await verdict(named, [])).toBe("allow");
      });
    });

    describe("behind a stateless server", () => {
      const ruling = async (host, caller, inputs, tool = "publish") =>
        (await host.check(caller, "s", inputs, call(tool)))[0].verdict;

      test("any replica checks through the stored binding and the facts appended to it", async () => {
        const [first, second] = await twoHosts();
        await first.bind(alice, "s", first.compile(TAINT_SOURCE), [["blocked", "a"]]);
        const [, answer] = await second.resolve(alice, "s", [secret("read"), message("answer", ["read"])]);
        expect(await ruling(second, alice, [answer])).toBe("deny");
        expect(await ruling(second, alice, [], "b")).toBe("allow");
        await first.addFacts(alice, "s", [["blocked", "b"]]);
        expect([await ruling(second, alice, [], "a"), await ruling(second, alice, [], "b")]).toEqual([
          "deny",
          "deny",
        ]);
        await first.bind(alice, "s", first.compile(TAINT_SOURCE), []);
        expect(await ruling(second, alice, [], "b")).toBe("allow");
      });

      test("the first writer owns a session until it is unbound, which keeps the graph", async () => {
        const [first, second] = await twoHosts();
        const [a] = await first.resolve(alice, "s", [message("a")]);
        await expect(ruling(first, alice, [a])).rejects.toMatchObject(failure("no_policy"));
        const attempts = [
          () => second.bind(bob, "s", second.compile(TAINT_SOURCE), []),
          () => second.resolve(bob, "s", [message("b")]),
          () => second.addFacts(bob, "s", []),
          () => second.inputsOf(bob, "s", a, 0),
          () => ruling(second, bob, []),
          ...["unbind", "read", "delete", "ledger"].map((method) => () => second[method](bob, "s")),
        ];
        for (const attempt of attempts)
          await expect(attempt()).rejects.toMatchObject(failure("permission_denied"));
        await expect(second.slice(bob, "s", a)).rejects.toMatchObject(failure("not_found"));
        expect((await second.slice({ ...bob, admin: true }, "s", a)).nodes).toHaveLength(1);
        expect(await second.read({ ...alice, tenant: "other", admin: true }, "s")).toBeUndefined();
        expect([await second.unbind(alice, "s"), await second.unbind(alice, "s")]).toEqual([true, false]);
        await second.resolve(bob, "s", [message("b", [a])]);
        await expect(second.resolve(bob, "s", [{ ...message("a"), baseId: a }])).rejects.toMatchObject(
          failure("rejected"),
        );
        await expect(first.resolve(alice, "s", [message("stale owner")])).rejects.toMatchObject(
          failure("permission_denied"),
        );
      });

      test("an unbound session falls back to the default policy, and a pinned one overrides any", async () => {
        const [defaultPolicy, open] = [TAINT_SOURCE, "IsAuthorized(i) :- Actions(i, _)."].map((source) =>
          compileUploadedPolicy(source),
        );
        const stores = await twoStores();
        const host = new SessionHost({ store: stores[0], compile: compileUploadedPolicy, defaultPolicy });
        const pinned = new SessionHost({
          store: stores[1],
          compile: compileUploadedPolicy,
          pinnedPolicy: defaultPolicy,
        });
        const [, answer] = await host.resolve(alice, "s", [secret("read"), message("answer", ["read"])]);
        expect(await ruling(host, alice, [answer])).toBe("deny");
        await host.bind(alice, "s", open, []);
        expect([await ruling(host, alice, [answer]), await ruling(pinned, alice, [answer])]).toEqual([
          "allow",
          "deny",
        ]);
        await host.unbind(alice, "s");
        expect(await ruling(host, alice, [answer])).toBe("deny");
      });
    });
  });
}
