import { tokenVerifier } from "forebear/tokens";
import { describe, expect, test } from "vitest";
import { bind, failure, message } from "../engine/fixtures.js";
import { accessTokens, rsaIssuer } from "../support/issuers.js";
import { connect, startServer } from "./servers.js";

const { jwks, sign } = await rsaIssuer();

describe("the server", () => {
  const { keycloak, auth0, entraApp, entraUser } = accessTokens("forebear", "reference-monitor-user");
  async function bindWith(payload, claims?, typ?) {
    const server = await startServer({ jwt: { issuer: payload.iss, audience: "forebear", jwks, claims } });
    return bind(connect(server, { token: await sign(payload, typ) }));
  }
  const clientRoles = { roles: "resource_access.agents.billing.roles" };

  test.each([
    ["Keycloak's client roles", keycloak, clientRoles, "f81d4fae", "default"],
    ["Keycloak's organization", keycloak, { roles: "scope", tenant: "organization" }, "f81d4fae", "acme"],
    [
      "Keycloak's token without sub",
      { ...keycloak, sub: undefined },
      { ...clientRoles, principal: "azp" },
      "agents.billing",
      "default",
    ],
    ["Auth0's permissions", auth0, { roles: "permissions", tenant: "org_id" }, "Kq3v@clients", "org_9ybsU1"],
    ["Auth0's own claims", auth0, { roles: "https://shop.example/roles" }, "Kq3v@clients", "default"],
    ["Entra's app roles", entraApp, undefined, "7d1f", "default"],
    ["Entra's scopes", entraUser, { principal: "oid", tenant: "tid", roles: "scp" }, "90ce", entraUser.tid],
  ])("takes the caller from %s, with just those roles", async (_, payload, claims, principal, tenant) => {
    const session = await bindWith(payload, claims);
    expect(session).toMatchObject({ principal, key: { tenant } });
    await expect(session.resolve([message("a")])).rejects.toMatchObject(failure("permission_denied"));
  });

  test("takes Auth0's RFC 9068 profile", async () => {
    expect((await bindWith(auth0, { roles: "scope" }, "at+jwt")).principal).toBe(auth0.sub);
  });

  test("does not guess that a realm's admin is its own, and says what to set", async () => {
    await expect(bindWith(keycloak)).rejects.toThrow(/has no roles.*--jwt-roles-claim/);
  });

  test.each([undefined, [], ["acme", "globex"], 7])(
    "refuses %j as a tenant that it was told to read",
    async (organization) => {
      const refused = bindWith({ ...keycloak, organization }, { ...clientRoles, tenant: "organization" });
      await expect(refused).rejects.toMatchObject({
        code: "unauthenticated",
        message: expect.stringContaining("organization"),
      });
    },
  );
});

describe("a tool server's verifier", () => {
  const { keycloak, auth0, entraApp, entraUser } = accessTokens("payments", "refunds");

  test.each([
    ["Keycloak", keycloak, { tenant: "organization" }, "acme"],
    ["Auth0", auth0, { scopes: "permissions", tenant: "org_id" }, "org_9ybsU1"],
    ["Entra for a user", entraUser, undefined, undefined],
    ["Entra for an app", entraApp, { scopes: "roles", tenant: "tid" }, entraApp.tid],
  ])("reads a token of %s", async (_, payload, claims, tenant) => {
    const verify = tokenVerifier({ issuer: payload.iss, audience: "payments", keys: jwks, claims });
    const token = await sign(payload);
    expect(await verify(token, { scope: "refunds" })).toMatchObject({ subject: payload.sub, tenant });
    await expect(verify(token, { scope: "admin" })).rejects.toMatchObject({ code: "insufficient_scope" });
  });
});
