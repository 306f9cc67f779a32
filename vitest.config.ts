import { defineConfig } from "vitest/config";
import { COMPILED, importCompiled } from "./test/support/compiled.js";
import { reportSkipped } from "./test/support/report-skipped.js";

export default defineConfig({
  plugins: [importCompiled],
  test: {
    include: ["test/**/*.test.ts"],
    // These need the registry: `npm run test:packaging` runs them.
    exclude: ["test/packaging/installed/**"],
    globalSetup: "test/support/compiled.ts",
    server: { deps: { external: [/\/\.cache\/compiled-/] } },
    env: { FOREBEAR_TEST_COMPILED: COMPILED },
    reporters: ["default", reportSkipped],
    // CI runs more suites at once than it has cores.
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
