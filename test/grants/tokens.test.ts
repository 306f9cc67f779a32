import { createSecretKey, generateKeyPairSync } from "node:crypto";
import { tokenMinter, tokenVerifier } from "forebear/tokens";
import { decodeJwt, exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { afterEach, describe, expect, test, vi } from "vitest";

const issuer = "https://agents.example";
const audience = "https://cases.example/mcp";
const { privateKey, publicKey } = generateKeyPairSync("ed25519");
const mint = tokenMinter({ issuer, privateKey });
const verify = tokenVerifier({ issuer, audience, keys: publicKey });
const read = { scope: "cases:read" };

const request = (lifeMs = 600_000) => ({
  tool: "case_search",
  audience,
  scope: "cases:read",
  subject: "alice",
  tenant: "acme",
  grant: {
    id: "dg_1",
    expiresAt: new Date(Date.now() + lifeMs).toISOString(),
    actors: ["reader", "researcher"],
    resources: [{ path: "customerId", oneOf: ["c1"] }],
  },
});

afterEach(() => vi.useRealTimers());

describe("a minted token", () => {
  test("tells the server who acts for whom, under which grant", async () => {
    const verified = await verify(`Bearer ${await mint(request())}`, read);
    expect(verified).toMatchObject({
      subject: "alice",
      tenant: "acme",
      grantId: "dg_1",
      scopes: ["cases:read"],
    });
    expect(verified.claims.act).toEqual({ sub: "reader", act: { sub: "researcher" } });
  });

  test("lives a minute, and never longer than its grant", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    const [long, short] = [await mint(request()), await mint(request(5000))];
    vi.advanceTimersByTime(5000);
    await expect(verify(short, read)).rejects.toMatchObject({ code: "grant_expired" });
    await expect(verify(long, read)).resolves.toBeDefined();
    vi.advanceTimersByTime(55_000);
    await expect(verify(long, read)).rejects.toMatchObject({ code: "grant_expired" });
  });

  test("is refused by another audience, and for another scope or resource", async () => {
    const token = await mint(request());
    const billing = tokenVerifier({ issuer, audience: "https://billing.example", keys: publicKey });
    await expect(billing(token, read)).rejects.toMatchObject({ code: "audience_mismatch" });
    for (const required of [
      { scope: "cases:read cases:write" },
      { scope: ["cases"] },
      { ...read, args: { customerId: "c2" } },
      { ...read, args: undefined },
    ]) {
      await expect(verify(token, required)).rejects.toMatchObject({ code: "insufficient_scope" });
    }
    await expect(verify(token, { ...read, args: { customerId: "c1" } })).resolves.toBeDefined();
  });

  test("is refused when altered, unsigned, signed by another, or without an end", async () => {
    const token = await mint(request());
    const claims = decodeJwt(token);
    const [header, , signature] = token.split(".");
    const wider = Buffer.from(JSON.stringify({ ...claims, tenant: "other" })).toString("base64url");
    const publicPem = Buffer.from(publicKey.export({ type: "spki", format: "pem" }));
    for (const bad of [
      `${header}.${wider}.${signature}`,
      new UnsecuredJWT(claims).encode(),
      await new SignJWT(claims).setProtectedHeader({ alg: "HS256" }).sign(publicPem),
      await tokenMinter({ issuer, privateKey: generateKeyPairSync("ed25519").privateKey })(request()),
      await tokenMinter({ issuer: "https://other.example", privateKey })(request()),
      await new SignJWT({ ...claims, exp: undefined }).setProtectedHeader({ alg: "EdDSA" }).sign(privateKey),
      "Bearer ",
      undefined,
    ]) {
      await expect(verify(bad, read)).rejects.toMatchObject({ name: "GrantError", code: "invalid_token" });
    }
  });

  test("names its client, as RFC 9068 requires", async () => {
    expect(decodeJwt(await mint(request())).client_id).toBe(issuer);
    const named = tokenMinter({ issuer, privateKey, clientId: "desk" });
    expect(decodeJwt(await named(request())).client_id).toBe("desk");
  });

  test("is told from the issuer's other tokens", async () => {
    const claims = decodeJwt(await mint(request()));
    const check = async (typ, more = {}) =>
      verify(
        await new SignJWT({ ...claims, ...more }).setProtectedHeader({ alg: "EdDSA", typ }).sign(privateKey),
        read,
      );
    for (const typ of [undefined, "JWT", "application/AT+JWT"])
      await expect(check(typ)).resolves.toBeDefined();
    for (const [typ, more] of [
      ["at+jwt", { cnf: { "x5t#S256": "thumbprint" } }],
      ["logout+jwt"],
      ["dpop+jwt"],
      ["JWT", { token_use: "id" }],
      ["JWT", { typ: "Refresh" }],
      [undefined, { events: {} }],
    ]) {
      await expect(check(typ, more)).rejects.toMatchObject({ code: "invalid_token" });
    }
  });

  test("works with PEM, CryptoKey and key sets", async () => {
    const rsa = generateKeyPairSync("rsa", {
      modulusLength: 2048,
      publicKeyEncoding: { type: "spki", format: "pem" },
      privateKeyEncoding: { type: "pkcs8", format: "pem" },
    });
    const ec = await generateKeyPair("ES256");
    for (const [signing, keys] of [
      [rsa.privateKey, rsa.publicKey],
      [rsa.privateKey.replaceAll("\n", "\r\n"), rsa.publicKey.replaceAll("\n", "\r\n")],
      [ec.privateKey, ec.publicKey],
      [ec.privateKey, { keys: [{ ...(await exportJWK(ec.publicKey)), kid: "k1" }] }],
    ] as const) {
      const token = await tokenMinter({ issuer, privateKey: signing, keyId: "k1" })(request());
      expect((await tokenVerifier({ issuer, audience, keys })(token, read)).subject).toBe("alice");
    }
  });
});

test("options that would weaken a token are refused, naming the field", async () => {
  const secret = createSecretKey(Buffer.alloc(32));
  expect(() => tokenMinter({ issuer, privateKey: secret })).toThrow(/privateKey/);
  expect(() => tokenMinter({ issuer, privateKey: publicKey })).toThrow(/privateKey/);
  expect(() => tokenMinter({ issuer, privateKey, ttlSeconds: Infinity })).toThrow(/ttlSeconds/);
  expect(() => tokenVerifier({ issuer, audience: undefined as never, keys: publicKey })).toThrow(/audience/);
  expect(() => tokenVerifier({ issuer, audience, keys: secret })).toThrow(/keys/);
  expect(() => tokenVerifier({ issuer, audience, keys: "http://keys.example/jwks" })).toThrow(/https/);
  await expect(verify(await mint(request()), {} as never)).rejects.toThrow(/scope/);
});

test("a required scope that was looked up and not found does not pass for none", async () => {
  await expect(verify(await mint(request()), { scope: [undefined as never] })).rejects.toMatchObject({
    code: "invalid_options",
  });
});

test("a required scope that a condition has left out is not needed", async () => {
  const token = await mint(request());
  await expect(
    verify(token, { scope: ["cases:read", false as never, undefined as never] }),
  ).resolves.toBeDefined();
  await expect(verify(token, { scope: false as never })).rejects.toMatchObject({ code: "invalid_options" });
});

test("forebear/tokens does not load LangChain", async () => {
  const { build } = await import("esbuild");
  const { metafile } = await build({
    entryPoints: [new URL("../../src/grants/tokens/index.ts", import.meta.url).pathname],
    bundle: true,
    platform: "node",
    write: false,
    metafile: true,
  });
  const inputs = Object.keys(metafile.inputs);
  expect(inputs.some((file) => file.includes("jose"))).toBe(true);
  expect(inputs.filter((file) => file.includes("langchain"))).toEqual([]);
});
