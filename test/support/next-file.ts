/** Runs before each test file that shares its process, so that it starts as the first one did. */

import { afterAll, expect, vi } from "vitest";
import { settings } from "../../src/langchain/settings.js";

// The helpers of test/ load anew, with their engines and hooks. Node keeps LangChain and the compiled sources.
vi.resetModules();

afterAll(() => {
  vi.useRealTimers().restoreAllMocks().unstubAllEnvs();
  expect(settings, "Options of instrument() need an own process: see vitest.config.ts").toEqual({});
});
