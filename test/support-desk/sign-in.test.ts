import { expect, onTestFinished, test, vi } from "vitest";
import { authenticate, openDesk, provider, signIn } from "./desks.js";

const staffAt = async (url, headers) => (await (await fetch(`${url}/me`, { headers })).json()).staff;

test("the tenant and roles are the provider's, until the sign-out", async () => {
  const { url } = await openDesk();
  const headers = await signIn(url, "clerk@globex.example");
  expect(await staffAt(url, headers)).toEqual({
    id: "clerk@globex.example",
    tenant: "globex",
    roles: ["clerk"],
  });
  await fetch(`${url}/sign-out`, { method: "POST", headers });
  expect(await staffAt(url, headers)).toBeUndefined();
});

test("a sign-in expires, and neither a made-up cookie nor a stored row is one", async () => {
  const { url, storage } = await openDesk();
  const headers = await signIn(url, "manager@acme.example");
  const [{ token_hash }] = await storage.query("SELECT token_hash FROM sign_ins");
  for (const cookie of ["desk_tenant=acme", "desk_token=", `desk_token=${token_hash}`])
    expect((await fetch(`${url}/tenants/acme/tickets/1001`, { headers: { cookie } })).status).toBe(401);
  await storage.query("UPDATE sign_ins SET expires = $1 RETURNING 1", Date.now() - 1);
  expect(await staffAt(url, headers)).toBeUndefined();
});

test("an account without a role at the desk is not let in", async () => {
  const { url } = await openDesk();
  const { callback, visit, headers } = await authenticate(url, "intern@acme.example");
  expect([(await visit(callback)).status, await staffAt(url, headers())]).toEqual([403, undefined]);
});

test("the provider's answer counts once, and only in the browser that asked", async () => {
  const log = vi.spyOn(console, "error").mockImplementation(() => undefined);
  onTestFinished(() => log.mockRestore());
  const { url } = await openDesk();
  const start = () => authenticate(url, "manager@acme.example");
  const [own, other, third] = [await start(), await start(), await start()];
  const get = async (address, headers) => (await fetch(address, { headers, redirect: "manual" })).status;
  // With its own state and another's code, it is PKCE that refuses.
  const swapped = new URL(other.callback);
  swapped.searchParams.set("code", third.callback.searchParams.get("code"));
  expect([
    await get(own.callback, {}),
    await get(own.callback, other.headers()),
    await get(swapped, other.headers()),
    await get(own.callback, own.headers()),
    await get(own.callback, own.headers()),
  ]).toEqual([400, 400, 400, 303, 400]);
});

test("a script signs in as a clerk, with the local provider only", async () => {
  const post = ({ url }) => fetch(`${url}/me`, { method: "POST", body: '{"tenant":"globex"}' });
  const local = await openDesk();
  const cookie = (await post(local)).headers.get("set-cookie")!.split(";")[0];
  expect(await staffAt(local.url, { cookie })).toMatchObject({ tenant: "globex", roles: ["clerk"] });
  const refused = await post(await openDesk({}, undefined, 0, { ...provider, isOpen: undefined }));
  expect([refused.status, refused.headers.get("set-cookie")]).toEqual([403, null]);
});
