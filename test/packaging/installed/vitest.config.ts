import { defineConfig } from "vitest/config";

export default defineConfig({
  cacheDir: "../../../node_modules/.vite",
  test: { globalSetup: "setup.ts", reporters: ["verbose"], testTimeout: 180_000, hookTimeout: 900_000 },
});
