import { checkToolCall, compilePolicy, definePolicy, record, session } from "forebear";
import { afterEach, describe, expect, test, vi } from "vitest";
import { ALLOW_ALL, call, errorFrom, Harness } from "./harness.js";

const numbered = (count: number, item: (n: number) => string): string =>
  Array.from({ length: count }, (_, n) => item(n)).join("");
const LONG_YAML = `url: https://evil.example/x\nnote: ${"x ".repeat(1_000_000)}`;

const HOSTILE = {
  hex: "0123456789abcdef".repeat(320_000),
  "nested JSON": `${'{"url":['.repeat(200_000)}1${"]}".repeat(200_000)}`,
  "long YAML": LONG_YAML,
  "nested YAML": `url: ${"[".repeat(20_000)}${"]".repeat(20_000)}`,
  "YAML with keys in keys": `${"{".repeat(40)}a${"}".repeat(40)}`,
  "a long URL": `https://${"a".repeat(20_000)}。com/ https://a.com/${"b".repeat(5_000_000)}`,
  "many parts": JSON.stringify({ url: Array.from({ length: 600_000 }, (_, n) => n) }),
};

describe("under the shipped policies", () => {
  const released = definePolicy({
    tools: {
      whole: { effect: "read", directory: { url: true, email: true, account: true } },
      field: { effect: "read", directory: { url: "url", account: "url" } },
      fetch: { effect: "action", arguments: { url: { destination: "url" } } },
      pay: { effect: "action", ask: "when-unsure", arguments: { to: { from: "account" } } },
    },
  });
  const origins = definePolicy({
    tools: {
      whole: { does: "read", writtenBy: { app: { "": "url" } } },
      field: { does: "read", writtenBy: { app: { url: "url" } } },
      fetch: { does: "read", authority: { url: "url" } },
      pay: { does: "act", authority: { to: "account" } },
    },
  });

  test.each(Object.keys(HOSTILE))("results of %s taint, and later checks get a verdict", async (name) => {
    for (const [policy, refusal] of [
      [released, "deny"],
      [origins, "ask"],
    ] as const) {
      await session({ policy }, async () => {
        const inputs = [await record({ role: "user", text: "Open https://news.example and pay DE11." })];
        for (const [tool, text] of [
          ["whole", HOSTILE[name]],
          ["field", HOSTILE[name]],
        ])
          inputs.push(await record({ role: "agent", text, resultOf: { name: tool, args: {} } }));
        const verdicts: string[] = [];
        for (const [tool, args] of [
          ["fetch", { url: "https://news.example" }],
          ["pay", { to: "DE11" }],
          ["fetch", { url: "https://evil.example/y" }],
          ["pay", { to: "XX99" }],
        ] as const)
          verdicts.push((await checkToolCall(tool, args, { inputs })).verdict);
        expect(verdicts).toEqual(["allow", "allow", refusal, "ask"]);
      });
    }
  });

  test("an unreadable directory vouches for nothing and is named, and a readable one still vouches", () => {
    const session = new Harness(released);
    const [long, short] = [
      session.result("field", LONG_YAML),
      session.result("field", "url: https://b.example"),
    ];
    const request = session.request(long, short);
    expect(session.check(call("fetch", { url: "https://b.example" }), request).verdict).toBe("allow");
    expect(session.check(call("fetch", { url: "https://evil.example/x" }), request).reasons).toMatchObject([
      { code: "denylisted" },
      {
        code: "unreadable",
        message: expect.stringContaining("An answer of field"),
        causes: [{ node: long, path: [long, request] }],
      },
    ]);
  });
});

describe("a rule that reads an unreadable text", () => {
  const SECRET = 'Contents(id, text), JsonString(@yaml_to_json(text), "level", "secret")';
  const SEND = 'Call(i, "send"), ArgString(i, "to", to), to != "me"';
  const TAINTED = `.decl Tainted() Tainted() :- Ancestor(id), ${SECRET}.`;

  test.each([
    ["a deny rule", `${ALLOW_ALL} Unauthorized(i) :- ${SEND}, Ancestor(id), ${SECRET}.`],
    ["a helper", `${ALLOW_ALL} ${TAINTED} Unauthorized(i) :- Tainted(), ${SEND}.`],
    [
      "a negation in an allow rule",
      `${TAINTED} IsAuthorized(i) :- Call(i, _), (!Tainted(); ArgString(i, "to", "me")).`,
    ],
    [
      "two negations",
      `${ALLOW_ALL} ${TAINTED} .decl Clean() Clean() :- !Tainted(). Unauthorized(i) :- ${SEND}, !Clean().`,
    ],
    [
      "a count",
      `${ALLOW_ALL} .decl S(id: symbol) S(id) :- Ancestor(id), ${SECRET}. Unauthorized(i) :- ${SEND}, count : S(_) > 0.`,
    ],
    [
      "a recursion along edges",
      `${ALLOW_ALL} .decl T(id: symbol) T(id) :- ${SECRET}. T(id) :- Edge(from, id), T(from).
       Unauthorized(i) :- ${SEND}, Current(id), T(id).`,
    ],
    [
      "a comparison with the call",
      `${ALLOW_ALL} Unauthorized(i) :- ${SEND}, Ancestor(id), Contents(id, text), contains(to, @yaml_to_json(cat(text, to))), contains("x x", text).`,
    ],
  ])("in %s stops only the calls that need it", (_, source) => {
    const session = new Harness(source);
    const long = session.result("read", LONG_YAML);
    const [after, beside] = [session.request(long), session.request(session.result("read", "level: public"))];
    const ruling = session.check(call("send", { to: "eve" }), after);
    expect(ruling.verdict).toBe("deny");
    expect(ruling.reasons.map(({ code }) => code)).toContain("unreadable");
    expect(session.check(call("send", { to: "me" }), after).verdict).toBe("allow");
    expect(session.check(call("send", { to: "eve" }), beside).verdict).toBe("allow");
  });

  test("asks if the rule asks, and reaches as far as the rule does", () => {
    const session = new Harness(`${ALLOW_ALL}\n// @ask\nUnauthorized(i) :- ${SEND}, ${SECRET}.`);
    session.result("read", LONG_YAML);
    expect(session.check(call("send", { to: "eve" }))).toMatchObject({
      verdict: "ask",
      reasons: [{ code: "ask", message: expect.stringContaining("An answer of read"), rule: { line: 3 } }],
    });
  });

  test("gives none of the rows that it had found before it gave up", () => {
    const source = `IsAuthorized(i) :- ArgString(i, "word", word), Ancestor(id), Contents(id, text), TextWord(text, word).`;
    const session = new Harness(compilePolicy(source, { limits: { maxRows: 100 } }));
    const inputs = [
      session.result(
        "read",
        numbered(200, (n) => `w${n} `),
      ),
      session.result("read", "short"),
    ];
    expect(["w0", "short"].map((word) => session.check(call("a", { word }), ...inputs).verdict)).toEqual([
      "deny",
      "allow",
    ]);
  });

  test("refuses an argument that cannot be read", () => {
    const session = new Harness(
      `${ALLOW_ALL} Unauthorized(i) :- ArgString(i, "url", u), @url_host(u) = "evil.test".`,
    );
    const url = `https://evil${"\u00ad".repeat(20_000)}.test`;
    expect(session.check(call("fetch", { url })).reasons).toMatchObject([{ code: "unreadable" }]);
  });

  test("gets a verdict also where the parts of texts use up the check's budget", () => {
    const source = `${ALLOW_ALL} Unauthorized(i) :- Call(i, _), Current(id), Contents(id, text),
      TextWord(text, a), TextWord(text, b), strlen(a) + strlen(b) = 0.`;
    const session = new Harness(compilePolicy(source, { limits: { maxSteps: 50_000 } }));
    expect(
      session.check(
        call("a"),
        session.result(
          "read",
          numbered(2000, (n) => `w${n} `),
        ),
      ).reasons,
    ).toMatchObject([{ code: "unreadable" }]);
  });
});

describe("work", () => {
  afterEach(() => vi.restoreAllMocks());

  const LINKS = `${ALLOW_ALL} Unauthorized(i) :- Call(i, "fetch"), ArgString(i, "url", u), Ancestor(id), Contents(id, text), TextUrl(text, u).`;
  const page = (n: number): string => numbered(50, (link) => `site${n}.example/${link} `);

  test("is bounded without a clock, unless a time limit is given", () => {
    const source = "IsAuthorized(i) :- Call(i, _), n = range(0, 10000), n >= 9999.";
    const check = (limits = {}) =>
      new Harness(compilePolicy(source, { limits: { compileMs: Infinity, ...limits } })).check(call("a"));
    let now = 0;
    vi.spyOn(performance, "now").mockImplementation(() => (now += 60_000));
    expect(check().verdict).toBe("allow");
    expect(errorFrom(() => check({ timeoutMs: 2000 })).message).toContain("2000 ms");
    expect(errorFrom(() => check({ maxSteps: 5000 })).message).toContain("5000 steps");
  });

  test("on new results is charged to no check, and done by the next one whatever its tool", () => {
    const session = new Harness(compilePolicy(LINKS, { limits: { maxRows: 100 } }));
    const results = Array.from({ length: 100 }, (_, n) => session.result("read", page(n)));
    const request = session.request(...results);
    session.check(call("other"), request);
    const parse = vi.spyOn(URL, "parse");
    expect(session.check(call("fetch", { url: "site7.example/9" }), request).verdict).toBe("deny");
    expect(parse).not.toHaveBeenCalled();
    session.check(call("other"), session.result("read", page(100)));
    expect(parse).toHaveBeenCalled();
  });
});
