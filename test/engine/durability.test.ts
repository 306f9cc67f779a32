import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import {
  copyFileSync,
  existsSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";
import Sqlite from "better-sqlite3";
import { listDecisions, listDenials, listSessions, localEngine } from "forebear";
import { postgresStore } from "forebear/postgres";
import { sqliteStore } from "forebear/sqlite";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { bind, converse, denial, failure, message, secret, verdict } from "./fixtures.js";
import { canStartPostgres, hasPostgres, sql, startPostgres, usePostgres } from "./postgres.js";
import { checkSample } from "./stored-sample.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const directory = mkdtempSync(join(tmpdir(), "forebear-durability-"));
const newFile = () => join(directory, `${randomUUID()}.db`);
let postgres;
beforeAll(async () => {
  postgres = hasPostgres ? await usePostgres() : undefined;
});
afterAll(async () => {
  await postgres?.remove();
  rmSync(directory, { recursive: true });
});

function engineOn(store) {
  onTestFinished(() => store.close());
  return localEngine({ store });
}

function querySqlite(file, text) {
  const connection = new Sqlite(file);
  try {
    const statement = connection.prepare(text);
    return statement.reader ? statement.all() : statement.run();
  } finally {
    connection.close();
  }
}

const DATABASES = {
  sqlite: {
    create: async () => newFile(),
    open: (file) => sqliteStore(file),
    query: async (file, text) => querySqlite(file, text),
    restore: async (file, version) => copyFileSync(here(`fixtures/version-${version}.sqlite`), file),
  },
  postgres: {
    create: () => postgres.newDatabase(),
    open: (url) => postgresStore(url),
    query: sql,
    restore: (url, version) => sql(url, readFileSync(here(`fixtures/version-${version}.sql`), "utf8")),
  },
};

/** Runs worker.mjs to its end, or kills it once it has acknowledged `killAfter` nodes. */
async function work(location, killAfter?) {
  const child = spawn(process.execPath, [here("worker.mjs"), killAfter ? "forever" : "finite", location], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exit = once(child, "exit");
  const acknowledged = [];
  for await (const line of createInterface(child.stdout)) {
    const [id, step, charged] = line.split(" ");
    if (acknowledged.push({ id, step: Number(step), charged: charged === "true" }) === killAfter)
      child.kill("SIGKILL");
  }
  expect(await exit).toEqual(killAfter ? [null, "SIGKILL"] : [0, null]);
  return acknowledged;
}

for (const [name, { create, open, query, restore }] of Object.entries(DATABASES)) {
  describe.skipIf(name === "postgres" && !hasPostgres)(name, () => {
    test.each([1, 2])("a database of version %i opens", async (version) => {
      const location = await create();
      await restore(location, version);
      await checkSample(engineOn(open(location)));
    });

    // Agents wrote this one with Forebear 0.1.0.
    test("a database of version 1 lists whole, also if two stores migrate it at once", async () => {
      const location = await create();
      await restore(location, "1-history");
      const engines = [engineOn(open(location)), engineOn(open(location))];
      const [{ items }, sessions] = await Promise.all([
        listDecisions({ engine: engines[0], allTenants: true }),
        listSessions({ engine: engines[1], allTenants: true }),
      ]);
      const args = { note: "NUL \0, lone \ud800" };
      expect(items).toMatchObject([
        { tenant: "globex", sessionId: "nobody to ask", verdict: "ask", waiting: false },
        { tenant: "globex", sessionId: "paused", verdict: "deny", args },
        { tenant: "acme", sessionId: "paused", verdict: "ask", waiting: true },
        { tenant: "acme", sessionId: "answered", verdict: "deny", anchor: "finding-2" },
        { tenant: "acme", sessionId: "answered", waiting: false, approval: { approved: true } },
      ]);
      expect(items[3]).toMatchObject(
        (await listDenials("answered", { engine: engines[0], tenant: "acme" }))[0],
      );
      expect(sessions.items.map(({ id, decisions }) => `${id} ${decisions}`).join()).toBe(
        "quiet 0,nobody to ask 1,paused 1,paused 1,answered 2",
      );
      expect(items[0].decidedAt).toBe(sessions.items[1].writtenAt);
      const paused = await bind(engines[0], { tenant: "acme", id: "paused" });
      await paused.saveDecision({ ...items[2], approval: { approved: true } });
      expect((await listDecisions({ engine: engines[1], tenant: "acme", waiting: true })).items).toEqual([]);
    });

    test("a damaged decision does not stop the migration", async () => {
      const location = await create();
      await restore(location, "1-history");
      await query(
        location,
        "UPDATE forebear_log SET entry = substr(entry, 1, 40) WHERE entry LIKE '%send%denylisted%'",
      );
      expect(
        (await listDecisions({ engine: engineOn(open(location)), allTenants: true })).items,
      ).toHaveLength(3);
    });

    test("a database from a later release is refused and left alone", async () => {
      const location = await create();
      await restore(location, 1);
      await query(location, "UPDATE forebear_schema SET version = 99");
      const attempt = async () => bind(engineOn(open(location)));
      await expect(attempt()).rejects.toMatchObject({
        code: "storage",
        message: expect.stringMatching(/version 99.*Upgrade/),
      });
      expect(await query(location, "SELECT version FROM forebear_schema")).toEqual([{ version: 99 }]);
    });

    test.each([
      "UPDATE forebear_log SET entry = '{' WHERE position = 2",
      "DELETE FROM forebear_log WHERE position = 2",
    ])("a damaged session fails instead of losing ancestry: %s", async (damage) => {
      const location = await create();
      await converse(await bind(engineOn(open(location)), { id: "s" }), 2);
      await query(location, damage);
      await expect(bind(engineOn(open(location)), { id: "s" })).rejects.toMatchObject(failure("storage"));
    });

    test("processes that start together on an empty database share one session and one budget", async () => {
      const location = await create();
      const acknowledged = (await Promise.all([work(location), work(location), work(location)])).flat();
      expect(acknowledged.filter(({ charged }) => charged)).toHaveLength(50);
      const record = await engineOn(open(location)).readSession({ tenant: "default", id: "shared" });
      expect(new Set(record.nodes.map(({ id }) => id))).toEqual(new Set(acknowledged.map(({ id }) => id)));
    });

    test("every acknowledged node survives kill -9, with its ancestry", async () => {
      const location = await create();
      const runs = await Promise.all([work(location, 7), work(location, 30)]);
      const session = await bind(engineOn(open(location)), { id: "shared" });
      for (const run of runs) {
        expect((await session.slice(run.at(-1).id)).nodes.map(({ id }) => id)).toEqual(
          run.map(({ id }) => id),
        );
      }
    });

    test("storage is linear in messages", async () => {
      const sizes = [];
      for (const steps of [30, 300]) {
        const location = await create();
        await converse(await bind(engineOn(open(location))), steps);
        sizes.push(
          Number((await query(location, "SELECT sum(length(entry)) AS size FROM forebear_log"))[0].size),
        );
      }
      expect(sizes[1] / sizes[0]).toBeLessThan(11);
    });

    test("deletion leaves no row, and a closed store fails closed", async () => {
      const location = await create();
      const engine = engineOn(open(location));
      const [named, unnamed] = [await bind(engine), await bind(engine, { named: false })];
      for (const session of [named, unnamed])
        await session.ledger.put(session.key, "k", (await converse(session, 1))[0]);
      await named.saveDecision(denial("1", named.key.id));
      await unnamed.end();
      await engine.deleteSession(named.key);
      for (const table of ["sessions", "log", "ledger", "decisions"])
        expect(await query(location, `SELECT * FROM forebear_${table}`)).toEqual([]);
      const session = await bind(engine);
      await engine.close();
      await expect(verdict(session, [])).rejects.toMatchObject(failure("unavailable"));
    });
  });
}

describe("SQLite's files", () => {
  const bytesOf = (file) =>
    [file, `${file}-wal`]
      .filter(existsSync)
      .map((path) => readFileSync(path, "latin1"))
      .join("");

  test("keep nothing of deleted sessions, however their rows were mixed with others", async () => {
    const file = newFile();
    const [engine, bystander] = [engineOn(sqliteStore(file)), engineOn(sqliteStore(file))];
    const marker = (at) => `<confidential ${at}>`;
    const sessions = await Promise.all(
      Array.from({ length: 40 }, (_, at) => bind(engine, { id: marker(at) })),
    );
    let seed = 1;
    const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
    const remaining = [...sessions.keys()];
    for (let round = 0; remaining.length > 0; round++) {
      for (let write = 0; write < (round === 0 ? 1500 : 30); write++) {
        const at = remaining[random(remaining.length)];
        const text = marker(at).repeat(1 + random(random(10) ? 30 : 600));
        await sessions[at].resolve([message(`${round}.${write}`, [], text)]);
        if (write % 20 === 0)
          await sessions[at].saveDecision({ ...denial(marker(at), text), tool: marker(at) });
        if (write % 10 === 0)
          await sessions[at].ledger.put(sessions[at].key, `${marker(at)}${random(5)}`, text);
      }
      const [at] = remaining.splice(random(remaining.length), 1);
      await bystander.readSession(sessions[at].key);
      expect(bytesOf(file).includes(marker(at))).toBe(true);
      await engine.deleteSession(sessions[at].key);
      expect(bytesOf(file).includes(marker(at)), `round ${round}`).toBe(false);
    }
  });

  test("keep nothing of pruned sessions, and soon nothing of ended unnamed ones", async () => {
    const file = newFile();
    const store = sqliteStore(file);
    const engine = engineOn(store);
    await converse(await bind(engine), 3, "pruned secret");
    await store.prune(0);
    expect(bytesOf(file).includes("pruned secret")).toBe(false);
    const unnamed = await bind(engine, { named: false });
    await converse(unnamed, 3, "passing secret");
    await unnamed.end();
    await vi.waitFor(() => expect(bytesOf(file).includes("passing secret")).toBe(false), 10_000);
  });

  test("are wiped only once a reader lets go, and deletion waits for that", async () => {
    const file = newFile();
    const engine = engineOn(sqliteStore(file));
    const session = await bind(engine);
    await converse(session, 3, "held secret");
    const reader = new Sqlite(file);
    reader.exec("BEGIN; SELECT * FROM forebear_log");
    setTimeout(() => reader.close(), 200);
    await engine.deleteSession(session.key);
    expect(bytesOf(file).includes("held secret")).toBe(false);
  });

  test.skipIf(process.platform === "win32")("are private to their owner", async () => {
    const file = newFile();
    await bind(engineOn(sqliteStore(file)));
    expect([file, `${file}-wal`].map((path) => statSync(path).mode & 0o077)).toEqual([0, 0]);
  });

  test("a wrong path gets an error that names it, and is left as it was", () => {
    const file = newFile();
    expect(() => sqliteStore(file, { mustExist: true })).toThrow(/no such file/);
    expect(() => sqliteStore(join(file, "below.db"))).toThrow(/below\.db.*ENOENT/);
    writeFileSync(file, "these are my notes, and they are not a database");
    expect(() => sqliteStore(file)).toThrow(/\.db: file is not a database/);
    expect(readFileSync(file, "utf8")).toMatch(/^these are my notes/);
    expect(() => sqliteStore(undefined)).toThrow(/needs the path/);
    expect(() => sqliteStore(newFile(), { retentionSeconds: -1 })).toThrow(/retentionSeconds/);
  });
});

describe("PostgreSQL's connections", () => {
  test.skipIf(!hasPostgres)("a pool that is passed in stays open", async () => {
    const pool = new pg.Pool({ connectionString: await postgres.newDatabase(), max: 1 });
    onTestFinished(() => pool.end());
    const engine = localEngine({ store: postgresStore(pool) });
    const session = await bind(engine);
    await Promise.all([converse(session, 2), session.ledger.put(session.key, "k", "v")]);
    await engine.close();
    expect((await pool.query("SELECT * FROM forebear_sessions")).rows).toHaveLength(1);
    expect(() => postgresStore(undefined)).toThrow(/connection string or a pg\.Pool/);
  });

  test.skipIf(!hasPostgres).each(["serializable", "repeatable\\ read"])(
    "writers that collide all succeed where the default isolation is %s",
    async (isolation) => {
      const url = new URL(await postgres.newDatabase());
      url.searchParams.set(
        "options",
        `${url.searchParams.get("options")} -cdefault_transaction_isolation=${isolation}`,
      );
      const engines = [0, 1, 2, 3].map(() => engineOn(postgresStore(url.href)));
      const refusals = await Promise.all(
        engines.map(async (engine, at) => {
          const session = await bind(engine, { id: "s" });
          await converse(session, 15, "x", `run ${at} `);
          await session.saveDecision(denial(`${at}`, "s"));
          return session.ledger.spend(session.key, [{ key: "n", amount: 1, limit: 3 }], []);
        }),
      );
      expect(refusals.filter(Boolean)).toEqual(["n"]);
      const key = { tenant: "default", id: "s" };
      const { nodes, decisions } = await engines[0].readSession(key);
      expect([nodes.length, decisions.length]).toEqual([4 * 31, 4]);
      await Promise.all(engines.map((engine) => engine.deleteSession(key)));
    },
  );

  test("a server that never answers is given up on, without quoting the password", async () => {
    const server = createServer((socket) => socket.resume()).listen(0, "127.0.0.1");
    await once(server, "listening");
    onTestFinished(() => void server.close());
    const url = `postgres://app:hunter2@127.0.0.1:${(server.address() as AddressInfo).port}/agents`;
    const error = await bind(engineOn(postgresStore(url, { timeoutMs: 100 }))).catch((thrown) => thrown);
    expect(error).toMatchObject(failure("unavailable"));
    expect(inspect(error)).not.toContain("hunter2");
  });

  test.skipIf(!canStartPostgres)(
    "nothing is answered while the server is down, and all is once it returns",
    async () => {
      const server = await startPostgres();
      onTestFinished(() => server.remove());
      const session = await bind(engineOn(postgresStore(server.url)), { id: "s" });
      const [read] = await session.resolve([secret("read")]);
      await server.stop();
      const latecomer = engineOn(postgresStore(server.url));
      const attempts = [
        () => verdict(session, [read], "search"),
        () => session.resolve([message("answer", [read])]),
        () => session.ledger.claim(session.key, "k", "v"),
        () => bind(latecomer),
      ];
      for (const attempt of attempts) await expect(attempt()).rejects.toMatchObject(failure("unavailable"));
      await server.start();
      const [answer] = await session.resolve([message("answer", [read])]);
      expect(await verdict(await bind(latecomer, { id: "s" }), [answer])).toBe("deny");
    },
  );
});
