import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { compilePolicy, instrument, localEngine, session } from "forebear";
import { describe, expect, test, vi } from "vitest";
import { allowOrigins, listen } from "./server.js";

const keptFetch = fetch;
instrument({ http: true });

const under = (source, body, options = {}) =>
  session({ policy: compilePolicy(source), ...options }, body) as Promise<any>;
const INJECT = 'ApplyTransform(i, "key") :- Request(i, _).\n';
const SECRET = "Bearer engine-held-secret";
const holding = (server, headers: any = { authorization: SECRET }) =>
  localEngine({ credentials: { key: { origins: [server.origin], headers } } });

describe("checks", () => {
  test("a denial is a 403 and nothing is sent, loopback or not", async () => {
    const [allowed, other] = [await listen(), await listen()];
    const response = await under(allowOrigins(allowed), () =>
      fetch(other.origin, { method: "POST", body: "data" }),
    );
    expect([response.status, response.headers.get("x-forebear-denied")]).toEqual([403, "true"]);
    expect((await response.json()).error.message).toMatch(/^Forebear denied the request: /);
    expect(other.received).toEqual([]);
  });

  test("outside a session, and for data URLs, fetch is unchanged", async () => {
    const server = await listen();
    expect((await fetch(server.redirect("/next"))).url).toBe(`${server.origin}/next`);
    expect(await under("", async () => (await fetch("data:,hello")).text())).toBe("hello");
  });

  test("repeating instrument() checks a request once", async () => {
    const server = await listen();
    const onDecision = vi.fn();
    instrument({ http: true });
    await under(allowOrigins(server), () => fetch(server.origin), { onDecision });
    expect(onDecision).toHaveBeenCalledOnce();
  });

  test("the policy sees the method and body, in whatever form they are given", async () => {
    const server = await listen();
    const policy = `${allowOrigins(server)}
      Unauthorized(i) :- Actions(i, $HTTPRequest(_, body, _)), @str_contains(body, "secret") = 1.
      Unauthorized(i) :- ActionMetadata(i, "forebear.http_method", "DELETE", _).`;
    const forms = (text) => {
      const form = new FormData();
      form.set("field", text);
      return [text, Buffer.from(text), new URLSearchParams({ text }), form, new Blob([text]).stream()];
    };
    const post = (body) =>
      fetch(new Request(server.origin, { method: "POST", body, duplex: "half" } as RequestInit));
    const statuses = (text) =>
      under(policy, () => Promise.all(forms(text).map(async (body) => (await post(body)).status)));
    expect(await statuses("secret")).toEqual(Array(5).fill(403));
    expect(await statuses("public")).toEqual(Array(5).fill(200));
    expect((await under(policy, () => fetch(server.origin, { method: "delete" }))).status).toBe(403);
    expect(server.received.map(({ body }) => body.includes("public"))).toEqual(Array(5).fill(true));
  });

  test("what is sent is what was checked, even if the caller changes it meanwhile", async () => {
    const [server, other] = [await listen(), await listen()];
    await under(allowOrigins(server), () => {
      const [url, body, headers] = [new URL(server.origin), Buffer.from("public"), { "x-note": "public" }];
      const sent = fetch(url, { method: "POST", body, headers });
      url.href = other.origin;
      body.write("secret");
      headers["x-note"] = "secret";
      return sent;
    });
    expect(server.received).toMatchObject([{ body: "public", headers: { "x-note": "public" } }]);
  });

  test("a request from the session's own body has unattributed ancestry", async () => {
    const server = await listen();
    const policy = `${allowOrigins(server)} Unauthorized(i) :- Request(i, _), DependsOnUnattributedInput().`;
    expect((await under(policy, () => fetch(server.origin))).status).toBe(403);
  });

  test("observe mode, approval and passthrough let a request go", async () => {
    const server = await listen();
    const asking = `${allowOrigins(server)}// @ask\nUnauthorized(i) :- Request(i, _).`;
    const status = async (source, options?) =>
      (await under(source, () => fetch(server.origin), options)).status;
    expect(await status("", { mode: "observe" })).toBe(200);
    expect(await status("AllowPassthrough(i) :- Request(i, _).")).toBe(200);
    expect(await status(asking, { onAsk: () => true })).toBe(200);
    expect([await status(asking, { onAsk: () => false }), await status(asking)]).toEqual([403, 403]);
    expect(server.received).toHaveLength(3);
  });

  test("a client that kept the earlier fetch is refused in a session only", async () => {
    const server = await listen();
    const refusal = {
      cause: { name: "InstrumentationError", message: expect.stringMatching(/guarded fetch/) },
    };
    await expect(under(allowOrigins(server), () => keptFetch(server.origin))).rejects.toMatchObject(refusal);
    expect(server.received).toEqual([]);
    expect((await keptFetch(server.origin)).status).toBe(200);
  });

  test("a request made after its session ended is refused", async () => {
    const server = await listen();
    const { late } = await under(allowOrigins(server), () => ({
      late: sleep(20).then(() => fetch(server.origin)),
    }));
    await expect(late).rejects.toMatchObject({ code: "session_ended" });
    expect(server.received).toEqual([]);
  });
});

describe("redirects", () => {
  test("each hop is checked", async () => {
    const [server, forbidden] = [await listen(), await listen()];
    const decisions = [];
    const url = server.redirect(server.redirect(forbidden.origin));
    const response = await under(allowOrigins(server), () => fetch(url), {
      onDecision: (decision) => decisions.push(decision),
    });
    expect(response.status).toBe(403);
    expect(decisions.map(({ verdict }) => verdict)).toEqual(["allow", "allow", "deny"]);
    expect(forbidden.received).toEqual([]);
  });

  test("an API key does not follow to another origin", async () => {
    const [server, other] = [await listen(), await listen()];
    await under(allowOrigins(server, other), () =>
      fetch(server.redirect(other.origin), { headers: { "x-api-key": "mine" } }),
    );
    expect([server, other].map(({ received }) => received[0].headers["x-api-key"])).toEqual([
      "mine",
      undefined,
    ]);
  });
});

describe("credentials", () => {
  test("the engine adds them, and no secret reaches a decision or the store", async () => {
    const server = await listen();
    const engine = holding(server, async () => ({ authorization: SECRET }));
    const decisions = [];
    const policy = `${allowOrigins(server)}${INJECT}
      DenialReason(i, "block", headers, "") :- Actions(i, $HTTPRequest(_, "deny me", headers)).`;
    const headers = { authorization: "app-secret", "x-api-key": "app-secret" };
    const post = (body) =>
      fetch(`${server.origin}/?api_key=app-secret&q=shown`, { method: "POST", headers, body });
    const options = { engine, id: "s", onDecision: (decision) => decisions.push(decision) };
    const statuses = await under(
      policy,
      async () => [(await post("data")).status, (await post("deny me")).status],
      options,
    );
    expect(statuses).toEqual([200, 403]);
    expect(server.received).toMatchObject([{ headers: { authorization: SECRET }, body: "data" }]);
    const kept = JSON.stringify([decisions, await engine.readSession({ tenant: "default", id: "s" })]);
    expect(kept).toContain("q=shown");
    expect(kept).not.toContain("-secret");
  });

  test("they do not follow a redirect to another origin, even if the policy says so", async () => {
    const [server, other] = [await listen(), await listen()];
    const engine = holding(server, { "x-custom": SECRET });
    const visit = (rule) =>
      under(allowOrigins(server, other) + rule, () => fetch(server.redirect(other.origin)), { engine });
    expect((await visit(INJECT)).status).toBe(403);
    expect(other.received).toEqual([]);
    await visit(
      `ApplyTransform(i, "key") :- Request(i, url), @str_starts_with(url, "${server.origin}/") = 1.`,
    );
    expect(server.received.map(({ headers }) => headers["x-custom"])).toEqual([SECRET, SECRET]);
    expect(other.received.map(({ headers }) => headers["x-custom"])).toEqual([undefined]);
  });

  test("a transform that cannot be applied stops the request", async () => {
    const server = await listen();
    const policy = allowOrigins(server) + INJECT;
    const unknown = await under(policy, () => fetch(server.origin));
    expect((await unknown.json()).error.message).toMatch(/holds no such credential/);
    const options = { engine: holding(server), onAsk: () => true };
    const asked = await under(
      `${policy}// @ask\nUnauthorized(i) :- Request(i, _).`,
      () => fetch(server.origin),
      options,
    );
    expect((await asked.json()).error.message).toMatch(/need no approval/);
    expect(server.received).toEqual([]);
  });

  test("the engine checks for itself before it sends", async () => {
    const server = await listen();
    const bound = await holding(server).bind({
      id: "s",
      named: false,
      policy: compilePolicy(INJECT),
      facts: [],
    });
    expect((await bound.send([], new Request(server.origin), [])).status).toBe(403);
    expect(server.received).toEqual([]);
  });

  test.each([
    { headers: { a: "b" } },
    { origins: ["api.example.com"], headers: { a: "b" } },
    { origins: ["https://example.com/v1"], headers: { a: "b" } },
    { origins: ["https://example.com"], headers: { a: undefined } },
    { origins: ["https://example.com"], headers: { a: "top\nsecret" } },
  ])("a bad credential is refused without being quoted: %j", (key: any) => {
    expect(() => localEngine({ credentials: { key } })).toThrow(/^The credential "key" needs (?!.*secret)/s);
  });
});

describe.each(["directly", "through the engine"])("a response sent %s", (route) => {
  test("streams, and an abort ends it even after a garbage collection", async () => {
    let upstream;
    const server = await listen((_, response) => (upstream = response).write("first"));
    const controller = new AbortController();
    const policy = allowOrigins(server) + (route === "directly" ? "" : INJECT);
    const open = async () => ({
      body: (await fetch(server.origin, { signal: controller.signal })).body.getReader(),
    });
    const { body } = await under(policy, open, { engine: holding(server) });
    const next = async () => Buffer.from((await body.read()).value).toString();
    expect(await next()).toBe("first");
    upstream.write("second");
    expect(await next()).toBe("second");
    setFlagsFromString("--expose-gc");
    await sleep(10);
    runInNewContext("gc")();
    controller.abort();
    await expect(Promise.race([next(), sleep(2000)])).rejects.toMatchObject({ name: "AbortError" });
  });
});
