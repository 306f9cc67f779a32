import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { contentHash } from "../../src/engine/content-hash.js";
import { bind, failure, message, secret, verdict } from "../engine/fixtures.js";
import { connect, scratchDirectory } from "../remote/servers.js";
import { OPEN, spawnServer } from "./processes.js";

const KILLS = 50;

test(`every acknowledged mark and charge outlives ${KILLS} kills under load`, {
  timeout: 300_000,
}, async () => {
  const flags = [...OPEN, "--store", join(scratchDirectory(), "sessions.db")];
  const writers = [0, 1, 2, 3].map((at) => ({
    id: `writer ${at}`,
    marks: [],
    sent: 0,
    charged: 0,
    inDoubt: 0,
  }));

  async function rejoin(engine, writer) {
    const session = await bind(engine, { id: writer.id });
    const ids = writer.marks.map(({ baseId }) => baseId);
    expect(await session.resolve(writer.marks)).toEqual(ids);
    if (ids.length > 1) expect(await verdict(session, ids.slice(-1))).toBe("deny");
    const [total = "0"] = await session.ledger.read(session.key, ["calls"]);
    expect([writer.charged, writer.charged + writer.inDoubt]).toContain(Number(total));
    Object.assign(writer, { charged: Number(total), inDoubt: 0 });
    return session;
  }

  /** Ends only by failing. */
  async function write(session, writer, acknowledged: () => void) {
    for (;;) {
      const alias = `message ${writer.sent++}`;
      const history = writer.marks.map(({ baseId }) => baseId);
      const snapshot = history.length === 0 ? secret(alias) : message(alias, history, alias.repeat(200));
      const [baseId] = await session.resolve([snapshot]);
      writer.marks.push({ alias, baseId, contentHash: contentHash(snapshot.content) });
      acknowledged();
      writer.inDoubt = 1;
      await session.ledger.spend(session.key, [{ key: "calls", amount: 1, limit: 1e9 }], []);
      Object.assign(writer, { charged: writer.charged + 1, inDoubt: 0 });
    }
  }

  for (let kills = 0; ; kills++) {
    const server = await spawnServer(flags);
    const engine = connect(server, { retries: 0 });
    const sessions = await Promise.all(writers.map((writer) => rejoin(engine, writer)));
    if (kills === KILLS) break;
    let load: Promise<unknown>[];
    await new Promise<void>((acknowledged) => {
      load = writers.map((writer, at) => write(sessions[at], writer, acknowledged).catch((error) => error));
    });
    await sleep((kills * 7) % 60);
    await server.stop("SIGKILL");
    for (const error of await Promise.all(load)) expect(error).toMatchObject(failure("unavailable"));
    await engine.close();
  }
  expect(writers.flatMap(({ marks }) => marks).length).toBeGreaterThan(2 * KILLS);
});
