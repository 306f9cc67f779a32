import { readFileSync } from "node:fs";
import { localEngine } from "forebear";
import { sqliteStore } from "forebear/sqlite";
import { expect, onTestFinished, test, vi } from "vitest";
import { bind, denial, message } from "../engine/fixtures.js";
import { spawnServer } from "../faults/processes.js";
import { workspace } from "./support.js";

/** A store in which each of two tenants has a session with two denials, and one id that both use. */
async function storedDenials() {
  const keys = [{ key: "on-call-key", principal: "on call", tenant: "acme", roles: ["forebear-auditor"] }];
  const cli = workspace({ "keys.json": JSON.stringify(keys) });
  const engine = localEngine({ store: sqliteStore(cli.path("sessions.db")) });
  for (const tenant of ["acme", "globex"]) {
    const session = await bind(engine, { id: "ticket", tenant });
    const inputs = await session.resolve([message("a")]);
    await session.saveDecision(denial("shared", "ticket", inputs));
    await session.saveDecision({ ...denial(`${tenant}-mail`, "ticket", inputs), tool: "mail" });
  }
  await engine.close();
  onTestFinished(() => void vi.unstubAllEnvs());
  return cli;
}

test("from a list of denials, page by page, to the page of one", async () => {
  const { run, json, path } = await storedDenials();
  vi.stubEnv("FOREBEAR_STORE", "sessions.db");
  const list = "decisions --verdict deny --tool mail --since 1h --limit 1";
  const first = run(list);
  const second = json(`${list} ${/--after \S+/.exec(first.stderr)?.[0]}`);
  const [{ id, anchor }] = second.items;
  expect(first.stdout).toContain(id === "acme-mail" ? "globex-mail" : "acme-mail");

  const { stdout } = run(`explain --decision ${id}`);
  expect(stdout).toContain("2. denied: mail");
  expect(stdout).not.toContain("1. denied");
  expect(readFileSync(path("explain.html"), "utf8")).toContain(`data-first="${anchor}"`);
  expect(run(`explain --decision ${id} -o sessions.db`).stderr).toContain("would overwrite");
});

test("a decision that is unknown, or in several sessions, is named as such", async () => {
  const { run, json } = await storedDenials();
  const explain = "explain --store sessions.db --decision";
  expect(run(`${explain} none`)).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('no stored decision "none"'),
  });
  expect(run(`${explain} shared`).stderr).toContain("add --tenant");
  expect(json(`${explain} shared --tenant globex`)).toMatchObject({
    tenant: "globex",
    decisions: [{ tool: "publish" }],
  });
});

test("a server lists and explains only the auditor's tenant", async () => {
  const { run, json, path } = await storedDenials();
  const { url } = await spawnServer([
    "--insecure",
    "--api-keys",
    path("keys.json"),
    "--store",
    path("sessions.db"),
  ]);
  vi.stubEnv("SASY_API_KEY", "on-call-key");
  expect(json(`sessions --server ${url}`).items).toMatchObject([{ tenant: "acme", id: "ticket" }]);
  for (const which of ["--decision shared", "--session ticket"])
    expect(json(`explain --server ${url} ${which}`).tenant).toBe("acme");
  expect(run(`explain --server ${url} --decision globex-mail`).status).toBe(2);
});

test.each(["decisions", "serve --insecure --no-auth"])(
  "%s does not repeat a mistyped store's password",
  (line) => {
    const { status, stderr } = workspace().run(`${line} --store postgress://app:hunter2@127.0.0.1/app`);
    expect([status, stderr]).toEqual([2, expect.stringContaining("a SQLite file or a postgres:// URL")]);
    expect(stderr).not.toContain("hunter2");
  },
);

test("replay refuses --strict for a stored session, where it would change nothing", () => {
  const { status, stderr } = workspace().run(
    "replay policy.dl --store sessions.db --session ticket --strict",
  );
  expect([status, stderr]).toEqual([2, expect.stringContaining("--strict are for trace files")]);
});
