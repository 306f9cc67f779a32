import { connect } from "node:http2";
import { serve } from "forebear/remote";
import { expect, onTestFinished, test } from "vitest";

test("a client may send megabytes on a connection, and in one call, before the server answers", async () => {
  const server = await serve({ port: 0, insecure: true, noAuth: true, logLevel: "silent" });
  onTestFinished(() => server.close());
  const connection = connect(server.url);
  onTestFinished(() => void connection.destroy());
  await expect.poll(() => connection.state.remoteWindowSize, { timeout: 10_000 }).toBe(2 ** 24);
  expect(connection.remoteSettings.initialWindowSize).toBe(2 ** 24);
});
