import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import { reportSkipped } from "./test/support/report-skipped.js";

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
const paths: Record<string, [string]> = JSON.parse(readFileSync(here("tsconfig.json"), "utf8"))
  .compilerOptions.paths;

export default defineConfig({
  resolve: {
    alias: Object.entries(paths).map(([name, [source]]) => ({
      find: new RegExp(`^${name}$`),
      replacement: here(source),
    })),
  },
  test: {
    include: ["test/**/*.test.ts"],
    // These need the registry: `npm run test:packaging` runs them.
    exclude: ["test/packaging/installed/**"],
    reporters: ["default", reportSkipped],
    // CI runs more suites at once than it has cores.
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
