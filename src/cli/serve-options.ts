/** Turns the flags of `forebear serve`, and the files that they name, into the options of `serve()`. */

import { memoryStore } from "../engine/store/memory-store.js";
import type { ApiKey, JwtOptions, ServeOptions, ServerCredential, ServerLimits } from "../remote/index.js";
import { LIMIT_NAMES } from "../remote/server/options.js";
import { importFunctors, readPolicy } from "../replay/input/modules.js";
import { InputError } from "../replay/input/input-error.js";
import { storeAt } from "../replay/input/store.js";
import { type Field, readYaml } from "../replay/input/yaml-file.js";

export interface ServeFlags extends Partial<ServerLimits> {
  host?: string;
  port?: number;
  store?: string;
  retention?: number;
  tlsCert?: string;
  tlsKey?: string;
  tlsClientCa?: string;
  insecure?: boolean;
  apiKeys?: string;
  jwtIssuer?: string;
  jwtAudience?: string;
  jwtKeys?: string;
  jwtPrincipalClaim?: string;
  jwtTenantClaim?: string;
  jwtRolesClaim?: string;
  auth: boolean;
  policy?: string;
  functors?: string;
  clientFact?: string[];
  credentials?: string;
  proxyOrigin?: string[];
  logLevel?: ServeOptions["logLevel"];
  shutdownGraceMs?: number;
}

/** `${NAME}` stands for an environment variable, so that the file need hold no secret. */
function secretIn(field: Field): string {
  return field
    .name()
    .replace(
      /\$\{(\w+)\}/g,
      (_, name: string) =>
        process.env[name]?.trim() || field.fail(`needs the variable ${name}, which is not set`),
    );
}

async function readApiKeys(path: string): Promise<ApiKey[]> {
  return (await readYaml(path, "the file of API keys")).list("an API key").map((entry: Field) => {
    const { key, sha256, principal, tenant, roles } = entry.map([
      "key",
      "sha256",
      "principal",
      "tenant",
      "roles",
    ]);
    if (!principal) entry.fail('needs a "principal"');
    if (!key === !sha256) entry.fail('needs either "key" or "sha256"');
    return {
      key: key && secretIn(key),
      sha256: sha256?.name(),
      principal: principal.name(),
      tenant: tenant?.name(),
      roles: roles?.texts(),
    };
  });
}

async function readCredentials(path: string): Promise<Record<string, ServerCredential>> {
  const read = (entry: Field): ServerCredential => {
    const { origins, headers, tenants } = entry.map(["origins", "headers", "tenants"]);
    if (!origins || !headers) entry.fail('needs "origins" and "headers"');
    return {
      origins: origins.texts(),
      headers: Object.fromEntries(headers.entries().map(([name, value]) => [name, secretIn(value)])),
      tenants: tenants?.texts(),
    };
  };
  return Object.fromEntries(
    (await readYaml(path, "the file of credentials")).entries().map(([id, entry]) => [id, read(entry)]),
  );
}

async function readJwt({
  jwtIssuer: issuer,
  jwtAudience: audience,
  jwtKeys,
  jwtPrincipalClaim: principal,
  jwtTenantClaim: tenant,
  jwtRolesClaim: roles,
}: ServeFlags): Promise<JwtOptions | undefined> {
  const claims = { principal, tenant, roles };
  if (![issuer, audience, jwtKeys, principal, tenant, roles].some(Boolean)) return undefined;
  if (!issuer || !audience || !jwtKeys)
    throw new InputError("--jwt-issuer, --jwt-audience and --jwt-keys go together");
  if (jwtKeys.includes("://")) return { issuer, audience, claims, jwks: jwtKeys };
  const file = await readYaml(jwtKeys, "the key set");
  return {
    issuer,
    audience,
    claims,
    jwks: Object.fromEntries(file.entries().map(([name, { value }]) => [name, value])) as JwtOptions["jwks"],
  };
}

function readTls({ tlsCert: cert, tlsKey: key, tlsClientCa: clientCa }: ServeFlags): ServeOptions["tls"] {
  if (cert && key) return { cert, key, clientCa };
  if (cert || key || clientCa) throw new InputError("TLS needs both --tls-cert and --tls-key");
  return undefined;
}

export async function serveOptions(flags: ServeFlags): Promise<ServeOptions> {
  const {
    host,
    port,
    insecure,
    policy,
    logLevel,
    shutdownGraceMs,
    store,
    retention: retentionSeconds,
  } = flags;
  if (flags.functors !== undefined && policy === undefined) throw new InputError("--functors needs --policy");
  return {
    host,
    port,
    insecure,
    tls: readTls(flags),
    noAuth: !flags.auth,
    apiKeys: flags.apiKeys === undefined ? undefined : await readApiKeys(flags.apiKeys),
    jwt: await readJwt(flags),
    pinnedPolicy:
      policy === undefined ? undefined : await readPolicy(policy, await importFunctors(flags.functors)),
    clientFacts: flags.clientFact,
    credentials: flags.credentials === undefined ? undefined : await readCredentials(flags.credentials),
    proxyOrigins: flags.proxyOrigin,
    limits: Object.fromEntries(LIMIT_NAMES.map((name) => [name, flags[name]])),
    logLevel,
    shutdownGraceMs,
    store:
      store === undefined ? memoryStore({ retentionSeconds }) : await storeAt(store, { retentionSeconds }),
  };
}
