import { exportJWK, generateKeyPair, SignJWT } from "jose";

const TENANT_ID = "aaaabbbb-0000-cccc-1111-dddd2222eeee";
const ENTRA = { iss: `https://login.microsoftonline.com/${TENANT_ID}/v2.0`, tid: TENANT_ID, ver: "2.0" };

/** Access tokens in the shapes that each issuer gives them. None comes from a running server. */
export const accessTokens = (aud: string, right: string) => ({
  keycloak: {
    iss: "https://sso.example/realms/shop",
    aud: [aud, "account"],
    sub: "f81d4fae",
    typ: "Bearer",
    azp: "agents.billing",
    acr: "1",
    scope: `profile ${right} email`,
    realm_access: { roles: ["offline_access", "uma_authorization", "default-roles-shop", "admin"] },
    resource_access: { "agents.billing": { roles: [right] }, account: { roles: ["view-profile"] } },
    organization: { acme: { id: "42" } },
    preferred_username: "service-account-billing",
  },
  auth0: {
    iss: "https://shop.eu.auth0.example/",
    aud: [aud, "https://shop.eu.auth0.example/userinfo"],
    sub: "Kq3v@clients",
    azp: "Kq3v",
    gty: "client-credentials",
    scope: right,
    permissions: [right],
    org_id: "org_9ybsU1",
    "https://shop.example/roles": [right],
  },
  entraApp: {
    ...ENTRA,
    aud,
    sub: "7d1f",
    oid: "7d1f",
    azp: "11bb",
    azpacr: "1",
    idtyp: "app",
    roles: [right],
  },
  entraUser: { ...ENTRA, aud, sub: "pairwise", oid: "90ce", azp: "11bb", scp: `User.Read ${right}` },
});

/** As Entra's, the key set names no algorithm. As Keycloak's, it has a key for encryption too. */
export async function rsaIssuer() {
  const { publicKey, privateKey } = await generateKeyPair("RS256");
  const key = await exportJWK(publicKey);
  const keys = [
    { ...key, kid: "encrypting", use: "enc", alg: "RSA-OAEP" },
    { ...key, kid: "signing", use: "sig" },
  ];
  const sign = (claims: object, typ = "JWT") =>
    new SignJWT({ ...claims })
      .setProtectedHeader({ alg: "RS256", typ, kid: "signing" })
      .setIssuedAt()
      .setExpirationTime("5m")
      .sign(privateKey);
  return { jwks: { keys }, sign };
}
