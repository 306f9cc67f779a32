// An OpenID provider to try the desk with. It asks for no password, so use --issuer for anything else.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import Provider from "oidc-provider";
import type { IdentityProvider } from "./sign-in.js";

const ACCOUNTS = new Map([
  ["clerk@acme.example", { tenant: "acme", roles: ["clerk"] }],
  ["manager@acme.example", { tenant: "acme", roles: ["manager"] }],
  ["intern@acme.example", { tenant: "acme", roles: [] }],
  ["clerk@globex.example", { tenant: "globex", roles: ["clerk"] }],
  ["manager@globex.example", { tenant: "globex", roles: ["manager"] }],
]);

const STYLE = await readFile(new URL("public/page.css", import.meta.url), "utf8");

const page = (content: string): string => `<!doctype html><html lang="en"><title>Sign in</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<style>${STYLE}</style><main class="notice">${content}</main>`;

const CHOICE = page(`<h1>Choose an account</h1><p>This identity provider is for trying the desk.</p>
<form>${[...ACCOUNTS.keys()].map((id) => `<button name="account" value="${id}">${id}</button>`).join("")}</form>`);
const EXPIRED = page("<h1>This sign-in has ended</h1><p>Go back to the desk and start another.</p>");

/** Listens on a free port of 127.0.0.1. */
export async function startLocalProvider(): Promise<IdentityProvider & { close(): void }> {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const issuer = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const [clientId, clientSecret] = ["support-desk", randomUUID()];
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const provider = new Provider(issuer, {
    clients: [
      {
        client_id: clientId,
        client_secret: clientSecret,
        token_endpoint_auth_method: "client_secret_post",
        // A native client may be on any port of these hosts.
        application_type: "native",
        redirect_uris: ["http://127.0.0.1/callback", "http://localhost/callback"],
      },
    ],
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    claims: { openid: ["sub", "tenant", "roles"] },
    findAccount: (_context, sub) => ({ accountId: sub, claims: () => ({ sub, ...ACCOUNTS.get(sub) }) }),
    // Its session cookie never comes back, so each sign-in chooses an account anew.
    cookies: { keys: [randomUUID()], long: { path: "/unused", httpOnly: true } },
    features: { devInteractions: { enabled: false } },
    ttl: { AccessToken: 60, Grant: 600, IdToken: 60, Interaction: 600, Session: 600 },
    renderError: (context) => void (context.body = EXPIRED),
  });
  provider.use(async (context, next) => {
    if (!context.path.startsWith("/interaction/")) return next();
    const { req: request, res: response } = context;
    const isPending = await provider.interactionDetails(request, response).then(Boolean, () => false);
    const accountId = String(context.query.account);
    if (!isPending || !ACCOUNTS.has(accountId)) return void (context.body = isPending ? CHOICE : EXPIRED);
    const grant = new provider.Grant({ accountId, clientId });
    grant.addOIDCScope("openid");
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    context.redirect(await provider.interactionResult(request, response, result));
  });
  const handle = provider.callback();
  server.on("request", (request, response) => void handle(request, response));
  return { issuer, clientId, clientSecret, isOpen: true, close: () => server.close().closeAllConnections() };
}
