import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { status } from "@grpc/grpc-js";
import { compilePolicy, loadPolicy, localEngine, memoryStore } from "forebear";
import { remoteEngine } from "forebear/remote";
import { afterEach, describe, expect, test, vi } from "vitest";
import { bind, call, converse, failure, message, secret, TAINT_SOURCE, verdict } from "../engine/fixtures.js";
import { connect, scratchDirectory, startRelay, startServer } from "./servers.js";

afterEach(() => vi.unstubAllEnvs());

async function relayed(options?: { sasyOnly?: boolean }, engineOptions = {}) {
  const relay = await startRelay(await startServer(), options);
  const session = await bind(connect(relay, engineOptions));
  relay.names();
  return { relay, session };
}

const failWith = (code: status) => () => Promise.reject({ code, details: "injected" });

describe("rulings", () => {
  test("come back as the embedded engine gives them, with each rule's own file and line", async () => {
    const directory = scratchDirectory();
    writeFileSync(join(directory, "taint.dl"), TAINT_SOURCE.replace("IsToolCall(a)", 'IsTool(a, "publish")'));
    writeFileSync(
      join(directory, "main.dl"),
      `#include "taint.dl"
       IsAuthorized(i) :- Actions(i, a), IsTool(a, "wire").
       IsAuthorized(i) :- Actions(i, a), IsTool(a, "audit"), HasRole("auditor").
       // @ask
       // @deny_message: Needs a second look
       // @suggestion: Wait for it
       Unauthorized(i) :- Actions(i, a), IsTool(a, "wire").
       ApplyTransform(i, "sign") :- Actions(i, a), IsTool(a, "wire").`,
    );
    const policy = await loadPolicy(join(directory, "main.dl"));
    const rulingsOn = async (engine) => {
      const session = await bind(engine, { id: "same", policy });
      const ids = await session.resolve([
        secret("read"),
        message("draft", ["read"]),
        message("send", ["draft"]),
      ]);
      return session.check(ids.slice(2), ["publish", "wire", "audit", "unheard of"].flatMap(call));
    };
    const remote = await rulingsOn(connect(await startServer()));
    expect(remote).toEqual(await rulingsOn(localEngine()));
    expect(remote.map((ruling) => ruling.verdict)).toEqual(["deny", "ask", "deny", "deny"]);
    expect(remote[0].reasons[0]).toMatchObject({
      rule: { file: expect.stringMatching(/taint\.dl$/), line: 4 },
      causes: [{ tool: "read_secret" }],
    });
  });

  test.each([false, true])(
    "an evaluation failure is an error, not a denial (SASY only: %s)",
    async (sasyOnly) => {
      const relay = await startRelay(await startServer(), { sasyOnly });
      const policy = compilePolicy(
        `IsAuthorized(i) :- Actions(i, a), a = $CallTool(name, _), 1 / (strlen(name) - 4) = 0.`,
      );
      const session = await bind(connect(relay), { policy });
      expect(await verdict(session, [], "publish")).toBe("allow");
      await expect(verdict(session, [], "four")).rejects.toMatchObject(
        sasyOnly ? { name: "EngineError" } : { name: "PolicyError", code: "evaluation" },
      );
    },
  );

  test("an answer that is short or unknown never passes for an allow", async () => {
    const { relay, session } = await relayed();
    for (const answer of [{}, { rulings: [{}] }]) {
      relay.intercept = () => answer;
      await expect(verdict(session, [])).rejects.toMatchObject(failure("internal"));
    }
    relay.intercept = () => ({ ids: ["other"] });
    await expect(session.resolve([message("a")])).rejects.toMatchObject(failure("internal"));
  });

  test("a policy's own functors are refused by name", async () => {
    const source = `.functor risky(x: symbol): unsigned
      IsAuthorized(i) :- Actions(i, a), a = $CallTool(name, _), @risky(name) = 0.`;
    const policy = compilePolicy(source, { functors: { risky: () => 0 } });
    await expect(bind(connect(await startServer()), { policy })).rejects.toThrow(/@risky/);
  });
});

describe("input lists", () => {
  test("a step costs the same number of bytes however long the history is", async () => {
    const { relay, session } = await relayed();
    const history = await converse(session, 100);
    await verdict(session, history);
    const sizes = relay.calls.map(({ bytes }) => bytes);
    expect(Math.max(...sizes)).toBeLessThan(1000);
    const { edges } = await session.slice(history.at(-2), 1);
    const inputs = edges.filter(({ destination }) => destination === history.at(-2));
    expect(inputs.map(({ source }) => source)).toEqual(history.slice(0, -2));
  });

  test("a list that parts from the last one keeps exactly its own inputs", async () => {
    const { session } = await relayed();
    const plain = await session.resolve(Array.from({ length: 12 }, (_, at) => message(`m${at}`)));
    const [read] = await session.resolve([secret("read")]);
    const [tainted] = await session.resolve([
      message("tainted", [...plain.slice(0, 8), read, ...plain.slice(8)]),
    ]);
    const [clean] = await session.resolve([message("clean", plain)]);
    const [cut] = await session.resolve([message("cut", [...plain.slice(0, 8), read])]);
    expect(await Promise.all([tainted, clean, cut].map((id) => verdict(session, [id])))).toEqual([
      "deny",
      "allow",
      "deny",
    ]);
  });
});

describe.each([false, true])("failures (SASY only: %s)", (sasyOnly) => {
  test.each([
    [status.INVALID_ARGUMENT, "rejected"],
    [status.RESOURCE_EXHAUSTED, "limit_exceeded"],
    [status.OUT_OF_RANGE, "limit_exceeded"],
    [status.UNAUTHENTICATED, "unauthenticated"],
    [status.PERMISSION_DENIED, "permission_denied"],
    [status.UNAVAILABLE, "unavailable"],
    [status.INTERNAL, "internal"],
    [status.UNKNOWN, "internal"],
  ])("status %i on a batch is %s", async (code, expected) => {
    const { relay, session } = await relayed({ sasyOnly }, { retries: 0 });
    relay.intercept = failWith(code);
    await expect(session.resolve([message("a")])).rejects.toMatchObject(failure(expected));
  });

  test("only a batch can be rejected", async () => {
    const { relay, session } = await relayed({ sasyOnly });
    relay.intercept = failWith(status.INVALID_ARGUMENT);
    await expect(verdict(session, [])).rejects.toMatchObject(failure("invalid_options"));
  });

  test("a message that is too large is a limit", async () => {
    const { session } = await relayed({ sasyOnly });
    await expect(session.resolve([message("a", [], "x".repeat(17 * 2 ** 20))])).rejects.toMatchObject(
      failure("limit_exceeded"),
    );
  });

  test("a call that gets no answer ends at its deadline", async () => {
    const { relay, session } = await relayed({ sasyOnly }, { timeoutMs: 1500 });
    relay.intercept = () => new Promise(() => {});
    await expect(verdict(session, [])).rejects.toMatchObject(failure("deadline_exceeded"));
    expect(relay.calls).toHaveLength(1);
  });

  test("a batch whose answer was lost is sent again", async () => {
    const { relay, session } = await relayed({ sasyOnly });
    relay.intercept = (_, forward) =>
      relay.calls.length < 3 ? forward().then(failWith(status.UNAVAILABLE)) : forward();
    expect(await session.resolve([message("a")])).toHaveLength(1);
    expect(relay.calls).toHaveLength(3);
  });
});

test("a claim or charge whose answer was lost is not sent again", async () => {
  const { relay, session } = await relayed();
  const { ledger, key } = session;
  relay.intercept = (_, forward) => forward().then(failWith(status.UNAVAILABLE));
  await expect(ledger.spend(key, [{ key: "cents", amount: 5, limit: 100 }], [])).rejects.toMatchObject(
    failure("unavailable"),
  );
  await expect(ledger.claim(key, "approval", "yes")).rejects.toMatchObject(failure("unavailable"));
  expect(relay.names()).toEqual(["Spend", "Claim"]);
});

test("a charge made while the server restarts waits for it", async () => {
  const store = memoryStore();
  const first = await startServer({ store });
  const { ledger, key } = await bind(connect(first, { retries: 40 }));
  await first.close();
  const charged = ledger.spend(key, [{ key: "cents", amount: 5, limit: 100 }], []);
  await setTimeout(100);
  await startServer({ store, port: first.port });
  await charged;
  expect(await ledger.read(key, ["cents"])).toEqual(["5"]);
});

test("a server that was Forebear's is not taken for SASY's after a passing fault", async () => {
  const relay = await startRelay(await startServer());
  const engine = connect(relay);
  await bind(engine);
  relay.intercept = ({ name }, forward) => (name === "Bind" ? failWith(status.UNIMPLEMENTED)() : forward());
  await expect(bind(engine)).rejects.toMatchObject(failure("unsupported"));
});

test("a closed engine and a stopped server each fail with a clear error", async () => {
  const server = await startServer();
  const [closed, open] = [connect(server), connect(server, { retries: 1 })];
  const session = await bind(open);
  await closed.close();
  await expect(bind(closed)).rejects.toThrow(/was closed/);
  await server.close();
  await expect(verdict(session, [])).rejects.toMatchObject({
    code: "unavailable",
    message: expect.stringContaining(`:${server.port}`),
  });
});

describe("options", () => {
  test("come from the environment, and arguments win", async () => {
    const server = await startServer({
      apiKeys: [
        { key: "one", principal: "first" },
        { key: "two", principal: "second" },
      ],
    });
    vi.stubEnv("SASY_URL", `127.0.0.1:${server.port}`);
    vi.stubEnv("SASY_INSECURE", "Yes");
    vi.stubEnv("SASY_API_KEY", "one\n");
    expect((await bind(connect({ url: undefined }))).principal).toBe("first");
    expect((await bind(connect({ url: undefined }, { apiKey: "two" }))).principal).toBe("second");
    await expect(bind(connect({ url: undefined }, { insecure: false, retries: 0 }))).rejects.toMatchObject(
      failure("unavailable"),
    );
  });

  test("TLS is the default", async () => {
    const { port } = await startServer();
    await expect(bind(connect({ url: `127.0.0.1:${port}` }, { retries: 0 }))).rejects.toMatchObject(
      failure("unavailable"),
    );
  });

  test.each([
    [{ url: "" }, /is not host:port/],
    [{ url: "ftp://engine.test" }, /is not host:port/],
    [{ url: "engine.test:99999" }, /is not host:port/],
    [{ url: "https://user:hidden@engine.test" }, /holds credentials/],
    [{ url: "https://engine.test", insecure: true }, /contradicts/],
    [{ insecure: "false" }, /true or false/],
    [{ insecure: true, tls: {} }, /plaintext/],
    [{ apiKey: "hidden\nkey" }, /apiKey must be printable/],
    [{ apiKey: "a", token: "b" }, /not both/],
    [{ tls: { ca: "no-such-file.pem" } }, /Cannot read tls.ca/],
    [{ timeoutMs: 0 }, /timeoutMs/],
  ])("%j is refused before any connection", (options, problem) => {
    const make = () => remoteEngine({ url: "engine.test:1", ...options } as any);
    expect(make).toThrow(problem);
    expect(make).not.toThrow(/hidden/);
  });

  test.each([{ principal: "root" }, { roles: [] }, { tenant: "other" }, { id: "" }])(
    "a binding with %j is refused",
    async (claim) => {
      await expect(bind(connect(await startServer()), claim)).rejects.toMatchObject(
        failure("invalid_options"),
      );
    },
  );
});
