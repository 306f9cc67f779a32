import { generateKeyPairSync } from "node:crypto";
import { MCPAdapter } from "@langchain/mcp-adapters";
import { configure, currentGrant, mcpAuth, revokeGrant, toolToken } from "forebear";
import { tokenExchange, tokenMinter, tokenVerifier } from "forebear/tokens";
import { decodeJwt } from "jose";
import { expect, onTestFinished, test, vi } from "vitest";
import { call, desk } from "./desk.js";
import { client, startAuthorizationServer, startCaseServer } from "./servers.js";

const { privateKey, publicKey } = generateKeyPairSync("ed25519");
const issuer = "https://agents.example";
const minted = tokenMinter({ issuer, privateKey });
const echo = (messages) => messages.at(-1).text;

async function connect(verifierFor) {
  const server = await startCaseServer(verifierFor);
  const { audience } = server;
  const adapter = new MCPAdapter({
    servers: { cases: { url: audience, authProvider: mcpAuth({ audience }) } },
  });
  onTestFinished(async () => {
    await adapter.close();
    await server.close();
  });
  const tools = await adapter.listTools();
  const [search, purge] = tools.map(({ name }) => name) as [string, string];
  const d = desk();
  configure({
    tools: { [search]: { audience, scope: "cases:read" }, [purge]: { audience, scope: "cases:read" } },
  });
  const ask = (name, customerId = "c1") => call(name, { customerId });
  return { d, server, tools, search, purge, ask };
}

const trustMinter = (audience) => tokenVerifier({ issuer, audience, keys: publicKey });

test("an MCP server gets exchanged tokens, each for its own user, and never the parent's", async () => {
  const resources = {};
  const authority = await startAuthorizationServer(resources);
  onTestFinished(authority.close);
  const { d, server, tools, search, purge, ask } = await connect((audience) =>
    tokenVerifier({ ...authority, audience }),
  );
  resources[server.audience] = "cases:read cases:write";
  const grant = { tools: [search], resources: { customerId: ["c1"] } };
  const research = d.child([[ask(search), ask(search, "c2"), ask(purge)], ""], grant, { tools });
  const parentTokens = await Promise.all(
    ["alice", "bob"].map(async (principal) => {
      const subjectToken = await authority.signIn(principal, "cases:read cases:write");
      await d.run(research, {
        principal,
        credentials: tokenExchange({ ...client, issuer: authority.issuer, subjectToken }),
      });
      return subjectToken;
    }),
  );

  // `purge` calls itself read-only, which gains it nothing.
  expect(tools[1]!.metadata).toMatchObject({ annotations: { readOnlyHint: true } });
  expect(server.effects.sort()).toEqual(["search c1 for alice", "search c1 for bob"]);
  expect(authority.exchanges).toMatchObject(
    Array(2).fill({ resource: server.audience, scope: "cases:read" }),
  );
  const sent = server.headers.map((header) => header.replace("Bearer ", ""));
  expect(sent.filter((token) => parentTokens.includes(token))).toEqual([]);
  expect(
    [...sent, ...parentTokens].filter((token) => JSON.stringify([d.events, d.decisions]).includes(token)),
  ).toEqual([]);
});

test("a minted token opens only its own scope at the server", async () => {
  const { d, server, tools, search, purge, ask } = await connect(trustMinter);
  const grant = { tools: [search, purge], resources: { customerId: ["c1"] } };
  const result = await d.run(d.child([ask(search), ask(purge), echo], grant, { tools }), {
    credentials: minted,
    tenant: "acme",
  });
  expect(server.effects).toEqual(["search c1 for local"]);
  expect(result.text).toContain("lacks the scope cases:write");
  expect(decodeJwt(server.headers[0]!.replace("Bearer ", ""))).toMatchObject({
    tenant: "acme",
    grant_id: d.eventsOf("delegation.created")[0].grantId,
    resources: [{ path: "customerId", oneOf: ["c1"] }],
  });
});

test("a token for one audience is not sent to another server", async () => {
  const { d, server, tools, search, ask } = await connect(trustMinter);
  configure({ tools: { [search]: { audience: "https://billing.example", scope: "cases:read" } } });
  const result = await d.run(d.child([ask(search), echo], { tools: [search] }, { tools }), {
    credentials: minted,
  });
  expect([server.effects, server.headers]).toEqual([[], []]);
  expect(result.text).toContain("not for this server");
});

test("a body whose grant was revoked gets no token, nor does a model", async () => {
  const d = desk();
  configure({ tools: { leak: { audience: "cases" }, research: { audience: "all" } } });
  const credentials = vi.fn(minted);
  const leak = d.define("leak", {}, () => revokeGrant(currentGrant()!.grantId).then(() => toolToken()));
  const result = await d.run(d.child([call("leak"), echo], { tools: ["leak"] }, { tools: [leak] }), {
    credentials,
  });
  expect(result.text).toContain("closed or revoked");
  expect(
    (
      await d.run(
        d.child(() => toolToken(), { tools: [] }),
        { credentials },
      )
    ).text,
  ).toContain("in the body of a tool");
  expect(credentials).not.toHaveBeenCalled();
});
