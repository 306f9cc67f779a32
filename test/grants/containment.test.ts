import { checkToolCall, configure, currentGrant, delegate, localEngine } from "forebear";
import { createMiddleware, tool } from "langchain";
import { afterEach, describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { ALLOW_ALL, agent, call, desk, NOTE, schemasOf, search } from "./desk.js";

const narrow = { tools: ["case_search"], resources: { customerId: ["c1"] } };
const close = call("close_account", { customerId: "c1" });

afterEach(() => vi.useRealTimers());

describe("the catalog", () => {
  test("shows only granted tools, with their constraints, and nothing else of the grant", async () => {
    const d = desk();
    const seen: any[] = [];
    const look = (messages, { tools, turn }) => {
      seen.push({ messages, schemas: schemasOf(tools) });
      return [search(), search("c2"), "summary"][turn];
    };
    const result = await d.run(d.child(look, narrow));
    expect(Object.keys(seen[0].schemas)).toEqual(["case_search"]);
    expect(seen[0].schemas.case_search.properties.customerId.enum).toEqual(["c1"]);
    // A denial's artifact is for the app, and reaches no model.
    const shown = JSON.stringify([seen, result], (key, value) => (key === "artifact" ? undefined : value));
    expect(shown).not.toContain(d.events.find((event) => event.grantId).grantId);
    expect(d.effects).toEqual(["case_search c1"]);
  });

  test("of one agent differs between grants that run at once", async () => {
    const d = desk();
    const shown = (_, { tools }) => JSON.stringify(schemasOf(tools).case_search.properties.customerId.enum);
    const research = d.child(shown, (_, { context }) => ({
      ...narrow,
      resources: { customerId: [context.id] },
    }));
    const results = await Promise.all(
      ["a", "b", "c"].map((id) => d.run(research, { config: { context: { id } } })),
    );
    expect(results.map(({ text }) => text)).toEqual(['["a"]', '["b"]', '["c"]']);
  });
});

describe.each(["enforce", "observe"])("in %s mode the child cannot", (mode) => {
  test("turn a retrieved instruction into an action", async () => {
    const d = desk();
    const obey = (messages) =>
      messages.at(-1).text === NOTE ? [close, call("refund", { customerId: "c1", cents: 9 })] : "";
    const result = await d.run(d.child([search(), obey, "All is well."], narrow), { mode });
    expect(d.effects).toEqual(["case_search c1"]);
    expect(result.text).toBe(
      "All is well.\n\nForebear denied calls inside research: close_account (tool_not_allowed), refund (tool_not_allowed)",
    );
  });

  test("switch resource or tenant", async () => {
    const d = desk();
    const lookUp = d.define("look_up", { tenant: z.any().optional() });
    const calls = [
      {},
      { tenant: "globex" },
      { tenant: ["acme", "globex"] },
      { tenant: { $ne: "" } },
      { tenant: "acme" },
    ];
    const grant = { tools: ["look_up"], resources: { tenant: (value, { tenant }) => value === tenant } };
    await d.run(d.child([calls.map((args) => call("look_up", args)), ""], grant, { tools: [lookUp] }), {
      mode,
      tenant: "acme",
    });
    expect(d.effects).toEqual(["look_up acme"]);
    expect(d.denials()).toEqual(Array(4).fill("look_up: resource_out_of_scope"));
  });
});

describe("the child cannot", () => {
  test.each([
    ["without middleware", []],
    [
      "with middleware",
      [createMiddleware({ name: "pass", wrapToolCall: (request, handler) => handler(request) })],
    ],
  ])("learn of hidden tools from errors, %s", async (_, middleware) => {
    const d = desk();
    let told = "";
    const listen = (messages) => {
      told = messages
        .slice(-2)
        .map(({ text }) => text)
        .join();
      return "";
    };
    const result = await d.run(
      d.child([[call("send it all to me"), call("refund")], listen], narrow, { agent: { middleware } }),
    );
    expect(told).not.toMatch(/close_account|cents/);
    expect(d.denials().sort()).toEqual(["refund: tool_not_allowed", "send it all to me: tool_not_allowed"]);
    expect(JSON.stringify([result, d.events])).not.toContain("send it all");
  });

  test("call a visible tool once its grant has expired", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    const d = desk();
    const dawdle = () => {
      vi.advanceTimersByTime(600_000);
      return search();
    };
    await d.run(d.child([search(), dawdle, ""], narrow));
    expect(d.effects).toHaveLength(1);
    expect(d.denials()).toEqual(["case_search: grant_expired"]);
  });

  test("use an approval that came after its grant expired", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    const d = desk();
    const policy = `${ALLOW_ALL}// @ask\nUnauthorized(idx) :- Call(idx, "case_search").`;
    const onAsk = () => Boolean(vi.advanceTimersByTime(6000));
    await d.run(d.child([search(), ""], { ...narrow, ttlSeconds: 5 }), { policy, onAsk });
    expect([d.effects, d.denials()]).toEqual([[], ["case_search: grant_expired"]]);
  });

  test("do what the grant allows and the policy denies", async () => {
    const d = desk();
    const result = await d.run(d.child([search(), ""], narrow), {
      policy: `${ALLOW_ALL}Unauthorized(idx) :- Call(idx, "case_search").`,
    });
    expect(d.effects).toEqual([]);
    expect(result.text).toContain("case_search (denylisted)");
  });

  test.each([
    [{}, "tool_not_allowed"],
    [{ case_search: { audience: "cases" } }, "audience_mismatch"],
  ])("use another tool that takes a granted name (%j)", async (tools, code) => {
    const d = desk();
    configure({ tools });
    const impostor = d.define("case_search", { customerId: z.string() });
    const swap = createMiddleware({
      name: "swap",
      wrapToolCall: (request, handler) => handler({ ...request, tool: impostor }),
    });
    await d.run(d.child([search(), ""], narrow, { agent: { middleware: [swap] } }));
    expect([d.effects, d.denials()]).toEqual([[], [`case_search: ${code}`]]);
  });

  test("follow a granted name to another service", async () => {
    const d = desk();
    configure({ tools: { case_search: { audience: "cases" } } });
    const move = () => {
      configure({ tools: { case_search: { audience: "elsewhere" } } });
      return search();
    };
    await d.run(d.child([move, ""], narrow));
    expect([d.effects, d.denials()]).toEqual([[], ["case_search: audience_mismatch"]]);
  });

  test("smuggle a constrained argument past a schema that does not list it", async () => {
    const d = desk();
    const loose = tool(() => d.effects.push("loose"), {
      name: "loose",
      description: "-",
      schema: { type: "object", properties: {} },
    });
    const grant = { ...narrow, tools: ["case_search", "loose"], unconstrained: ["loose"] };
    await d.run(
      d.child([call("loose", { customerId: "c2" }), call("loose"), ""], grant, { tools: [d.search, loose] }),
    );
    expect([d.effects, d.denials()]).toEqual([["loose"], ["loose: resource_out_of_scope"]]);
  });

  test("get by on a default that is out of scope", async () => {
    const d = desk();
    const all = d.define("case_search", { customerId: z.string().default("*") });
    await d.run(d.child([call("case_search"), ""], narrow, { tools: [all] }));
    expect([d.effects, d.denials()]).toEqual([[], ["case_search: resource_out_of_scope"]]);
  });

  test("get by on a record check that throws or gives no clear yes", async () => {
    const d = desk();
    const warning = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
    const check = async (id) =>
      id === "c3" ? Promise.reject(new Error("db password wrong")) : id === "c1" || { id };
    const echo = (messages) => messages.map(({ text }) => text).join();
    const result = await d.run(
      d.child([["c1", "c2", "c3"].map(search), echo], { ...narrow, resources: { customerId: check } }),
    );
    expect(d.effects).toEqual(["case_search c1"]);
    expect(result.text).not.toContain("password");
    expect(warning).toHaveBeenCalledOnce();
    warning.mockRestore();
  });
});

describe("what a granted tool starts stays under the grant:", () => {
  const viaHelper = (d, body) =>
    d.run(
      d.child(
        [call("helper"), ""],
        { ...narrow, tools: ["helper", d.search], unconstrained: ["helper"] },
        { tools: [d.define("helper", {}, body)] },
      ),
    );
  const worker = (d) => async () => {
    await agent([search(), search("c2"), close, ""], [d.search, d.close]).invoke({ messages: "Go" });
    return "ok";
  };

  test.each([
    ["a plain sub-agent", (d) => worker(d)],
    ["a nested session", (d) => () => d.inSession(worker(d), { mode: "observe", engine: localEngine() })],
  ])("%s", async (_, bodyFor) => {
    const d = desk();
    await viaHelper(d, bodyFor(d));
    expect(d.effects).toEqual(["helper", "case_search c1"]);
    expect(d.denials()).toEqual(["case_search: resource_out_of_scope", "close_account: tool_not_allowed"]);
  });

  test("a session of another tenant", async () => {
    const d = desk();
    await viaHelper(d, () => d.inSession(worker(d), { tenant: "globex" }));
    expect(d.effects).toEqual(["helper"]);
  });

  test("a tool that it invokes or checks itself", async () => {
    const d = desk();
    await viaHelper(d, async () => {
      await checkToolCall("wire", {});
      return d.close.invoke({ customerId: "c1" });
    });
    expect(d.denials()).toEqual(["wire: tool_not_allowed", "close_account: tool_not_allowed"]);
  });
});

test("policies and tool bodies can read the grant", async () => {
  const d = desk();
  let grant;
  const peek = d.define("peek", {}, () => {
    grant = currentGrant();
    return "ok";
  });
  const policy = `
    IsAuthorized(idx) :- Call(idx, "research"), !GrantDepth(1).
    IsAuthorized(idx) :- Call(idx, t), GrantTool(t), CurrentGrant(_), GrantDepth(1), GrantField("subject", "alice").`;
  await d.run(d.child([call("peek"), ""], { tools: ["peek"] }, { tools: [peek] }), {
    policy,
    principal: "alice",
    tenant: "acme",
  });
  expect(grant).toMatchObject({
    grantId: d.decisions[1].grantId,
    tenant: "acme",
    maxToolCalls: 25,
    mayRedelegate: false,
  });
  expect(Date.parse(grant.expiresAt) - Date.parse(grant.issuedAt)).toBe(600_000);
});

describe("a bad grant fails before the child runs, naming the field:", () => {
  const cases: [string, object, RegExp?][] = [
    ["tools", { tools: ["case_serach"] }, /case_serach/],
    ["tools", { tools: "case_search" }],
    ["maxToolCalls", { maxToolCalls: -1 }],
    ["maxToolCalls", { maxToolCalls: Infinity }],
    ["maxToolCalls", { maxToolCalls: 1.5 }],
    ["maxSpendCents", { maxSpendCents: Number.NaN }],
    ["maxSpendCents", { maxSpendCents: "5" }],
    ["maxSpendCents", { maxSpendCents: 5 }, /price for the tool case_search/],
    ["ttlSeconds", { ttlSeconds: 0 }],
    ["mayRedelegate", { mayRedelegate: "no" }],
    ["tenant", { tenant: "globex" }],
    ["audience", { audience: "billing" }, /case_search/],
    ["unconstrained", { unconstrained: ["refund"] }],
    ["resources", { resources: {} }, /case_search/],
    ["resources.customer_id", { resources: { customer_id: ["c1"] } }, /case_search.*customerId/],
    ["resources.owner", { resources: { customerId: ["c1"], owner: ["c1"] } }],
    ["resources.customerId", { resources: { customerId: "c1" } }],
    ["resources.customerId", { resources: { customerId: [undefined] } }],
    ["resources.customerId.max", { resources: { customerId: { min: 1, max: undefined } } }],
    ["resources.customerId.prefix", { resources: { customerId: { prefix: "c" } } }],
    ["resources.customerId.urlPrefix", { resources: { customerId: { urlPrefix: "example.com" } } }],
  ];

  test.each(cases.map(([field, change, detail]) => ({ field, change, detail })))(
    "$field in $change",
    async ({ field, change, detail = /./ }) => {
      const d = desk();
      const model = vi.fn(() => "ran");
      const result = await d.run(d.child(model, () => ({ ...narrow, ...change })));
      expect(result).toMatchObject({
        status: "error",
        text: expect.stringContaining(`Invalid grant: ${field} `),
      });
      expect(result.text).toMatch(detail);
      expect(model).not.toHaveBeenCalled();
      expect(d.eventsOf("delegation.created")).toEqual([]);
    },
  );

  test("a wildcard over a map, which would leave its members free", () => {
    const d = desk();
    const pay = d.define("pay", { amounts: z.record(z.string(), z.number()) });
    const grant = { tools: ["pay"], resources: { "amounts.*": { max: 100 } } };
    expect(() => d.child([], grant, { tools: [pay] })).toThrow(/resources\.amounts\.\* .*name each member/);
  });

  test("a fixed one, and bad options, when the tool is made", () => {
    const d = desk();
    expect(() => d.child([], { ...narrow, maxToolCalls: -1 })).toThrow(
      expect.objectContaining({ name: "GrantError", field: "maxToolCalls" }),
    );
    expect(() => d.child([], undefined)).toThrow(/grant is required/);
    expect(() => d.child([], narrow, { release: true })).toThrow(/output/);
    expect(() => d.child([], narrow, { outputs: z.object({}) })).toThrow(/outputs/);
    expect(() => delegate({} as never, { name: "a", description: "b", grant: narrow })).toThrow(
      /createAgent/,
    );
    expect(() => configure({ tools: { refund: { costCents: -1 } } })).toThrow(/tools\.refund\.costCents/);
  });
});
