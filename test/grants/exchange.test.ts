import { inspect } from "node:util";
import { tokenExchange, tokenVerifier } from "forebear/tokens";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { client, listen, startAuthorizationServer } from "./servers.js";

const audience = "https://cases.example/mcp";
const grant = { id: "dg_1", expiresAt: "2999-01-01T00:00:00Z", actors: ["researcher"], resources: [] };
const request = { tool: "search", audience, scope: "cases:read", subject: "alice", tenant: "acme", grant };

afterEach(() => vi.useRealTimers());

describe("with oidc-provider", () => {
  let server: Awaited<ReturnType<typeof startAuthorizationServer>>;
  let subjectToken: string;
  beforeAll(async () => {
    server = await startAuthorizationServer({ [audience]: "cases:read cases:write" });
    subjectToken = await server.signIn("alice", "cases:read refunds:write");
  });
  afterAll(() => server.close());

  test("the token has the tool's audience and scope only", async () => {
    const token = await tokenExchange({ ...client, issuer: server.issuer, subjectToken })(request);
    const verify = tokenVerifier({ ...server, audience });
    expect(await verify(token, { scope: "cases:read" })).toMatchObject({
      subject: "alice",
      scopes: ["cases:read"],
    });
    await expect(verify(token, { scope: "refunds:write" })).rejects.toMatchObject({
      code: "insufficient_scope",
    });
    await expect(verify(subjectToken, { scope: [] })).rejects.toMatchObject({ code: "invalid_token" });
    const billing = tokenVerifier({ ...server, audience: "https://billing.example" });
    await expect(billing(token, { scope: [] })).rejects.toMatchObject({ code: "audience_mismatch" });
  });

  test("a token is reused under one grant until shortly before its end, and by nobody else", async () => {
    const other = await server.signIn("bob", "cases:read");
    const tokenFor = tokenExchange({
      ...client,
      issuer: server.issuer,
      subjectToken: ({ subject }) => (subject === "alice" ? subjectToken : other),
    });
    const [first, parallel] = await Promise.all([tokenFor(request), tokenFor(request)]);
    expect([parallel, await tokenFor(request)]).toEqual([first, first]);
    expect(await tokenFor({ ...request, grant: { ...grant, id: "dg_2" } })).not.toBe(first);
    expect(await tokenFor({ ...request, subject: "bob" })).not.toBe(first);
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 115_000 });
    expect(await tokenFor(request)).not.toBe(first);
  });

  test.each([
    ["a scope that the parent lacks", {}, { scope: "cases:write" }, /invalid_scope/],
    ["an unknown audience", {}, { audience: "https://billing.example" }, /invalid_target/],
    ["a tool with no scope", {}, { scope: undefined }, /search has no scope/],
    ["a bad parent token", { subjectToken: "stale" }, {}, /invalid_grant/],
    ["a bad client secret", { clientSecret: "wrong" }, {}, /client/],
  ])("%s is an error", async (_, options, change, message) => {
    const tokenFor = tokenExchange({ ...client, issuer: server.issuer, subjectToken, ...options });
    const error = await tokenFor({ ...request, ...change }).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "token_exchange_failed", message: expect.stringMatching(message) });
  });
});

describe("with a server that misbehaves", () => {
  const good = {
    access_token: "narrow-secret",
    issued_token_type: "urn:ietf:params:oauth:token-type:access_token",
    token_type: "Bearer",
    expires_in: 60,
  };

  test.each([
    ["hands the parent's token back", 200, { access_token: "parent-secret" }, /parent's own token/],
    ["widens the scope", 200, { scope: "cases:read admin" }, /more scope/],
    [
      "adds offline access to the usual scopes",
      200,
      { scope: "profile cases:read offline_access" },
      /more scope/,
    ],
    ["issues a long-lived token", 200, { expires_in: 86_400 }, /maxLifetimeSeconds/],
    [
      "issues a refresh token",
      200,
      { issued_token_type: "urn:ietf:params:oauth:token-type:refresh_token" },
      /bearer/,
    ],
    ["sends a malformed answer", 200, { token_type: 5 }, /token_type/],
    ["quotes the token", 400, { error: "bad parent-secret", error_description: "parent-secret" }, /400/],
  ])(
    "one that %s is refused, no token is in the error, and the next call tries again",
    async (_, status, change, message) => {
      const { server, url, close } = await listen();
      onTestFinished(close);
      const answers = [[status, { ...good, ...change }] as const, [200, good] as const];
      server.on("request", (_request, response) => {
        const [code, body] = answers.shift()!;
        response.writeHead(code, { "content-type": "application/json" }).end(JSON.stringify(body));
      });
      const tokenFor = tokenExchange({
        ...client,
        issuer: url,
        tokenEndpoint: url,
        subjectToken: "parent-secret",
      });
      const error = await tokenFor(request).catch((thrown) => thrown);
      expect(error.message).toMatch(message);
      expect(inspect(error, { depth: 9 })).not.toContain("-secret");
      expect(await tokenFor(request)).toBe("narrow-secret");
    },
  );

  test.each([
    ["profile cases:read email", undefined, "narrow-secret"],
    ["cases:read organization", ["organization"], "narrow-secret"],
    ["profile cases:read", [], "token_exchange_failed"],
  ])("the scope %j, where the server is said to add %j, gives %s", async (scope, addedScopes, expected) => {
    const { server, url, close } = await listen();
    onTestFinished(close);
    // With the members that Keycloak adds.
    const body = { ...good, scope, refresh_expires_in: 0, "not-before-policy": 0, session_state: "1" };
    server.on("request", (_request, response) => {
      response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));
    });
    const tokenFor = tokenExchange({
      ...client,
      issuer: url,
      tokenEndpoint: url,
      subjectToken: "parent",
      addedScopes,
    });
    expect(await tokenFor(request).catch(({ code }) => code)).toBe(expected);
  });

  test("the parent's token is not sent in the clear", () => {
    const options = { ...client, issuer: "http://auth.example", subjectToken: "parent-secret" };
    expect(() => tokenExchange(options)).toThrow(/issuer must use https/);
  });
});
