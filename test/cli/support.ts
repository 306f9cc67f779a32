import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const MAIN = join(ROOT, "dist/cli/main.js");

/** Text in single quotes is one word. */
const words = (line: string) =>
  Array.from(line.matchAll(/'([^']*)'|[^ ]+/g), ([word, quoted]) => quoted ?? word);

/** A directory with these files, in which the built command runs. It is removed after the test. */
export function workspace(files: Record<string, string | Uint8Array> = {}) {
  const directory = mkdtempSync(join(tmpdir(), "forebear-cli-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const path = (name: string) => join(directory, name);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), content);
  }
  /** Lets the directory's modules import these packages, and Forebear as it is built. */
  const install = (...names: string[]) => {
    mkdirSync(path("node_modules"));
    symlinkSync(ROOT, path("node_modules/forebear"));
    for (const name of names) symlinkSync(join(ROOT, "node_modules", name), path(`node_modules/${name}`));
  };
  const run = (line: string, input?: Uint8Array) => {
    const { status, stdout, stderr } = spawnSync(process.execPath, [MAIN, ...words(line)], {
      cwd: directory,
      encoding: "utf8",
      input,
    });
    return { status, stdout, stderr };
  };
  return {
    path,
    install,
    run,
    json: (line: string, input?: Uint8Array) => JSON.parse(run(`${line} --json`, input).stdout),
  };
}

export const TAINT_POLICY = `IsAuthorized(i) :- Actions(i, _).
// @deny_message: The web was read
// @suggestion: Start afresh
Unauthorized(i) :- Call(i, "send"), CurrentDepends(id), ToolOutput(id, "web").
// @deny_message: Unknown origin
Unauthorized(i) :- Call(i, "send"), DependsOnUnattributedInput().
// @ask
Unauthorized(i) :- Call(i, "pay"), ArgNumber(i, "amount", n), n > 100.
`;

/** With a byte order mark, CRLF and blank lines at the end. */
export const savedOnWindows = (text: string) => `\ufeff${text}\n\n`.replaceAll("\n", "\r\n");
