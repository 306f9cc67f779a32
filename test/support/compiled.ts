/**
 * Vitest's module runner and tsx each take seconds to load src/ into a process, and the tests start hundreds of
 * processes. So a run compiles the sources once, file by file, and Node loads that copy itself.
 */

import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import type { Plugin } from "vitest/config";

const ROOT = fileURLToPath(new URL("../../", import.meta.url));
/** Of test/, only the fuzzers are run from the copy. */
const SOURCES = ["src", "examples", "test"];
/** What the compiled code reads, relative to itself. */
const DATA = ["examples", "policies", "test/cli/logs"];
const readJson = (name: string) => JSON.parse(readFileSync(join(ROOT, name), "utf8"));
const toJs = (path: string) => path.replace(/\.ts$/, ".js");
const paths: [string, [string]][] = Object.entries(readJson("tsconfig.json").compilerOptions.paths);

/** In the checkout, to find its packages. Each run has its own, since several can overlap. */
export const COMPILED = join(ROOT, ".cache", `compiled-${process.pid}`);

/** Leads a test's imports of the sources, by name or by path, to the copy. */
export const importCompiled: Plugin = {
  name: "import-compiled",
  enforce: "pre",
  resolveId(specifier) {
    const named = paths.find(([name]) => name === specifier)?.[1][0];
    const path = named ?? /^(?:\.\.\/)+((?:src|examples)\/.*)/.exec(specifier)?.[1];
    return path && join(COMPILED, toJs(path));
  },
};

export async function setup() {
  for (const folder of DATA) cpSync(join(ROOT, folder), join(COMPILED, folder), { recursive: true });
  const exports = Object.fromEntries(
    paths.map(([name, [path]]) => [name.replace("forebear", "."), toJs(path)]),
  );
  writeFileSync(join(COMPILED, "package.json"), JSON.stringify({ ...readJson("package.json"), exports }));
  await build({
    absWorkingDir: ROOT,
    entryPoints: SOURCES.map((folder) => `${folder}/**/*.ts`),
    outdir: COMPILED,
    target: "es2023",
    sourcemap: true,
  });
  return () => rmSync(COMPILED, { recursive: true });
}
