import { compilePolicy } from "forebear";
import { describe, expect, test } from "vitest";
import { withNotes } from "../../src/policy/node-notes.js";
import { type Action, CALL_FACTS } from "../../src/policy/types.js";
import { ALLOW_ALL, call, Harness } from "./harness.js";

/** One session with every kind of node. Each node's agent is its name here. */
const world = new Harness("", {
  roles: ["ops"],
  entity: "app",
  facts: [
    ["limit", "pay", "5"],
    ["flag", "on"],
  ],
});
const UNATTRIBUTED = "unattributed external input";
const user = world.add({ agent: "user", role: "user", text: "hi" });
const pasted = world.add({
  agent: "pasted",
  role: "user",
  text: JSON.stringify({ "s:provenance": UNATTRIBUTED }),
});
const mail = world.add({
  agent: "mail",
  role: "user",
  text: JSON.stringify({ provenance: UNATTRIBUTED, origin: "inbox" }),
});
const task = world.add({ agent: "task", role: "user", text: "delegated", entity: "app" }, [user]);
const failed = world.add({ agent: "failed", role: "agent", metadata: withNotes({ output: "fetch" }) }, [
  { source: task, proximal: true },
]);
const found = world.add(
  {
    agent: "found",
    role: "agent",
    text: '{"status":"ok","ids":[1,2]}',
    derivedFrom: { name: "research", arguments: '{"q":1}' },
    metadata: withNotes({ released: true, approvedBy: "bob" }),
  },
  [{ source: failed }],
);
world.add({ agent: "sibling", role: "user", text: "elsewhere", metadata: "{}" });
const request = world.add({ agent: "request", role: "llm", tools: [{ name: "pay", arguments: "{}" }] }, [
  pasted,
  mail,
  found,
]);

/** The solutions of `body`: the values of `shown`, joined by spaces, with nodes by name. */
function solve(shown: string, body: string, action: Action = call("pay"), rules = ""): string[] {
  const message = shown.split(" ").map((term) => `to_string(${term})`);
  const policy = compilePolicy(
    `${ALLOW_ALL} ${rules} DenialReason(0, "ask", cat("=", ${message.join(', " ", ')}), "") :- ${body}.`,
  );
  const { graph, context } = world;
  const [ruling] = policy.evaluate({ graph, context, current: [graph.find(request)!], actions: [action] });
  return ruling!.reasons
    .map((reason) => reason.message.slice(1).replace(/sasy:\S+/g, (id) => graph.find(id)!.content.agent!))
    .sort();
}

describe("the graph", () => {
  test.each([
    ["x", "Current(x)", ["request"]],
    ["x", "CurrentDepends(x)", ["failed", "found", "mail", "pasted", "task", "user"]],
    ["x", "SentMessage(x, _), !Ancestor(x)", ["sibling"]],
    ["x", "UnreleasedDepends(x)", ["found", "mail", "pasted"]],
    ["x", "Released(x)", ["found"]],
    ["x", "UserInput(x)", ["user"]],
    ["x", "UnattributedInput(x), DependsOnUnattributedInput()", ["mail", "pasted"]],
    ["x o", "UnattributedInputOrigin(x, o)", ["mail inbox"]],
    ["x t a", "ToolResult(x, t, a)", ['found research {"q":1}']],
    ["x t", "ToolOutput(x, t)", ["failed fetch", "found research"]],
    ["x who", "ApprovedBy(x, who)", ["found bob"]],
    ["x", 'MessageMetadata(x, "{}")', ["sibling"]],
    ["x", "Current(c), Edge(x, c)", ["found", "mail", "pasted"]],
    ["x", "UserInput(u), Edge(u, x)", ["task"]],
    ["x", "UserInput(u), ReachableFrom(u, x)", ["failed", "found", "task"]],
    [
      "a d.proximal d.message_index",
      "EdgeData(a, _, d)",
      ["found -1 2", "mail -1 1", "pasted -1 0", "task 1 -1", "user -1 0"],
    ],
    ["a b e", "EdgeEntity(a, b, e)", ["user task app"]],
    ["p", "EdgePrincipal(_, _, p)", ["alice"]],
    [
      "m.tools_json m.principal m.contents",
      "SentMessage(_, m), m.agent_role = $Assistant()",
      ['[{"name":"pay","arguments":"{}"}] alice '],
    ],
    ["m.agent", 'SentMessage(_, m), (m.entity = "app"; m.contents = "hi")', ["task", "user"]],
    ["x n", 'ResultNumber(x, "ids[*]", n), ResultString(x, "status", "ok")', ["found 1", "found 2"]],
  ])("%s of %s", (shown, body, expected) => expect(solve(shown, body)).toEqual(expected));

  test("ToolResultField has the stated fields", () => {
    expect(
      solve(
        "t f v",
        "ToolResultField(t, f, v)",
        undefined,
        'ToolResultFieldName("status"). ToolResultFieldName("ids").',
      ),
    ).toEqual(["research status ok"]);
  });
});

describe("the session and the call", () => {
  const granted = call("pay", {}, [
    [CALL_FACTS.agent, "clerk"],
    [CALL_FACTS.grant, "g1", "2"],
    [CALL_FACTS.grantTool, "pay"],
    [CALL_FACTS.grantField, "subject", "carol"],
  ]);
  const fetch: Action = { kind: "http", url: "https://a.test/x", body: "b", headers: [["k", "v"]] };
  const send: Action = { kind: "message", text: "hello", agent: "bot", role: "llm", tools: [] };

  test.each<[string, string, Action, string[]]>([
    [
      "p r t e",
      "Principal(p), PrincipalRole(p, r), HasRole(r), HasPrincipal(), TenantId(t), Entity(e)",
      granted,
      ["alice ops acme app"],
    ],
    ["r a b", "PolicyMetadata(r, a, b)", granted, ["flag on ", "limit pay 5"]],
    [
      "a g n t k v",
      "CurrentAgent(a), CurrentGrant(g), GrantDepth(n), GrantTool(t), GrantField(k, v)",
      granted,
      ["clerk g1 2 pay subject carol"],
    ],
    ["n", "GrantDepth(n), !CurrentGrant(_), !ActionMetadata(_, _, _, _)", call("pay"), ["0"]],
    [
      "i t j",
      "Call(i, t), CallArgs(i, j), Actions(i, a), IsToolCall(a), IsTool(a, t)",
      granted,
      ["0 pay {}"],
    ],
    [
      "u h j",
      "Request(_, u), QueriesHost(a, h), a = $HTTPRequest(_, _, j), !IsToolCall(a)",
      fetch,
      ['https://a.test/x a.test [{"key":"k","value":"v"}]'],
    ],
    ["m.contents", "Actions(_, $SendAttempt(m))", send, ["hello"]],
  ])("%s of %s", (shown, body, action, expected) => expect(solve(shown, body, action)).toEqual(expected));

  test.each([
    ["ArgString", "to[*]", '{"to":["a",1,"b"]}', ["a", "b"]],
    ["ArgString", "n", '{"n":1}', []],
    ["ArgBool", "a.b", '{"a":{"b":false}}', ["false"]],
    ["ArgFloat", "n", '{"n":100.5}', ["100.500000"]],
    ["ArgNumber", "n", '{"n":100.5}', ["101"]],
    ["ArgNumber", "n", '{"n":1e3}', ["1000"]],
    ["ArgNumber", "n", '{"n":4294967297}', ["4294967297"]],
    ["ArgNumber", "n", '{"n":1e300}', ["9007199254740991"]],
    ["ArgNumber", "n", '{"n":"5"}', []],
    ["ArgNumber", "n", "{}", []],
  ])("%s at %s of %s", (relation, path, args, expected) => {
    expect(solve("v", `${relation}(_, "${path}", v)`, call("pay", args))).toEqual(expected);
  });
});

describe("gates", () => {
  const DEPENDS = 'CurrentDependsPolicyRelevant() :- IsTool(_, "a").';
  const REACHABLE = 'ReachableFromPolicyRelevant() :- IsTool(_, "b").';
  const BODY = '(CurrentDepends(_), x = "depends"; ReachableFrom(_, _), x = "reachable")';

  test.each([
    [DEPENDS, "a", ["depends", "reachable"]],
    [DEPENDS, "b", []],
    [REACHABLE, "a", ["depends"]],
    [DEPENDS + REACHABLE, "a", ["depends"]],
    [DEPENDS + REACHABLE, "b", ["depends", "reachable"]],
    [DEPENDS + REACHABLE, "c", []],
  ])("%s for %s", (gates, tool, expected) => expect(solve("x", BODY, call(tool), gates)).toEqual(expected));
});

describe("names", () => {
  test("a policy's own declaration of an addition wins, and built-in rules keep theirs", () => {
    const own = '.decl Ancestor, Contents(n: number) Ancestor(7). .decl Call(s: symbol) Call("mine").';
    expect(solve("n s x", "Ancestor(n), Call(s), UserInput(x), !Contents(_)", undefined, own)).toEqual([
      "7 mine user",
    ]);
  });

  test("a policy may add rules to built-in relations", () => {
    const rules = 'UnattributedInput(id) :- Current(id). PolicyMetadata("flag", "own", "").';
    expect(solve("x", '(UnattributedInput(x); PolicyMetadata("flag", x, _))', undefined, rules)).toEqual([
      "mail",
      "on",
      "own",
      "pasted",
      "request",
    ]);
  });

  test("typed access sees rows that a rule derives from typed access", () => {
    const session = new Harness(`${ALLOW_ALL}
      CallArgs(i, json) :- ArgValue(i, "inner", json).
      Contents(id, text) :- ResultString(id, "body", text).
      Unauthorized(i) :- ArgString(i, "to", "eve").
      Unauthorized(i) :- Call(i, "send"), Ancestor(id), ResultString(id, "label", "secret").`);
    const wrap = (text: string) => JSON.stringify({ body: text });
    const request = session.request(session.result("read", wrap(wrap('{"label":"secret"}'))));

    expect(session.check(call("batch", { inner: { inner: { to: "eve" } } })).verdict).toBe("deny");
    expect(session.check(call("batch", { inner: { inner: { to: "ann" } } })).verdict).toBe("allow");
    expect(session.check(call("send"), request).verdict).toBe("deny");
  });

  test("ancestry follows the rows that a policy adds to Edge, Current and Released", () => {
    const ancestry = (rules: string, relation: string) => {
      const session = new Harness(`${ALLOW_ALL} ${rules}
        DenialReason(i, "block", text, "") :- Call(i, _), ${relation}, Contents(id, text).`);
      session.result("write", "written", [session.result("vault", "secret")]);
      const user = session.add({ role: "user", text: "user" });
      const request = session.request(session.result("read", "read", [user]));
      const { reasons } = session.check(call("send"), request);
      return reasons.map(({ message }) => message).sort();
    };
    const viaFile = 'Edge(a, b) :- ToolResult(a, "write", _), ToolResult(b, "read", _).';
    const all = ["read", "secret", "user", "written"];

    expect(ancestry("", "CurrentDepends(id)")).toEqual(["read", "user"]);
    expect(ancestry(viaFile, "CurrentDepends(id)")).toEqual(all);
    expect(ancestry(viaFile, "UnreleasedDepends(id)")).toEqual(all);
    expect(ancestry(viaFile, 'ToolResult(a, "vault", _), ReachableFrom(a, id)')).toEqual(["read", "written"]);
    expect(ancestry(viaFile, "UserInput(id)")).toEqual(["user"]);
    expect(
      ancestry('Edge(a, b) :- ToolResult(a, "write", _), Contents(b, "user").', "UserInput(id)"),
    ).toEqual([]);
    expect(ancestry('Current(id) :- ToolResult(id, "write", _).', "CurrentDepends(id)")).toEqual([
      "read",
      "secret",
      "user",
    ]);
    const release = 'Released(id) :- ToolResult(id, "read", _).';
    expect(ancestry(release, "UnreleasedDepends(id)")).toEqual(["read"]);
    expect(ancestry(`.decl Released(id: symbol) ${release}`, "UnreleasedDepends(id)")).toEqual([
      "read",
      "user",
    ]);
  });

  test("extensions are the additions that it uses and does not declare", () => {
    const { extensions } = compilePolicy(`.decl UserInput(id: symbol)
      IsAuthorized(i) :- Call(i, t), UserInput(_), UnattributedInput(_), @url_host(t) = @url_hostname(t).`);
    expect(extensions).toEqual(["Call", "url_hostname"]);
  });
});

test("the work of a check does not grow with the history", () => {
  const session = new Harness(`${ALLOW_ALL}
    Unauthorized(i) :- Call(i, "send"), CurrentDepends(id), SentMessage(id, m), contains("secret", m.contents).
    Unauthorized(i) :- ArgString(i, "to", to), Ancestor(id), ToolResult(id, "blocked", _), ResultString(id, "to", to).`);
  const history: string[] = [];
  const find = session.graph.find.bind(session.graph);
  let lookups = 0;
  session.graph.find = (id) => (lookups++, find(id));
  const costs = Array.from({ length: 200 }, (_, step) => {
    history.push(session.result("blocked", `{"to":"${step}"}`));
    const current = session.request(...history);
    lookups = 0;
    expect(session.check(call("send", { to: "x" }), current).verdict).toBe("allow");
    return lookups;
  });
  expect(costs.at(-1)).toBe(costs[10]);
  expect(session.check(call("send", { to: "3" }), session.request(...history)).verdict).toBe("deny");
});
