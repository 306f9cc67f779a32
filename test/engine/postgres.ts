import { execFile, execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";

const DEBIAN_ROOT = "/usr/lib/postgresql";

const binaries = [
  ...(existsSync(DEBIAN_ROOT)
    ? readdirSync(DEBIAN_ROOT).map((version) => join(DEBIAN_ROOT, version, "bin"))
    : []),
  ...(process.env.PATH ?? "").split(delimiter),
].find((directory) => existsSync(join(directory, "initdb")));

const givenUrl = process.env.FOREBEAR_TEST_POSTGRES || undefined;

/** Whether a test can have a server of its own, to stop and start. */
export const canStartPostgres = binaries !== undefined;
export const hasPostgres = canStartPostgres || givenUrl !== undefined;

if (!hasPostgres)
  console.warn("Skipping the PostgreSQL tests: install PostgreSQL or set FOREBEAR_TEST_POSTGRES.");
else if (!canStartPostgres)
  console.warn("Skipping the tests that restart PostgreSQL: initdb is not on PATH.");

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await promisify(server.close.bind(server))();
  return port;
}

/** PostgreSQL refuses to run as root. */
function serverAccount() {
  if (process.getuid?.() !== 0) return undefined;
  const id = (flag: string) => Number(execFileSync("id", [flag, "postgres"], { encoding: "utf8" }));
  return { uid: id("-u"), gid: id("-g") };
}

/** A private server on loopback, with these `-c` settings. `stop` is as abrupt as a crash. */
export async function startPostgres(extra: readonly string[] = ["fsync=off"]) {
  const directory = mkdtempSync(join(tmpdir(), "forebear-postgres-"));
  const account = serverAccount();
  if (account) chownSync(directory, account.uid, account.gid);
  const run = (program: string, ...args: string[]) =>
    promisify(execFile)(join(binaries as string, program), ["-D", "data", ...args], {
      ...account,
      cwd: directory,
    });
  const port = await freePort();
  const settings = [`-p ${port}`, "listen_addresses=127.0.0.1", "unix_socket_directories=", ...extra].join(
    " -c ",
  );
  const start = () => run("pg_ctl", "-w", "-l", "log", "-o", settings, "start");
  const stop = () => run("pg_ctl", "-w", "-m", "immediate", "stop");
  await run("initdb", "-U", "forebear", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync");
  await start();
  return {
    url: `postgres://forebear@127.0.0.1:${port}/postgres`,
    directory,
    start,
    stop,
    async remove() {
      if (existsSync(join(directory, "data", "postmaster.pid"))) await stop();
      rmSync(directory, { recursive: true });
    },
  };
}

export async function sql(url: string, text: string) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query(text)).rows;
  } finally {
    await client.end();
  }
}

/** The server in FOREBEAR_TEST_POSTGRES, or else a private one. `newDatabase` gives the URL of an empty schema. */
export async function usePostgres() {
  const server = givenUrl ? undefined : await startPostgres();
  const url = givenUrl ?? server?.url ?? "";
  const schemas: string[] = [];
  return {
    async newDatabase() {
      const schema = `test_${randomUUID().replaceAll("-", "")}`;
      await sql(url, `CREATE SCHEMA ${schema}`);
      schemas.push(schema);
      const scoped = new URL(url);
      scoped.searchParams.set("options", `-csearch_path=${schema}`);
      return scoped.href;
    },
    async remove() {
      if (server) await server.remove();
      else if (schemas.length > 0) await sql(url, `DROP SCHEMA ${schemas.join(", ")} CASCADE`);
    },
  };
}
