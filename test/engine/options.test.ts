import { localEngine, memoryStore } from "forebear";
import { postgresStore } from "forebear/postgres";
import { remoteEngine } from "forebear/remote";
import { sqliteStore } from "forebear/sqlite";
import { afterEach, expect, test, vi } from "vitest";

afterEach(() => vi.restoreAllMocks());

async function warningsOf(create: () => { close(): Promise<void> }): Promise<string[]> {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  await create().close();
  return warn.mock.calls.map(([message]) => String(message));
}

const secret = 48151623;

// None of these connects before its first use.
test.each<[string, string, (options: object) => { close(): Promise<void> }]>([
  ["stor", "store", (options) => localEngine(options)],
  ["maxNode", "maxNodes", (limits) => localEngine({ limits })],
  ["retentionSecond", "retentionSeconds", (options) => memoryStore(options)],
  ["cachebytes", "cacheBytes", (options) => sqliteStore(":memory:", options)],
  ["timeoutMS", "timeoutMs", (options) => postgresStore("postgres://db.invalid/none", options)],
  ["apikey", "apiKey", (options) => remoteEngine({ url: "engine.invalid:1", ...options })],
])("the option %s draws a warning that suggests %s and hides the value", async (wrong, right, create) => {
  expect(await warningsOf(() => create({ [right]: undefined }))).toEqual([]);
  const warnings = await warningsOf(() => create({ [wrong]: secret }));
  expect(warnings).toEqual([expect.stringMatching(`"${wrong}".*${right}`)]);
  expect(warnings[0]).not.toContain(String(secret));
});
