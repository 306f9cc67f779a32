import { listGrants } from "forebear";
import { describe, expect, onTestFinished, test } from "vitest";
import { hasPostgres, usePostgres } from "../engine/postgres.js";
import { connect } from "../remote/servers.js";
import { OPEN, spawnApp, spawnServer } from "./processes.js";

/** Two servers on one database, and an app process in front of each. */
async function twoReplicas() {
  const postgres = await usePostgres();
  onTestFinished(() => postgres.remove());
  const database = await postgres.newDatabase();
  const servers = await Promise.all([0, 1].map(() => spawnServer([...OPEN, "--store", database])));
  // One after the other, because the checkpointer's setup is not safe to race.
  return {
    servers,
    apps: [await spawnApp(servers[0].url, database), await spawnApp(servers[1].url, database)],
  };
}

/** Lets the apps go on once all are waiting. Gives the number of effects that each has had by then. */
async function meet(apps) {
  await Promise.all(apps.map((app) => app.waiting()));
  for (const app of apps) app.proceed();
  return apps.map((app) => app.effects.length);
}

describe.skipIf(!hasPostgres)("two replicas on PostgreSQL", () => {
  test("a run that paused for approval and is resumed on both at once has one effect", async () => {
    const { apps } = await twoReplicas();
    expect(await apps[0].run("approval")).toMatchObject({ paused: true });
    expect(apps[0].effects).toEqual([]);

    const outcomes = apps.map((app) => app.run("approval", { decisions: [{ type: "approve" }] }));
    await meet(apps);
    const answers = (await Promise.all(outcomes)).map((outcome) => outcome.error ?? outcome.texts.at(-2));
    expect(apps.flatMap((app) => app.effects)).toEqual(["wire"]);
    expect(answers).toEqual(expect.arrayContaining(["done", expect.stringContaining("already started")]));
  });

  test("a sub-agent that is resumed on both at once spends its grant's budget exactly", async () => {
    const { servers, apps } = await twoReplicas();
    expect(await apps[0].run("budget")).toMatchObject({ paused: true });

    const outcomes = apps.map((app) => app.run("budget", "yes"));
    await meet(apps);
    // Each makes one call of its own, and then asks for ten when seven are left.
    expect(await meet(apps)).toEqual([3, 1]);
    await meet(apps);
    for (const outcome of await Promise.all(outcomes)) expect(outcome).not.toHaveProperty("error");
    expect(apps.flatMap((app) => app.effects)).toHaveLength(11);
    expect(await listGrants({ sessionId: "budget", engine: connect(servers[1]) })).toMatchObject([
      { toolCalls: 11 },
    ]);
  });
});
