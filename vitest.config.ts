import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { defineConfig } from "vitest/config";
import { COMPILED, importCompiled } from "./test/support/compiled.js";
import { reportSkipped } from "./test/support/report-skipped.js";

/** The options of `instrument` last as long as the process, and the hooks of a store depend on what it has loaded. */
const NEEDS_OWN_PROCESS = /instrument\(\{|\b(Postgres|Redis)Store\b/;

const folder = join(import.meta.dirname, "test");
const alone = readdirSync(folder, { recursive: true, encoding: "utf8" })
  .filter(
    (name) => name.endsWith(".test.ts") && NEEDS_OWN_PROCESS.test(readFileSync(join(folder, name), "utf8")),
  )
  .map((name) => `test/${name.replaceAll("\\", "/")}`);

const project = (name: string, options: object) => ({
  plugins: [importCompiled],
  test: {
    name,
    server: { deps: { external: [/\/\.cache\/compiled-/] } },
    // Node reads the extra certificates at each start, and no test leaves loopback.
    env: { FOREBEAR_TEST_COMPILED: COMPILED, NODE_EXTRA_CA_CERTS: "" },
    // CI runs more suites at once than it has cores.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    ...options,
  },
});

export default defineConfig({
  test: {
    globalSetup: "test/support/compiled.ts",
    reporters: ["default", reportSkipped],
    projects: [
      // Loading LangChain and warming it up takes longer than most files' tests, so they share a process.
      project("shared", {
        include: ["test/**/*.test.ts"],
        // Those that install the package need the registry: `npm run test:packaging` runs them.
        exclude: [...alone, "test/packaging/installed/**"],
        isolate: false,
        setupFiles: "test/support/next-file.ts",
      }),
      project("alone", { include: alone }),
    ],
  },
});
