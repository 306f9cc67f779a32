import { compilePolicy } from "forebear";
import { expect, test } from "vitest";
import type { GraphNode } from "../../src/policy/graph-view.js";
import { withNotes } from "../../src/policy/node-notes.js";
import type { Action } from "../../src/policy/types.js";
import {
  declare,
  type GeneratedRule,
  generateProgram,
  print,
  Scope,
  type Signature,
  type Vocabulary,
} from "../datalog/generate.js";
import { cases, Random } from "../datalog/random.js";
import { type Extras, evaluateNaively, type Tables } from "../datalog/reference.js";
import { call, Harness } from "./harness.js";

const TOOLS = ["read", "ra", "b"];
const nodeSet = (name: string): Signature => ({ name, columns: ["node"] });

function special(scope: Scope): string[] {
  const { random } = scope;
  const [index, value, text] = [scope.name(), scope.name(), scope.name()];
  const node = scope.variable("node");
  const tool = (): string => (random.chance(50) ? JSON.stringify(random.pick(TOOLS)) : scope.fresh("symbol"));
  const ofCall = [
    () => [`Actions(${index}, ${value})`, `IsTool(${value}, ${tool()})`],
    () => [`Call(${index}, ${text})`, `Listed(${text})`],
    () => [`Call(${index}, ${tool()})`, `ArgString(${index}, "k", ${scope.fresh("symbol")})`],
    () => [
      `Actions(${index}, ${value})`,
      `${value} = $CallTool(_, ${text})`,
      `${scope.known("symbol")} != @json_get_str(${text}, "k")`,
    ],
    () => [`!Call(_, "read")`],
  ];
  const ofNode = [
    () => [
      `SentMessage(${node}, ${value})`,
      `${scope.fresh("symbol")} = @json_get_str(${value}.contents, "k")`,
    ],
    () => [`SentMessage(${node}, ${value})`, `${value}.agent_role != $Assistant()`],
    () => [`Contents(${node}, ${text})`, `${random.pick(["", "!"])}contains("a", ${text})`],
    () => [`ResultString(${node}, "k", ${scope.fresh("symbol")})`],
    () => [`!ResultString(${node}, "k", ${scope.known("symbol")})`],
    () => [`ToolResult(${node}, ${tool()}, _)`],
    () => [`Edge(${scope.fresh("node")}, ${node})`],
  ];
  return random.pick(node && random.chance(70) ? ofNode : ofCall)();
}

const GRAPH_INPUTS: Signature[] = [
  { name: "ToolOutput", columns: ["node", "symbol"] },
  { name: "ToolOutput", columns: ["node", "symbol"] },
  { name: "Edge", columns: ["node", "node"] },
  { name: "Listed", columns: ["symbol"] },
  { name: "HasRole", columns: ["symbol"] },
  nodeSet("Spread"),
  nodeSet("Released"),
];

const QUERY_INPUTS: Signature[] = [
  ..."CurrentDepends CurrentDepends Current Ancestor UserInput UnattributedInput UnreleasedDepends"
    .split(" ")
    .map(nodeSet),
  { name: "ReachableFrom", columns: ["node", "node"] },
];

const SHARED = `
  .decl Listed(tool: symbol)
  Listed("read"). Listed("ra").
  .decl Spread(id: symbol)
  Spread(id) :- ToolOutput(id, "read").
  Spread(id) :- Edge(source, id), Spread(source), !Released(id).`;

/** The built-in relations as their documentation defines them. */
const DEFINITIONS = `
  Path(a, b) :- Edge(a, b).
  Path(a, c) :- Path(a, b), Edge(b, c).
  CurrentDepends(id) :- CurrentDependsPolicyRelevant(), Current(c), Path(id, c).
  ReachableFrom(a, b) :- Path(a, b), CurrentDepends(a), CurrentDepends(b).
  Ancestor(id) :- Current(id); CurrentDepends(id).
  Open(id) :- (Current(id); UnreleasedDepends(id)), !Released(id).
  UnreleasedDepends(a) :- CurrentDependsPolicyRelevant(), Open(b), Edge(a, b).
  UnattributedInput(id) :- Ancestor(id), Contents(id, text), contains("provenance", text).
  UserInput(id) :- Ancestor(id), SentMessage(id, m), m.agent_role = $UserRole(), !Edge(_, id), !UnattributedInput(id).
  IsTool(a, tool) :- Actions(_, a), a = $CallTool(tool, _).
  Call(idx, tool) :- Actions(idx, $CallTool(tool, _)).`;

const fieldOf = (json: string, key: string): string[][] => {
  const value = json.startsWith("{") ? JSON.parse(json)[key] : undefined;
  return typeof value === "string" ? [[value]] : [];
};

/** A session that grows at random, with its rows kept beside it as plain tables. */
class Growing extends Harness {
  readonly tables: Tables = {
    Edge: [],
    SentMessage: [],
    Contents: [],
    ToolResult: [],
    ToolOutput: [],
    Released: [],
  };

  grow(random: Random): void {
    const ids = this.graph.nodes.map(({ id }) => id);
    const inputs = random.chance(30) ? ids.slice(0, 5) : ids.filter(() => random.chance(120 / ids.length));
    const kind = random.pick(["user", "llm", "result", "result", "error", "released", "unattributed"]);
    const tool = random.pick(TOOLS);
    const text =
      kind === "unattributed"
        ? `{"${random.pick(["", "s:"])}provenance":"unattributed external input"}`
        : random.pick(["a", "b", '{"k":"read"}', '{"k":"b"}', '{"k":1}']);
    const role = kind === "llm" ? "llm" : kind === "user" || kind === "unattributed" ? "user" : "agent";
    const succeeded = kind === "result" || kind === "released";
    const notes =
      kind === "error" ? { output: tool } : kind === "released" ? { released: true as const } : {};
    const id = this.add(
      {
        role,
        text,
        metadata: withNotes(notes),
        ...(succeeded && { derivedFrom: { name: tool, arguments: "{}" } }),
      },
      inputs,
    );
    const { Edge, SentMessage, Contents, ToolResult, ToolOutput, Released } = this.tables;
    Edge!.push(...inputs.map((input) => [input, id]));
    SentMessage!.push([id, ["", text, [{ llm: "Assistant", user: "UserRole", agent: "AgentType" }[role]]]]);
    Contents!.push([id, text]);
    if (succeeded) ToolResult!.push([id, tool, "{}"]);
    if (succeeded || kind === "error") ToolOutput!.push([id, tool]);
    if (kind === "released") Released!.push([id]);
  }

  expected(program: string, actions: (Action & { kind: "tool" })[], current: string[]): Tables {
    const extras: Extras = {
      fields: ["contents", "agent_role"],
      functors: { json_get_str: (json, key) => fieldOf(json, key)[0]?.[0] ?? "" },
      computed: {
        ArgString: (index, key) => fieldOf(actions[index]!.args, key),
        ResultString: (id, key) => fieldOf(this.graph.find(id)?.content.text ?? "", key),
      },
    };
    const ofQuery = {
      Actions: actions.map(({ name, args }, index) => [index, ["CallTool", name, args]]),
      Current: current.map((id) => [id]),
      HasRole: this.context.roles.map((role) => [role]),
    };
    return evaluateNaively(program, { ...this.tables, ...ofQuery }, extras);
  }
}

/** Denial reasons whose messages spell out the rows of the derived relations, and allow rules over them. */
function observers(random: Random, vocabulary: Vocabulary, derived: Signature[]): GeneratedRule[] {
  return derived.flatMap((relation) => {
    const scope = new Scope(random, vocabulary);
    const args = relation.columns.map((sort) => scope.fresh(sort));
    const body = [
      random.pick(["Actions(idx, _)", 'Call(idx, "read")']),
      `${relation.name}(${args.join(", ")})`,
    ];
    if (relation.columns.includes("node") && random.chance(40))
      body.push(`CurrentDepends(${scope.variable("node")})`);
    const message = `cat("${relation.name}"${args.map((arg) => `, " ", to_string(${arg})`).join("")})`;
    return [
      ...(random.chance(70) ? [{ head: `DenialReason(idx, "ask", ${message}, "")`, body }] : []),
      ...(random.chance(20) ? [{ head: "IsAuthorized(idx)", body }] : []),
    ];
  });
}

function isEdge(source: string, destination: GraphNode): boolean {
  for (let cell = destination.inputs; cell; cell = cell.previous) if (cell.source.id === source) return true;
  return false;
}

test("generated policies agree with the naive evaluator at every step of a growing session", () => {
  const seen = { reasons: 0, causes: 0, allowed: 0 };
  for (let seed = 1; seed <= cases(120); seed++) {
    const random = new Random(seed);
    // Policies that read only the graph are the ones that are kept between checks.
    const inputs = seed % 3 === 0 ? GRAPH_INPUTS : [...GRAPH_INPUTS, ...QUERY_INPUTS];
    const vocabulary: Vocabulary = {
      inputs,
      sorts: ["node", "node", "node", "symbol", "symbol", "number"],
      symbols: TOOLS,
      special,
    };
    const { derived, rules } = generateProgram(random, vocabulary);
    rules.push(...observers(random, vocabulary, derived));
    const gate = random.chance(20) ? 'CurrentDependsPolicyRelevant() :- IsTool(_, "read").' : "";
    const text = [SHARED, gate, ...derived.map(declare), print(rules, random)].join("\n");
    const plain = [SHARED, gate || "CurrentDependsPolicyRelevant().", DEFINITIONS, print(rules)].join("\n");
    const session = new Growing(compilePolicy(text, { limits: { timeoutMs: 30_000 } }));

    for (let step = 0; step < 6; step++) {
      random.some(1, 3, () => session.grow(random));
      if (random.chance(30))
        session.context = { ...session.context, roles: TOOLS.filter(() => random.chance(50)) };
      const { nodes } = session.graph;
      const current = [...new Set([nodes.at(-1)!.id, ...random.some(0, 1, () => random.pick(nodes).id)])];
      const actions = random.some(1, random.chance(20) ? 2 : 1, () =>
        call(random.pick([...TOOLS, "other"]), { k: random.pick(TOOLS) }),
      );
      const { DenialReason = [], IsAuthorized = [] } = session.expected(plain, actions as never, current);

      session.checkAll(actions, ...current).forEach(({ reasons }, index) => {
        const where = `seed ${seed}, step ${step}:\n${text}`;
        const asks = reasons.filter(({ code }) => code === "ask");
        const expected = DenialReason.filter((row) => row[0] === index).map((row) => row[2]);
        expect(asks.map(({ message }) => message).sort(), where).toEqual(
          expected.sort((a, b) => (a < b ? -1 : 1)),
        );
        expect(asks.length === reasons.length, where).toBe(IsAuthorized.some((row) => row[0] === index));
        seen.reasons += asks.length;
        seen.allowed += Number(asks.length === reasons.length);
        for (const { node, path } of asks.flatMap(({ causes = [] }) => causes)) {
          const isPath = path.slice(1).every((id, at) => isEdge(path[at]!, session.graph.find(id)!));
          expect(path[0] === node && current.includes(path.at(-1)!) && isPath, where).toBe(true);
          seen.causes++;
        }
      });
    }
  }
  expect(seen.reasons).toBeGreaterThan(cases(1000));
  expect(seen.causes).toBeGreaterThan(cases(300));
  expect(seen.allowed).toBeGreaterThan(cases(50));
}, 600_000);
