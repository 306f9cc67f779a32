import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { compilePolicy, instrument, session as inSession } from "forebear";
import { describe, expect, onTestFinished, test } from "vitest";
import { bind, failure, message, secret } from "../engine/fixtures.js";
import { connect, startRelay, startServer } from "./servers.js";

const policy = compilePolicy(`
IsAuthorized(i) :- Actions(i, a), QueriesHost(a, "127.0.0.1").
// @deny_message: A secret was read
Unauthorized(i) :- Actions(i, _), CurrentDepends(id), ToolResult(id, "read_secret", _).
Unauthorized(i) :- ActionMetadata(i, "forebear.agent", "intern", _).
ApplyTransform(i, "provider") :- Actions(i, a), a = $HTTPRequest(url, _, _), @str_contains(url, "/keyed") = 1.
`);

async function startSite(answer = (_request, response): unknown => response.end("hello")) {
  const seen = [];
  const site = createServer((request, response) => {
    void buffer(request).then((body) => {
      seen.push({ url: request.url, headers: request.headers, body });
      answer(request, response);
    });
  }).listen(0, "127.0.0.1");
  await once(site, "listening");
  const stop = () => {
    site.close();
    site.closeAllConnections();
  };
  onTestFinished(stop);
  return { origin: `http://127.0.0.1:${(site.address() as AddressInfo).port}`, seen, stop };
}

const credentialsFor = (origin: string) => ({
  provider: { origins: [origin], headers: { authorization: "Bearer hidden" } },
});

describe.each([false, true])("sending through the engine (SASY only: %s)", (sasyOnly) => {
  async function sessionFor({ origin }) {
    const relay = await startRelay(await startServer({ credentials: credentialsFor(origin) }), { sasyOnly });
    return bind(connect(relay), { policy });
  }

  test("adds the credential, and passes bytes and headers both ways", async () => {
    const bytes = Buffer.from([0, 255, 200, 10]);
    const site = await startSite((_, response) =>
      response
        .writeHead(201, { "content-encoding": "gzip", "set-cookie": ["a=1", "b=2"] })
        .end(gzipSync(bytes)),
    );
    const session = await sessionFor(site);
    const request = new Request(`${site.origin}/keyed`, {
      method: "PUT",
      body: bytes,
      headers: { authorization: "placeholder", "x-note": "é" },
    });
    const response = await session.send([], request, []);
    expect(site.seen).toMatchObject([
      { body: bytes, headers: { authorization: "Bearer hidden", "x-note": "é" } },
    ]);
    expect([
      response.status,
      response.headers.getSetCookie(),
      response.headers.get("content-encoding"),
    ]).toEqual([201, ["a=1", "b=2"], null]);
    expect(Buffer.from(await response.arrayBuffer())).toEqual(bytes);
  });

  test("a denial is a 403, and nothing is sent", async () => {
    const site = await startSite();
    const session = await sessionFor(site);
    const [, answer] = await session.resolve([secret("read"), message("answer", ["read"])]);
    const response = await session.send([answer], new Request(site.origin), []);
    expect([response.status, await response.text()]).toEqual([
      403,
      expect.stringContaining("A secret was read"),
    ]);
    await expect(session.send(["unknown"], new Request(site.origin), [])).rejects.toMatchObject(
      failure("unknown_node"),
    );
    expect(site.seen).toEqual([]);
  });

  test("a redirect is handed back, not followed", async () => {
    const site = await startSite((_, response) => response.writeHead(302, { location: "/next" }).end());
    const response = await (await sessionFor(site)).send([], new Request(site.origin), []);
    expect([response.status, response.headers.get("location"), site.seen.length]).toEqual([302, "/next", 1]);
  });

  test("a response streams, and an abort reaches the site", async () => {
    let closed: Promise<unknown>;
    const site = await startSite((_, response) => {
      closed = once(response, "close");
      response.write("first");
    });
    const abort = new AbortController();
    const response = await (await sessionFor(site)).send(
      [],
      new Request(site.origin, { signal: abort.signal }),
      [],
    );
    const reader = response.body.getReader();
    expect(Buffer.from((await reader.read()).value).toString()).toBe("first");
    abort.abort();
    await expect(reader.read()).rejects.toMatchObject({ name: "AbortError" });
    await closed;
  });

  test("a large response arrives whole, and one that is cut off is an error", async () => {
    const site = await startSite(({ url }, response) =>
      url === "/cut"
        ? response.write("part", () => response.destroy())
        : response.end(Buffer.alloc(8_000_000, 1)),
    );
    const session = await sessionFor(site);
    const read = async (path) => (await session.send([], new Request(site.origin + path), [])).arrayBuffer();
    expect((await read("/")).byteLength).toBe(8_000_000);
    await expect(read("/cut")).rejects.toBeInstanceOf(TypeError);
  });
});

test("the policy sees the call's facts", async () => {
  const site = await startSite();
  const session = await bind(connect(await startServer()), { policy });
  const statusAs = async (agent) =>
    (await session.send([], new Request(site.origin), [["forebear.agent", agent]])).status;
  expect([await statusAs("intern"), await statusAs("editor")]).toEqual([403, 200]);
});

test("a site that drops the connection fails as fetch does, not as the engine", async () => {
  const site = await startSite((request) => request.socket.destroy());
  const session = await bind(connect(await startServer()), { policy });
  await expect(session.send([], new Request(site.origin), [])).rejects.toMatchObject({
    name: "TypeError",
    message: "fetch failed",
  });
  expect(site.seen).toHaveLength(1);
});

test("a client's policy cannot reach an origin or a credential that the operator did not give it", async () => {
  const [listed, unlisted] = [await startSite(), await startSite()];
  const server = await startServer({
    apiKeys: [{ key: "key", principal: "agent", tenant: "acme" }],
    credentials: credentialsFor(listed.origin),
  });
  const session = await bind(connect(server, { apiKey: "key" }), { policy });
  expect((await session.send([], new Request(unlisted.origin), [])).status).toBe(403);
  await expect(session.send([], new Request(`${listed.origin}/keyed`), [])).rejects.toThrow(
    /not for the tenant "acme"/,
  );
  expect([...listed.seen, ...unlisted.seen]).toEqual([]);
});

test("fetch in a session gets the server's credential, while the client's token is fetched unchecked", async () => {
  instrument({ http: true });
  const [site, issuer] = [await startSite(), await startSite()];
  const server = await startServer({ credentials: credentialsFor(site.origin) });
  const engine = connect(server, { token: async () => (await fetch(issuer.origin)).text(), timeoutMs: 5000 });
  const checked = [];
  const onDecision = ({ args }) => void checked.push(args.url);
  const text = await inSession({ policy, engine, onDecision }, async () =>
    (await fetch(`${site.origin}/keyed`)).text(),
  );
  expect([text, checked]).toEqual(["hello", [`${site.origin}/keyed`]]);
  expect(site.seen).toMatchObject([{ headers: { authorization: "Bearer hidden" } }]);
});
