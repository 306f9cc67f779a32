import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { fromRoot } from "../../support/processes.js";

const { NODE_PATH: _, PATH = "", ...inherited } = process.env;
export const env = {
  ...inherited,
  // The checkout's programs must not stand in for one that the package forgot.
  PATH: PATH.split(delimiter)
    .filter((folder) => !folder.includes("node_modules"))
    .join(delimiter),
  // An install that tries to compile anything fails.
  MAKE: "false",
  CC: "false",
  CXX: "false",
  // The servers' own tools report to nobody.
  NEXT_TELEMETRY_DISABLED: "1",
  NEXT_IGNORE_INCORRECT_LOCKFILE: "1",
  LANGGRAPH_CLI_NO_ANALYTICS: "1",
  LANGSMITH_TRACING: "false",
};

/** Gives the program's standard output. If it fails, the error holds all that it printed. */
export async function run(cwd: string, program: string, ...args: string[]) {
  try {
    return (await promisify(execFile)(program, args, { cwd, env, maxBuffer: 2 ** 26 })).stdout;
  } catch (error: any) {
    error.message += error.stdout;
    throw error;
  }
}

export const readJson = (...path: string[]) => JSON.parse(readFileSync(join(...path), "utf8"));

export const manifest = readJson(fromRoot("package.json"));
export const atDevVersion = (name: string) => `${name}@${manifest.devDependencies[name]}`;

/** Commits the checkout as it is now, with its uncommitted work, to a new repository. Gives the git URL. */
export async function makeRepository(folder: string) {
  const names = await run(
    fromRoot(""),
    "git",
    "ls-files",
    "-z",
    "--cached",
    "--others",
    "--exclude-standard",
  );
  for (const name of names.split("\0")) {
    if (name && existsSync(fromRoot(name))) cpSync(fromRoot(name), join(folder, name));
  }
  const settings = ["user.name=test", "user.email=test@example.com", "commit.gpgsign=false"];
  const git = (...args) => run(folder, "git", ...settings.flatMap((setting) => ["-c", setting]), ...args);
  await git("init", "--quiet");
  await git("add", "--all");
  await git("commit", "--quiet", "--message", "Snapshot");
  return `git+${pathToFileURL(folder).href}`;
}

/** Runs `npm pack` in that repository, where nothing is built yet. */
export async function pack(repository: string) {
  symlinkSync(fromRoot("node_modules"), join(repository, "node_modules"), "junction");
  const [{ filename, files }] = JSON.parse(await run(repository, "npm", "pack", "--json"));
  return { tarball: join(repository, filename), files: files.map(({ path }) => path) as string[] };
}

/** A new project that holds the files of the folder `files` and has installed `packages`. */
export async function makeApp(folder: string, packages: string[], files = "fixtures") {
  mkdirSync(folder);
  cpSync(fromRoot(`test/packaging/installed/${files}`), folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), JSON.stringify({ name: "app", private: true }));
  await run(folder, "npm", "install", "--no-audit", "--no-fund", ...packages);
}
