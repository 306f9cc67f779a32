import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { hasPostgres, usePostgres } from "../engine/postgres.js";
import { connect, scratchDirectory, startRelay } from "../remote/servers.js";
import { testAgent } from "./agent.js";
import { OPEN, spawnServer } from "./processes.js";

const TEXTS = {
  nul: "a\0b",
  surrogates: "cut \ud83d and \udc00",
  escape: '\uffff"x"',
  large: "é0123456".repeat(1_250_000),
};

async function postgresLocation() {
  const postgres = await usePostgres();
  onTestFinished(() => postgres.remove());
  return postgres.newDatabase();
}

describe("a tool result with NUL, lone surrogates or 10 MB", () => {
  test.for([
    ["SQLite", async () => join(scratchDirectory(), "sessions.db")],
    ["PostgreSQL", postgresLocation],
  ] as const)(
    "keeps its ancestry on %s, as another replica reads it back",
    async ([store, locate], { skip }) => {
      skip(store === "PostgreSQL" && !hasPostgres);
      const flags = [...OPEN, "--store", await locate()];
      const [writer, reader] = (await Promise.all([spawnServer(flags), spawnServer(flags)])).map((server) =>
        connect(server),
      );
      for (const [id, text] of Object.entries(TEXTS)) {
        const history = await testAgent({ engine: writer, id }, text).turn(["read_secret"]);
        const { turn, reasons } = testAgent({ engine: reader, id });
        await turn(["publish"], history);
        expect(reasons(), id).toEqual(["secret"]);
      }
    },
  );

  test("keeps its ancestry or stops the run, over SASY's protocol with its 16 MiB limit", async () => {
    const engine = connect(await startRelay(await spawnServer(OPEN), { sasyOnly: true }));
    const outcomes = {};
    for (const [id, text] of Object.entries(TEXTS)) {
      const { turn, reasons } = testAgent({ engine, id }, text);
      outcomes[id] = await turn(["read_secret"])
        .then((history) => turn(["publish"], history))
        .then(reasons, (error) => error.code);
    }
    const keptOrStopped = expect.toBeOneOf([["secret"], "unsupported"]);
    expect(outcomes).toEqual({
      nul: keptOrStopped,
      surrogates: keptOrStopped,
      escape: ["secret"],
      large: "limit_exceeded",
    });
  });
});
