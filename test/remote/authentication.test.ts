import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { status } from "@grpc/grpc-js";
import { compilePolicy } from "forebear";
import { serve } from "forebear/remote";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { Engine, Ledger } from "../../src/remote/generated/forebear/v1/engine_pb.js";
import { bind, denial, failure, message, verdict } from "../engine/fixtures.js";
import { connect, makeCertificates, SASY_SERVICES, startServer, wireClient } from "./servers.js";

afterEach(() => vi.unstubAllEnvs());

const USER = "reference-monitor-user";
const apiKeys = [{ key: "key", principal: "agent" }];

test.each([
  [{}, /needs a TLS certificate/],
  [{ noAuth: true }, /needs a TLS certificate/],
  [{ insecure: true }, /needs API keys/],
  [{ insecure: "false", noAuth: true }, /needs a TLS certificate/],
  [{ insecure: true, noAuth: true, apiKeys }, /Choose one/],
  [{ insecure: true, apiKeys: [] }, /one or more/],
  [{ insecure: true, apiKeys: [{ key: "", principal: "a" }] }, /API key 1 needs either key/],
  [{ insecure: true, apiKeys: [...apiKeys, ...apiKeys] }, /API key 2 repeats/],
  [{ insecure: true, apiKeys: [{ ...apiKeys[0], tennant: "acme" }] }, /unknown key "tennant"/],
  [{ insecure: true, apiKeys: [{ ...apiKeys[0], roles: "admin" }] }, /list of strings/],
  [{ insecure: true, noAuth: true, policy: "pinned.dl" }, /unknown key "policy"/],
  [{ insecure: true, noAuth: true, limits: { evaluationMs: 0 } }, /evaluationMs/],
  [{ insecure: true, noAuth: true, host: "" }, /host/],
])("a server with %j does not start", async (options, problem) => {
  await expect(serve({ port: 0, ...options } as any)).rejects.toThrow(problem);
});

test("with authentication off, everyone is local, whatever they claim", async () => {
  const server = await startServer();
  expect(server.url).toBe(`http://127.0.0.1:${server.port}`);
  const identity = await wireClient(server, {
    "x-entity": "root",
    "x-principal": "root",
    "x-tenant": "acme",
  })(Engine.method.identify);
  expect(identity).toMatchObject({ principal: "local", tenant: "default" });
  const policy = compilePolicy("IsAuthorized(i) :- Actions(i, _), HasRole(_).");
  expect(await verdict(await bind(connect(server), { policy }), [])).toBe("deny");
});

describe("API keys", () => {
  test.each([{}, { "x-api-key": "wrong" }, { authorization: "Bearer key" }])(
    "every method refuses %j",
    async (headers) => {
      const server = await startServer({ apiKeys });
      const call = wireClient(server, headers);
      for (const method of [...SASY_SERVICES, Engine, Ledger].flatMap(({ methods }) => methods)) {
        await expect(call(method), method.name).rejects.toMatchObject({ code: status.UNAUTHENTICATED });
      }
    },
  );

  test("give the policy its principal, tenant and roles", async () => {
    const roles = [USER, "finance"];
    const server = await startServer({
      apiKeys: [
        { sha256: hash("sha256", "hashed"), principal: "billing", tenant: "acme", roles },
        ...apiKeys,
      ],
    });
    const policy = compilePolicy(
      'IsAuthorized(i) :- Actions(i, _), Principal("billing"), TenantId("acme"), HasRole("finance").',
    );
    expect(await verdict(await bind(connect(server, { apiKey: "hashed" }), { policy }), [])).toBe("allow");
    expect(await verdict(await bind(connect(server, { apiKey: "key" }), { policy }), [])).toBe("deny");
  });

  test("each kind of call needs its role", async () => {
    const server = await startServer({
      apiKeys: [
        { key: "checker", principal: "agent", roles: [USER] },
        { key: "reader", principal: "agent", roles: ["observability-reader"] },
      ],
    });
    const [checker, reader] = [connect(server, { apiKey: "checker" }), connect(server, { apiKey: "reader" })];
    const session = await bind(checker);
    await session.saveDecision(denial("1", session.key.id));
    await expect(session.resolve([message("a")])).rejects.toThrow(/needs the role observability-writer/);
    await expect(session.slice("any")).rejects.toThrow(/needs the role observability-reader/);
    await expect(checker.readSession(session.key)).rejects.toThrow(/needs the role observability-reader/);
    expect((await reader.readSession(session.key)).decisions).toHaveLength(1);
    await expect(bind(reader)).rejects.toThrow(/needs the role reference-monitor-user/);
    await expect(reader.deleteSession(session.key)).rejects.toMatchObject(failure("permission_denied"));
    await expect((await reader.openLedger()).put(session.key, "k", "v")).rejects.toMatchObject(
      failure("permission_denied"),
    );
  });

  test("only a service proxy may speak for another", async () => {
    const server = await startServer({
      apiKeys: [...apiKeys, { key: "gateway", principal: "gateway", roles: ["service-proxy"] }],
    });
    const claims = { "x-principal": "customer", "x-tenant": "acme" };
    const identify = (key) => wireClient(server, { ...claims, "x-api-key": key })(Engine.method.identify);
    expect(await identify("gateway")).toMatchObject({ principal: "customer", tenant: "acme" });
    expect(await identify("key")).toMatchObject({ principal: "agent", tenant: "default" });
  });
});

describe("bearer tokens", () => {
  async function issuer() {
    const { publicKey, privateKey } = await generateKeyPair("ES256");
    const jwt = { issuer: "issuer", audience: "forebear", jwks: { keys: [await exportJWK(publicKey)] } };
    const valid = {
      iss: "issuer",
      aud: "forebear",
      sub: "billing",
      tenant: "acme",
      roles: [USER],
      exp: Date.now() / 1000 + 600,
    };
    const sign = (claims = {}) =>
      new SignJWT({ ...valid, ...claims }).setProtectedHeader({ alg: "ES256" }).sign(privateKey);
    return { jwt, sign };
  }

  test("a token, or a function that gives one, names the caller", async () => {
    const { jwt, sign } = await issuer();
    const server = await startServer({ jwt });
    for (const token of [await sign(), () => sign()]) {
      expect(await bind(connect(server, { token }))).toMatchObject({
        principal: "billing",
        key: { tenant: "acme" },
      });
    }
  });

  test("one that is expired, endless, for another audience or from another issuer is refused", async () => {
    const { jwt, sign } = await issuer();
    const server = await startServer({ jwt });
    const claims = [
      { exp: 1 },
      { exp: undefined },
      { aud: "other" },
      { iss: "other" },
      { sub: undefined },
      { roles: "admin" },
      { cnf: { jkt: "thumbprint" } },
      { typ: "Refresh" },
    ];
    for (const token of [
      ...(await Promise.all(claims.map(sign))),
      await (await issuer()).sign(),
      "not-a-token",
    ]) {
      await expect(bind(connect(server, { token }))).rejects.toMatchObject(failure("unauthenticated"));
    }
  });

  test.each([
    ["an error page", () => new Response("down", { status: 503 })],
    ["no JSON", () => new Response("<html>")],
    ["no key set", () => Response.json({})],
  ])("an issuer that answers with %s is an outage, and no fault of the token", async (_, answer) => {
    const { jwt, sign } = await issuer();
    const fetching = vi.spyOn(globalThis, "fetch").mockImplementation(async () => answer());
    onTestFinished(() => fetching.mockRestore());
    const server = await startServer({ jwt: { ...jwt, jwks: "https://127.0.0.1/keys" } });
    const engine = connect(server, { token: await sign(), retries: 0 });
    await expect(bind(engine)).rejects.toMatchObject(failure("unavailable"));
    expect(fetching).toHaveBeenCalled();
  });

  test("a token function that fails or hangs stops the call", async () => {
    const server = await startServer();
    await expect(
      bind(connect(server, { token: () => Promise.reject(new Error("down")) })),
    ).rejects.toMatchObject(failure("unauthenticated"));
    await expect(
      bind(connect(server, { token: () => new Promise(() => {}), timeoutMs: 50 })),
    ).rejects.toMatchObject(failure("deadline_exceeded"));
  });
});

describe("TLS", () => {
  test("a client connects only to a server that its CA signed", async () => {
    const { ca, server: tls } = makeCertificates();
    const url = `localhost:${(await startServer({ tls, apiKeys })).port}`;
    expect(
      (await bind(connect({ url }, { apiKey: "key", tls: { ca: readFileSync(ca, "utf8") } }))).principal,
    ).toBe("agent");
    await expect(bind(connect({ url }, { apiKey: "key", retries: 0 }))).rejects.toThrow(/certificate/);
  });

  test("a client's certificate names it, and one without is refused", async () => {
    const { ca, server: tls, client } = makeCertificates();
    const { url } = await startServer({ tls: { ...tls, clientCa: ca } });
    vi.stubEnv("TLS_CA_PATH", ca);
    await expect(bind(connect({ url }, { retries: 0 }))).rejects.toMatchObject(failure("unavailable"));
    await expect(
      bind(connect({ url }, { retries: 0, tls: makeCertificates().client })),
    ).rejects.toMatchObject(failure("unavailable"));
    vi.stubEnv("TLS_CERT_PATH", client.cert);
    vi.stubEnv("TLS_KEY_PATH", client.key);
    expect((await bind(connect({ url }))).principal).toBe("worker");
  });

  test("a certificate does not stand in for a key where keys are configured", async () => {
    const { ca, server: tls, client } = makeCertificates();
    const server = await startServer({ tls: { ...tls, clientCa: ca }, apiKeys });
    await expect(bind(connect(server, { tls: { ca, ...client } }))).rejects.toMatchObject(
      failure("unauthenticated"),
    );
  });

  test("a key that is not the certificate's is reported at the start", async () => {
    const { server, client } = makeCertificates();
    await expect(startServer({ tls: { cert: server.cert, key: client.key } })).rejects.toThrow(
      /certificate and key cannot be used/,
    );
  });
});
