import { createAgent, localEngine, session } from "forebear";
import { postgresStore } from "forebear/postgres";
import { ScriptedModel } from "forebear/testing";
import { tool } from "langchain";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { hasPostgres, sql, usePostgres } from "../engine/postgres.js";
import { TAINT_POLICY, workspace } from "./support.js";

describe.skipIf(!hasPostgres)("--store postgres://", () => {
  let postgres: Awaited<ReturnType<typeof usePostgres>>;
  beforeAll(async () => {
    postgres = await usePostgres();
  });
  afterAll(() => postgres.remove());

  test("replays and explains a stored session", async () => {
    const url = await postgres.newDatabase();
    const { path, json, run } = workspace({
      "old.dl": TAINT_POLICY,
      "new.dl": "IsAuthorized(i) :- Call(i, _).",
    });
    const engine = localEngine({ store: postgresStore(url) });
    const tools = ["web", "send"].map((name) => tool(() => "done", { name, schema: z.object({}) }));
    const agent = createAgent({
      model: new ScriptedModel([{ name: "web" }, { name: "send" }, "Done"]),
      tools,
    });
    await session({ policy: path("old.dl"), id: "s", tenant: "acme", engine }, () =>
      agent.invoke({ messages: "Go" }),
    );
    await engine.close();

    const stored = `--store ${url} --session s --tenant acme`;
    expect(json(`replay old.dl ${stored}`)).toMatchObject({ calls: 2, refusals: [{ tool: "send" }] });
    expect(json(`replay new.dl ${stored} --against-stored`).comparison.changes).toMatchObject([
      { tool: "send", verdict: "allow" },
    ]);
    expect(run(`explain ${stored} --text`).stdout).toContain("The web was read");
    expect(run(`replay old.dl --store ${url} --session s`)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('no session "s"'),
    });
  });

  test("makes no tables in a database that is not a store", async () => {
    const url = await postgres.newDatabase();
    const { status, stderr } = workspace({ "a.dl": TAINT_POLICY }).run(
      `replay a.dl --store ${url} --session s`,
    );
    expect(await sql(url, "SELECT FROM pg_tables WHERE schemaname = current_schema()")).toEqual([]);
    expect([status, stderr]).toEqual([2, expect.stringContaining("no Forebear tables")]);
  });

  test("never prints the password", async () => {
    const url = new URL(await postgres.newDatabase());
    Object.assign(url, { password: "hunter2", pathname: "/no_such_database" });
    const result = workspace({ "a.dl": TAINT_POLICY }).run(`replay a.dl --store ${url.href} --session s`);
    expect(result).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("The PostgreSQL store failed"),
    });
    expect(JSON.stringify(result)).not.toMatch(/hunter2|\\n\s+at /);
  });
});
